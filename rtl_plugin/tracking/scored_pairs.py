"""Candidate pairs with the features and logits of one network."""

from dataclasses import dataclass

import numpy as np

from .feature_table import FeatureTable


@dataclass(frozen=True)
class ScoredPairs:
    """N candidate pairs.

    Attributes:
        track_indices: (N,) index of the track. In re-identification and linking: of the earlier track.
        detection_indices: (N,) index of the detection. In re-identification and linking: of the later track.
        features: The network's inputs.
        logits: (N,) log-odds that both sides are the same object.
    """

    track_indices: np.ndarray
    detection_indices: np.ndarray
    features: FeatureTable
    logits: np.ndarray

    def __len__(self) -> int:
        return len(self.logits)

    def take(self, indices: np.ndarray) -> ScoredPairs:
        """Return the pairs at `indices`."""
        return ScoredPairs(
            self.track_indices[indices],
            self.detection_indices[indices],
            self.features.take(indices),
            self.logits[indices],
        )
