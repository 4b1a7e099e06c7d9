from functools import partial

import numpy as np
import pytest

from rtl_plugin import VideoTracker
from tests.tracking.scenes import track_video


def track_offline(create_rows, frame_count=60, fps=30):
    """Return a mask of the keyframes, and the final table."""
    tracker = VideoTracker(fps, None, offline=True)
    results = [tracker.update(number, None, create_rows(number)) for number in range(1, frame_count + 1)]
    return np.array([not tracks.predicted.all() for tracks in results]), tracker.finish()


def create_lane_walker(frame_number, lane=0, speed=1):
    return [100 + speed * frame_number, 150 * lane, 145 + speed * frame_number, 150 * lane + 120, 0.9]


@pytest.mark.parametrize(("fps", "keyframe_fraction"), [(60, 1 / 6), (30, 1 / 3), (10, 1)])
def test_keyframes_are_at_10_fps_and_all_detections_are_used(fps, keyframe_fraction):
    def create_rows(frame_number):
        return [create_lane_walker(frame_number, lane, 30 / fps) for lane in range(3)]

    is_keyframe, table = track_offline(create_rows, fps=fps)
    assert is_keyframe[12:].mean() == pytest.approx(keyframe_fraction, abs=0.03)
    assert len(table) == 180
    assert set(table.ids) == {1, 2, 3}
    assert not table.predicted.any()


def test_fast_object_makes_every_frame_keyframe():
    def create_rows(frame_number):
        ball = [20 * frame_number, 600, 20 * frame_number + 18, 618, 0.8]
        return [*(create_lane_walker(frame_number, lane) for lane in range(3)), ball]

    is_keyframe, table = track_offline(create_rows, 45)
    ball_rows = table[table.boxes[:, 1] > 500]
    assert is_keyframe.mean() > 0.9
    assert len(set(ball_rows.ids)) == 1
    assert len(ball_rows) >= 43


def test_outlier_between_keyframes_is_replaced_by_interpolation():
    is_keyframe, _ = track_offline(lambda number: [create_lane_walker(number)])
    outlier_frame = int(is_keyframe[20:].argmin()) + 21
    _, table = track_offline(lambda number: [create_lane_walker(number + 25 * (number == outlier_frame))])
    assert table.frames[table.predicted].tolist() == [outlier_frame]
    assert np.abs(table.boxes - [create_lane_walker(number)[:4] for number in table.frames]).max() < 2


def create_intermittent_boxes(stride, frame_index):
    lefts = [200 * index + frame_index for index in range(3)] if frame_index % stride == stride - 1 else []
    return np.reshape([[left, 0, left + 50, 130] for left in lefts], (-1, 4))


def create_stop_and_go_boxes(frame_index):
    offset = 30 * (6 * (frame_index // 30) + min(frame_index % 30, 6))
    return np.array([[90 * index + offset, 0, 90 * index + offset + 60, 60] for index in range(5)])


@pytest.mark.parametrize(
    ("create_boxes", "fps", "object_count"),
    [
        (partial(create_intermittent_boxes, 3), 30, 3),
        (partial(create_intermittent_boxes, 2), 15, 3),
        (create_stop_and_go_boxes, 30, 5),
    ],
)
def test_objects_that_regular_keyframes_would_miss_keep_ids(create_boxes, fps, object_count):
    rng = np.random.default_rng(0)
    boxes_by_frame = [create_boxes(frame_index) for frame_index in range(90)]
    video = [np.column_stack([boxes + rng.normal(0, 0.6, boxes.shape), [0.9] * len(boxes)]) for boxes in boxes_by_frame]
    table = track_video(video, fps, offline=True)
    ids_by_object = [set() for _ in range(object_count)]
    for frame_number, boxes in enumerate(boxes_by_frame, 1):
        rows = table[table.frames == frame_number]
        for object_index, box in enumerate(boxes):
            ids_by_object[object_index].add(rows.ids[np.abs(rows.boxes - box).max(1) < 20].sum())
    assert sorted(map(tuple, ids_by_object)) == [(track_id,) for track_id in range(1, object_count + 1)]
