"""Detection of boxes that were computed for another frame size. `--blur` would leave the people in them visible."""

import numpy as np

from ..core.errors import InputError
from ..report.frame_result import FrameResult

MAX_OUTSIDE_FRACTION = 0.01  # Valid files may have isolated boxes outside the frame.
MIN_EARLY_FAILURE_COUNT = 20  # Before the last frame, fewer outside boxes than this are not conclusive.


class BoxesOutsideFrameError(InputError):
    """Too many boxes do not intersect their frame."""


class BoundsCheck:
    """A `FrameWriter` that counts the boxes that are entirely outside their frame.

    It counts the detections and, in a replayed result, the track boxes that are not predictions.

    Args:
        source_name: Names the source in the message.
        is_strict: Raise `BoxesOutsideFrameError` as soon as the count is conclusive. If false, frames that nothing
            else has decoded are not checked.
    """

    def __init__(self, source_name: str, is_strict: bool) -> None:
        self._source_name = source_name
        self._is_strict = is_strict
        self._box_count = 0
        self._outside_count = 0
        self._frame_size = (0, 0)

    def write(self, result: FrameResult) -> None:
        boxes = result.detection_boxes
        if result.online_tracks is None:
            boxes = np.vstack([boxes, result.tracks.boxes[~result.tracks.predicted]])
        if not len(boxes) or not (self._is_strict or result.frame.is_decoded):
            return
        if (image := result.frame.load_image()) is None:
            return
        self._frame_size = image.shape[1], image.shape[0]
        is_outside = ((boxes[:, :2] >= self._frame_size) | (boxes[:, 2:] <= 0)).any(axis=1)
        self._box_count += len(boxes)
        self._outside_count += int(is_outside.sum())
        if self._is_strict and self._outside_count >= MIN_EARLY_FAILURE_COUNT:
            self.check_counts()

    def close(self) -> None:
        pass

    def check_counts(self) -> list[str]:
        """Return a warning if more than `MAX_OUTSIDE_FRACTION` of the boxes so far are outside, else an empty list.

        Raises:
            BoxesOutsideFrameError: In place of the warning, with `is_strict`.
        """
        is_single_outlier = self._outside_count == 1 and self._box_count > 1
        if is_single_outlier or self._outside_count <= MAX_OUTSIDE_FRACTION * self._box_count:
            return []
        width, height = self._frame_size
        message = (
            f"{self._outside_count} of {self._box_count} boxes lie outside the {width}x{height} frames of "
            f"{self._source_name}: detections and tracks must be in pixels of that frame size"
        )
        if self._is_strict:
            raise BoxesOutsideFrameError(f"--blur cannot hide the people, because {message}")
        return [message]
