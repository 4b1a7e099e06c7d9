import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.helper import make_node

from rtl_plugin import load_embedder
from rtl_plugin.core.errors import InputError
from rtl_plugin.core.vectors import l2_normalize
from rtl_plugin.embedders import load_tracker_embedder, onnx_model
from rtl_plugin.embedders.spec import BUNDLED_PATH
from rtl_plugin.io.sequences import MotSequence

MEAN = np.reshape([0.485, 0.456, 0.406], (1, 3, 1, 1))
STD = np.reshape([0.229, 0.224, 0.225], (1, 3, 1, 1))
CROPS = np.random.default_rng(0).integers(0, 256, (6, 1, 1, 3), np.uint8).repeat(32, 1).repeat(16, 2)
RGB_BATCH = CROPS[..., ::-1].transpose(0, 3, 1, 2).astype(np.float32)
NORMALIZED_BATCH = (RGB_BATCH / 255 - MEAN) / STD
FAST_REID_STEPS = [("Sub", 255 * MEAN), ("Div", 255 * STD)]


def write_model(path, steps=(), shape=("N", 3, 32, 16), dtype=np.float32, kernel_seed=0, **save_options):
    """Write a one-layer embedder that starts with `steps`, each (operator, constant) or (operator, attributes)."""
    float_type = np.float16 if dtype is np.float16 else np.float32
    kernel = np.random.default_rng(kernel_seed).normal(size=(8, 3, 1, 1))
    nodes = []
    constants = []
    for index, (operator, argument) in enumerate([*steps, ("Conv", kernel), ("GlobalAveragePool", {})]):
        if isinstance(argument, dict):
            nodes.append(make_node(operator, [f"x{index}"], [f"x{index + 1}"], **argument))
            continue
        is_gather = operator == "Gather"
        constants.append(
            onnx.numpy_helper.from_array(np.array(argument, int if is_gather else float_type), f"c{index}")
        )
        attributes = {"axis": 1} if is_gather else {}
        nodes.append(make_node(operator, [f"x{index}", f"c{index}"], [f"x{index + 1}"], **attributes))
    image_input = onnx.helper.make_tensor_value_info("x0", onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
    output = onnx.ValueInfoProto(name=f"x{len(nodes)}")
    graph = onnx.helper.make_graph(nodes, "embedder", [image_input], [output], constants)
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 13)])
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, **save_options)
    return path


def assert_model_receives(path, batch, **options):
    session = onnxruntime.InferenceSession(path)
    features = session.run(None, {"x0": batch})[0].reshape(len(batch), -1).astype(np.float32)
    np.testing.assert_allclose(load_embedder(path, **options).embed_crops(CROPS), l2_normalize(features), atol=2e-3)


@pytest.mark.parametrize(
    ("steps", "expected_batch"),
    [
        pytest.param([], NORMALIZED_BATCH, id="torchreid"),
        pytest.param(FAST_REID_STEPS, RGB_BATCH, id="fast-reid"),
        pytest.param([("Sub", MEAN), ("Div", STD)], RGB_BATCH / 255, id="unit-range"),
        pytest.param([("Div", 255), ("Sub", MEAN), ("Div", STD)], RGB_BATCH, id="rescale-then-normalize"),
        pytest.param([("Mul", 255), *FAST_REID_STEPS], RGB_BATCH / 255, id="upscale-then-normalize"),
        pytest.param([("Mul", 1 / (255 * STD)), ("Add", -MEAN / STD)], RGB_BATCH, id="fused"),
        pytest.param([("Div", 127.5), ("Sub", 1)], RGB_BATCH, id="symmetric-range"),
        pytest.param([("Div", 255)], RGB_BATCH, id="rescale-only"),
        pytest.param([("Mul", 255)], RGB_BATCH / 255, id="upscale-only"),
        pytest.param([("Sub", 255 * MEAN[:, ::-1])], RGB_BATCH[:, ::-1], id="bgr-mean"),
        pytest.param([("Gather", [2, 1, 0]), *FAST_REID_STEPS], RGB_BATCH[:, ::-1], id="channel-swap"),
        pytest.param([("Mul", 2 * STD), ("Add", 2 * MEAN - 1)], NORMALIZED_BATCH, id="inception-transform-input"),
        pytest.param([("Identity", {})], NORMALIZED_BATCH, id="identity"),
    ],
)
def test_graph_determines_normalization(tmp_path, steps, expected_batch):
    assert_model_receives(write_model(tmp_path / "a.onnx", steps), expected_batch.astype(np.float32))


def test_embedded_normalization_is_detected_in_float16(tmp_path):
    path = write_model(tmp_path / "a.onnx", FAST_REID_STEPS, dtype=np.float16)
    assert_model_receives(path, RGB_BATCH.astype(np.float16))


def test_channels_last_uint8_input_gets_raw_pixels(tmp_path):
    steps = [("Cast", {"to": onnx.TensorProto.FLOAT}), ("Transpose", {"perm": [0, 3, 1, 2]}), ("Sub", 10)]
    path = write_model(tmp_path / "a.onnx", steps, shape=("N", 32, 16, 3), dtype=np.uint8)
    assert load_embedder(path).info.size == (32, 16)
    assert_model_receives(path, CROPS[..., ::-1].copy())


def test_explicit_normalization_overrides_detection(tmp_path):
    path = write_model(tmp_path / "a.onnx", FAST_REID_STEPS)
    assert_model_receives(path, RGB_BATCH / 255, mean=[0, 0, 0], std=[1, 1, 1])


def test_size_that_contradicts_graph_is_rejected(tmp_path):
    with pytest.raises(InputError, match="takes crops of 32x16"):
        load_embedder(write_model(tmp_path / "a.onnx"), size=(64, 32))


@pytest.mark.parametrize("steps", [[], FAST_REID_STEPS])
def test_fixed_batch_is_padded_and_truncated(tmp_path, steps):
    embeddings = load_embedder(write_model(tmp_path / "fixed.onnx", steps, shape=(4, 3, 32, 16))).embed_crops(CROPS)
    expected = load_embedder(write_model(tmp_path / "dynamic.onnx", steps)).embed_crops(CROPS)
    np.testing.assert_allclose(embeddings, expected, atol=1e-5)


def test_fingerprint_is_independent_of_path(bundled_embedder, tmp_path):
    assert load_embedder(shutil.copy(BUNDLED_PATH, tmp_path / "a.onnx")).fingerprint == bundled_embedder.fingerprint


def test_fingerprint_covers_external_weights(tmp_path):
    options = {"save_as_external_data": True, "location": "weights.data", "size_threshold": 0}
    path, other_path = (
        write_model(tmp_path / str(seed) / "a.onnx", FAST_REID_STEPS, kernel_seed=seed, **options) for seed in (0, 1)
    )
    assert path.read_bytes() == other_path.read_bytes()
    assert load_embedder(path).fingerprint != load_embedder(other_path).fingerprint
    assert_model_receives(path, RGB_BATCH)


def test_pickling_preserves_detected_input_format(tmp_path):
    embedder = load_embedder(write_model(tmp_path / "a.onnx", [("Sub", 255 * MEAN[:, ::-1])]))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(embedder)).embed_crops(CROPS), embedder.embed_crops(CROPS))


def test_first_pickle_format_restores_size(tmp_path):
    path = write_model(tmp_path / "a.onnx", shape=("N", 3, "H", "W"))
    embedder = load_embedder(path, size=(32, 16))
    state = {"path": path, "device": "cpu", "threads": 1, "info": embedder.info, "fingerprint": embedder.fingerprint}
    restored_embedder = object.__new__(onnx_model.OnnxEmbedder)
    restored_embedder.__setstate__(state)
    assert restored_embedder.info.size == (32, 16)


def test_unpickling_rejects_changed_file(tmp_path):
    data = pickle.dumps(load_embedder(write_model(tmp_path / "a.onnx")))
    write_model(tmp_path / "a.onnx", kernel_seed=1)
    with pytest.raises(InputError, match="has changed"):
        pickle.loads(data)


def test_osnet_export_matches_people_across_frames(shared_data, make_real_sequence):
    sequence = MotSequence.open(make_real_sequence())
    embedder = load_embedder(shared_data / "weights/osnet_x0_25_msmt17.onnx")
    labels = sequence.read_labels()
    earlier_embeddings, later_embeddings = (
        embedder(sequence.read_image(frame_number), labels.boxes[(labels.frames == frame_number) & (labels.ids < 6)])
        for frame_number in (1, 5)
    )
    assert (earlier_embeddings @ later_embeddings.T).argmax(1).tolist() == list(range(5))


def test_detector_is_rejected(shared_data):
    with pytest.raises(InputError, match="not a re-identification model"):
        load_embedder(shared_data / "weights/yolox_nano.onnx")


def test_truncated_file_is_rejected(tmp_path):
    (tmp_path / "a.onnx").write_bytes(BUNDLED_PATH.read_bytes()[:100_000])
    with pytest.raises(InputError, match="cannot load"):
        load_embedder(tmp_path / "a.onnx")


@pytest.mark.parametrize("device", ["cuda", "cuda:1", "mps"])
def test_int8_model_stays_on_cpu(tmp_path, device):
    for spec in ("default", shutil.copy(BUNDLED_PATH, tmp_path / "adapted.onnx")):
        assert load_tracker_embedder(spec, device).session.get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize(("device", "expected_device"), [("cuda:1", "cuda:1"), ("mps", "cpu")])
def test_float_model_uses_cuda_but_not_mps(monkeypatch, device, expected_device):
    requested_devices = []
    open_session = onnx_model.open_session

    def open_cpu_session(path, device, threads):
        requested_devices.append(device)
        return open_session(path, "cpu", threads)

    monkeypatch.setattr(onnx_model, "open_session", open_cpu_session)
    load_embedder(Path(__file__).parents[1] / "training" / "stored" / "export.onnx", device=device)
    assert requested_devices[-1] == expected_device
