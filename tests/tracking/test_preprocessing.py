import numpy as np
import pytest

from rtl_plugin import RtlError, Tracker
from rtl_plugin.core.detections import MAX_DETECTIONS
from tests.tracking.scenes import TWO_DETECTIONS, create_detection, create_walker, track_objects, warm_up_tracker


def test_exact_duplicate_gets_no_second_id():
    first, second = TWO_DETECTIONS
    _, tracks = warm_up_tracker([first, second, first, [*second[:4], 0.8]])
    assert tracks.ids.tolist() == [1, 2]


def test_noisy_duplicate_gets_no_second_id():
    rng = np.random.default_rng(0)
    tracker = Tracker(embedder=None)
    for _ in range(40):
        detections = np.vstack([TWO_DETECTIONS] * 2) + rng.normal(0, [0.7, 0.7, 0.7, 0.7, 0.01], (4, 5))
        assert tracker.update(detections).ids.tolist() == [1, 2]


def test_duplicate_with_other_class_gets_no_second_id():
    def create_objects(frame_index):
        return {class_id: create_detection(150 + 5 * frame_index, 300, 180, 90, 0.7, class_id) for class_id in (2, 7)}

    ids_by_class = track_objects(create_objects, 40)
    assert set(ids_by_class[2] + ids_by_class[7]) == {0, 1}


@pytest.mark.parametrize(
    ("settings", "expected_rows"),
    [
        ({}, [0, 1, 2]),
        ({"min_score": 0.7}, [0, 2]),
        ({"min_score": 0.6}, [0, 1, 2]),
        ({"ignore": [[0, 0, 300, 300]]}, [1, 2]),
        ({"ignore": [[0, 0, 300, 300], [(600, 0), (2000, 0), (600, 900)]]}, [1]),
    ],
)
@pytest.mark.parametrize("score_scale", [1, 100])
def test_min_score_and_ignored_regions_filter_detections(settings, expected_rows, score_scale):
    tracker = Tracker(embedder=None, **settings)
    scores_by_x = {100: 0.9, 400: 0.6, 700: 0.9}
    for frame_index in range(20):
        tracks = tracker.update(
            [create_walker(frame_index, x, score * score_scale) for x, score in scores_by_x.items()]
        )
    assert sorted(tracks.rows) == expected_rows


def test_command_line_filters_reach_tracker(run_rtl, scene, tmp_path):
    exit_code, _, _ = run_rtl("track", scene, "--out", tmp_path, "--ignore", "0,0,9999,9999", "--strict-classes")
    assert exit_code == 0
    assert (tmp_path / "scene.txt").read_text() == ""


def test_thousands_of_overlapping_boxes_are_refused():
    boxes = np.random.default_rng(0).normal([100, 100, 150, 220], 1, (MAX_DETECTIONS, 4))
    tracker, _ = warm_up_tracker()
    with pytest.raises(RtlError, match="pairs of boxes overlap"):
        tracker.update(boxes)
    assert tracker.update(TWO_DETECTIONS).ids.tolist() == [1, 2]
