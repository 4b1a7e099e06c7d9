"""Tracker output: the tracks of one frame, and the table of a video."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from .columns import Columns


def _create_empty_ids() -> np.ndarray:
    return np.empty(0, int)


@dataclass(frozen=True)
class Tracks:
    """The N tracks reported in one frame, sorted by id, and the id events since the previous frame.

    The tracker keeps no reference to the arrays, so the caller may modify them.

    Attributes:
        ids: (N,) track ids, from 1.
        boxes: (N, 4) filtered x1, y1, x2, y2 in pixels.
        scores: (N,) detector score of each track's latest detection.
        classes: (N,) integer class ids.
        rows: (N,) index into this frame's detections, or -1 for a predicted box.
        ages: (N,) seconds since the track's first detection.
        velocities: (N, 2) velocity of the center in pixels per second, with camera motion removed.
        embeddings: (N, D) L2-normalized mean embeddings, NaN for a track that has none.
        started: The ids reported for the first time.
        lost: The ids reported in the previous frame and not in this one.
        returned: The lost ids that are reported again.
        ended: The lost ids that will never be reported again.
    """

    ids: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    rows: np.ndarray
    ages: np.ndarray
    velocities: np.ndarray
    embeddings: np.ndarray
    started: np.ndarray = field(default_factory=_create_empty_ids)
    lost: np.ndarray = field(default_factory=_create_empty_ids)
    returned: np.ndarray = field(default_factory=_create_empty_ids)
    ended: np.ndarray = field(default_factory=_create_empty_ids)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def predicted(self) -> np.ndarray:
        """(N,) mask of the tracks that have no detection in this frame."""
        return self.rows < 0


@dataclass(frozen=True)
class TrackTable(Columns):
    """The boxes of a video, one row per box.

    Attributes:
        frames: (N,) frame numbers, from 1.
        ids: (N,) track ids.
        boxes: (N, 4) x1, y1, x2, y2 in pixels.
        scores: (N,) detector scores.
        classes: (N,) integer class ids.
        predicted: (N,) mask of the boxes that have no detection. All false if omitted.
    """

    frames: np.ndarray
    ids: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    predicted: np.ndarray = field(default_factory=lambda: np.empty(0, bool))

    def __post_init__(self) -> None:
        if not len(self.predicted):
            object.__setattr__(self, "predicted", np.zeros(len(self), bool))

    def sort_rows(self) -> TrackTable:
        """Return a copy sorted by frame number, then id."""
        return self[np.lexsort((self.ids, self.frames))]

    @classmethod
    def empty(cls) -> TrackTable:
        return cls(np.empty(0, int), np.empty(0, int), np.empty((0, 4)), np.empty(0), np.empty(0, int))

    @classmethod
    def from_frame(cls, frame_number: int, tracks: Tracks) -> TrackTable:
        """Return the rows of one frame. They share their arrays with `tracks`."""
        frame_numbers = np.full(len(tracks), frame_number)
        return cls(frame_numbers, tracks.ids, tracks.boxes, tracks.scores, tracks.classes, tracks.predicted)

    @classmethod
    def concatenate(cls, tables: Iterable[TrackTable]) -> TrackTable:
        """Return the rows of zero or more `tables`, in order."""
        return super().concatenate([cls.empty(), *tables])
