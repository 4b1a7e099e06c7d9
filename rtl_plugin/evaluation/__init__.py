"""Tracking scores against labels, computed by TrackEval, and the evaluation of re-identification."""

from .result_files import evaluate, evaluate_many
from .scorer import Scorer
from .scores import COLUMNS, Scores, side_by_side

__all__ = ["COLUMNS", "Scorer", "Scores", "evaluate", "evaluate_many", "side_by_side"]
