"""The crop routine shared by crop sets, training and inference, so that all three see the same pixels."""

import cv2
import numpy as np

from .errors import InputError
from .images import convert_to_bgr

PADDING_VALUE = 114  # The gray level of crop pixels that lie outside the frame.


def extract_crops(frame: np.ndarray, boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Crop `boxes` from `frame` and resize them.

    The part of a box outside the frame is padded, not clipped, so that each body part stays in its rows of the crop.

    Args:
        frame: A gray, BGR or BGRA uint8 image.
        boxes: (N, 4) x1, y1, x2, y2. A box that is invalid or outside the frame gives a crop of padding.
        size: Height and width of a crop.

    Returns:
        (N, height, width, 3) BGR uint8 crops.

    Raises:
        InputError: `frame` or `boxes` has another shape or type.
    """
    frame = convert_to_bgr(frame)
    boxes = np.asarray(boxes, np.float64)
    if boxes.size and (boxes.ndim != 2 or boxes.shape[1] < 4):
        raise InputError(f"boxes must be rows of x1, y1, x2, y2, not shape {boxes.shape}")
    crops = np.full((len(boxes) if boxes.size else 0, *size, 3), PADDING_VALUE, np.uint8)
    for crop, box in zip(crops, boxes.tolist(), strict=False):
        row_slices = _compute_slices(box[1], box[3], frame.shape[0], size[0])
        column_slices = _compute_slices(box[0], box[2], frame.shape[1], size[1])
        if row_slices and column_slices:
            frame_rows, crop_rows = row_slices
            frame_columns, crop_columns = column_slices
            target = crop[crop_rows, crop_columns]
            target[:] = _resize_patch(frame[frame_rows, frame_columns], *target.shape[:2])
    return crops


def resize_person_image(image: np.ndarray, size: tuple[int, int], margin: float = 0.0) -> np.ndarray:
    """Return the crop of `size` (height, width) for an image of one person. See `compute_inner_box` for `margin`."""
    return extract_crops(image, compute_inner_box(image, margin)[None], size)[0]


def compute_inner_box(image: np.ndarray, margin: float) -> np.ndarray:
    """Return the person's (4,) box in an `image` that includes `margin` box sizes of context on each side."""
    height, width = np.shape(image)[:2]
    inset = margin / (1 + 2 * margin)
    return np.array([inset * width, inset * height, (1 - inset) * width, (1 - inset) * height])


def _compute_slices(start: float, stop: float, frame_length: int, crop_length: int) -> tuple[slice, slice] | None:
    """Return the frame slice and the crop slice of a box's extent along one axis, or None if either is empty."""
    if not -1e9 < start < stop < 1e9:  # NaN fails this too.
        return None
    box_start = round(start)
    box_stop = max(round(stop), box_start + 1)
    frame_start = max(box_start, 0)
    frame_stop = min(box_stop, frame_length)
    scale = crop_length / (box_stop - box_start)
    crop_start = round((frame_start - box_start) * scale)
    crop_stop = round((frame_stop - box_start) * scale)
    if frame_start >= frame_stop or crop_start >= crop_stop:
        return None
    return slice(frame_start, frame_stop), slice(crop_start, crop_stop)


def _resize_patch(patch: np.ndarray, height: int, width: int) -> np.ndarray:
    if patch.shape[0] < 1.5 * height:
        return cv2.resize(patch, (width, height))
    # Bilinear downscaling alone aliases, and INTER_AREA is fast only for an integer factor.
    return cv2.resize(cv2.resize(patch, (2 * width, 2 * height)), (width, height), interpolation=cv2.INTER_AREA)
