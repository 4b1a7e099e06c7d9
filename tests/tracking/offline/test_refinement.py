import numpy as np
import pytest

from rtl_plugin import VideoTracker
from rtl_plugin.tracking.settings import TrackSettings
from tests.tracking.scenes import create_detection, create_walk, track_rendered_video, track_video


def test_occlusion_gap_is_interpolated(render_scene):
    tracker = VideoTracker(30, offline=True)
    for index, positions in enumerate(create_walk("red", 100, 3, 90, {"green": (235, 215)})):
        detections, frame = render_scene(positions)
        tracker.update(index + 1, None, detections[1:] if 38 <= index < 53 else detections, frame)
    table = tracker.finish()
    walker_rows = table[table.boxes[:, 1] < 207]
    assert len(set(walker_rows.ids)) == 1
    assert walker_rows.frames.tolist() == list(range(1, 91))
    assert np.abs(walker_rows.boxes[:, 0] - (97 + 3 * walker_rows.frames)).max() < 3


@pytest.mark.parametrize("gap_frame_count", [20, 240])
def test_distant_reidentification_is_linked_without_interpolation(render_scene, gap_frame_count):
    positions = create_walk("red", 100, 2, 30) + [{}] * gap_frame_count + create_walk("red", 660, 2, 30)
    table = track_rendered_video(render_scene, positions, offline=True)
    assert set(table.ids) == {1}
    assert table.frames.max() == gap_frame_count + 60
    assert not ((table.boxes[:, 0] > 250) & (table.boxes[:, 0] < 570)).any()


@pytest.mark.parametrize("frame_count", [3, 31])
@pytest.mark.parametrize("speed", [0, 2, 15])
def test_every_frame_is_reported(frame_count, speed):
    boxes = np.array([[100 + speed * index, 50, 140 + speed * index, 150] for index in range(frame_count)], float)
    table = track_video([[[*box, 0.9]] for box in boxes], offline=True)
    assert table.frames.tolist() == list(range(1, frame_count + 1))
    assert set(table.ids) == {1}
    assert np.abs(table.boxes - boxes).max() < 4


def test_stationary_wide_object_is_reported(model):
    video = [[create_detection(400, 400, 120, 40, 0.7)]] * 60
    table = track_video(video, settings=TrackSettings(model=model), offline=True)
    assert set(table.ids) == {1}
    assert len(table) >= 55


def test_fast_object_among_stationary_ones_keeps_id():
    tracker = VideoTracker(30, None, offline=True)
    for index in range(91):
        rows = [create_detection(200 * number, 700, 48, 120) for number in range(1, 7)]
        rows += [create_detection(18 * index, 200, 48, 120)] * (15 <= index <= 75)
        if index % 6:
            tracker.skip(index + 1, None)
        else:
            tracker.update(index + 1, None, rows)
    table = tracker.finish()
    ids = table.ids[table.boxes[:, 1] < 400]
    assert len(set(ids)) == 1
    assert len(ids) > 50
