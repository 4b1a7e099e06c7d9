import sys
import threading
from contextlib import closing
from functools import partial
from itertools import islice, pairwise
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.io.frames import IncompleteSourceError
from rtl_plugin.io.live import LiveSource, NetworkStream
from rtl_plugin.io.sources import open_sources


def take_frames(source, max_count):
    with closing(source.read_frames()) as frames:
        return list(islice(frames, max_count))


def test_stream_reconnects_and_time_increases(mjpeg_camera, caplog):
    (source,) = open_sources([mjpeg_camera.url])
    mjpeg_camera.connection_count = 0
    frames = take_frames(source, 17)
    assert mjpeg_camera.connection_count > 1
    assert "reconnecting" in caplog.text
    assert [frame.number for frame in frames] == list(range(1, 18))
    assert all(earlier.time < later.time for earlier, later in pairwise(frames))


def test_live_run_writes_outputs_without_credentials(mjpeg_camera, run_rtl, tmp_path):
    (tmp_path / "detector.py").write_text("def detect(frame): return [[40, 20, 80, 100, 0.9]]")
    output_directory = tmp_path / "output"
    options = ["--detector", f"{tmp_path}/detector.py:detect", "--duration", 1, "--out", output_directory, "--record"]
    exit_code, stdout, stderr = run_rtl("track", mjpeg_camera.url, *options)
    assert exit_code == 0, stderr
    paths = [path for path in output_directory.rglob("*") if path.is_file()]
    assert {".txt", ".csv", ".mp4", ".html"} <= {path.suffix for path in paths}
    assert list(output_directory.glob("*.recording.mp4"))
    assert "s3cret" not in f"{stdout} {stderr} {paths}"
    assert [path for path in paths if b"s3cret" in path.read_bytes()] == []


def test_authentication_error_omits_password(mjpeg_camera, run_rtl, tmp_path):
    exit_code, _, stderr = run_rtl("track", mjpeg_camera.url.replace("ann:", "bob:"), "--out", tmp_path)
    assert exit_code == 1
    assert "401" in stderr
    assert "s3cret" not in stderr


class ScriptedSource(LiveSource):
    """Sends frame 0, waits for `resume_event`, sends frames 1 to 9 at once, and then refuses to reconnect."""

    reconnect_timeout = 0

    def __init__(self):
        super().__init__("scripted")
        self.resume_event = threading.Event()
        self.finished_event = threading.Event()

    def read_connection(self):
        if self.finished_event.is_set():
            raise InputError("unplugged")
        for index in range(10):
            yield index / 10, partial(np.array, index)
            self.resume_event.wait()
        self.finished_event.set()


def test_slow_consumer_gets_newest_frame_and_reconnecting_times_out():
    source = ScriptedSource()
    frames = source.read_frames()
    assert next(frames).load_image() == 0
    source.resume_event.set()
    source.finished_event.wait()
    newest_frame = next(frames)
    assert newest_frame.number == 2
    assert newest_frame.load_image() == 9
    assert newest_frame.time == pytest.approx(0.9)
    with pytest.raises(IncompleteSourceError, match=r"reconnecting timed out.*unplugged"):
        next(frames)


def test_number_opens_webcam(monkeypatch, clip):
    capture_class = cv2.VideoCapture
    opened_indices = []

    def open_capture(index):
        opened_indices.append(index)
        return capture_class(str(clip))

    monkeypatch.setattr(cv2, "VideoCapture", open_capture)
    (frame,) = take_frames(open_sources(["2"])[0], 1)
    assert frame.load_image().shape == (540, 960, 3)
    assert opened_indices[0] == 2


def test_macos_webcam_requests_permission_on_main_thread(monkeypatch):
    main_thread_flags = []

    def open_capture(index):
        """Imitate AVFoundation: only the main thread can request permission, and that call fails."""
        is_permitted = any(main_thread_flags)
        main_thread_flags.append(threading.current_thread() is threading.main_thread())
        image = np.zeros((4, 4, 3), np.uint8)
        return SimpleNamespace(isOpened=lambda: is_permitted, read=lambda: (True, image), release=lambda: None)

    monkeypatch.setattr(cv2, "VideoCapture", open_capture)
    monkeypatch.setattr(sys, "platform", "darwin")
    (frame,) = take_frames(open_sources([0])[0], 1)
    assert frame.load_image().shape == (4, 4, 3)


def test_finite_stream_is_played_once(make_video, start_file_server, tmp_path):
    make_video(tmp_path / "v.flv", np.zeros((10, 48, 64, 3), np.uint8))
    frames = take_frames(NetworkStream(f"{start_file_server().url}/v.flv", "camera"), 11)
    assert frames[-1].time == pytest.approx(9 / 25, abs=2e-3)


def test_stream_time_continues_across_discontinuity(concatenated_video, start_file_server):
    source = NetworkStream(f"{start_file_server().url}/{concatenated_video.name}", "camera")
    times = [frame.time for frame in take_frames(source, 25)]
    assert len(times) <= 24
    assert all(earlier < later for earlier, later in pairwise(times))
    assert 0.9 < times[-1] < 10  # The discontinuity lasts as long as it did on the wall clock.
