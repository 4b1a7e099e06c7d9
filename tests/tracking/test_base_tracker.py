from hypothesis import given, settings
from hypothesis import strategies as st

from rtl_plugin import Tracker, VideoTracker
from rtl_plugin.tracking.settings import PaperSettings, TrackSettings
from tests.tracking.scenes import create_walker, generate_crowd

EVENT_NAMES = ("started", "lost", "returned", "ended")


def test_events_follow_life_of_id():
    tracker = Tracker(10, None, memory=3)
    events = []
    for frame_index in range(100):
        tracks = tracker.update([create_walker(frame_index)] * (frame_index < 20 or 35 <= frame_index < 50))
        events += [(name, *getattr(tracks, name)) for name in EVENT_NAMES if len(getattr(tracks, name))]
    assert events == [("started", 1), ("lost", 1), ("returned", 1), ("lost", 1), ("ended", 1)]


@settings(max_examples=10)
@given(st.integers(0, 2**31), st.sampled_from([TrackSettings(memory=2), PaperSettings(window=5)]))
def test_events_account_for_every_id_change(seed, tracker_settings):
    tracker = VideoTracker(10, None, tracker_settings)
    reported_ids = set()
    lost_ids = set()
    ended_ids = set()
    video = [*generate_crowd(seed), *[[]] * 5, *generate_crowd(seed + 1), *[[]] * 60]
    for frame_number, rows in enumerate(video, 1):
        tracks = tracker.update(frame_number, None, rows)
        started, lost, returned, ended = (set(getattr(tracks, name).tolist()) for name in EVENT_NAMES)
        assert not started & (reported_ids | lost_ids | ended_ids)
        assert lost <= reported_ids
        assert returned <= lost_ids
        reported_ids = reported_ids - lost | started | returned
        lost_ids = (lost_ids | lost) - returned
        assert reported_ids == set(tracks.ids.tolist())
        assert ended <= lost_ids
        lost_ids -= ended
        ended_ids |= ended
    assert len(ended_ids) >= 8
    assert not reported_ids | lost_ids
