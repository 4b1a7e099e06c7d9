"""How the tracker's own time scales with the number of boxes and of frames."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np

from rtl_plugin import VideoTracker
from rtl_plugin.io.sequences import MotSequence

from ..trackers import PEER_FACTORIES, TrackerSetup, create_rtl_tracker, read_detection_rows
from .context import BenchmarkContext, Measurement


def measure_box_count_scaling(context: BenchmarkContext) -> Iterator[Measurement]:
    """Time `update` without a frame, beside ByteTrack."""
    setup = TrackerSetup(fps=30, has_frames=False)
    for box_count, full_frame_count in ((30, 600), (500, 150)):
        frame_count = 10 if context.is_quick else full_frame_count
        updates = {"rtl": create_rtl_tracker(setup), "rf-bytetrack": PEER_FACTORIES["rf-bytetrack"](setup)}
        seconds = dict.fromkeys(updates, 0.0)
        for rows in _generate_crowd(box_count, frame_count):
            for name, update in updates.items():
                start_time = perf_counter()
                update(rows, None)
                seconds[name] += perf_counter() - start_time
        for name in updates:
            yield Measurement(f"{name}: {box_count} boxes", 1000 * seconds[name] / frame_count, "ms")
        speedup = seconds["rf-bytetrack"] / seconds["rtl"]
        yield Measurement(f"faster than ByteTrack, {box_count} boxes", speedup, "x", at_least=2)


def measure_offline_scaling(context: BenchmarkContext) -> Iterator[Measurement]:
    """Time offline tracking without decoding, whose linear cost would hide superlinear growth."""
    sequences = context.create_scaling_pair(200)
    _time_offline_tracking(sequences[0])  # Warm-up.
    totals = []
    for sequence in sequences:
        update_seconds, finish_seconds = _time_offline_tracking(sequence)
        totals.append(update_seconds + finish_seconds)
        yield Measurement(f"{sequence.frame_count} frames: tracking", update_seconds, "s")
        yield Measurement(f"{sequence.frame_count} frames: linking and smoothing", finish_seconds, "s")
    yield Measurement("time for ten times the frames", totals[1] / totals[0], "x", at_most=12)


def _generate_crowd(person_count: int, frame_count: int) -> Iterator[np.ndarray]:
    """Yield detections of people who walk straight, at a density of 30 per 1080p frame, with 5% missed."""
    rng = np.random.default_rng(0)
    positions = rng.uniform(0, np.sqrt(person_count / 30) * np.array([1920, 1080]), (person_count, 2))
    velocities = rng.normal(0, 1.5, (person_count, 2))
    sizes = rng.uniform(80, 200, (person_count, 1)) * [0.4, 1]
    for _ in range(frame_count):
        positions += velocities
        boxes = np.hstack([positions, positions + sizes]) + rng.normal(0, 1, (person_count, 4))
        rows = np.column_stack([boxes, rng.uniform(0.7, 0.95, person_count)])
        yield rows[rng.random(person_count) > 0.05].astype(np.float32)


def _time_offline_tracking(sequence: MotSequence) -> tuple[float, float]:
    """Return the seconds spent in `update` and in `finish`."""
    tracker = VideoTracker(sequence.fps, offline=True)
    update_seconds = 0.0
    for frame_number, rows in enumerate(read_detection_rows(sequence), 1):
        frame = sequence.read_image(frame_number)
        start_time = perf_counter()
        tracker.update(frame_number, None, rows, frame)
        update_seconds += perf_counter() - start_time
    start_time = perf_counter()
    tracker.finish()
    return update_seconds, perf_counter() - start_time
