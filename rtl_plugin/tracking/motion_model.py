"""The motion of tracks: the Kalman filter, its learned gain adjustment and camera motion compensation."""

from dataclasses import replace

import numpy as np

from ..core.boxes import compute_box_scales, compute_sizes, xyxy_to_cxcywh
from .camera_motion import CameraMotion, warp_boxes, warp_cxcywh, warp_velocities
from .kalman import GAIN_OUTPUTS, GainAdjustment, KalmanFilter, KalmanState
from .motion_stats import MotionStats, NeighborFlow, VideoMotionStats
from .networks import MLP
from .scored_pairs import ScoredPairs
from .track_store import TrackStore
from .tracker_config import TrackerConfig


class MotionModel:
    """Writes the columns `motion`, `motion_stats`, `boxes` and `last_boxes`.

    Attributes:
        video_stats: The motion statistics of the video so far.
    """

    def __init__(self, gain_network: MLP, config: TrackerConfig) -> None:
        self.video_stats = VideoMotionStats()
        self._neighbor_flow = NeighborFlow()
        self._gain_network = gain_network
        self._config = config
        self._filter = KalmanFilter(config.kalman)

    def predict(self, tracks: TrackStore, time_step: float, camera_motion: CameraMotion) -> None:
        """Move `tracks` ahead by `time_step` seconds and by `camera_motion`, without modifying the previous arrays."""
        config = self._config.kalman
        state = self._filter.predict(tracks.motion, min(time_step, config.max_time_step))
        sizes = state.mean[:, 2:]
        np.maximum(sizes, config.min_size_ratio * compute_sizes(tracks.last_boxes), out=sizes)
        if camera_motion.has_moved:
            warp = camera_motion.warp
            state = replace(state, mean=warp_cxcywh(state.mean, warp), velocity=warp_velocities(state.velocity, warp))
            tracks.last_boxes = warp_boxes(tracks.last_boxes, warp)
        tracks.motion = state
        tracks.boxes = state.boxes

    def initiate(
        self, boxes: np.ndarray, tracks: TrackStore, matched_indices: np.ndarray
    ) -> tuple[KalmanState, MotionStats]:
        """Return the motion of new tracks at (N, 4) `boxes`, with the velocity of their neighbors.

        Args:
            boxes: The detections that start the new tracks.
            tracks: The existing tracks.
            matched_indices: The indices of the `tracks` that are matched in this frame, which serve as neighbors.
        """
        has_velocity = tracks.has_id & (tracks.hit_count > self._config.lifecycle.max_new_track_hits)
        neighbor_indices = matched_indices[has_velocity[matched_indices]]
        velocities, self._neighbor_flow = self._neighbor_flow.estimate_velocities(
            boxes, tracks.boxes[neighbor_indices], tracks.motion.velocity[neighbor_indices, :2]
        )
        return self._filter.initiate(boxes, velocities), MotionStats.from_video_stats(len(boxes), self.video_stats)

    def correct(
        self, tracks: TrackStore, matches: ScoredPairs, detected_boxes: np.ndarray, averaging_rate: float
    ) -> GainAdjustment:
        """Correct the matched tracks in place. It must run before `TrackStore.record_matches`.

        Args:
            tracks: The predicted tracks.
            matches: The M matches of this frame.
            detected_boxes: (M, 4) detection of each match.
            averaging_rate: The minimum weight of this frame in running means.

        Returns:
            The adjustment that the `gain` network chose for each match.
        """
        config = self._config.kalman
        outputs = self._gain_network.predict(matches.features, GAIN_OUTPUTS)
        adjustment = GainAdjustment.from_network_outputs(outputs.get_axes, config)

        indices = matches.track_indices
        state = tracks.motion[indices]
        measurements = xyxy_to_cxcywh(detected_boxes)
        elapsed_seconds = tracks.time_since_update[indices][:, None]
        scales = compute_box_scales(tracks.boxes[indices])[:, None]
        stats = tracks.motion_stats[indices].add_measurements(
            innovation=(measurements - state.mean) / scales,
            shift=xyxy_to_cxcywh(detected_boxes - tracks.last_boxes[indices]) / scales,
            elapsed_seconds=elapsed_seconds,
            weights=tracks.compute_averaging_weights(indices, averaging_rate)[:, None],
        )
        self.video_stats = self.video_stats.add_samples(stats[tracks.has_id[indices]], config.motion_history_size)

        control_input = adjustment.compute_control_input(stats.short_term_offset, stats.long_term_offset) * scales
        state = self._filter.correct(state, measurements, elapsed_seconds, adjustment, control_input)
        tracks.motion[indices] = state
        tracks.motion_stats[indices] = stats
        tracks.boxes[indices] = state.boxes
        tracks.last_boxes[indices] = detected_boxes
        return adjustment
