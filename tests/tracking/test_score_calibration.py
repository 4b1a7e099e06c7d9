import numpy as np
import pytest
from scipy.special import logit

from rtl_plugin import Tracker
from tests.tracking.scenes import TWO_DETECTIONS, create_detection, generate_crowd, track_objects


def track_moving_rows(rows):
    """Move `rows` right by 2 pixels per frame for 30 frames, and return the last ids."""
    tracker = Tracker(embedder=None)
    velocity = np.array([2, 0, 2, 0, 0][: len(rows[0])])
    return [tracker.update(rows + velocity * frame_index) for frame_index in range(30)][-1].ids.tolist()


@pytest.mark.parametrize("scores", [(-0.3, 2.5), (35, 120), (1, 1), (-1, -1), (0, 0), (0.5, 0.5), (0.5, 0.9), None])
def test_any_score_scale_is_tracked(scores):
    boxes = TWO_DETECTIONS[:, :4]
    assert track_moving_rows(boxes if scores is None else np.column_stack([boxes, scores])) == [1, 2]


@pytest.mark.parametrize("scores", [[0.92] * 5 + [0.5], [0.99] * 5 + [0.5], [80, 84, 86, 88, 92, 94]])
def test_lowest_scoring_person_is_reported(scores):
    rows = [[100 * number, 100, 100 * number + 48, 220, score] for number, score in enumerate(scores, 1)]
    assert track_moving_rows(rows) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("convert_scores", [lambda scores: 100 * scores, logit], ids=["percentages", "logits"])
def test_score_unit_does_not_change_tracks(seed, convert_scores):
    reference_tracker = Tracker(embedder=None)
    tracker = Tracker(embedder=None)
    for rows in generate_crowd(seed):
        expected = reference_tracker.update(rows)
        actual = tracker.update(np.column_stack([rows[:, :4], convert_scores(rows[:, 4])]))
        assert np.array_equal(actual.ids, expected.ids)
        assert np.allclose(expected.boxes, actual.boxes, atol=0.01)
    assert len(expected) >= 6


def test_single_score_above_one_does_not_promote_clutter():
    def create_objects(frame_index):
        clutter = {number: create_detection(150 * number, 400, 45, 120, 0.15) for number in range(1, 5)}
        return clutter | {"walker": create_detection(frame_index, 90, 45, 120, 0.9 if frame_index else 1.05)}

    ids_by_name = track_objects(create_objects, 60)
    assert all(ids_by_name.pop("walker"))
    assert not any(map(any, ids_by_name.values()))
