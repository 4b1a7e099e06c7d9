import numpy as np
import pytest

from rtl_plugin import RtlError, Tracker, VideoTracker
from rtl_plugin.tracking.frame_timer import FrameTimer
from tests.tracking.scenes import create_detection


def compute_time_steps(timestamps):
    timer = FrameTimer(1 / 30)
    time_steps = []
    for frame_number, timestamp in enumerate(timestamps, 1):
        timer = timer.advance(frame_number, timestamp)
        time_steps.append(timer.time_step)
    return np.array(time_steps[1:])


def track_three_walkers(timestamps, fps, offline):
    rng = np.random.default_rng(0)
    tracker = VideoTracker(fps, None, offline=offline)
    for frame_index, timestamp in enumerate(timestamps):
        corners = np.array([[200 * index + 60 * frame_index / fps, 200] for index in range(3)])
        boxes = np.hstack([corners, corners + np.array([50, 130])]) + rng.normal(0, [1.5, 4] * 2, (3, 4))
        tracker.update(frame_index + 1, timestamp, np.column_stack([boxes, np.full(3, 0.9)]))
    return tracker.finish()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("true_fps", [1, 10, 30, 240])
def test_uneven_steps_and_pauses_are_unchanged(seed, true_fps):
    rng = np.random.default_rng(seed)
    time_steps = rng.uniform(0.6, 1.4, 200) / true_fps * rng.choice([1, 2, 3], 200, p=[0.9, 0.07, 0.03])
    time_steps[100] = 3600
    assert compute_time_steps(np.r_[0, time_steps.cumsum()]) == pytest.approx(time_steps, abs=1e-6)


@pytest.mark.parametrize(("burst_size", "burst_interval"), [(2, 0.002), (5, 0.002), (30, 0)])
def test_burst_timestamps_are_spread_evenly(burst_size, burst_interval):
    burst_indices, offsets = np.divmod(np.arange(300), burst_size)
    time_steps = compute_time_steps(burst_indices * burst_size / 30 + offsets * burst_interval)[119:]
    assert np.median(time_steps) == pytest.approx(1 / 30, rel=0.15)
    assert time_steps.min() > 0.02
    assert time_steps.sum() == pytest.approx(6, abs=0.3)


@pytest.mark.parametrize("offline", [False, True])
def test_ids_survive_burst_timestamps(offline):
    frame_indices = np.arange(90)
    table = track_three_walkers(frame_indices // 3 / 10 + frame_indices % 3 * 0.002, 30, offline)
    assert len(set(table.ids)) == 3
    assert len(table) > 0.97 * 270


@pytest.mark.parametrize("fps", [240, 1000])
def test_offline_keeps_boxes_at_high_frame_rate(fps):
    table = track_three_walkers([None] * 120, fps, offline=True)
    assert len(set(table.ids)) == 3
    assert len(table) > 0.97 * 360


def test_id_survives_uneven_timestamps():
    tracker = Tracker(embedder=None)
    for timestamp in (0, 0.03, 0.07, 0.57):
        left = 100 + 90 * timestamp
        assert tracker.update([[left, 50, left + 48, 170, 0.9]], timestamp=timestamp).ids.tolist() == [1]


def test_ids_expire_between_camera_trap_triggers():
    tracker = Tracker(1, None)
    for trigger_index in range(8):
        for timestamp in (3600 * trigger_index, 3600 * trigger_index + 1):
            assert tracker.update([[0, 0, 50, 130, 0.9]], timestamp=timestamp).ids.tolist() == [trigger_index + 1]


@pytest.mark.parametrize("units_per_second", [1e3, 1e6, 1e9])
def test_timestamps_in_other_unit_are_refused(units_per_second):
    tracker = Tracker(embedder=None)
    with pytest.raises(RtlError, match="timestamps are in seconds"):
        for frame_index in range(5):
            tracker.update([create_detection(100, 100, 45, 120)], timestamp=frame_index / 25 * units_per_second)


@pytest.mark.parametrize(
    ("fps", "timestamps"), [(1 / 15, [None] * 9), (1 / 60, range(0, 540, 60)), (30, range(0, 27, 3))]
)
def test_time_lapse_keeps_id(fps, timestamps):
    tracker = Tracker(fps, None)
    for timestamp in timestamps:
        assert tracker.update([create_detection(300, 300, 45, 120)], timestamp=timestamp).ids.tolist() == [1]


def test_pauses_after_regular_start_are_accepted():
    tracker = Tracker(embedder=None)
    assert [tracker.update([], timestamp=time).ids.size for time in (0, 0.03, 100, 200, 300, 400)] == [0] * 6


def test_frame_numbers_replace_missing_timestamps():
    numbered_tracker = VideoTracker(30, None)
    timed_tracker = VideoTracker(30, None)
    for frame_number in range(1, 60, 10):
        detections = [[100 + 3 * frame_number, 50, 148 + 3 * frame_number, 170, 0.9]]
        expected_boxes = timed_tracker.update(frame_number, frame_number / 30, detections).boxes
        assert len(expected_boxes)
        assert np.allclose(numbered_tracker.update(frame_number, None, detections).boxes, expected_boxes)
