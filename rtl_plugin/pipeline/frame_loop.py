"""The frame loop: read a frame, detect, track, and pass a `FrameResult` to each writer."""

import logging
import math
import time
from array import array
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.tracks import TrackTable
from ..embedders import is_motion_only
from ..io.archive import load_archive, save_archive
from ..io.frames import Frame, FrameGenerator, Source, defer_decoding, prefetch_frames
from ..io.sources import ImageDirectory
from ..report.frame_result import NO_BOXES, FrameResult, FrameWriter
from .model_provider import ModelProvider
from .options import Options
from .progress import ProgressReporter, StopRequestedError
from .summary import format_error

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    """The tracks of one source.

    Attributes:
        tracks: All track rows, by frame and id.
        times: (F,) seconds from the first frame; `times[n - 1]` is the time of frame n.
        class_names: Class name by class id.
        problem: The message of the error that ended tracking early, or None.
    """

    tracks: TrackTable
    times: np.ndarray
    class_names: dict[int, str]
    problem: str | None = None


def track_source(source: Source, options: Options | None = None) -> Result:
    """Track one source in memory.

    Args:
        source: An item of `open_sources`.
        options: The tracking and detection options. The output options have no effect.

    Returns:
        The result. An error after the first frame is not raised, but stored in `Result.problem`.

    Raises:
        RtlError: The first frame could not be tracked.
    """
    models = ModelProvider.from_sources([source], options or Options())
    loop = FrameLoop(source, models, ProgressReporter(), keep_history=True)
    try:
        loop.run([])
    except Exception as error:
        if not loop.frame_count:
            raise
        return replace(loop.finish(), problem=format_error(error))
    return loop.finish()


class FrameLoop:
    """One tracking pass over a source.

    Args:
        source: The source to track.
        models: Provides the options, the detections and the embedder.
        progress: Counts frames and signals stop requests.
        keep_history: Retain all rows for `finish`. Otherwise online tracking uses constant memory.
        detections_directory: Where the detector's output is saved and reused.

    Attributes:
        tracker: The `VideoTracker`.
        frame_count: The number of frames tracked so far.
        track_count: The number of ids that online tracking has started.
        has_detections: Whether any frame had a detection.
        has_reached_end: Whether the source was read to its end without an error.
    """

    def __init__(
        self,
        source: Source,
        models: ModelProvider,
        progress: ProgressReporter,
        keep_history: bool,
        detections_directory: Path | None = None,
    ) -> None:
        from ..video_tracker import VideoTracker  # Not imported by a run that skips or only renders.

        options = models.options
        self._source = source
        self._models = models
        self._progress = progress
        self._keep_history = keep_history
        self._cache_path = None
        if options.cache and (source_digest := source.compute_digest()):
            self._cache_path = Path(options.cache, f"{source_digest}.safetensors")
        self._detect = models.open_detections(source, detections_directory)
        self._schedule = DetectionSchedule(source, models.get_detection_fps(source), options.offline)
        self._times = array("d")
        self.tracker = VideoTracker(
            source.fps,
            models.get_embedder(),
            options.settings,
            options.offline,
            self._cache_path,
            keep_history,
            check_times=False,
        )
        self.frame_count = 0
        self.track_count = 0
        self.has_detections = False
        self.has_reached_end = False

    def run(self, writers: Sequence[FrameWriter]) -> None:
        """Track until the source ends or `Options.duration` has passed. The caller closes `writers`.

        Errors of the source, the models and the writers propagate. `finish` then covers the frames before the error.

        Raises:
            StopRequestedError: The user requested a stop.
        """
        duration = self._models.options.duration
        frames, is_lazy = self._open_frames()
        with closing(frames), closing(self._detect):
            for frame in frames:
                if duration and frame.time >= duration:
                    return
                if self._progress.is_stop_requested():
                    raise StopRequestedError
                wall_time = time.time() if self._source.is_live else None
                image = frame.load_image if is_lazy else frame.load_image()

                detections = self._detect(frame) if self._schedule.select_frame(frame) else None
                class_names = self._detect.names

                if detections is None:
                    tracks = self.tracker.skip(frame.number, frame.time, image)
                else:
                    tracks = self.tracker.update(frame.number, frame.time, detections, image, names=class_names)

                rows = TrackTable.from_frame(frame.number, tracks)
                boxes = NO_BOXES if detections is None else detections.boxes
                result = FrameResult(frame, rows, class_names, tracks.ended.tolist(), boxes, tracks, wall_time)
                self._update_statistics(frame, len(tracks.started), len(boxes))
                for writer in writers:
                    writer.write(result)
        if not self.frame_count and self._progress.is_stop_requested():  # A live source had not sent a frame yet.
            raise StopRequestedError
        self._detect.check_length(self.frame_count)
        self.has_reached_end = True

    def finish(self) -> Result:
        """Save the cache and return the final result, which has rows only with `keep_history`."""
        tracks = self.tracker.finish()
        times = np.array(self._times)
        if self._cache_path and self.has_reached_end:
            try:
                save_archive(_get_times_path(self._cache_path), {}, times=times)
            except OSError as error:
                log.warning("cannot cache the frame times in %s: %s", self._cache_path.parent, error)
        return Result(tracks[tracks.frames <= len(times)], times, self._detect.names)

    def _open_frames(self) -> tuple[FrameGenerator, bool]:
        """Return the frames, and whether an image is decoded only if a model or writer requests it."""
        source = self._source
        options = self._models.options
        cache_path = self._cache_path
        frames = source.read_frames(self._progress.is_stop_requested)
        if cache_path and cache_path.exists() and (archive := load_archive(_get_times_path(cache_path), "times")):
            return defer_decoding(frames, archive[1]["times"]), True
        if source.is_live or (is_motion_only(options.embedder) and not options.settings.camera_motion):
            return frames, True
        if isinstance(source, ImageDirectory) and self._models.thread_count != 1:  # FFmpeg has its own threads.
            frames = prefetch_frames(frames)
        return frames, False

    def _update_statistics(self, frame: Frame, new_track_count: int, detection_count: int) -> None:
        self.frame_count = frame.number
        self.track_count += new_track_count
        self.has_detections |= detection_count > 0
        if self._keep_history or self._cache_path:
            self._times.append(frame.time)
        self._progress.count_frame()


class DetectionSchedule:
    """Selects the first frame in each interval of `1 / detection_fps` seconds, or every frame if that rate is 0.

    With `include_last_frame` the last frame is selected too, since offline tracking interpolates between detections.
    """

    def __init__(self, source: Source, detection_fps: float, include_last_frame: bool) -> None:
        self._detection_fps = detection_fps
        self._time_tolerance = 0.25 / source.fps
        self._last_frame_number = source.expected_frame_count if include_last_frame else None
        self._interval_index = -1

    def select_frame(self, frame: Frame) -> bool:
        """Return whether to detect on `frame`. Call it once for each frame, in order."""
        previous_index = self._interval_index
        self._interval_index = math.floor((frame.time + self._time_tolerance) * self._detection_fps)
        is_new_interval = self._interval_index > previous_index
        return not self._detection_fps or is_new_interval or frame.number == self._last_frame_number


def _get_times_path(cache_path: Path) -> Path:
    return cache_path.with_suffix(".times.npz")
