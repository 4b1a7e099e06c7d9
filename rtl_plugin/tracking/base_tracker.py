"""The interface of a tracking method. A method receives no pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..core.tracks import Tracks, TrackTable
from .camera_motion import CameraMotion
from .preprocessing import CalibratedDetections
from .reid_classes import ReidClasses

# Maps (N,) indices of a frame's detections to (N, D) unit vectors. A row is NaN if its embedding is unavailable.
EmbedFunction = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class FrameInput:
    """The input of a tracking method for one frame.

    Attributes:
        time_step: Seconds since the previous frame.
        camera_motion: The camera motion since the previous frame.
        detections: The frame's detections, or None if the detector did not run on it.
        embed: Returns the embeddings of some of `detections`, or None to track by motion alone.
        embed_all: Whether the embeddings are precomputed, so that no budget applies.
        reid_classes: The classes that can be re-identified by appearance alone, or None for all classes.
    """

    time_step: float
    camera_motion: CameraMotion
    detections: CalibratedDetections | None
    embed: EmbedFunction | None
    embed_all: bool = False
    reid_classes: ReidClasses | None = None


class BaseTracker(Protocol):
    """What `FrameProcessor` requires of the online, the offline and the paper's tracker."""

    def update(self, frame: FrameInput) -> Tracks:
        """Track one frame. If `frame.embed` raises, the tracker's state is unchanged."""

    def finish(self, table: TrackTable) -> TrackTable:
        """Return the final result, given the `table` of all results of `update`, whose frames count calls from 1."""

    def get_embeddings(self) -> dict[int, np.ndarray]:
        """Return the (D,) mean embedding of each id that has one, as of the last `finish` or `update`."""


class EventDetector:
    """Derives the `started`, `lost`, `returned` and `ended` fields of `Tracks` from the ids of successive frames."""

    def __init__(self) -> None:
        self._previous_ids: set[int] = set()
        self._max_id = 0

    def compute_events(self, reported_ids: np.ndarray, ended_ids: list[int]) -> dict[str, np.ndarray]:
        """Return the event fields of the next frame by name, or {} without events. New ids must be ascending."""
        previous_ids = self._previous_ids
        current_ids = set(reported_ids.tolist())
        if current_ids == previous_ids and not ended_ids:
            return {}
        started_ids = {track_id for track_id in current_ids - previous_ids if track_id > self._max_id}
        self._previous_ids = current_ids
        self._max_id = max(self._max_id, *current_ids, 0)
        events = {
            "started": started_ids,
            "lost": previous_ids - current_ids,
            "returned": current_ids - previous_ids - started_ids,
            "ended": set(ended_ids),
        }
        return {name: np.array(sorted(ids), int) for name, ids in events.items()}
