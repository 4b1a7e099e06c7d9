"""Conversion of the timestamps of files and streams to strictly increasing frame times."""

from collections import deque
from collections.abc import Sequence
from statistics import median

import numpy as np

_MAX_GAP_SECONDS = 10.0  # FFmpeg's threshold between a pause and a timestamp discontinuity.
_MAX_REORDER_FRAMES = 4.5  # How far a timestamp in decoding order can lag behind the previous one.
_REORDER_STEP_SECONDS = 1e-3


class TimestampNormalizer:
    """Converts a sequence of timestamps to strictly increasing seconds from 0.

    If a timestamp is absent or repeated, or the source's clock restarts or wraps, the time advances by the median
    of the recent frame intervals.

    Args:
        frame_interval: Initial estimate of the frame interval, in seconds.
        allow_discontinuities: Whether the source's clock can jump forward, as in MPEG-TS and live streams. If so,
            a gap of over 10 seconds is removed. Otherwise every gap is a pause in the recording, and is preserved.
    """

    def __init__(self, frame_interval: float, allow_discontinuities: bool = False) -> None:
        self._allow_discontinuities = allow_discontinuities
        self._recent_intervals = deque([frame_interval], maxlen=15)
        self._time: float | None = None
        self._previous_timestamp: float | None = None
        self._origin_timestamp: float | None = None  # The timestamp that maps to time 0.

    def convert_timestamp(self, timestamp: float | None, wait_seconds: float = 0.0) -> float:
        """Return the time of the next frame in seconds.

        Args:
            timestamp: The frame's timestamp in seconds, or None if it has none.
            wait_seconds: For a live source, the wall-clock time since the previous frame arrived.
        """
        is_repeated = timestamp == self._previous_timestamp
        self._previous_timestamp = timestamp
        median_interval = median(self._recent_intervals)
        extrapolated_time = 0.0 if self._time is None else self._time + max(median_interval, wait_seconds)
        if timestamp is None or is_repeated:
            self._time = extrapolated_time
            return self._time
        if self._time is None or self._origin_timestamp is None:
            return self._restart_at(timestamp, extrapolated_time)

        interval = timestamp - self._origin_timestamp - self._time
        max_interval = wait_seconds + max(_MAX_GAP_SECONDS, 3 * median_interval)
        min_interval = -min(_MAX_REORDER_FRAMES * median_interval, 1)
        if interval < min_interval or (self._allow_discontinuities and interval > max_interval):
            return self._restart_at(timestamp, extrapolated_time)
        if interval < 1e-6:  # A reordered frame. The origin remains valid for later frames.
            self._time += _REORDER_STEP_SECONDS
        else:
            self._time = timestamp - self._origin_timestamp
            self._recent_intervals.append(interval)
        return self._time

    def _restart_at(self, timestamp: float, time: float) -> float:
        """Move the origin so that `timestamp` maps to `time`, and return `time`."""
        self._origin_timestamp = timestamp - time
        self._time = time
        return time


def estimate_frame_rate(timestamps: Sequence[float]) -> float | None:
    """Return frames per second from the median interval of `timestamps` (seconds), or None if they never increase."""
    intervals = np.diff(timestamps)
    intervals = intervals[intervals > 0]
    if not len(intervals):
        return None
    median_interval = np.quantile(intervals, 0.5, method="lower")
    # Averaging the intervals near the median cancels the rounding of timestamps, and excludes pauses.
    return float(1 / intervals[np.abs(intervals - median_interval) < median_interval / 2].mean())
