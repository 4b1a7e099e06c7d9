"""Box geometry. Unless a name says otherwise, `boxes` is a (..., 4) array of 0-based x1, y1, x2, y2 in pixels."""

import numpy as np

# For the few boxes of one frame, a matrix product is five times as fast as slicing and concatenating.
_TO_CXCYWH = np.array([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]], np.float32)
_TO_XYXY = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]], np.float32)


def xyxy_to_cxcywh(boxes: np.ndarray) -> np.ndarray:
    """Convert corners to center x, center y, width and height."""
    return boxes @ _TO_CXCYWH


def cxcywh_to_xyxy(boxes: np.ndarray) -> np.ndarray:
    """Convert center x, center y, width and height to corners."""
    return boxes @ _TO_XYXY


def compute_centers(boxes: np.ndarray) -> np.ndarray:
    """Return the (..., 2) centers."""
    return boxes @ _TO_CXCYWH[:, :2]


def compute_sizes(boxes: np.ndarray) -> np.ndarray:
    """Return the (..., 2) widths and heights."""
    return boxes[..., 2:] - boxes[..., :2]


def compute_widths(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2] - boxes[..., 0]


def compute_heights(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 3] - boxes[..., 1]


def get_bottoms(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 3]


def compute_box_scales(boxes: np.ndarray) -> np.ndarray:
    """Return the longer side of each box. It is the tracker's unit of length for upright and wide objects alike."""
    return np.maximum(compute_widths(boxes), compute_heights(boxes))


def compute_areas(boxes: np.ndarray) -> np.ndarray:
    return compute_widths(boxes) * compute_heights(boxes)


def compute_intersection(boxes: np.ndarray, other_boxes: np.ndarray) -> np.ndarray:
    """Return the intersection areas of `boxes` and `other_boxes`, which broadcast against each other."""
    width = np.minimum(boxes[..., 2], other_boxes[..., 2]) - np.maximum(boxes[..., 0], other_boxes[..., 0])
    height = np.minimum(boxes[..., 3], other_boxes[..., 3]) - np.maximum(boxes[..., 1], other_boxes[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def compute_iou(boxes: np.ndarray, other_boxes: np.ndarray) -> np.ndarray:
    """Return the intersection over union of `boxes` and `other_boxes`, which broadcast against each other."""
    intersection = compute_intersection(boxes, other_boxes)
    return intersection / np.maximum(compute_areas(boxes) + compute_areas(other_boxes) - intersection, 1e-12)


def compute_iou_matrix(boxes: np.ndarray, other_boxes: np.ndarray) -> np.ndarray:
    """Return the (N, M) intersection over union of (N, 4) `boxes` and (M, 4) `other_boxes`."""
    return compute_iou(boxes[:, None], other_boxes[None])


def compute_inside_fraction(boxes: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Return the fraction of the area of `boxes` that lies in `regions`, which broadcast against each other."""
    return compute_intersection(boxes, regions) / compute_areas(boxes)
