import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import cv2
import numpy as np
import onnx
import pytest

from rtl_plugin.core.boxes import compute_iou_matrix
from rtl_plugin.detectors import yolox_weights
from rtl_plugin.io.mot import read_labels


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    """An empty directory for downloaded models."""
    monkeypatch.setattr(yolox_weights, "get_cache_directory", lambda: tmp_path / "cache")
    monkeypatch.delenv("RTL_WEIGHTS_DIR", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def release_server(tmp_path, monkeypatch):
    """A loopback server that publishes `file_path` as yolox-nano and appends to `request_paths`."""

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.request_paths.append(self.path)

    site_directory = tmp_path / "site"
    site_directory.mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=site_directory)) as server:
        server.request_paths = []
        server.content = b"the published file"
        server.file_path = site_directory / "yolox_nano.onnx"
        server.file_path.write_bytes(server.content)
        monkeypatch.setenv("RTL_YOLOX_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setitem(yolox_weights.SHA256_BY_NAME, "yolox-nano", hashlib.sha256(server.content).hexdigest())
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def nano_path(shared_data):
    return shared_data / "weights" / "yolox_nano.onnx"


@pytest.fixture
def installed_nano_path(nano_path, tmp_path, monkeypatch):
    """A writable copy of YOLOX-nano in RTL_WEIGHTS_DIR."""
    monkeypatch.setenv("RTL_WEIGHTS_DIR", str(tmp_path))
    return shutil.copyfile(nano_path, tmp_path / nano_path.name)


@pytest.fixture(scope="session")
def street_frame(shared_data):
    """A real 640x480 frame with seven people."""
    return cv2.VideoCapture(str(shared_data / "video" / "TUD-Stadtmitte.mp4")).read()[1]


@pytest.fixture(scope="session")
def measure_recall(shared_data, street_frame):
    """`measure_recall(detector)` returns the fraction of the labeled people in `street_frame` that it detects."""
    labels = read_labels(shared_data / "labels" / "TUD-Stadtmitte" / "gt.txt")

    def measure_recall(detector):
        detections = detector(street_frame)
        assert {detector.names[class_id] for class_id in detections.classes} == {"person"}
        iou = compute_iou_matrix(labels.boxes[labels.frames == 1], detections.boxes[detections.scores > 0.3])
        return (iou.max(axis=1) > 0.5).mean()

    return measure_recall


@pytest.fixture
def red_frame():
    """A 256x128 frame: twice the input width of the models from `write_model`."""
    return np.full((128, 256, 3), (0, 0, 255), np.uint8)


@pytest.fixture
def write_model(tmp_path):
    """`write_model(output, **metadata)` writes an ONNX model that checks its input, and returns its path.

    The model returns `output` if channel `red_channel` of the input pixel at `pixel_index` equals `red_value` or the
    padding value, and zeros otherwise. `input_nodes` compute `scaled` from the input `x`; `extra_nodes` are appended.
    """

    def write_model(
        output,
        red_channel=0,
        red_value=1,
        pixel_index=(0, 0),
        input_shape="1,3,128,128",
        output_name="y",
        input_nodes="scaled = Identity (x)",
        extra_nodes="",
        **metadata,
    ):
        output = np.array([output], np.float32)
        model = onnx.parser.parse_model(f"""
            <ir_version: 8, opset_import: ["" : 17]>
            g (float[{input_shape}] x) => (float[{",".join(map(str, output.shape))}] {output_name}) {{
                {input_nodes}
                index = Constant <value = int64[1, 4] {{0, {red_channel}, {pixel_index[0]}, {pixel_index[1]}}}> ()
                pixel = GatherND (scaled, index)
                is_red = Equal (pixel, red)
                is_padding = Equal (pixel, padding)
                is_expected = Or (is_red, is_padding)
                gate = Cast <to = 1> (is_expected)
                {output_name} = Mul (rows, gate)
                {extra_nodes}
            }}""")
        for name, value in {"rows": output, "red": red_value, "padding": 114}.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(value, np.float32), name))
        onnx.helper.set_model_props(model, metadata)
        onnx.save(model, tmp_path / "m.onnx")
        return tmp_path / "m.onnx"

    return write_model
