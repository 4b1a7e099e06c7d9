"""Trajectory smoothing: penalized least squares at several strengths, blended per box by the `smooth` network."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ...core.boxes import compute_box_scales, compute_sizes, cxcywh_to_xyxy, xyxy_to_cxcywh
from ..feature_table import FeatureTable, get_axis_names
from ..features import compress_magnitude, compute_log_aspect_ratio, compute_log_interval
from ..networks import MLP
from ..tracker_config import OfflineConfig
from .history import DetectionHistory, FrameTimeline
from .trajectories import Trajectories

_LOCAL_RADIUS_SECONDS = 0.6


class TrajectorySmoother:
    """Smooths `trajectories`, with camera motion removed, at one level for each of `config.penalty_scales`.

    Attributes:
        smoothed_boxes: (N, levels, 4) centers and sizes, from the strongest smoothing to the weakest.
    """

    def __init__(
        self, trajectories: Trajectories, hits: DetectionHistory, timeline: FrameTimeline, config: OfflineConfig
    ) -> None:
        self._trajectories = trajectories
        self._hits = hits
        self._timeline = timeline
        self._raw_boxes = xyxy_to_cxcywh(trajectories.boxes)
        self._times = timeline.times[trajectories.frames]
        precision = np.minimum(hits.measurement_precision[trajectories.previous_hits], np.exp(1.5))
        camera_offsets = xyxy_to_cxcywh(trajectories.camera_offsets)
        level_count = len(config.penalty_scales)
        smoothed_values = smooth_series(
            values=np.tile(self._raw_boxes - camera_offsets, level_count),
            weights=np.tile(np.sqrt(precision) * trajectories.is_detected[:, None], level_count),
            times=self._times,
            has_predecessor=np.diff(trajectories.segments, prepend=-1) == 0,
            acceleration_penalties=np.outer(config.penalty_scales, config.acceleration_penalty).ravel(),
            velocity_penalties=np.outer(config.penalty_scales, config.velocity_penalty).ravel(),
        )
        self.smoothed_boxes = smoothed_values.reshape(-1, level_count, 4) + camera_offsets[:, None]

    @cached_property
    def residual_features(self) -> FeatureTable:
        """The distance from each level to the next weaker one: for the box, its neighborhood in time, and the video."""
        trajectories = self._trajectories
        levels = np.concatenate([self.smoothed_boxes, self._raw_boxes[:, None]], axis=1)
        residuals = np.abs(np.diff(levels, axis=1)) / compute_box_scales(trajectories.boxes)[:, None, None]
        # The offset between segments keeps each averaging window within one segment.
        times = self._times + trajectories.segments * (self._times.max() + 10)
        starts = times.searchsorted(times - _LOCAL_RADIUS_SECONDS)
        stops = times.searchsorted(times + _LOCAL_RADIUS_SECONDS, "right")
        cumulative_sums = np.concatenate([residuals[:1] * 0, residuals.cumsum(0)])
        local_residuals = (cumulative_sums[stops] - cumulative_sums[starts]) / (stops - starts)[:, None, None]
        columns = {}
        for level in range(residuals.shape[1]):
            video_residual = residuals[trajectories.is_detected, level].mean(0)
            columns[f"residual{level}"] = compress_magnitude(residuals[:, level], 0.01)
            columns[f"local_residual{level}"] = compress_magnitude(local_residuals[:, level], 0.005)
            columns[f"video_residual{level}"] = compress_magnitude(video_residual, 0.005)[None]
        return FeatureTable.from_columns(len(trajectories), **columns)

    def compute_features(self) -> FeatureTable:
        """Return the inputs of the `smooth` network."""
        trajectories = self._trajectories
        hits = self._hits
        previous_hits = trajectories.previous_hits
        hit_times = self._timeline.times[hits.frames]
        return self.residual_features | FeatureTable.from_columns(
            len(trajectories),
            is_detected=trajectories.is_detected,
            is_extrapolated=trajectories.is_extrapolated,
            gap_duration=np.log1p(10 * (hit_times[trajectories.next_hits] - hit_times[previous_hits])),
            calibrated_score=hits.detections.calibrated_score[previous_hits],
            occlusion=hits.occlusion[previous_hits],
            edge_distance=hits.edge_distance[previous_hits],
            aspect_ratio=compute_log_aspect_ratio(trajectories.boxes),
            detection_interval=compute_log_interval(self._timeline.keyframe_interval),
        )

    def blend_levels(self, network: MLP) -> Trajectories:
        """Return the trajectories with each coordinate a mean over the levels, weighted by the softmax of `network`."""
        output_names = get_level_output_names(self.smoothed_boxes.shape[1])
        logits = network.predict(self.compute_features(), output_names).values.T
        weights = np.exp(logits.reshape(self.smoothed_boxes.shape).clip(-20, 20), dtype=float)
        boxes = (weights * self.smoothed_boxes).sum(1) / weights.sum(1)
        boxes[:, 2:] = np.maximum(boxes[:, 2:], 0.3 * compute_sizes(self._trajectories.boxes))
        return replace(self._trajectories, boxes=cxcywh_to_xyxy(boxes))


def get_level_output_names(level_count: int) -> tuple[str, ...]:
    """Return the output names of the `smooth` network: one for each level and axis."""
    return tuple(name for level in range(level_count) for name in get_axis_names(f"level{level}"))


def smooth_series(
    values: np.ndarray,
    weights: np.ndarray,
    times: np.ndarray,
    has_predecessor: np.ndarray,
    acceleration_penalties: np.ndarray,
    velocity_penalties: np.ndarray,
) -> np.ndarray:
    """Smooth concatenated time series by penalized least squares, with one banded system for each column.

    Args:
        values: (N, C) samples.
        weights: (N, C) weight of each sample's squared error.
        times: (N,) sample times, which may be unevenly spaced.
        has_predecessor: (N,) mask that is false for the first sample of each series.
        acceleration_penalties: (C,) weight of the integrated squared second derivative.
        velocity_penalties: (C,) weight of the integrated squared first derivative.

    Returns:
        (N, C) smoothed values.
    """
    from scipy.linalg import solveh_banded
    from scipy.sparse import diags

    sample_count = len(times)
    if sample_count < 3:
        return values
    time_steps = np.maximum(np.diff(times), 1e-3)
    is_connected = has_predecessor[1:].astype(float)
    first_difference = diags([-1 / time_steps, 1 / time_steps], [0, 1], (sample_count - 1, sample_count), format="csr")
    second_difference = first_difference[1:] - first_difference[:-1]
    acceleration_weights = is_connected[1:] * is_connected[:-1] * 2 / (time_steps[1:] + time_steps[:-1])
    velocity_cost = first_difference.T @ diags(is_connected * time_steps) @ first_difference
    acceleration_cost = second_difference.T @ diags(acceleration_weights) @ second_difference
    velocity_bands, acceleration_bands = (
        np.array([np.pad(cost.diagonal(offset), (0, offset)) for offset in range(3)])
        for cost in (velocity_cost, acceleration_cost)
    )
    smoothed_values = np.empty_like(values)
    for column in range(values.shape[1]):
        bands = acceleration_penalties[column] * acceleration_bands + velocity_penalties[column] * velocity_bands
        bands[0] += weights[:, column]
        smoothed_values[:, column] = solveh_banded(bands, weights[:, column] * values[:, column], lower=True)
    return smoothed_values
