import numpy as np
import pytest

from rtl_plugin.core.tracks import TrackTable
from rtl_plugin.training.pseudo_labels import compute_concurrency_mask, select_tracklets


def create_track(track_id, frame_numbers, left):
    count = len(frame_numbers)
    boxes = np.tile([left, 0.0, left + 40, 100], (count, 1))
    return TrackTable(np.array(frame_numbers), np.full(count, track_id), boxes, np.ones(count), np.zeros(count, int))


@pytest.fixture
def tracklets():
    """Track 2 occludes track 1 in frames 31 to 60, and track 3 is distant."""
    tracks = [create_track(1, range(1, 101), 0), create_track(2, range(31, 61), 10), create_track(3, range(1, 21), 200)]
    return select_tracklets(TrackTable.concatenate(tracks).sort_rows(), np.arange(100) / 10)


def test_occluded_boxes_are_excluded_and_split_track(tracklets):
    assert [(tracklet.frames[0], tracklet.frames[-1]) for tracklet in tracklets] == [(1, 30), (1, 20), (61, 100)]


def test_only_overlapping_tracklets_are_concurrent(tracklets):
    assert np.argwhere(compute_concurrency_mask(tracklets)).tolist() == [[0, 1], [1, 0]]


def test_tracklets_of_different_videos_are_not_concurrent(tracklets):
    tracklets[1].video_index = 1
    assert not compute_concurrency_mask(tracklets).any()
