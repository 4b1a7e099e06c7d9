"""Input normalizations of ONNX detectors, and selection among them when the model file does not determine one."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..core.boxes import compute_iou_matrix
from ..core.detections import Detections
from ..core.images import IMAGENET_MEAN, IMAGENET_STD

logger = logging.getLogger(__name__)

_MIN_EVIDENCE_SCORE = 0.3
_MIN_MATCH_IOU = 0.7
_EVIDENCE_DECAY = 0.8  # For each probed frame.
_ACCEPT_EVIDENCE = 2.0
_REJECT_EVIDENCE = -5.0
_MIN_FRAME_COUNT = 5
# An empty scene yields no evidence. To bound its cost, only every tenth frame is probed after the first 20.
_INITIAL_PROBE_FRAME_COUNT = 20
_PROBE_INTERVAL_FRAMES = 10


@dataclass(frozen=True)
class InputNormalization:
    """The channel order and value range that a model expects.

    Attributes:
        description: Name for messages.
        is_rgb: Whether the channel order is RGB, not BGR.
        mean: Channel means, subtracted after division by 255. None leaves the values in 0..255.
        std: Channel standard deviations. Used only with `mean`.
    """

    description: str
    is_rgb: bool
    mean: tuple[float, float, float] | None = None
    std: tuple[float, float, float] = (1, 1, 1)

    def create_batch(self, image: np.ndarray) -> np.ndarray:
        """Convert an (H, W, 3) BGR uint8 image to a (1, 3, H, W) float32 batch."""
        channels = cv2.split(image)  # Ten times as fast as cv2.dnn.blobFromImage.
        batch = np.array([channels[::-1] if self.is_rgb else channels], np.float32)
        if self.mean is None:
            return batch
        mean, std = np.array([self.mean, self.std], np.float32)[..., None, None]
        return (batch / 255 - mean) / std


BGR_255 = InputNormalization("BGR in 0..255", is_rgb=False)
RGB_255 = InputNormalization("RGB in 0..255", is_rgb=True)
RGB_UNIT = InputNormalization("RGB in 0..1", is_rgb=True, mean=(0, 0, 0))
RGB_IMAGENET = InputNormalization("RGB with ImageNet's mean and std", is_rgb=True, mean=IMAGENET_MEAN, std=IMAGENET_STD)


class NormalizationSelector:
    """Runs a detector with each candidate normalization until the frames identify the correct one.

    Scores alone cannot: inputs that are too large produce high-score false positives. Those do not recur in the
    horizontally flipped frame, whereas real objects do, so the evidence for a candidate is its flip consistency.

    Args:
        model_name: Name for messages.
        detect: Function from a frame and a normalization to (N, 6) rows of box, score and class id.
        candidates: The possible normalizations, the most likely first. A single candidate is never probed.
    """

    def __init__(
        self,
        model_name: str,
        detect: Callable[[np.ndarray, InputNormalization], np.ndarray],
        candidates: Sequence[InputNormalization],
    ) -> None:
        self._model_name = model_name
        self._detect = detect
        self._selected = candidates[0]
        self._evidence = dict.fromkeys(candidates, 0.0)
        self._is_final = len(candidates) == 1
        self._frame_count = 0

    def detect_objects(self, frame: np.ndarray) -> np.ndarray:
        """Return the (N, 6) detections in `frame` under the normalization that has the most evidence so far."""
        self._frame_count += 1
        is_probe_due = (
            self._frame_count <= _INITIAL_PROBE_FRAME_COUNT or self._frame_count % _PROBE_INTERVAL_FRAMES == 0
        )
        if self._is_final or not is_probe_due:
            return self._detect(frame, self._selected)

        evidence = self._evidence
        flipped_frame = cv2.flip(frame, 1)
        rows_by_candidate = {candidate: self._detect(frame, candidate) for candidate in evidence}
        for candidate, rows in rows_by_candidate.items():
            consistency = _compute_flip_consistency(rows, self._detect(flipped_frame, candidate), frame.shape[1])
            evidence[candidate] = _EVIDENCE_DECAY * evidence[candidate] + consistency

        best_candidate = max(evidence, key=evidence.__getitem__)
        detecting_candidates = [
            candidate
            for candidate, rows in rows_by_candidate.items()
            if len(rows) and evidence[candidate] > _REJECT_EVIDENCE
        ]
        if evidence[best_candidate] > 0 or not detecting_candidates:
            self._selected = best_candidate
        else:
            self._selected = detecting_candidates[0]
        self._is_final = evidence[best_candidate] >= _ACCEPT_EVIDENCE and self._frame_count >= _MIN_FRAME_COUNT
        if self._is_final:
            logger.info(
                "%s does not declare its input normalization. Selected from the first frames: %s.",
                self._model_name,
                best_candidate.description,
            )
        return rows_by_candidate[self._selected]


def _compute_flip_consistency(rows: np.ndarray, flipped_rows: np.ndarray, frame_width: int) -> float:
    """Return the score sum of the high-score boxes that recur in the flipped frame, minus that of the others."""
    detections = Detections.parse(rows[rows[:, 4] >= _MIN_EVIDENCE_SCORE])
    flipped_detections = Detections.parse(flipped_rows)
    x1, y1, x2, y2 = flipped_detections.boxes.T
    iou = compute_iou_matrix(detections.boxes, np.column_stack([frame_width - x2, y1, frame_width - x1, y2]))
    is_same_class = detections.classes[:, None] == flipped_detections.classes
    is_matched = ((iou > _MIN_MATCH_IOU) & is_same_class).any(axis=1)
    return float(detections.scores[is_matched].sum() - detections.scores[~is_matched].sum())
