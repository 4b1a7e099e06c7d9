"""Online calibration of detector scores: to probabilities, and to quantiles within the video."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np

SCORE_DECIMALS = 5  # Calibrated scores are rounded, so that the detector's unit cannot move one across a threshold.


class ScoreUnit(Enum):
    """The scale of a detector's scores."""

    PROBABILITY = auto()
    PERCENT = auto()
    LOGIT = auto()
    CONSTANT = auto()  # The detector has no scores, and writes 0 or -1.
    OTHER = auto()  # Only the order of the scores is meaningful.

    @classmethod
    def from_scores(cls, scores: np.ndarray) -> ScoreUnit:
        """Infer the unit of (N,) `scores`. A few scores just out of range, as rescoring produces, are tolerated."""
        min_score = scores.min()
        is_constant = min_score == scores.max()
        if is_constant and min_score in (0, -1):
            return cls.CONSTANT
        if _compute_outlier_fraction(scores, cls.PROBABILITY) < 0.02:
            return cls.PROBABILITY
        # The logit of a float32 probability is at most 17, and few detectors report a percentage below 10.
        if not _compute_outlier_fraction(scores, cls.LOGIT) and (min_score < 9.5 or is_constant):
            return cls.LOGIT
        if min_score >= 0 and _compute_outlier_fraction(scores, cls.PERCENT) < 0.002:
            return cls.PERCENT
        return cls.OTHER


_UNIT_RANGES = {ScoreUnit.PROBABILITY: (-0.05, 1.1), ScoreUnit.PERCENT: (0, 102), ScoreUnit.LOGIT: (-np.inf, 20)}


@dataclass(frozen=True)
class ScoreHistory:
    """The latest scores, for a lookup table that is refitted each time their count has grown by half.

    Attributes:
        scores: (N,) scores, oldest first.
        fitted_count: The number of scores at the last refit.
    """

    scores: np.ndarray = field(default_factory=lambda: np.empty(0))
    fitted_count: int = 0

    def add_scores(self, scores: np.ndarray, max_size: int, force_refit: bool = False) -> tuple[ScoreHistory, bool]:
        """Return the history with `scores` appended, and whether to refit. A refit trims it to `max_size` scores."""
        scores = np.concatenate([self.scores, scores])
        if len(scores) <= 1.5 * self.fitted_count and not force_refit:
            return ScoreHistory(scores, self.fitted_count), False
        scores = scores[-max_size:]
        return ScoreHistory(scores, len(scores)), True


@dataclass(frozen=True)
class ScoreCalibrator:
    """Infers the unit of a detector's scores, and maps them to calibrated scores from 0 to 1."""

    unit: ScoreUnit = ScoreUnit.CONSTANT
    _history: ScoreHistory = field(default_factory=ScoreHistory)
    _knots: np.ndarray = field(default_factory=lambda: np.zeros(1))
    _calibrated_scores: np.ndarray = field(default_factory=lambda: np.ones(1))

    def calibrate_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return the (N,) calibrated scores of the detector's `scores`."""
        if self.unit is ScoreUnit.PROBABILITY:
            probabilities = scores.clip(0, 1)
        elif self.unit is ScoreUnit.PERCENT:
            probabilities = (scores / 100).clip(0, 1)
        elif self.unit is ScoreUnit.LOGIT:
            probabilities = (1 + np.tanh(scores / 2)) / 2
        else:
            probabilities = np.interp(scores, self._knots, self._calibrated_scores)
        return probabilities.round(SCORE_DECIMALS)

    def add_scores(self, scores: np.ndarray, history_size: int) -> ScoreCalibrator:
        """Return the calibrator after one frame's `scores`, which must be in descending order."""
        if not len(scores):
            return self
        low, high = _UNIT_RANGES.get(self.unit) or (self._knots[0], self._knots[-1])
        is_in_range = low <= scores[-1] <= scores[0] <= high
        history, needs_refit = self._history.add_scores(scores, history_size, force_refit=not is_in_range)
        if not needs_refit:
            return replace(self, _history=history)
        # A score in an unknown unit maps to the larger of its quantile's square root and its ratio to the maximum.
        knots, counts = np.unique(history.scores, return_counts=True)
        ratios_to_max = knots / knots[-1] if knots[-1] > 0 else knots == knots[-1]
        calibrated_scores = np.maximum(_compute_midpoint_quantiles(counts) ** 0.5, ratios_to_max)
        return ScoreCalibrator(ScoreUnit.from_scores(history.scores), history, knots, calibrated_scores)


@dataclass(frozen=True)
class ScoreQuantiles:
    """The distribution of a video's calibrated scores.

    Each detection is weighted by its score, so that the amount of low-score clutter hardly changes the quantiles.

    Attributes:
        median_score: The calibrated score at quantile 0.5.
    """

    median_score: float = 1.0
    _history: ScoreHistory = field(default_factory=ScoreHistory)
    _knots: np.ndarray = field(default_factory=lambda: np.zeros(1))
    _quantiles: np.ndarray = field(default_factory=lambda: np.zeros(1))

    def compute_quantiles(self, calibrated_scores: np.ndarray) -> np.ndarray:
        """Return the (N,) quantiles of `calibrated_scores`, from 0 to 1."""
        return np.interp(calibrated_scores.round(SCORE_DECIMALS), self._knots, self._quantiles)

    def add_scores(self, calibrated_scores: np.ndarray, history_size: int) -> ScoreQuantiles:
        """Return the distribution after one frame's `calibrated_scores`."""
        history, needs_refit = self._history.add_scores(calibrated_scores, history_size)
        if not needs_refit:
            return ScoreQuantiles(self.median_score, history, self._knots, self._quantiles)
        knots, counts = np.unique(history.scores.round(SCORE_DECIMALS), return_counts=True)
        quantiles = _compute_midpoint_quantiles(counts * (knots + 1e-9))
        median_score = float(np.interp(0.5, quantiles, knots))
        return ScoreQuantiles(median_score, history, np.r_[-1e-4, knots, 1 + 1e-4], np.r_[0, quantiles, 1])


def _compute_outlier_fraction(scores: np.ndarray, unit: ScoreUnit) -> float:
    low, high = _UNIT_RANGES[unit]
    return float(np.mean((scores < low) | (scores > high)))


def _compute_midpoint_quantiles(weights: np.ndarray) -> np.ndarray:
    return (weights.cumsum() - weights / 2) / weights.sum()
