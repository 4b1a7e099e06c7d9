"""`VideoTracker`: tracks an entire video online, offline or by the paper's method, with an optional cache."""

from array import array
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .cache import CachedFrameAnalyzer
from .core.errors import InputError
from .core.tracks import Tracks, TrackTable
from .embedders import Embedder, load_tracker_embedder
from .frame_analyzer import FrameAnalyzer
from .frame_processor import FrameProcessor
from .tracking.base_tracker import BaseTracker
from .tracking.offline import OfflineTracker
from .tracking.online import OnlineTracker
from .tracking.paper import PaperTracker
from .tracking.settings import PaperSettings, Settings, TrackSettings, select_embedder

_MERGE_FRAME_COUNT = 256  # The tables of this many frames are merged into one, to save memory.


class VideoTracker:
    """Pass every frame in order to `update` or `skip`, then call `finish`.

    Args:
        fps: The frame rate, which times the frames that have no timestamp.
        embedder: As for `Tracker`.
        settings: `TrackSettings` for the default tracker, or `PaperSettings` for the paper's.
        offline: Whether `finish` refines the tracks, using the entire video.
        cache: A file that stores this video's embeddings and camera motion between runs.
        keep: Whether an online tracker retains its results. If not, memory is constant and `finish` returns no rows.
        check_times: Whether to reject timestamps that do not look like seconds.

    Raises:
        InputError: An argument is invalid, or `offline` is combined with `PaperSettings`.
    """

    def __init__(
        self,
        fps: float = 30,
        embedder: Any = "default",
        settings: Settings | None = None,
        offline: bool = False,
        cache: str | Path | None = None,
        keep: bool = True,
        check_times: bool = True,
    ) -> None:
        self.settings = settings = settings or TrackSettings()
        tracker: BaseTracker
        if isinstance(settings, PaperSettings):
            if offline:
                raise InputError("the paper's tracker has no offline mode; it links within its window")
            tracker = PaperTracker(settings)
            keep = True
            settings = TrackSettings(camera_motion=False, min_score=settings.min_score, strict_classes=True)
        else:
            tracker = OfflineTracker(settings) if offline else OnlineTracker(settings, keep_embeddings=keep)

        embedder = load_tracker_embedder(select_embedder(settings, embedder))
        self._cache = None if cache is None else CachedFrameAnalyzer(Path(cache), embedder, settings.camera_motion)
        analyzer = self._cache or FrameAnalyzer(embedder, settings.camera_motion)
        self._processor = FrameProcessor(tracker, settings, fps, analyzer, isinstance(embedder, Embedder), check_times)
        self._retains_results = keep or offline
        self._frame_numbers = array("q")
        self._tables: list[TrackTable] = []

    @property
    def skipped(self) -> int:
        """The number of boxes that were skipped for having no area or a non-finite value."""
        return self._processor.skipped_count

    def update(
        self,
        number: int,
        time: float | None,
        detections: Any,
        frame: Any = None,
        features: Any = None,
        names: Mapping[int, str] | None = None,
    ) -> Tracks:
        """Track one frame, and return its online result.

        Args:
            number: The frame number, which must increase from 1.
            time: The frame's time in seconds, or None to derive it from `number` and `fps`.
            detections: As for `Tracker.update`.
            frame: An image, None, or a function that decodes the image. It is not called if the cache suffices.
            features: As for `Tracker.update`.
            names: The detector's class names by id, which identify people and resolve names in `reid_classes`.

        Raises:
            InputError: An argument is invalid. The tracker's state is then unchanged.
        """
        detector_output = () if detections is None else detections
        tracks = self._processor.process_frame(number, time, detector_output, frame, features, names)
        self._retain_result(number, tracks)
        return tracks

    def skip(self, number: int, time: float | None, frame: Any = None) -> Tracks:
        """Return the predicted tracks for a frame on which the detector did not run. Arguments are as in `update`."""
        tracks = self._processor.process_frame(number, time, None, frame)
        self._retain_result(number, tracks)
        return tracks

    def finish(self) -> TrackTable:
        """Save the cache, and return the result for all frames so far, sorted by frame and id."""
        if self._cache:
            self._cache.save()
        table = self._processor.tracker.finish(TrackTable.concatenate(self._tables))
        return replace(table, frames=np.array(self._frame_numbers, int)[table.frames - 1])

    def embeddings(self) -> dict[int, np.ndarray]:
        """Return the (D,) unit mean embedding of each id of `finish`. With `keep=False`, ended ids are missing."""
        return self._processor.tracker.get_embeddings()

    def _retain_result(self, frame_number: int, tracks: Tracks) -> None:
        if not self._retains_results:
            return
        self._frame_numbers.append(frame_number)
        frame_count = len(self._frame_numbers)
        self._tables.append(TrackTable.from_frame(frame_count, tracks).copy())  # The caller may modify `tracks`.
        if frame_count % _MERGE_FRAME_COUNT == 0:
            self._tables[-_MERGE_FRAME_COUNT:] = [TrackTable.concatenate(self._tables[-_MERGE_FRAME_COUNT:])]
