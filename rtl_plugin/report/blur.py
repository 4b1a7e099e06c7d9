"""Blurring of every track and detection, whatever its score."""

from collections import deque
from contextlib import closing
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from ..core.boxes import compute_areas, compute_intersection, cxcywh_to_xyxy, xyxy_to_cxcywh
from ..core.detections import MAX_COORDINATE
from ..io.frames import Frame
from .frame_result import NO_BOXES, FrameResult, FrameWriter
from .thumbnails import get_box_slices

LEAD_SECONDS = 0.5  # An object is visible for some frames before its first detection.
HOLD_SECONDS = 0.5  # Detectors miss an object in some frames.
MAX_DELAYED_FRAMES = 120  # Bounds memory. It covers LEAD_SECONDS at up to 240 frames per second.
BOX_SCALE = 1.3  # Factor on width and height: boxes truncate heads and lag behind motion.
CELL_COUNT = 4  # Resolution that remains along the short side of a box.
_TIME_TOLERANCE = 1e-6  # Seconds.


class BlurWriter:
    """Passes frame results to another writer with all of their boxes blurred.

    A box stays blurred for `HOLD_SECONDS`, or until a later box covers it. A box at a new location or of a new track
    is also blurred in the preceding `lead_seconds`, so results reach `writer` with that delay.

    Args:
        writer: Receives the blurred results, and is closed by `close`.
        lead_seconds: The delay. With 0, each result is passed on immediately.
    """

    def __init__(self, writer: FrameWriter, lead_seconds: float = LEAD_SECONDS) -> None:
        self._writer = writer
        self._lead_seconds = lead_seconds
        self._held_boxes = NO_BOXES
        self._held_times = np.empty(0)
        self._previous_track_ids = np.empty(0, int)
        self._queue: deque[tuple[FrameResult, list[np.ndarray]]] = deque()  # Each result with its box arrays.

    def write(self, result: FrameResult) -> None:
        """Queue `result`, and pass on the results that no later box can affect."""
        time = result.frame.time
        result.frame.load_image()  # Decode now: a source cannot return to an earlier frame.
        while self._queue and time - self._queue[0][0].frame.time > self._lead_seconds + _TIME_TOLERANCE:
            self._write_oldest()

        boxes = np.vstack([result.tracks.boxes, result.detection_boxes])
        is_valid = (np.abs(boxes) < MAX_COORDINATE).all(axis=1)
        is_new_track = np.zeros(len(boxes), bool)
        is_new_track[: len(result.tracks)] = ~np.isin(result.tracks.ids, self._previous_track_ids)
        self._previous_track_ids = result.tracks.ids
        boxes = boxes[is_valid]
        new_boxes = boxes[is_new_track[is_valid] | ~_is_covered(boxes, self._held_boxes)]
        for _, box_arrays in self._queue:
            box_arrays.append(new_boxes)

        is_held = ~_is_covered(self._held_boxes, boxes) & (time - self._held_times <= HOLD_SECONDS)
        self._held_boxes = np.vstack([self._held_boxes[is_held], boxes])
        self._held_times = np.append(self._held_times[is_held], np.full(len(boxes), time))
        self._queue.append((result, [self._held_boxes]))
        if not self._lead_seconds or len(self._queue) > MAX_DELAYED_FRAMES:
            self._write_oldest()

    def close(self) -> None:
        """Pass on the queued results, and close the wrapped writer."""
        with closing(self._writer):
            while self._queue:
                self._write_oldest()

    def _write_oldest(self) -> None:
        result, box_arrays = self._queue.popleft()
        frame = result.frame
        load_image = partial(_blur_boxes, frame, _enlarge_boxes(np.vstack(box_arrays)))
        self._writer.write(replace(result, frame=Frame(frame.number, frame.time, load_image)))


def _enlarge_boxes(boxes: np.ndarray) -> np.ndarray:
    return cxcywh_to_xyxy(xyxy_to_cxcywh(boxes) * [1, 1, BOX_SCALE, BOX_SCALE])


def _is_covered(boxes: np.ndarray, other_boxes: np.ndarray) -> np.ndarray:
    """Return an (N,) mask of the `boxes` that lie inside the blurred region of one of `other_boxes`."""
    intersections = compute_intersection(boxes[:, None], _enlarge_boxes(other_boxes))
    return intersections.max(axis=1, initial=0) >= compute_areas(boxes)


def _blur_boxes(frame: Frame, boxes: np.ndarray) -> np.ndarray | None:
    if (image := frame.load_image()) is None:
        return None
    image = image.copy()
    for box in boxes:
        patch = image[get_box_slices(image, box)]
        if not patch.size:
            continue
        patch_size = patch.shape[1::-1]
        column_count, row_count = (round(CELL_COUNT * side / min(patch_size)) for side in patch_size)
        samples = cv2.resize(patch, (8 * column_count, 8 * row_count))  # INTER_AREA is fast only at integer factors.
        cells = cv2.resize(samples, (column_count, row_count), interpolation=cv2.INTER_AREA)
        patch[:] = cv2.resize(cells, patch_size)
    return image
