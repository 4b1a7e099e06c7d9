"""Every filter that is applied to detections, for tracking and for fitting.

`DetectionPreprocessor` runs on each frame, for every tracking method. `LowScoreFilter` runs on the frames that one
online pass associates, since its threshold depends on the scores that this pass has seen.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from ..core.boxes import compute_centers
from ..core.columns import Columns
from ..core.detections import Detections
from .neighbors import compute_nms_mask
from .score_calibration import SCORE_DECIMALS, ScoreCalibrator, ScoreQuantiles
from .settings import Region, TrackSettings
from .tracker_config import CameraConfig, DetectionConfig


@dataclass
class CalibratedDetections(Columns):
    """The N detections of a frame that passed preprocessing, by descending score.

    Attributes:
        input_rows: (N,) row of each detection in the caller's input.
        boxes: (N, 4) x1, y1, x2, y2 in pixels.
        scores: (N,) scores in the detector's unit.
        classes: (N,) class ids.
        calibrated_score: (N,) scores as probabilities.
    """

    input_rows: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    calibrated_score: np.ndarray

    @classmethod
    def empty(cls) -> CalibratedDetections:
        return cls(np.empty(0, int), np.empty((0, 4)), np.empty(0), np.empty(0, int), np.empty(0))

    def select_foreground_boxes(self, config: CameraConfig) -> np.ndarray:
        """Return the (M, 4) boxes that are probably objects, which camera motion estimation must exclude."""
        min_score = config.foreground_relative_score * self.calibrated_score.max(initial=0)
        return self.boxes[self.calibrated_score >= min_score]


class PreprocessResult(NamedTuple):
    """The result of `DetectionPreprocessor.preprocess`.

    Attributes:
        detections: The detections to track.
        invalid_count: The number of boxes that were dropped for having no area or a non-finite value.
        preprocessor: The preprocessor for the next frame.
    """

    detections: CalibratedDetections
    invalid_count: int
    preprocessor: DetectionPreprocessor


@dataclass(frozen=True)
class DetectionPreprocessor:
    """Drops invalid boxes, calibrates scores, and applies `min_score`, `ignore` and non-maximum suppression."""

    settings: TrackSettings = field(default_factory=TrackSettings)
    calibrator: ScoreCalibrator = field(default_factory=ScoreCalibrator)

    def preprocess(self, raw_detections: Detections) -> PreprocessResult:
        """Preprocess one frame. Raises `InputError` if too many of its boxes overlap."""
        settings = self.settings
        config = settings.config.detection
        input_rows, invalid_count = raw_detections.select_valid_rows()
        valid = raw_detections[input_rows]
        calibrator = self.calibrator.add_scores(valid.scores, config.score_history_size)
        calibrated_scores = calibrator.calibrate_scores(valid.scores)
        detections = CalibratedDetections(input_rows, valid.boxes, valid.scores, valid.classes, calibrated_scores)
        if settings.min_score or settings.ignore:
            has_min_score = calibrated_scores >= round(settings.min_score, SCORE_DECIMALS)
            detections = detections[has_min_score & ~_is_in_regions(compute_centers(valid.boxes), settings.ignore)]
        nms_mask = compute_nms_mask(detections.boxes, detections.classes * settings.strict_classes, config.nms_iou)
        if not nms_mask.all():
            detections = detections[nms_mask]
        return PreprocessResult(detections, invalid_count, DetectionPreprocessor(settings, calibrator))


@dataclass(frozen=True)
class LowScoreFilter:
    """Drops the detections that score below `config.min_relative_score` times the video's median score."""

    config: DetectionConfig = field(default_factory=DetectionConfig)
    quantiles: ScoreQuantiles = field(default_factory=ScoreQuantiles)

    def filter_detections(self, detections: CalibratedDetections) -> tuple[CalibratedDetections, LowScoreFilter]:
        """Return the leading rows of `detections` that pass, and the filter for the next frame."""
        quantiles = self.quantiles.add_scores(detections.calibrated_score, self.config.score_history_size)
        min_score = self.config.min_relative_score * quantiles.median_score
        passing_count = np.count_nonzero(detections.calibrated_score >= min_score)
        return detections[:passing_count], LowScoreFilter(self.config, quantiles)


def _is_in_regions(points: np.ndarray, regions: tuple[Region, ...]) -> np.ndarray:
    is_inside = np.zeros(len(points), bool)
    for region in regions:
        polygon = np.array(region, np.float32)
        if polygon.ndim == 1:
            x1, y1, x2, y2 = polygon
            polygon = np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]])
        is_inside |= np.array([cv2.pointPolygonTest(polygon, point, False) >= 0 for point in points.tolist()], bool)
    return is_inside
