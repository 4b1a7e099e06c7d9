import cv2
import numpy as np
import pytest

from rtl_plugin.core.boxes import compute_iou_matrix
from rtl_plugin.detectors import load_detector
from rtl_plugin.io.mot import read_results

NEAR_PERSON_BOX = np.array([[311.0, 0, 580, 480]])  # The visible part of MOT17-05's person 125 around frame 97.


@pytest.fixture(scope="module")
def default_detector(nano_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RTL_WEIGHTS_DIR", str(nano_path.parent))
        return load_detector()


@pytest.fixture(scope="module")
def near_person_frames(shared_data):
    """Frames 95 to 99 of MOT17-05, in which one person is taller than the 640x480 frame."""
    capture = cv2.VideoCapture(str(shared_data / "video" / "MOT17-05.mp4"))
    capture.set(cv2.CAP_PROP_POS_FRAMES, 94)
    return [capture.read()[1] for _ in range(5)]


def count_high_scores(detections):
    return (detections.scores > 0.3).sum()


def measure_sharpness(image):
    return cv2.Laplacian(image[40:440, 350:540], cv2.CV_32F).var()


def test_default_detects_labeled_people(default_detector, measure_recall):
    assert measure_recall(default_detector) > 0.7


def test_default_detects_people_too_small_for_exported_size(default_detector, nano_path, street_frame):
    frame = np.zeros((1080, 1920, 3), np.uint8)
    frame[900:1020, 1700:1860] = cv2.resize(street_frame, (160, 120), interpolation=cv2.INTER_AREA)
    detections = default_detector(frame)
    assert count_high_scores(detections) >= 2
    assert (detections.boxes[:, :2] > [1690, 890]).all()
    assert count_high_scores(load_detector(nano_path)(frame)) < 2


def test_default_upscales_small_frames(default_detector, installed_nano_path, street_frame):
    frame = np.pad(cv2.resize(street_frame, (80, 60), interpolation=cv2.INTER_AREA), ((0, 180), (0, 240), (0, 0)))
    assert count_high_scores(default_detector(frame)) > count_high_scores(load_detector(size=240)(frame))


@pytest.mark.parametrize(("scale", "size"), [(1, None), (3, None), (1, 720)])
def test_person_who_fills_frame_is_detected_once(
    default_detector, installed_nano_path, near_person_frames, scale, size
):
    detector = load_detector(size=size) if size else default_detector
    detections = detector(cv2.resize(near_person_frames[2], None, fx=scale, fy=scale))
    is_match = compute_iou_matrix(scale * NEAR_PERSON_BOX, detections.boxes)[0] > 0.7
    assert is_match.sum() == 1
    assert detections.scores[is_match][0] > 0.6


def test_person_who_fills_frame_is_tracked_and_blurred(
    installed_nano_path, near_person_frames, make_video, run_rtl, tmp_path
):
    video_path = make_video(tmp_path / "near.mp4", near_person_frames, rate=14)
    status, _, _ = run_rtl("track", video_path, "--blur", "--out", tmp_path / "output")
    assert status == 0
    tracks = read_results(tmp_path / "output" / "near.txt")
    is_match = compute_iou_matrix(NEAR_PERSON_BOX, tracks.boxes)[0] > 0.7
    assert tracks.frames[is_match].tolist() == [1, 2, 3, 4, 5]
    blurred_frame = cv2.VideoCapture(str(tmp_path / "output" / "near.mp4")).read()[1]
    assert measure_sharpness(blurred_frame) < 0.5 * measure_sharpness(near_person_frames[0])


def test_detections_do_not_depend_on_previous_frames(default_detector, near_person_frames, street_frame):
    expected_boxes = default_detector(street_frame).boxes
    default_detector(near_person_frames[0])
    np.testing.assert_array_equal(default_detector(street_frame).boxes, expected_boxes)
