import numpy as np
import pytest

from rtl_plugin.tracking.settings import TrackSettings
from rtl_plugin.tracking.track_store import ClassVotes
from tests.tracking.scenes import create_detection, track_video

FLICKERING_VAN = [
    [create_detection(150 + 5 * index, 300, 180, 90, 0.8, 7 if index % 15 in range(2, 7) else 2)] for index in range(90)
]


def test_votes_find_majority_among_many_classes():
    votes = ClassVotes.from_classes(np.array([9]))
    winners = [votes.add_votes(np.array([0]), np.array([vote]))[0] for vote in (2, 2, 3, 2, 4, 5, 2, 6, 2, 7, 2)]
    assert winners == [9] + [2] * 10


@pytest.mark.parametrize("offline", [False, True])
def test_flickering_class_gives_one_track_with_majority_class(offline):
    table = track_video(FLICKERING_VAN, offline=offline)
    assert table.ids.tolist() == [1] * 90
    assert set(table.classes[0 if offline else 30 :]) == {2}


@pytest.mark.parametrize("offline", [False, True])
def test_flickering_class_gives_two_tracks_with_strict_classes(offline):
    table = track_video(FLICKERING_VAN, settings=TrackSettings(strict_classes=True), offline=offline)
    assert len(set(table.ids)) == 2
