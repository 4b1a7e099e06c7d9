import numpy as np
import pytest

from rtl_plugin import RtlError
from rtl_plugin.core.tracks import TrackTable
from rtl_plugin.io.frames import Frame
from rtl_plugin.pipeline.bounds_check import BoundsCheck
from rtl_plugin.report.frame_result import FrameResult

INSIDE_BOX = [5, 5, 25, 45, 0.9]
OUTSIDE_BOX = [100, 5, 120, 45, 0.9]  # The frames are 64x48.


def test_detections_outside_frame_are_a_warning(track_constant_box, make_small_video):
    summary = track_constant_box(make_small_video("a.mp4"), detector=lambda frame: [INSIDE_BOX, OUTSIDE_BOX])
    (warning,) = summary.outcomes[0].warnings
    assert warning.startswith("10 of 20 boxes lie outside the 64x48 frames of a")


def test_partly_outside_and_isolated_outside_boxes_are_accepted(track_constant_box, make_small_video):
    extra_boxes = [OUTSIDE_BOX]

    def detect_objects(frame):
        return [INSIDE_BOX, [60, -30, 90, 5, 0.9], *([extra_boxes.pop()] if extra_boxes else [])]

    summary = track_constant_box(make_small_video("a.mp4"), detector=detect_objects, blur=True)
    assert summary.outcomes[0].warnings == ()


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize(("frame_count", "expected_count"), [(10, 10), (40, 20)], ids=["at_end", "early"])
def test_blur_fails_and_leaves_no_image(
    track_constant_box, make_small_video, output_directory, frame_count, expected_count, offline
):
    video = make_small_video("a.mp4", frame_count)
    with pytest.raises(
        RtlError, match=f"--blur cannot hide the people, because {expected_count} of {expected_count} boxes"
    ):
        track_constant_box(video, detector=lambda frame: [OUTSIDE_BOX], blur=True, offline=offline)
    assert {path.name for path in output_directory.glob("[!.]*")} == {"a.incomplete.txt", "a.incomplete.csv"}


@pytest.mark.parametrize("outside_file", ["result.txt", "detections.txt"])
def test_render_with_blur_fails_for_boxes_outside_frame(
    run_rtl, make_small_video, tmp_path, output_directory, outside_file
):
    for name in ("result.txt", "detections.txt"):
        left = 100 if name == outside_file else 5
        (tmp_path / name).write_text("".join(f"{number},1,{left},5,20,40,1\n" for number in range(1, 11)))
    arguments = (make_small_video("a.mp4"), tmp_path / "result.txt", "--detections", tmp_path / "detections.txt")
    status, _, stderr = run_rtl("render", *arguments, "--blur", "--out", output_directory)
    assert status == 1
    assert "10 of 20 boxes lie outside" in stderr
    assert not list(output_directory.glob("[!.]*"))


def test_blur_failure_leaves_no_recording(track_live_source, output_directory):
    with pytest.raises(RtlError, match="--blur cannot hide the people"):
        track_live_source(10, detector=lambda frame: [[200, 5, 220, 45, 0.9]], blur=True, record=True)
    assert not list(output_directory.glob("*.mp4"))


@pytest.mark.parametrize(
    ("width", "height", "is_reported"), [(1920, 1080, False), (1600, 900, True), (1280, 720, True), (960, 540, True)]
)
@pytest.mark.parametrize("video_name", ["MOT17-02", "MOT17-11", "MOT17-13"])
def test_real_detections_are_reported_only_on_smaller_frames(shared_data, video_name, width, height, is_reported):
    rows = np.loadtxt(shared_data / "labels" / video_name / "det-FRCNN.txt", delimiter=",", usecols=range(6))
    boxes = np.hstack([rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6]]) - 1
    frame = Frame(1, 0, lambda: np.empty((height, width, 3), np.uint8))
    frame.load_image()
    bounds_check = BoundsCheck(video_name, is_strict=False)
    bounds_check.write(FrameResult(frame, TrackTable.empty(), detection_boxes=boxes))
    assert bool(bounds_check.check_counts()) == is_reported
