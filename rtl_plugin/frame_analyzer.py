"""Everything that the tracker computes from pixels: camera motion and embeddings."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .core.errors import InputError
from .core.images import convert_to_bgr
from .core.vectors import l2_normalize
from .tracking.camera_motion import CameraMotion, estimate_camera_motion

BoxEmbedder = Callable[[np.ndarray, np.ndarray], Any]  # Maps a BGR frame and (N, 4) boxes to (N, D) features.


class LazyFrame:
    """A frame that is decoded when its pixels are first needed.

    Args:
        number: The frame number, from 1.
        source: An image, or a function that returns one, or None if decoding fails.

    Raises:
        InputError: `source` is neither a function nor a uint8 image.
    """

    def __init__(self, number: int, source: Any) -> None:
        self.number = number
        self._source = source if callable(source) else convert_to_bgr(source)

    @cached_property
    def image(self) -> np.ndarray | None:
        """The (H, W, 3) BGR image, or None if decoding failed."""
        image = self._source() if callable(self._source) else self._source
        return None if image is None else convert_to_bgr(image)


class FrameAnalyzer:
    """Runs the camera motion estimator and the embedder on frames.

    Args:
        embedder: The embedder, or None to track by motion alone.
        has_moving_camera: Whether to estimate camera motion. Otherwise only the frame size is reported.
    """

    def __init__(self, embedder: BoxEmbedder | None, has_moving_camera: bool = True) -> None:
        self.embedder = embedder
        self.has_moving_camera = has_moving_camera

    def estimate_camera_motion(
        self, state: Any, frame: LazyFrame, foreground_boxes: np.ndarray
    ) -> tuple[CameraMotion, Any]:
        """Return the camera motion, and the state for the next call.

        Args:
            state: The state that the previous call returned, or None for the first frame.
            frame: The current frame.
            foreground_boxes: (N, 4) boxes of objects that move independently of the camera.
        """
        if frame.image is None:
            return CameraMotion(), None
        if not self.has_moving_camera:
            height, width = frame.image.shape[:2]
            return CameraMotion((width, height)), None
        return estimate_camera_motion(state, frame.image, foreground_boxes)

    def embed_boxes(self, frame: LazyFrame, boxes: np.ndarray) -> np.ndarray | None:
        """Return the (N, D) unit embeddings of (N, 4) `boxes`, or None without an embedder or without pixels.

        Raises:
            InputError: The embedder did not return one row of numbers for each box.
        """
        if self.embedder is None or frame.image is None:
            return None
        return convert_to_embeddings(self.embedder(frame.image, boxes), len(boxes), "the embedder's output")


def convert_to_embeddings(features: Any, box_count: int, description: str) -> np.ndarray:
    """Return `features`, a list, an array or a tensor, as (`box_count`, D) float32 unit vectors.

    Raises:
        InputError: `features` has another shape or is not numeric. The message starts with `description`.
    """
    if hasattr(features, "detach"):
        features = features.detach().cpu().float()
    try:
        features = np.asarray(features, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{description} must be equally long rows of numbers: {error}") from error
    if features.ndim != 2 or len(features) != box_count or not features.shape[1]:
        raise InputError(f"{description} has shape {features.shape} for {box_count} boxes")
    return l2_normalize(features)
