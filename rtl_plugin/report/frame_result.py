"""One frame with its tracks, and the interface of the writers that consume it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ..core.tracks import Tracks, TrackTable
from ..io.frames import Frame
from ..io.mot import find_frame_rows

NO_BOXES = np.empty((0, 4))


@dataclass(frozen=True)
class FrameResult:
    """The input of every writer for one frame.

    Attributes:
        frame: The frame, with its number, time and image.
        tracks: The track rows of this frame.
        class_names: Class name by class id.
        ended_ids: The track ids that appear in no later frame.
        detection_boxes: (N, 4) x1, y1, x2, y2 of all detections, whether or not they belong to a track.
        online_tracks: The tracker's output for this frame; None when a finished result is replayed.
        wall_time: The Unix time at which a live frame was read; None for a recorded source.
    """

    frame: Frame
    tracks: TrackTable
    class_names: Mapping[int, str] = field(default_factory=dict)
    ended_ids: Sequence[int] = ()
    detection_boxes: np.ndarray = field(default_factory=NO_BOXES.copy)
    online_tracks: Tracks | None = None
    wall_time: float | None = None

    def get_class_name(self, class_id: int) -> str:
        """Return the name of a class, or its id as text if it has no name."""
        return self.class_names.get(class_id, str(class_id))


class FrameWriter(Protocol):
    """A consumer of the frame results of one source."""

    def write(self, result: FrameResult) -> None:
        """Consume the result of the next frame."""

    def close(self) -> None:
        """Write any buffered output and release resources."""


def replay_tracks(
    frames: Iterable[Frame],
    tracks: TrackTable,
    class_names: Mapping[int, str],
    get_detection_boxes: Callable[[Frame], np.ndarray] = lambda frame: NO_BOXES,
) -> Iterator[FrameResult]:
    """Yield a `FrameResult` for each frame of a finished result.

    Args:
        frames: The frames in order.
        tracks: All track rows, sorted by frame.
        class_names: Class name by class id.
        get_detection_boxes: Returns the (N, 4) detections of a frame.
    """
    track_ids, reversed_indices = np.unique(tracks.ids[::-1], return_index=True)
    last_frame_numbers = tracks.frames[::-1][reversed_indices]
    ended_ids_by_frame = defaultdict(list)
    for track_id, frame_number in zip(track_ids.tolist(), last_frame_numbers.tolist(), strict=True):
        ended_ids_by_frame[frame_number].append(track_id)
    for frame in frames:
        rows = tracks[find_frame_rows(tracks.frames, frame.number)]
        ended_ids = ended_ids_by_frame.get(frame.number, ())
        yield FrameResult(frame, rows, class_names, ended_ids, get_detection_boxes(frame))
