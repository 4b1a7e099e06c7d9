"""Fixtures shared by all tests. Real footage is not in the repository, and the tests that need it skip without it."""

import base64
import os
import shutil
import socket
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

FRAME_RATES = {"MOT17-05": 14, "MOT17-13": 25, "PETS09-S2L1": 7, "TUD-Stadtmitte": 25}


def pytest_configure():
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # The pytest-xdist workers inherit it, and already use every core.


@pytest.fixture(scope="session", autouse=True)
def _block_yolox_download():
    """Direct YOLOX downloads, also in subprocesses, to a reserved loopback port that refuses connections."""
    with socket.socket() as reserved_socket, pytest.MonkeyPatch.context() as patch:
        reserved_socket.bind(("127.0.0.1", 0))
        patch.setenv("RTL_YOLOX_URL", f"http://127.0.0.1:{reserved_socket.getsockname()[1]}")
        patch.setenv("no_proxy", f"127.0.0.1,{os.environ.get('no_proxy') or os.environ.get('NO_PROXY', '')}")
        yield


@pytest.fixture
def cuda():
    """The device name "cuda". Skips the test on a machine without a GPU."""
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"


@pytest.fixture(scope="session")
def shared_data():
    """A directory with `video/<name>.mp4`, `labels/<name>/{gt,det-*}.txt` and `weights/`."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the MOTChallenge footage")
    return directory


@pytest.fixture(scope="session")
def make_real_sequence(shared_data, tmp_path_factory):
    """Return a function that writes the start of a real video as a MOT sequence. It is cached, so do not modify it."""

    @cache
    def write_sequence(name, detector, frame_count):
        directory = tmp_path_factory.mktemp("dataset") / name
        for subdirectory_name in ("img1", "gt", "det"):
            (directory / subdirectory_name).mkdir(parents=True)
        capture = cv2.VideoCapture(str(shared_data / "video" / f"{name}.mp4"))
        for frame_number in range(1, frame_count + 1):
            image_path = directory / "img1" / f"{frame_number:06d}.jpg"
            cv2.imwrite(str(image_path), capture.read()[1], [cv2.IMWRITE_JPEG_QUALITY, 90])
        for input_name, output_name in (("gt.txt", "gt/gt.txt"), (f"det-{detector}.txt", "det/det.txt")):
            rows = (shared_data / "labels" / name / input_name).read_text().split()
            selected_rows = [row for row in rows if int(row.split(",")[0]) <= frame_count]
            (directory / output_name).write_text("".join(f"{row}\n" for row in selected_rows))
        fps = FRAME_RATES.get(name, 30)
        (directory / "seqinfo.ini").write_text(f"[Sequence]\nframeRate={fps}\nseqLength={frame_count}\n")
        return directory

    def make_sequence(name="TUD-Stadtmitte", detector="FRCNN", frame_count=179):
        return write_sequence(name, detector, frame_count)

    return make_sequence


@pytest.fixture(scope="session")
def _scene(tmp_path_factory):
    from rtl_plugin.cli.demo_scene import write_scene

    directory = tmp_path_factory.mktemp("generated") / "scene"
    write_scene(directory, seconds=1.2)
    return directory


@pytest.fixture
def scene(_scene, tmp_path):
    """A writable copy of a generated MOT sequence: 30 frames at 25 fps, with labels and detections."""
    return Path(shutil.copytree(_scene, tmp_path / "dataset" / "scene"))


@pytest.fixture(scope="session")
def make_video():
    """Return a function that encodes BGR `images` at `path`, at `times` in seconds if given, and returns `path`."""
    import av

    def encode_video(
        path,
        images,
        times=None,
        rate=25,
        codec="libx264",
        pixel_format="yuv420p",
        rotation=0,
        options=None,
        codec_options=None,
    ):
        images = list(images)
        time_base = Fraction(1, 1000) if times else 1 / Fraction(rate)
        if codec_options is None and codec == "libx264":
            codec_options = {"preset": "ultrafast"}
        path.parent.mkdir(parents=True, exist_ok=True)
        with av.open(str(path), "w", options=options or {}) as container:
            stream = container.add_stream(codec, rate, codec_options)
            stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
            stream.codec_context.pix_fmt = pixel_format
            stream.codec_context.time_base = time_base
            if rotation:
                stream.set_display_rotation(rotation)
            for index, image in enumerate(images):
                frame = av.VideoFrame.from_ndarray(image, "bgr24")
                frame.pts = round(times[index] / time_base) if times else index
                frame.time_base = time_base
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
        return path

    return encode_video


@pytest.fixture(scope="session")
def _clip(_scene, make_video):
    images = (cv2.imread(str(path)) for path in sorted(_scene.glob("img1/*")))
    return make_video(_scene.parent / "clip.mp4", images, options={"movflags": "faststart"})


@pytest.fixture
def clip(_clip, tmp_path):
    """A writable copy of the frames of `scene` as an MP4 file."""
    return Path(shutil.copy(_clip, tmp_path))


@pytest.fixture
def run_rtl(capsys):
    """Return a function that runs `rtl *arguments` in this process and returns (exit code, stdout, stderr)."""
    from rtl_plugin.cli import main

    def run_command(*arguments):
        capsys.readouterr()
        try:
            exit_code = main([str(argument) for argument in arguments])
        except SystemExit as system_exit:
            exit_code = system_exit.code
        return exit_code, *capsys.readouterr()

    return run_command


@pytest.fixture
def limit_file_size():
    """Return a context manager in which the kernel fails writes past `byte_count` bytes, as a full disk does."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def set_limit(byte_count):
        previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, previous_limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)

    return set_limit


@pytest.fixture
def start_http_server(monkeypatch):
    """Return a function that serves a handler class on a loopback port until the test ends, and returns the server."""
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")

    def start_server(handler_class, ssl_context=None):
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler_class))
        if ssl_context:
            server.socket = ssl_context.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        stack.callback(server.shutdown)
        return server

    with ExitStack() as stack:
        yield start_server


class MjpegCameraHandler(BaseHTTPRequestHandler):
    """An MJPEG camera that requires basic authentication, and closes each connection after 15 frames."""

    def do_GET(self):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"ann:s3cret").decode():
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        self.server.connection_count += 1
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=next")
        self.end_headers()
        jpeg = cv2.imencode(".jpg", np.full((120, 160, 3), 128, np.uint8))[1].tobytes()
        with suppress(ConnectionError):
            for _ in range(15):
                self.wfile.write(b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg))
                self.wfile.write(jpeg + b"\r\n")
                time.sleep(0.01)

    def log_message(self, *_):
        pass


@pytest.fixture
def mjpeg_camera(start_http_server):
    """A running camera server. Its `url` has the secret "s3cret" in the password, the path and the query."""
    server = start_http_server(MjpegCameraHandler)
    server.connection_count = 0
    server.url = f"http://ann:s3cret@127.0.0.1:{server.server_port}/key-s3cret/live?token=s3cret"
    return server
