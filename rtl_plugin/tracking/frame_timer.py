"""The time step between frames, from frame numbers or from timestamps that may repeat or arrive in bursts."""

from dataclasses import dataclass, replace

from ..core.errors import InputError
from .settings import is_number

_MIN_TIME_STEP = 1e-3  # Seconds. It also applies to a frame that repeats the previous timestamp.
_MAX_TIME_STEP = 1e7
# Timestamps are rejected as another unit if the first 3 steps each last at least 4 seconds and 200 frames.
_SUSPECT_STEP_LIMIT = 3
_SUSPECT_STEP_SECONDS = 4.0
_SUSPECT_STEP_FRAMES = 200
_BURST_STEP_RATIO = 0.25  # A step below this fraction of the mean step is a buffered frame, not an early capture.
_STEP_HISTORY_SIZE = 64  # The mean step averages over this many steps.
_PAUSE_SECONDS = 2.0  # A step of at least this length is excluded from the mean.


@dataclass(frozen=True)
class FrameTimer:
    """The timing state after the latest frame. Times are in seconds.

    Attributes:
        frame_interval: 1 / fps.
        suspect_step_count: The number of initial steps that were too long to be seconds. None disables that check.
        frame_number: The number of the latest frame, or 0 before the first.
        time: Its timestamp, or None before the first frame.
        time_step: The time from the previous frame to the latest one.
    """

    frame_interval: float
    suspect_step_count: int | None = 0
    frame_number: int = 0
    time: float | None = None
    time_step: float = 0.0
    _raw_steps: tuple[float, ...] = ()  # The latest differences of timestamps.
    _burst_offset: float = 0.0  # The time that was added to the steps of the current burst.

    def advance(self, frame_number: int, timestamp: float | None) -> FrameTimer:
        """Return the state after a frame. Without a `timestamp`, each frame number counts as `frame_interval`.

        Raises:
            InputError: `frame_number` does not increase, or `timestamp` decreases or is not a number of seconds.
        """
        if frame_number <= self.frame_number:
            raise InputError(f"frame numbers must increase from 1, but {frame_number} follows {self.frame_number}")
        if timestamp is not None and not is_number(timestamp):
            raise InputError(f"timestamp must be a number of seconds, not {timestamp!r}")
        if self.time is None:
            return replace(self, frame_number=frame_number, time=float(timestamp or 0), time_step=self.frame_interval)
        nominal_step = (frame_number - self.frame_number) * self.frame_interval
        if timestamp is None:
            return FrameTimer(self.frame_interval, None, frame_number, self.time + nominal_step, nominal_step)
        if timestamp < self.time - 1e-9:
            raise InputError(f"timestamp went backwards, from {self.time} to {timestamp}: call reset() for a new video")
        time = float(timestamp)
        raw_step = min(max(time - self.time, _MIN_TIME_STEP), _MAX_TIME_STEP)
        raw_steps = self._raw_steps
        if raw_step < _PAUSE_SECONDS:
            raw_steps = (*raw_steps[1 - _STEP_HISTORY_SIZE :], raw_step)
        mean_step = min(nominal_step, sum(raw_steps) / max(len(raw_steps), 1))
        time_step, burst_offset = self._smooth_burst(raw_step, mean_step)
        suspect_count = self._count_suspect_steps(raw_step, nominal_step)
        return FrameTimer(self.frame_interval, suspect_count, frame_number, time, time_step, raw_steps, burst_offset)

    def _smooth_burst(self, raw_step: float, mean_step: float) -> tuple[float, float]:
        """Return the time step and the burst offset. Time that is added in a burst is taken from the next step."""
        if raw_step < _BURST_STEP_RATIO * mean_step:
            return mean_step, self._burst_offset + mean_step - raw_step
        return max(raw_step - self._burst_offset, min(raw_step, mean_step)), 0.0

    def _count_suspect_steps(self, raw_step: float, nominal_step: float) -> int | None:
        if self.suspect_step_count is None or raw_step == _MIN_TIME_STEP:
            return self.suspect_step_count
        if raw_step < max(_SUSPECT_STEP_SECONDS, _SUSPECT_STEP_FRAMES * nominal_step):
            return None
        if self.suspect_step_count + 1 >= _SUSPECT_STEP_LIMIT:
            raise InputError(
                f"timestamps are in seconds, but these increase by {raw_step:g} per frame at "
                f"fps={1 / self.frame_interval:g}: divide milliseconds by 1000, or pass fps={1 / raw_step:.3g} for a "
                "time lapse"
            )
        return self.suspect_step_count + 1
