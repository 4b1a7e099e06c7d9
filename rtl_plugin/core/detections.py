"""The detections of one frame, parsed from any supported detector output."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .columns import Columns
from .errors import InputError

MAX_DETECTIONS = 10_000
MAX_COORDINATE = 1e7
MIN_BOX_SIDE = 1e-4


@dataclass(frozen=True)
class Detections(Columns):
    """The detections of one frame.

    Attributes:
        boxes: (N, 4) x1, y1, x2, y2 in pixels.
        scores: (N,) detector scores, on any scale on which higher means more confident.
        classes: (N,) integer class ids.
    """

    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray

    @classmethod
    def empty(cls) -> Detections:
        return cls(np.empty((0, 4)), np.empty(0), np.empty(0, int))

    @classmethod
    def parse(cls, detections: Any) -> Detections:
        """Copy a detector's output into a `Detections`.

        Args:
            detections: None; rows of x1, y1, x2, y2, an optional score and an optional class id, as a list, an array
                or a tensor; `supervision.Detections`; Ultralytics `Results` or `Boxes`; or a `Detections`.

        Raises:
            InputError: The shape is wrong, a class id is not an integer, or there are over `MAX_DETECTIONS` rows.
        """
        rows = _convert_to_rows(detections)
        if not rows.size:
            return cls.empty()
        if rows.ndim == 1:
            rows = rows[None]
        if rows.ndim != 2 or not 4 <= rows.shape[1] <= 6:
            raise InputError(f"detections must be rows of x1, y1, x2, y2[, score[, class]], not shape {rows.shape}")
        row_count, column_count = rows.shape
        if row_count > MAX_DETECTIONS:
            raise InputError(f"{row_count} detections in one frame; the limit is {MAX_DETECTIONS}")
        class_ids = np.zeros(row_count, int)
        if column_count == 6:
            is_integer = (rows[:, 5] == np.rint(rows[:, 5])) & (np.abs(rows[:, 5]) < 2**31)
            if not is_integer[_is_valid(rows[:, :4], rows[:, 4])].all():
                raise InputError(f"a class id (column 6) must be an integer, not {rows[~is_integer, 5][0]}")
            class_ids[is_integer] = rows[is_integer, 5]
        return cls(rows[:, :4], rows[:, 4] if column_count > 4 else np.ones(row_count), class_ids)

    def select_valid_rows(self) -> tuple[np.ndarray, int]:
        """Return the indices of the finite, non-empty detections by descending score, and the count of the others.

        Ties are broken by box and class id, so that tracking does not depend on the order of the input rows.
        """
        indices = np.lexsort((self.classes, *self.boxes.T, -self.scores))
        indices = indices[_is_valid(self.boxes, self.scores)[indices]]
        return indices, len(self) - len(indices)


def get_class_names(detections: Any) -> dict[int, str]:
    """Return the names by class id of `supervision.Detections` or Ultralytics `Results`. Other forms have none."""
    detections = _unwrap_single_result(detections)
    if _is_ultralytics_result(detections):
        return dict(detections.names)
    if hasattr(detections, "confidence") and detections.class_id is not None:
        names = getattr(detections, "data", {}).get("class_name")
        return {} if names is None else dict(zip(detections.class_id.tolist(), map(str, names), strict=True))
    return {}


def _is_valid(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    corners = boxes.T.copy()
    has_extent = corners[2:] >= corners[:2] + MIN_BOX_SIDE
    is_valid_by_axis = has_extent & (np.maximum(-corners[:2], corners[2:]) < MAX_COORDINATE)
    return is_valid_by_axis[0] & is_valid_by_axis[1] & np.isfinite(scores)


def _is_ultralytics_result(value: Any) -> bool:
    return hasattr(value, "names") and hasattr(value, "boxes")


def _unwrap_single_result(detections: Any) -> Any:
    """An Ultralytics model returns a list with one `Results` per image, even for a single image."""
    if not (isinstance(detections, list) and detections and _is_ultralytics_result(detections[0])):
        return detections
    if len(detections) > 1:
        raise InputError(f"detections holds the Results of {len(detections)} images: pass those of one frame")
    return detections[0]


def _convert_to_rows(detections: Any) -> np.ndarray:
    detections = _unwrap_single_result(detections)
    if detections is None:
        return np.empty(0)
    if _is_ultralytics_result(detections):
        if detections.boxes is None:
            raise InputError("these Results have no `boxes`: use a detection, segmentation or pose model")
        detections = detections.boxes
    if isinstance(detections, Detections):
        return _stack_columns(detections.boxes, detections.scores, detections.classes)
    if hasattr(detections, "confidence"):  # supervision.Detections
        return _stack_columns(detections.xyxy, detections.confidence, detections.class_id)
    if hasattr(detections, "xyxy") and hasattr(detections, "conf"):  # Ultralytics Boxes
        return _stack_columns(detections.xyxy, detections.conf, detections.cls)
    return _copy_to_array(detections)


def _stack_columns(boxes: Any, scores: Any, class_ids: Any) -> np.ndarray:
    boxes = _copy_to_array(boxes)
    scores = np.ones(len(boxes)) if scores is None else _copy_to_array(scores)
    return np.column_stack([boxes, scores] if class_ids is None else [boxes, scores, _copy_to_array(class_ids)])


def _copy_to_array(values: Any) -> np.ndarray:
    """Return a float64 copy, rounded to float32 so that results do not depend on the caller's precision."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().float().numpy()
    try:
        with np.errstate(over="ignore"):
            return np.asarray(values, np.float32).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"detections must be equally long rows of numbers: {error}") from error
