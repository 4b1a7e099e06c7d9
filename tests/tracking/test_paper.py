from collections import deque
from typing import NamedTuple

import numpy as np
import pytest

from rtl_plugin import VideoTracker
from rtl_plugin.tracking.paper import Tracklet
from rtl_plugin.tracking.settings import PaperSettings, load_settings

FRAME = np.zeros((9, 9, 3), np.uint8)


class Visit(NamedTuple):
    first_frame: int
    last_frame: int
    left: int
    height: int
    embedding: list[float]


def track_visits(visits):
    """Return the final id of each of `visits`, after asserting that it has exactly one."""
    embeddings_by_left = {visit.left: visit.embedding for visit in visits}
    tracker = VideoTracker(30, lambda _, boxes: [embeddings_by_left[box[0]] for box in boxes], load_settings("paper"))
    for frame_number in range(1, max(visit.last_frame for visit in visits) + 1):
        current_visits = [visit for visit in visits if visit.first_frame <= frame_number <= visit.last_frame]
        rows = [[visit.left, 0, visit.left + 40, visit.height, 0.9] for visit in current_visits]
        tracker.update(frame_number, None, rows, FRAME)
    table = tracker.finish()
    ids_by_visit = [set(table.ids[table.boxes[:, 0] == visit.left]) for visit in visits]
    assert [len(ids) for ids in ids_by_visit] == [1] * len(visits)
    return [ids.pop() for ids in ids_by_visit]


@pytest.mark.parametrize(
    ("second_visit", "is_linked"),
    [
        pytest.param(Visit(40, 60, 130, 100, [1, 0]), True, id="same-window"),
        pytest.param(Visit(70, 160, 130, 100, [1, 0]), True, id="next-window"),
        pytest.param(Visit(40, 60, 130, 100, [0, 1]), False, id="other-embedding"),
        pytest.param(Visit(25, 60, 145, 100, [1, 0]), False, id="overlapping-in-time"),
        pytest.param(Visit(90, 99, 130, 100, [1, 0]), False, id="beyond-window"),
        pytest.param(Visit(40, 60, 900, 100, [1, 0]), False, id="beyond-gate"),
        pytest.param(Visit(40, 60, 130, 160, [1, 0]), False, id="other-size"),
    ],
)
def test_only_gated_similar_tracklets_are_linked(second_visit, is_linked):
    first_id, second_id = track_visits([Visit(1, 30, 100, 100, [1, 0]), second_visit])
    assert (first_id == second_id) == is_linked


def test_embedding_distance_outweighs_position():
    ids = track_visits(
        [
            Visit(1, 20, 100, 100, [1, 0.3]),
            Visit(1, 20, 150, 100, [1, 0]),
            Visit(40, 60, 101, 100, [1, 0]),
            Visit(40, 60, 151, 100, [1, 0.3]),
        ]
    )
    assert ids[0] != ids[1]
    assert ids[2:] == [ids[1], ids[0]]


def test_mean_embedding_covers_latest_frames():
    embeddings = deque([[0, 0, 1]] * 30 + [[1, 0, 0]] * 30 + [[0, 1, 0]] * 20, PaperSettings().feature_frames)
    tracklet = Tracklet(1, 0, 1, 0.0, np.zeros(4), 80, np.zeros(4), embeddings)
    assert np.allclose(tracklet.compute_mean_embedding(), np.array([3, 2, 0]) / 13**0.5)


def test_feature_step_counts_from_start_of_each_tracklet():
    requests = []

    def embed_boxes(frame, boxes):
        requests.extend((frame_number, box[0]) for box in boxes)
        return np.ones((len(boxes), 2))

    tracker = VideoTracker(30, embed_boxes, PaperSettings(feature_step=5))
    for frame_number in range(1, 12):
        lefts = [0, 500] if frame_number > 2 else [0]
        tracker.update(frame_number, None, [[left, 0, left + 40, 100, 0.9] for left in lefts], FRAME)
    assert requests == [(1, 0), (3, 500), (6, 0), (8, 500), (11, 0)]


def test_command_refuses_setting_of_default_tracker(run_rtl, scene, tmp_path):
    exit_code, _, stderr = run_rtl("track", scene, "--out", tmp_path, "--config", "paper", "--memory", 5)
    assert exit_code
    assert "memory is a setting of `method: default`" in stderr
