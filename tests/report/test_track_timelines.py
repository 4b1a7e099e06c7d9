from dataclasses import replace

import numpy as np

from rtl_plugin.core.tracks import TrackTable
from rtl_plugin.io.frames import Frame
from rtl_plugin.report.frame_result import FrameResult
from rtl_plugin.report.track_timelines import MAX_SPANS, THUMBNAIL_SLOT_COUNT, TimelineCollector


def test_best_thumbnail_is_detected_and_unoccluded(make_tracks, make_frame_results):
    target = replace(make_tracks([1] * 20), predicted=np.arange(20) >= 14)
    tracks = TrackTable.concatenate([target, make_tracks([2] * 10 + [0] * 10)]).sort_rows()
    collector = TimelineCollector(2, has_images=True)
    timelines = {
        timeline.track_id: timeline for result in make_frame_results(tracks) for timeline in collector.add_frame(result)
    }
    assert 11 <= timelines[1].best_thumbnail.frame_number <= 14


def test_timeline_of_endless_track_is_bounded(make_tracks):
    collector = TimelineCollector(0, has_images=True)
    image = np.zeros((120, 160, 3), np.uint8)
    for number in range(1, 3001):
        collector.add_frame(FrameResult(Frame(number, number, image.copy), make_tracks([number % 2])))
    (timeline,) = collector.pop_remaining()
    assert (timeline.first_time, timeline.last_time, timeline.frame_count) == (1, 2999, 1500)
    assert len(timeline.spans) == MAX_SPANS
    assert THUMBNAIL_SLOT_COUNT / 2 <= len(timeline.thumbnails) <= 2 * THUMBNAIL_SLOT_COUNT
