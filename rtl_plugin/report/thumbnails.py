"""JPEG thumbnails of boxes, and the quality score that selects among them."""

from base64 import b64encode

import cv2
import numpy as np

from ..core.boxes import compute_areas, compute_heights, compute_intersection
from ..core.tracks import TrackTable
from .drawing import get_track_color

_THUMBNAIL_HEIGHT = 128  # Pixels.
_CONTEXT_HEIGHT = 180  # Pixels.
_PREDICTED_BOX_WEIGHT = 0.01  # A predicted box may not contain the object.


def compute_thumbnail_qualities(tracks: TrackTable, image: np.ndarray) -> np.ndarray:
    """Return (N,) scores for one frame's tracks: higher if the box is detected, tall, inside `image` and unoccluded."""
    boxes = tracks.boxes
    areas = np.maximum(compute_areas(boxes), 1)
    inside_fractions = compute_intersection(boxes, np.array([0, 0, *image.shape[1::-1]])) / areas
    overlap_ratios = np.array([compute_intersection(box, boxes).sum() for box in boxes]) / areas  # 1 if isolated.
    heights = np.maximum(compute_heights(boxes), 0)
    weights = np.where(tracks.predicted, _PREDICTED_BOX_WEIGHT, 1)
    return np.sqrt(heights) * (inside_fractions / np.maximum(overlap_ratios, 1)) ** 2 * weights


def encode_thumbnail(image: np.ndarray, box: np.ndarray) -> bytes | None:
    """Return a JPEG of the content of `box`, or None if `box` is outside `image`."""
    crop = image[get_box_slices(image, box)]
    return _encode_jpeg(crop, _THUMBNAIL_HEIGHT) if crop.size else None


def encode_context_thumbnail(image: np.ndarray, box: np.ndarray, track_id: int) -> bytes | None:
    """Return a JPEG of `box` with a margin, outlined in the color of `track_id`, or None if it is outside `image`."""
    center = (box[:2] + box[2:]) / 2
    half_size = np.maximum(box[2:] - box[:2], (box[3] - box[1]) * 0.75) * 0.6
    rows, columns = get_box_slices(image, np.concatenate([center - half_size, center + half_size]))
    crop = image[rows, columns].copy()
    if not crop.size:
        return None
    corners = np.rint(box - [columns.start, rows.start] * 2).astype(int).tolist()
    cv2.rectangle(crop, corners[:2], corners[2:], get_track_color(track_id)[::-1], max(round(len(crop) / 90), 1))
    return _encode_jpeg(crop, _CONTEXT_HEIGHT)


def get_box_slices(image: np.ndarray, box: np.ndarray) -> tuple[slice, slice]:
    """Return the row and column slices of `image` that an x1, y1, x2, y2 `box` covers."""
    left, top, right, bottom = np.rint(box).clip(0, image.shape[1::-1] * 2).astype(int).tolist()
    return slice(top, bottom), slice(left, right)


def format_data_url(jpeg: bytes | None) -> str | None:
    """Return `jpeg` as a data URL, or None for None."""
    return None if jpeg is None else "data:image/jpeg;base64," + b64encode(jpeg).decode()


def _encode_jpeg(crop: np.ndarray, height: int) -> bytes:
    width = min(max(round(height * crop.shape[1] / crop.shape[0]), 1), 2 * height)
    interpolation = cv2.INTER_AREA if len(crop) > height else cv2.INTER_LINEAR
    resized = cv2.resize(crop, (width, height), interpolation=interpolation)
    return cv2.imencode(".jpg", resized, [cv2.IMWRITE_JPEG_QUALITY, 75, cv2.IMWRITE_JPEG_OPTIMIZE, 1])[1].tobytes()
