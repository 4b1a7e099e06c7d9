"""Online calibration of an embedder's cosine distances, without labels."""

from dataclasses import dataclass

import numpy as np

_HISTORY_SIZE = 1000


@dataclass(frozen=True)
class RunningMoments:
    """The first two moments of about the last `_HISTORY_SIZE` values."""

    count: float = 0.0
    mean: float = 0.0
    mean_square: float = 0.0

    def add_values(self, values: np.ndarray) -> RunningMoments:
        """Return the moments after the (N,) `values`."""
        if not len(values):
            return self
        count = min(self.count, _HISTORY_SIZE) + len(values)
        mean = self.mean + (float(values.sum()) - len(values) * self.mean) / count
        mean_square = self.mean_square + (float(values @ values) - len(values) * self.mean_square) / count
        return RunningMoments(count, mean, mean_square)

    def rescale_values(self, factor: float, max_count: int) -> RunningMoments:
        """Return the moments of values that are `factor` times as large, weighted as at most `max_count` values."""
        return RunningMoments(min(self.count, max_count), self.mean * factor, self.mean_square * factor**2)

    def estimate_mean_and_std(self, prior_mean: float, prior_std: float) -> tuple[float, float]:
        """Return the mean and standard deviation. `prior_mean` counts as half a value, and `prior_std` as five."""
        variance = max(self.mean_square - self.mean**2, 0)
        mean = (self.count * self.mean + 0.5 * prior_mean) / (self.count + 0.5)
        std = ((self.count * variance + 5 * prior_std**2) / (self.count + 5)) ** 0.5
        return mean, std


@dataclass(frozen=True)
class DistanceCalibrator:
    """The distributions of cosine distances in one video.

    Attributes:
        intra_track: Distances from the crops of confident matches to their own track.
        inter_track: Distances from crops to the other tracks of the same frame, which are different objects.
    """

    intra_track: RunningMoments = RunningMoments()
    inter_track: RunningMoments = RunningMoments()

    def add_distances(self, intra_distances: np.ndarray, inter_distances: np.ndarray) -> DistanceCalibrator:
        """Return the calibrator after more samples of both distributions."""
        return DistanceCalibrator(
            self.intra_track.add_values(intra_distances), self.inter_track.add_values(inter_distances)
        )

    def rescale_distances(self, factor: float) -> DistanceCalibrator:
        """Return the calibrator for a refitted whitening, which makes distances about `factor` times as large."""
        return DistanceCalibrator(
            self.intra_track.rescale_values(factor, max_count=50),
            self.inter_track.rescale_values(factor, max_count=300),
        )

    def estimate_inter_distance(self) -> tuple[float, float]:
        """Return the mean and standard deviation of the inter-track distance, or a prior while there is one track."""
        prior_mean = self.inter_track.mean if self.inter_track.count else min(max(3 * self.intra_track.mean, 0.3), 1)
        mean, std = self.inter_track.estimate_mean_and_std(prior_mean, 0.25 * prior_mean)
        return max(mean, 1e-6), max(std, 1e-6)

    def estimate_intra_distance(self) -> float:
        """Return the mean intra-track distance, clipped to between 0.1 and 0.9 of the mean inter-track distance."""
        inter_mean, _ = self.estimate_inter_distance()
        mean, _ = self.intra_track.estimate_mean_and_std(0.3 * inter_mean, 0)
        return min(max(mean, 0.1 * inter_mean), 0.9 * inter_mean)
