import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.io.sources import open_sources
from rtl_plugin.models.pretrained import fetch_pretrained_weights
from rtl_plugin.models.registry import build_model
from rtl_plugin.models.weights import is_compatible, read_weights
from rtl_plugin.training.config import load_config

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
FPS = 10
LANE_HEIGHT = 70
BLOB_DETECTOR_SOURCE = """
import cv2

def detect_blobs(frame):
    blobs = cv2.connectedComponentsWithStats((frame.max(axis=2) > 100).astype("uint8"))[2][1:]
    return [[left, top, left + width, top + height, 0.9] for left, top, width, height, area in blobs if area > 200]
"""


@pytest.fixture
def run_example(monkeypatch, tmp_path, capsys):
    """`run_example(script_name, *arguments)` runs an example in `tmp_path` and returns its standard output."""

    def run_script(script_name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [script_name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES_DIRECTORY / script_name), run_name="__main__")
        return capsys.readouterr().out

    return run_script


@pytest.fixture
def street_video(make_real_sequence, make_video, tmp_path):
    (source,) = open_sources([make_real_sequence(frame_count=20)])
    return make_video(tmp_path / "street.mp4", (frame.load_image() for frame in source.read_frames()))


@pytest.fixture
def make_lane_video(make_video, tmp_path):
    """`make_lane_video(seconds, *trajectories)` returns the arguments for a video and a detector of its objects.

    Each object moves in its own lane. A trajectory is `(times, x_positions)`, which are interpolated, followed by any
    `(start, end)` intervals in which the object is occluded.
    """
    pytest.importorskip("supervision")
    (tmp_path / "blobs.py").write_text(BLOB_DETECTOR_SOURCE)

    def render_video(seconds, *trajectories):
        images = np.zeros((seconds * FPS, LANE_HEIGHT * len(trajectories), 400, 3), np.uint8)
        for lane, (times, x_positions, *occlusions) in enumerate(trajectories):
            top = LANE_HEIGHT * lane + 4
            for index, image in enumerate(images):
                time = index / FPS
                if times[0] <= time <= times[-1] and not any(start < time < end for start, end in occlusions):
                    x = round(np.interp(time, times, x_positions))
                    image[top : top + 60, x - 12 : x + 12] = np.roll([250, 150 * (lane // 3), 0], lane)
        return make_video(tmp_path / "lanes.mp4", images, rate=FPS), "--detector", "blobs.py:detect_blobs"

    return render_video


def parse_table(output, title):
    """Return the sequence name and the cells by column of the first row in the table below `title`."""
    header, row = output.split(f"\n{title}")[1].splitlines()[1:3]
    name, *cells = row.split()
    return name, dict(zip(header.split()[-len(cells) :], cells, strict=True))


def test_track_mot17_prints_both_summaries_for_selected_detector(run_example, make_real_sequence, tmp_path):
    pytest.importorskip("trackeval")
    for detector in ("DPM", "FRCNN"):
        shutil.copytree(make_real_sequence("MOT17-05", detector, 40), tmp_path / "train" / f"MOT17-05-{detector}")
    output = run_example("track_mot17.py", "train", "--detector", "DPM", "--model", "bundled")
    name, scores = parse_table(output, "TrackEval")
    _, clear_scores = parse_table(output, "motmetrics")
    assert name == "MOT17-05-DPM"
    assert "FRCNN" not in output
    assert float(scores["HOTA"]) > 20
    assert float(clear_scores["MOTA"].rstrip("%")) == pytest.approx(float(scores["MOTA"]), abs=1)
    assert float(clear_scores["MOTP"]) == pytest.approx(1 - float(scores["MOTP"]) / 100, abs=0.01)
    assert list(tmp_path.glob("runs/mot17/cache/*.safetensors"))


def test_track_mot17_uses_paper_model_by_default(run_example, make_real_sequence, tmp_path):
    pytest.importorskip("trackeval")
    sequence = make_real_sequence("MOT17-05", "FRCNN", 40)
    try:
        fetch_pretrained_weights("timm/vgg16.tv_in1k")
    except InputError:
        pytest.skip("needs VGG16's ImageNet weights")
    _, scores = parse_table(run_example("track_mot17.py", sequence, "--feature-step", 10), "TrackEval")
    assert float(scores["HOTA"]) > 20
    assert list(tmp_path.glob("runs/mot17/cache/*.safetensors"))


def test_example_units_are_small_and_match_their_config():
    path = EXAMPLES_DIRECTORY / "rtl_vgg16.safetensors"
    config = load_config("rtl_vgg16")
    units = read_weights(path)
    model = build_model(config.model.name, 1, pretrained=False)
    base_tensors = {key: value for key, value in model.base.state_dict(prefix="base.").items() if "rtl_unit" not in key}
    assert path.stat().st_size <= 8e6
    assert units.metadata["name"] == config.model.name
    assert units.metadata["tap"] == config.model.tap
    assert is_compatible(model, base_tensors | units.tensors)
    assert all(value.any() for key, value in units.tensors.items() if key.endswith("expand.weight"))


def test_track_video_writes_report(run_example, street_video, shared_data, tmp_path):
    assert "in 20 frames" in run_example("track_video.py", street_video, shared_data / "weights" / "yolox_nano.onnx")
    assert (tmp_path / "runs" / "video" / "report.html").exists()


def test_own_detector_writes_annotated_video(run_example, street_video, shared_data, tmp_path):
    pytest.importorskip("supervision")
    output = run_example("own_detector.py", street_video, "tracked.mp4", shared_data / "weights" / "yolox_nano.onnx")
    assert 4 <= int(output.split()[0]) <= 10
    assert open_sources([tmp_path / "tracked.mp4"])[0].expected_frame_count == 20


def test_count_crossings_counts_occluded_crossing_and_ignores_jitter(run_example, make_lane_video):
    arguments = make_lane_video(
        8,
        ([0, 4], [100, 300]),
        ([0, 3, 4, 7], [140, 260, 260, 140]),  # Crosses and returns.
        ([0, 7], [130, 270], (2.6, 4.2)),  # Crosses while occluded.
        ([0, 3, 3.1, 3.2, 3.3, 7], [140, 198, 203, 203, 197, 140]),  # Jitters on the line.
    )
    *event_lines, total_line = run_example("count_crossings.py", *arguments, "--line", 200, 280, 200, 0).splitlines()
    crossings = [re.fullmatch(r"(.*) s: (\d+) crossed to the (.*)", line).groups() for line in event_lines]
    times, track_ids, sides = zip(*crossings, strict=True)
    assert total_line == "1 to the left, 3 to the right"
    assert sides == ("right", "right", "right", "left")
    assert track_ids[0] == track_ids[3]
    assert len(set(track_ids)) == 3
    confirmation_delay = 0.25
    assert [*map(float, times)] == pytest.approx(np.add([1.5, 2, 4.2, 5.5], confirmation_delay), abs=0.2)


def test_dwell_time_sums_visits_and_occlusions(run_example, make_lane_video):
    arguments = make_lane_video(
        18,
        ([0, 4], [100, 300]),  # Ends before the video does.
        ([6, 8, 13, 15], [100, 200, 200, 300], (10, 11.5)),  # Waits, partly occluded.
        ([8, 11, 12, 14, 17], [100, 280, 280, 180, 280]),  # Leaves and returns.
        ([0, 5], [30, 140]),  # Stays outside.
    )
    output = run_example("dwell_time.py", *arguments, "--zone", "150,0", "250,0", "250,279", "150,279")
    dwell_seconds = [float(seconds) for seconds in re.findall(r"stayed for (.*) s", output)]
    assert dwell_seconds == pytest.approx([2, 7, 100 / 60 + 70 / 50 + 70 / (100 / 3)], abs=0.25)
