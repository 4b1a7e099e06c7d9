"""Megvii's YOLOX models, run at two scales so that they detect both distant and near objects."""

import logging
import math

import cv2
import numpy as np

from ..core.boxes import compute_box_scales, compute_iou_matrix
from ..core.onnx_session import open_session
from .detector import apply_nms
from .input_normalization import BGR_255
from .onnx_detector import DetectorSession
from .yolox_graph import convert_to_dynamic_size
from .yolox_weights import fetch_yolox_weights

logger = logging.getLogger(__name__)

# Input areas in pixels. A frame of any size and aspect ratio is scaled up or down to each.
FINE_INPUT_AREA = 960 * 540
COARSE_INPUT_AREA = 256 * 144
# The coarse pass contributes only boxes whose longer side exceeds this many pixels of the fine input. Smaller objects
# are localized more accurately by the fine pass.
_MIN_COARSE_BOX_SCALE = 270
_NMS_IOU_THRESHOLD = 0.4  # These small models localize loosely, so their duplicates overlap less.
_VOTING_IOU_THRESHOLD = 0.6
_PROBE_SIDE = 128


class YoloxDetector:
    """A named YOLOX model, as a callable from a BGR frame to (N, 6) rows of box, score and class id.

    The models are trained on inputs of at most 640 pixels, and miss an object that fills a larger input. A second pass
    on a small copy of the frame detects those objects. No state is carried from one frame to the next.

    Args:
        name: `yolox-nano`, `yolox-tiny` or `yolox-s`.
        size: Short side of the fine input in pixels. None scales frames to `FINE_INPUT_AREA`.
        device: `cpu`, `cuda` or `cuda:N`.
        threads: Maximum thread count. None allows every core.

    Attributes:
        names: Class name by class id.

    Raises:
        InputError: The model file is unavailable or invalid.
    """

    def __init__(self, name: str, size: int | None, device: str, threads: int | None) -> None:
        if name == "yolox-nano":  # Its layers are so small that synchronization costs more than threads gain.
            threads = 1
        path = fetch_yolox_weights(name)
        dynamic_model = convert_to_dynamic_size(path)
        self._model = DetectorSession(name, open_session(dynamic_model or path, device, threads), _PROBE_SIDE)
        if dynamic_model is None:
            logger.warning("%s runs only at its exported input size, at which it misses small objects.", path)
        self._model.check_size_option(size)
        self._short_side = size
        self.names = self._model.class_names

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        if self._short_side or self._model.fixed_size:
            height, width = self._model.compute_resized_shape(frame, self._short_side or 0)
        else:
            height, width = _scale_to_area(frame, FINE_INPUT_AREA)
        fine_image = cv2.resize(frame, (width, height))
        rows = self._model.predict_boxes(fine_image, frame.shape, BGR_255)
        if not self._model.fixed_size and height * width > 4 * COARSE_INPUT_AREA:
            rows = np.vstack([rows, self._predict_large_boxes(fine_image, frame.shape)])
        return _vote_boxes(apply_nms(rows, _NMS_IOU_THRESHOLD), rows)

    def _predict_large_boxes(self, fine_image: np.ndarray, frame_shape: tuple[int, ...]) -> np.ndarray:
        """Run the coarse pass, and return its (N, 6) large boxes in frame pixels."""
        height, width = _scale_to_area(fine_image, COARSE_INPUT_AREA)
        # Two bilinear steps limit aliasing, and are faster than INTER_AREA with a fractional factor.
        coarse_image = cv2.resize(cv2.resize(fine_image, (2 * width, 2 * height)), (width, height))
        rows = self._model.predict_boxes(coarse_image, frame_shape, BGR_255)
        fine_scale = fine_image.shape[0] / frame_shape[0]
        return rows[compute_box_scales(rows[:, :4]) * fine_scale > _MIN_COARSE_BOX_SCALE]


def _scale_to_area(image: np.ndarray, area: int) -> tuple[int, int]:
    """Return the height and width that have the aspect ratio of `image` and about `area` pixels."""
    height, width = image.shape[:2]
    scale = math.sqrt(area / (height * width))
    return max(round(height * scale), 1), max(round(width * scale), 1)


def _vote_boxes(rows: np.ndarray, candidate_rows: np.ndarray) -> np.ndarray:
    """Replace the box of each row with the score-weighted mean of the candidates of its class that overlap it."""
    is_overlapping = compute_iou_matrix(rows[:, :4], candidate_rows[:, :4]) > _VOTING_IOU_THRESHOLD
    is_same_class = rows[:, 5:] == candidate_rows[:, 5]
    weights = (is_overlapping & is_same_class) * candidate_rows[:, 4]
    weight_sums = weights.sum(axis=1, keepdims=True)
    # A box without area overlaps no candidate, not even itself, and stays unchanged.
    boxes = np.divide(weights @ candidate_rows[:, :4], weight_sums, out=rows[:, :4].copy(), where=weight_sums > 0)
    return np.hstack([boxes, rows[:, 4:]])
