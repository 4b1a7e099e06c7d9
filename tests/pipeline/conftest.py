"""Detectors, sources and readers for the tests that execute complete runs."""

import base64
import csv
import re

import cv2
import numpy as np
import pytest

import rtl_plugin
from rtl_plugin.io.frames import Frame, Source
from rtl_plugin.io.mot import read_results
from rtl_plugin.io.video import VideoFile
from rtl_plugin.pipeline import planning
from rtl_plugin.tracking.settings import TrackSettings

DETECTOR_SOURCE = '''
import os, pathlib, signal, time
DETECTOR_FILES = []
DIRECTORY = pathlib.Path(__file__).parent
CALL_LOG = DIRECTORY / "calls.log"

def detect_objects(frame):
    with CALL_LOG.open("a") as log:
        print(os.getpid(), file=log)
    return [[100, 100, 160, 250, 0.9, 0], [400, 100, 460, 250, 0.9, 2]]

def detect_nothing(frame):
    return []

def detect_with_low_score(frame):
    detect_objects(frame)
    return [[20, 40, 60, 140, 0.9], [150, 40, 190, 140, 0.11]]

def detect_slowly(frame):
    time.sleep(0.2)
    return detect_objects(frame)

def interrupt_tenth_call(frame):
    detections = detect_objects(frame)
    if len(CALL_LOG.read_text().split()) == 10:
        signal.raise_signal(signal.SIGINT)
    return detections

def fail_after_tenth_call(frame):
    detections = detect_objects(frame)
    return detections if len(CALL_LOG.read_text().split()) <= 10 else 1 / 0

def kill_process(frame):
    """Kill the process on every small frame, and once on the tenth call of a process."""
    detections = detect_objects(frame)
    if len(frame) < 100:
        os.kill(os.getpid(), signal.SIGKILL)
    if CALL_LOG.read_text().split().count(str(os.getpid())) == 10:
        try:
            (DIRECTORY / "killed").mkdir()
        except FileExistsError:
            return detections
        os.kill(os.getpid(), signal.SIGKILL)
    return detections
'''


class DetectorScript:
    """A file of detector functions that log the process id of each call."""

    def __init__(self, directory):
        self.path = directory / "script.py"
        self.path.write_text(DETECTOR_SOURCE)
        self.log_path = directory / "calls.log"
        self.log_path.touch()

    def get_flags(self, function_name="detect_objects"):
        return "--detector", f"{self.path}:{function_name}", "--embedder", "none"

    @property
    def call_count(self):
        return len(self.log_path.read_text().split())


class SyntheticLiveSource(Source):
    """A live source at 5 frames per second that never waits. Every 4 s, a new object is visible for 3 s."""

    name = "doorway"
    is_live = True
    fps = 5

    def __init__(self, frame_count, on_frame):
        self._frame_count = frame_count
        self._on_frame = on_frame

    def read_frames(self, should_stop=None):
        for index in range(self._frame_count):
            self._on_frame(index + 1)
            image = np.zeros((64, 160, 3), np.uint8)
            left = index // 20 % 4 * 40
            image[10:60, left + 5 : left + 25] = 200 * (index % 20 < 15)
            yield Frame(index + 1, index / 5, image.copy)


class CheckerboardCamera(Source):
    """A live source that plays the video of a `Checkerboard` without waiting."""

    name = "camera"
    is_live = True
    fps = 25

    def __init__(self, path):
        self._path = path

    def read_frames(self, should_stop=None):
        yield from VideoFile(self._path, "").read_frames()


def detect_bright_region(frame):
    left, top, width, height = cv2.boundingRect(frame[..., 0].copy())
    return [[left, top, left + width, top + height, 0.9]] if width else []


class Checkerboard:
    """A 20-frame video with fine detail everywhere, and its detections.

    The region `tracked` is detected except in frames 11 to 13, `low_score` only in frame 5, and `background` never.
    """

    def __init__(self, make_video, directory):
        self.boxes = {"tracked": (20, 40, 60, 140), "low_score": (150, 40, 190, 140), "background": (250, 40, 290, 140)}
        pattern = (np.indices((180, 320)) // 4).sum(axis=0) % 2 * 255
        self.path = make_video(directory / "board.mp4", [np.dstack([pattern] * 3).astype(np.uint8)] * 20)
        rows = [f"{number},-1,21,41,40,100,0.9\n" for number in range(1, 21) if not 11 <= number <= 13]
        self.detections_path = directory / "detections.txt"
        self.detections_path.write_text("".join(rows) + "5,-1,151,41,40,100,0.11\n")
        self.flags = "--detections", self.detections_path, "--embedder", "none"

    def find_sharp_frames(self, video_path, region):
        """Return the numbers of the frames in which `region` is not blurred."""
        left, top, right, bottom = self.boxes[region]
        frames = VideoFile(video_path, "").read_frames()
        patch = slice(top + 8, bottom - 8), slice(left + 8, right - 8), 1
        return [frame.number for frame in frames if frame.load_image()[patch].std() > 60]

    def measure_thumbnails(self, directory):
        """Return (path, standard deviation) for each JPEG under `directory`, including those inside other files."""
        jpegs = []
        for path in filter(lambda path: path.is_file(), directory.rglob("*")):
            content = path.read_bytes()
            payloads = re.findall(rb"image/jpeg;base64,([\w+/=]+)", content)
            jpegs += [(path, content)] if path.suffix == ".jpg" else [(path, base64.b64decode(p)) for p in payloads]
        return [(path, cv2.imdecode(np.frombuffer(jpeg, np.uint8), 0).std()) for path, jpeg in jpegs]

    def find_sharp_files(self, directory):
        """Return the relative paths under `directory` of the files that show `tracked` without blurring."""
        paths = [path for path, deviation in self.measure_thumbnails(directory) if deviation >= 30]
        paths += [path for path in directory.rglob("*.mp4") if self.find_sharp_frames(path, "tracked")]
        return {path.relative_to(directory).as_posix() for path in paths}


@pytest.fixture
def detector_script(tmp_path):
    return DetectorScript(tmp_path)


@pytest.fixture
def checkerboard(make_video, tmp_path):
    return Checkerboard(make_video, tmp_path)


@pytest.fixture
def checkerboard_camera(checkerboard, monkeypatch):
    """Makes each webcam index open `checkerboard` as a live source."""
    open_sources = planning.open_sources

    def open_camera_or_files(addresses, fps):
        return [CheckerboardCamera(checkerboard.path)] if addresses == [0] else open_sources(addresses, fps)

    monkeypatch.setattr(planning, "open_sources", open_camera_or_files)


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def make_small_video(make_video, tmp_path):
    """`make_small_video(name, frame_count)` writes a 64x48 video, whose content depends on `frame_count`."""

    def make_small_video(name, frame_count=10):
        return make_video(tmp_path / name, np.full((frame_count, 48, 64, 3), 5 * frame_count, np.uint8))

    return make_small_video


@pytest.fixture
def track_constant_box(output_directory):
    """`track_constant_box(sources, **options)` tracks with a detector that always returns one box."""

    def track_constant_box(sources, **options):
        options = {"detector": lambda frame: [[5, 5, 25, 45, 0.9]], "embedder": None} | options
        return rtl_plugin.track(sources, output_directory, **options)

    return track_constant_box


@pytest.fixture
def track_live_source(monkeypatch, output_directory):
    """`track_live_source(frame_count, on_frame, **options)` calls `on_frame(number)` before each frame is read."""

    def track_live_source(frame_count, on_frame=lambda number: None, **options):
        monkeypatch.setattr(planning, "open_sources", lambda *_: [SyntheticLiveSource(frame_count, on_frame)])
        defaults = {"detector": detect_bright_region, "embedder": None, "settings": TrackSettings(memory=0.5)}
        return rtl_plugin.track(0, output_directory, **defaults | options)

    return track_live_source


@pytest.fixture
def read_files():
    """`read_files(directory)` returns the content of each file outside `.rtl`, by path."""
    return lambda directory: {
        path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and ".rtl" not in path.parts
    }


@pytest.fixture
def read_csv_rows():
    def read_csv_rows(path):
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    return read_csv_rows


@pytest.fixture
def read_images():
    return lambda path: [frame.load_image() for frame in VideoFile(path, "").read_frames()]


@pytest.fixture
def read_last_frame_number():
    return lambda path: read_results(path).frames.max()
