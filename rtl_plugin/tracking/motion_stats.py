"""Running statistics of the motion of each track and of the whole video, in box scales."""

import math
from dataclasses import dataclass, field

import numpy as np

from ..core.boxes import compute_box_scales, compute_centers
from ..core.columns import Columns

_MAX_INNOVATION = 0.5  # Innovations are clipped to this, so that one wrong match cannot dominate a running mean.
_MAX_SPEED = 20  # The same for speeds, in box scales per second.
_SHORT_TERM_SECONDS = 0.3
_LONG_TERM_SECONDS = 2.5
_MAX_NEIGHBOR_COUNT = 64


@dataclass
class MotionStats(Columns):
    """The motion history of N tracks. The (N, 4) attributes are for center x, center y, width and height.

    Attributes:
        innovation: (N, 4) last detection minus its prediction.
        innovation_magnitude: (N, 4) running mean of the absolute innovation.
        innovation_correlation: (N, 4) running mean of the sign agreement of consecutive innovations. It is high when
            the filter lags behind the object.
        measured_velocity: (N, 4) velocity between the last two detections.
        short_term_offset: (N, 4) last detection minus the running mean of detections over `_SHORT_TERM_SECONDS`.
        long_term_offset: (N, 4) the same over `_LONG_TERM_SECONDS`. A crouching or half-occluded person reverts to
            that mean.
        displacement: (N, 2) from the first detection to the last, excluding camera motion.
    """

    innovation: np.ndarray
    innovation_magnitude: np.ndarray
    innovation_correlation: np.ndarray
    measured_velocity: np.ndarray
    short_term_offset: np.ndarray
    long_term_offset: np.ndarray
    displacement: np.ndarray

    @classmethod
    def from_video_stats(cls, track_count: int, video_stats: VideoMotionStats) -> MotionStats:
        """Return the statistics of new tracks, whose running means start at those of the video."""
        zeros = np.zeros((track_count, 4))
        return cls(
            innovation=zeros,
            innovation_magnitude=zeros + video_stats.innovation_magnitude,
            innovation_correlation=zeros + video_stats.innovation_correlation,
            measured_velocity=zeros,
            short_term_offset=zeros,
            long_term_offset=zeros,
            displacement=np.zeros((track_count, 2)),
        )

    def add_measurements(
        self, innovation: np.ndarray, shift: np.ndarray, elapsed_seconds: np.ndarray, weights: np.ndarray
    ) -> MotionStats:
        """Return the statistics after one more detection of each track.

        Args:
            innovation: (N, 4) detection minus prediction.
            shift: (N, 4) detection minus the previous detection.
            elapsed_seconds: (N, 1) time since the previous detection.
            weights: (N, 1) weight of the new detection in the running means.
        """
        magnitude = np.minimum(np.abs(innovation), _MAX_INNOVATION)
        correlation = np.sign(innovation * self.innovation)
        return MotionStats(
            innovation=innovation,
            innovation_magnitude=self.innovation_magnitude + weights * (magnitude - self.innovation_magnitude),
            innovation_correlation=self.innovation_correlation + weights * (correlation - self.innovation_correlation),
            measured_velocity=shift / elapsed_seconds,
            short_term_offset=(self.short_term_offset + shift) * np.exp(-elapsed_seconds / _SHORT_TERM_SECONDS),
            long_term_offset=(self.long_term_offset + shift) * np.exp(-elapsed_seconds / _LONG_TERM_SECONDS),
            displacement=self.displacement + shift[:, :2],
        )


@dataclass(frozen=True)
class VideoMotionStats:
    """Running means of `MotionStats` over the matches of all tracks that have an id.

    Attributes:
        innovation_magnitude: (4,) mean of `MotionStats.innovation_magnitude`.
        innovation_correlation: (4,) mean of `MotionStats.innovation_correlation`.
        speed: The mean L1 norm of the measured center velocity.
        sample_count: The number of matches that the means cover.
    """

    innovation_magnitude: np.ndarray = field(default_factory=lambda: np.full(4, 0.02))
    innovation_correlation: np.ndarray = field(default_factory=lambda: np.zeros(4))
    speed: float = 0.0
    sample_count: int = 0

    def add_samples(self, samples: MotionStats, history_size: int) -> VideoMotionStats:
        """Return the means after `samples`. The previous means weigh as at most `history_size` samples."""
        if not len(samples):
            return self
        count = min(self.sample_count, history_size) + len(samples)
        decay = 1 - len(samples) / count
        return VideoMotionStats(
            innovation_magnitude=decay * self.innovation_magnitude + samples.innovation_magnitude.sum(0) / count,
            innovation_correlation=decay * self.innovation_correlation + samples.innovation_correlation.sum(0) / count,
            speed=decay * self.speed + np.minimum(np.abs(samples.measured_velocity[:, :2]), _MAX_SPEED).sum() / count,
            sample_count=count,
        )


@dataclass(frozen=True)
class NeighborFlow:
    """Estimates a new track's velocity from that of its neighbors.

    The estimate is scaled by the squared coefficient of a running regression of each track's velocity on that of its
    neighbors. The coefficient is about 1 on a conveyor belt, and about 0 for people who move independently.

    Attributes:
        cross_product_sum: The numerator of the coefficient.
        square_sum: Its denominator.
    """

    cross_product_sum: float = 0.0
    square_sum: float = 0.0

    def estimate_velocities(
        self, new_boxes: np.ndarray, neighbor_boxes: np.ndarray, neighbor_velocities: np.ndarray
    ) -> tuple[np.ndarray, NeighborFlow]:
        """Estimate the center velocities of new tracks.

        Args:
            new_boxes: (N, 4) boxes of the new tracks.
            neighbor_boxes: (M, 4) boxes of tracks whose velocity is known.
            neighbor_velocities: (M, 2) their center velocities in pixels per second.

        Returns:
            (N, 2) velocities in pixels per second, and the updated regression.
        """
        if not len(neighbor_boxes):
            return np.zeros((len(new_boxes), 2)), self
        stride = math.ceil(len(neighbor_boxes) / _MAX_NEIGHBOR_COUNT)
        neighbor_velocities = neighbor_velocities[::stride]
        count = len(neighbor_velocities)
        boxes = np.concatenate([neighbor_boxes[::stride], new_boxes])
        x, y = compute_centers(boxes).T
        scales = compute_box_scales(boxes)
        squared_distances = np.square(x[:, None] - x[:count]) + np.square(y[:, None] - y[:count])
        weights = (squared_distances + scales[:count] ** 2) ** -2
        np.fill_diagonal(weights, 0)
        scaled_velocities = neighbor_velocities / scales[:count, None]
        flow = weights @ scaled_velocities / np.maximum(weights.sum(1, keepdims=True), 1e-300)
        cross_product_sum = 0.9 * self.cross_product_sum + float((flow[:count] * scaled_velocities).sum())
        square_sum = 0.9 * self.square_sum + float(np.square(flow[:count]).sum())
        coefficient = min(max(cross_product_sum / (square_sum + 1), 0), 1)
        return coefficient**2 * flow[count:] * scales[count:, None], NeighborFlow(cross_product_sum, square_sum)
