"""Inference and decoding of the output layout of an ONNX detector.

With A grid cells, N objects and C classes:

    YOLOX, YOLOv6        (A, 5 + C)   center, size, objectness, class scores; raw YOLOX boxes are relative to the cell
    YOLOv5, YOLOv7       (3A, 5 + C)  the same columns, in pixels
    YOLOv8 and later     (4 + C, A)   no objectness
    end to end           (N, 6)       corners, score, class id: YOLOv10, YOLO26, and exports that include NMS
    Ultralytics RT-DETR  (N, 6)       normalized center and size, score, class id; (N, 4 + C) in older exports

Pose and segmentation models append keypoints or mask coefficients, so C is the number of names in the metadata.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

import numpy as np

from ..core.boxes import cxcywh_to_xyxy
from .detector import MIN_SCORE
from .export_metadata import ExportMetadata

YOLOX_STRIDES = (8, 16, 32)
_TASKS_WITH_EXTRA_COLUMNS = ("pose", "segment")
_DEFAULT_MAX_STRIDE = 64  # A multiple of the stride of P5 and P6 models.
_UNIT_RANGE_TOLERANCE = 0.01  # Quantized and half-precision outputs can exceed 1 by this much.


class BoxFormat(Enum):
    """The meaning of the first four columns of an output row."""

    CELL_OFFSETS = auto()  # Center offset from the grid cell and log size, both in strides.
    CXCYWH = auto()
    NORMALIZED_CXCYWH = auto()
    XYXY = auto()


@dataclass(frozen=True)
class OutputLayout:
    """How to decode the output of a detector.

    Attributes:
        box_format: The meaning of the box columns.
        strides: Stride in pixels of each feature map, ascending. Input sides must be multiples of the last.
        class_count: Number of class score columns; 0 if a row has one score and a class id.
        has_objectness: Whether the fifth column is an objectness that multiplies the class scores.
        is_transposed: Whether the output has a column, not a row, for each prediction.
        anchor_count: Predictions for each grid cell.
    """

    box_format: BoxFormat
    strides: tuple[int, ...]
    class_count: int = 0
    has_objectness: bool = False
    is_transposed: bool = False
    anchor_count: int = 1

    def decode_output(self, output: np.ndarray, height: int, width: int) -> np.ndarray:
        """Decode the 2-D `output` for one input image of `height` x `width` pixels.

        Returns:
            (N, 6) x1, y1, x2, y2 in input pixels, score and class id, before NMS.

        Raises:
            ValueError: The values contradict this layout.
        """
        rows = output.T if self.is_transposed else output
        row_indices = np.flatnonzero(rows[:, 4] >= MIN_SCORE) if self.has_objectness else np.arange(len(rows))
        rows = rows[row_indices]
        scores, class_ids = self._decode_scores(rows)
        boxes = rows[:, :4]
        match self.box_format:
            case BoxFormat.XYXY:
                _check_xyxy_boxes(boxes[scores >= MIN_SCORE])
            case BoxFormat.CXCYWH:
                boxes = cxcywh_to_xyxy(boxes)
            case BoxFormat.NORMALIZED_CXCYWH:
                boxes = cxcywh_to_xyxy(boxes * [width, height, width, height])
            case BoxFormat.CELL_OFFSETS:
                cells, cell_strides = build_grid(height, width, self.strides)
                centers = boxes[:, :2] + cells[row_indices]
                sizes = np.exp(boxes[:, 2:], dtype=float)
                boxes = cxcywh_to_xyxy(np.hstack([centers, sizes]) * cell_strides[row_indices])
        return np.column_stack([boxes, scores, class_ids])

    def _decode_scores(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the score and the class id of each row."""
        if self.class_count:
            first_column = 5 if self.has_objectness else 4
            class_scores = rows[:, first_column : first_column + self.class_count]
            class_ids = class_scores.argmax(axis=1)
            scores = class_scores.max(axis=1)
            if self.has_objectness:
                scores = scores * rows[:, 4]
        else:
            scores = rows[:, 4]
            class_ids = rows[:, 5]
            if (class_ids % 1 > 0).any():
                raise ValueError("its sixth output column is not an integer class id")
        if (scores > 1 + _UNIT_RANGE_TOLERANCE).any():
            raise ValueError(f"it outputs a score of {np.nanmax(scores):.3g}, outside 0..1")
        return scores, class_ids


def infer_output_layout(metadata: ExportMetadata, probe_output: np.ndarray, height: int, width: int) -> OutputLayout:
    """Infer a model's layout from its metadata and, where that is not enough, from the shape of its output.

    Args:
        metadata: The model's metadata.
        probe_output: The model's batched output for a uniform image.
        height: Height of that image in pixels.
        width: Width of that image in pixels.

    Raises:
        ValueError: The task or the output shape is unsupported.
    """
    if metadata.task not in (None, "detect", *_TASKS_WITH_EXTRA_COLUMNS):
        raise ValueError(f"its task is {metadata.task!r}; only detect, segment and pose models have axis-aligned boxes")
    if probe_output.ndim == 3:
        # The row count of an end-to-end output can equal the cell count, so the shape must not decide.
        grid_layout = None if metadata.is_end_to_end else _match_grid_layout(metadata, probe_output[0], height, width)
        if layout := grid_layout or _match_object_layout(metadata, probe_output[0]):
            return layout
    raise ValueError(
        f"it is not a YOLOX, YOLOv5 to YOLO26 or Ultralytics RT-DETR model: its output shape is {probe_output.shape}"
    )


@lru_cache(maxsize=8)
def build_grid(height: int, width: int, strides: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the (A, 2) x and y indices and the (A, 1) strides of the grid cells, in output order."""
    levels = [np.mgrid[: height // stride, : width // stride][::-1].reshape(2, -1).T for stride in strides]
    return np.concatenate(levels), np.repeat(strides, [len(cells) for cells in levels])[:, None]


def count_grid_cells(height: int, width: int, strides: tuple[int, ...]) -> int:
    """Return the total number of cells in the feature maps of an input of `height` x `width` pixels."""
    return sum((height // stride) * (width // stride) for stride in strides)


def _list_stride_candidates(max_stride: int | None) -> list[tuple[int, ...]]:
    """Return the possible feature pyramids. They start at P3 or P2, or at P4 in tiny models."""
    if max_stride is None:
        return [YOLOX_STRIDES, (8, 16, 32, 64), (4, 8, 16, 32), (4, 8, 16, 32, 64)]
    all_strides = (4, 8, 16, 32, 64, 128)
    return [tuple(stride for stride in all_strides if first <= stride <= max_stride) for first in (8, 4, 16)]


def _match_grid_layout(metadata: ExportMetadata, output: np.ndarray, height: int, width: int) -> OutputLayout | None:
    """Match an output that has a row or a column for each grid cell."""
    row_count, column_count = output.shape
    name_count = len(metadata.class_names)
    min_class_count = max(name_count, 1)
    can_have_objectness = not metadata.is_ultralytics and column_count >= 5 + min_class_count
    for strides in _list_stride_candidates(metadata.max_stride):
        cell_count = count_grid_cells(height, width, strides)
        if can_have_objectness and cell_count and row_count in (cell_count, 3 * cell_count):
            anchor_count = row_count // cell_count
            is_in_pixels = anchor_count > 1 or output[:, :2].max() >= max(height, width) / 2
            box_format = BoxFormat.CXCYWH if is_in_pixels else BoxFormat.CELL_OFFSETS
            class_count = name_count or column_count - 5
            return OutputLayout(box_format, strides, class_count, has_objectness=True, anchor_count=anchor_count)
        if column_count == cell_count and row_count >= 4 + min_class_count:
            return OutputLayout(BoxFormat.CXCYWH, strides, name_count or row_count - 4, is_transposed=True)
    return None


def _match_object_layout(metadata: ExportMetadata, output: np.ndarray) -> OutputLayout | None:
    """Match an output that has a row for each object."""
    column_count = output.shape[1]
    name_count = len(metadata.class_names)
    strides = (metadata.max_stride or _DEFAULT_MAX_STRIDE,)
    # Older exports do not name their head, but RT-DETR returns a box for every query, even for a uniform image.
    is_unnamed_rt_detr = metadata.head is None and name_count > 0 and _is_normalized(output[:, :4])
    if metadata.head == "RTDETRDecoder" or is_unnamed_rt_detr:
        if column_count == 6 and not (output[:, 5] % 1).any():
            return OutputLayout(BoxFormat.NORMALIZED_CXCYWH, strides)
        if column_count == 4 + name_count:
            return OutputLayout(BoxFormat.NORMALIZED_CXCYWH, strides, name_count)
    elif column_count == 6 or (column_count > 6 and metadata.task in _TASKS_WITH_EXTRA_COLUMNS):
        return OutputLayout(BoxFormat.XYXY, strides)
    return None


def _is_normalized(boxes: np.ndarray) -> bool:
    return bool(boxes.any() and np.abs(boxes).max() <= 1 + _UNIT_RANGE_TOLERANCE)


def _check_xyxy_boxes(boxes: np.ndarray) -> None:
    if _is_normalized(boxes):
        raise ValueError("its boxes are normalized to 0..1, and its metadata does not state their format")
    inverted_count = (boxes[:, 2:] < boxes[:, :2]).any(axis=1).sum()
    if inverted_count > len(boxes) / 2:
        raise ValueError("its boxes are not x1, y1, x2, y2")
