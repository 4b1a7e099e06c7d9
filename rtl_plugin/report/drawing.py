"""Frame annotation: a box, a label and a trail for each track, in the color of its id. A predicted box is dashed."""

import colorsys
import math
from collections import deque

import cv2
import numpy as np

from .frame_result import FrameResult

TRAIL_SECONDS = 1.0
_HUE_STEP = 0.618033988749895  # The golden ratio conjugate keeps the hues of consecutive ids far apart.
_SATURATIONS = (0.6, 0.45, 0.75)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_DASH_LENGTH = 4  # Of a dash and of a gap, in line widths.
_MAX_DRAWN_COORDINATE = 30_000

Color = tuple[int, ...]


def get_track_color(track_id: int) -> Color:
    """Return the RGB color of a track id, which is the same in every frame, run and report."""
    saturation = _SATURATIONS[track_id % len(_SATURATIONS)]
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(track_id * _HUE_STEP % 1, saturation, 1))


class FrameAnnotator:
    """Draws tracks on consecutive frames.

    Args:
        max_size: Limit on the long side of the output, in pixels. A larger frame is reduced by an integer factor,
            which is several times faster than an arbitrary one.
    """

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._trails: dict[int, deque[tuple[float, int, int]]] = {}  # Time, x and y of the box's bottom center.
        self._class_ids: set[int] = set()

    def draw_tracks(self, result: FrameResult) -> np.ndarray | None:
        """Return an annotated BGR copy of the next frame, or None if the frame has no image."""
        if (image := result.frame.load_image()) is None:
            return None
        scale = 1 / math.ceil(max(image.shape[:2]) / self._max_size)
        if scale < 1:
            canvas = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        else:
            canvas = image.copy()
        thickness = max(round(max(canvas.shape[:2]) / 900), 1)
        tracks = result.tracks
        track_ids = tracks.ids.tolist()
        class_ids = tracks.classes.tolist()
        boxes = np.rint(tracks.boxes * scale).clip(-_MAX_DRAWN_COORDINATE, _MAX_DRAWN_COORDINATE).astype(int).tolist()
        self._update_trails(result.frame.time, track_ids, boxes)
        self._class_ids.update(class_ids)
        rows = zip(track_ids, boxes, class_ids, tracks.predicted.tolist(), strict=True)
        for track_id, box, class_id, is_predicted in rows:
            color = get_track_color(track_id)[::-1]
            trail = np.array([(x, y) for _, x, y in self._trails[track_id]], np.int32)
            cv2.polylines(canvas, [trail], False, color, thickness)
            _draw_box(canvas, box, color, thickness + 1, is_dashed=is_predicted)
            label = f"{result.get_class_name(class_id)} {track_id}" if len(self._class_ids) > 1 else str(track_id)
            _draw_label(canvas, label, box, color)
        return canvas

    def _update_trails(self, time: float, track_ids: list[int], boxes: list[list[int]]) -> None:
        for track_id, (left, _, right, bottom) in zip(track_ids, boxes, strict=True):
            self._trails.setdefault(track_id, deque()).append((time, (left + right) // 2, bottom))
        for track_id, trail in list(self._trails.items()):
            while trail and trail[0][0] < time - TRAIL_SECONDS:
                trail.popleft()
            if not trail:
                del self._trails[track_id]


def _draw_box(canvas: np.ndarray, box: list[int], color: Color, line_width: int, is_dashed: bool) -> None:
    left, top, right, bottom = (coordinate - line_width // 2 for coordinate in box)
    vertical_edges = canvas, top, bottom, (left, right)
    horizontal_edges = canvas.swapaxes(0, 1), left, right, (top, bottom)
    for view, start, stop, offsets in (vertical_edges, horizontal_edges):
        indices = np.arange(max(start, 0), min(stop + line_width, len(view)))
        if is_dashed:
            indices = indices[(indices - start) // (_DASH_LENGTH * line_width) % 2 == 0]
        for offset in offsets:
            view[indices, max(offset, 0) : max(offset + line_width, 0)] = color


def _draw_label(canvas: np.ndarray, label: str, box: list[int], color: Color) -> None:
    """Draw `label` at the top left corner of `box`, shifted into the canvas if necessary."""
    font_scale = max(max(canvas.shape[:2]) / 2800, 0.4)
    thickness = 1 if font_scale < 0.6 else 2
    (width, height), _ = cv2.getTextSize(label, _FONT, font_scale, thickness)
    left = max(box[0] - 1, 0)
    bottom = max(box[1], height + 6)
    cv2.rectangle(canvas, (left, bottom - height - 6), (left + width + 4, bottom), color, cv2.FILLED)
    cv2.putText(canvas, label, (left + 2, bottom - 3), _FONT, font_scale, (0, 0, 0), thickness, cv2.LINE_AA)
