"""Examples for the offline networks `link`, `smooth` and `keep`."""

import numpy as np

from ..core.boxes import compute_iou, compute_sizes, xyxy_to_cxcywh
from ..tracking.networks import load_tracker_model
from ..tracking.offline import OfflineTracker
from ..tracking.offline.history import DetectionHistory, TrackingHistory
from ..tracking.offline.refinement import relink_tracks
from ..tracking.offline.smoothing import TrajectorySmoother
from ..tracking.offline.tracklets import Tracklets
from ..tracking.offline.trajectories import compute_trajectory_features, interpolate_trajectories
from ..tracking.scored_pairs import ScoredPairs
from ..tracking.settings import TrackSettings
from .episodes import Episode
from .examples import IDENTITY_VOTE_SECONDS, ExampleSampler, ExamplesByNetwork, compute_report_targets


def collect_offline_examples(episode: Episode, settings: TrackSettings, rng: np.random.Generator) -> ExamplesByNetwork:
    """Track `episode` offline with `settings`, and return the examples of the refinement."""
    tracker = OfflineTracker(settings)
    for frame in episode.frames:
        tracker.update(frame)
    if (history := tracker.build_history()) is None:
        return {}
    assigner = _OfflineTargetAssigner(episode, history, rng)
    hits, track_indices = relink_tracks(history, settings, assigner.label_links)
    if len(hits):
        assigner.label_trajectories(hits, track_indices, settings)
    return assigner.sampler.examples


class _OfflineTargetAssigner:
    def __init__(self, episode: Episode, history: TrackingHistory, rng: np.random.Generator) -> None:
        self.sampler = ExampleSampler(episode, rng)
        self._episode = episode
        self._timeline = history.timeline
        self._real_times = history.timeline.times / episode.time_scale

    def label_links(self, tracklets: Tracklets, links: ScoredPairs) -> None:
        """Add whether the two ends of each candidate link show one object."""
        tail_objects = self._vote_endpoint_objects(tracklets, tracklets.tails.hits)[links.track_indices]
        head_objects = self._vote_endpoint_objects(tracklets, tracklets.heads.hits)[links.detection_indices]
        is_clutter = (tail_objects == 0) & (head_objects == 0)
        targets = np.where(is_clutter, 0.7 * links.features["is_same_track"], tail_objects == head_objects)
        weights = self.sampler.draw_weights((targets == 0) & (links.logits < -4), 0.2)
        self.sampler.add_examples("link", links.features, weights, probability=targets, prior_logit=0)

    def label_trajectories(self, hits: DetectionHistory, track_indices: np.ndarray, settings: TrackSettings) -> None:
        """Add the error of each smoothing level, and the value of reporting each smoothed box."""
        episode = self._episode
        config = settings.config.offline
        trajectories = interpolate_trajectories(hits, track_indices, self._timeline, config)
        smoother = TrajectorySmoother(trajectories, hits, self._timeline, config)
        trajectories = smoother.blend_levels(load_tracker_model(settings.model).smooth)
        box_objects = self._vote_local_objects(hits, track_indices)[trajectories.previous_hits]
        true_boxes = episode.true_boxes[trajectories.frames, box_objects]
        iou = np.nan_to_num(compute_iou(trajectories.boxes, true_boxes))
        is_any = np.ones(len(trajectories), bool)

        errors = smoother.smoothed_boxes - xyxy_to_cxcywh(true_boxes)[:, None]
        errors /= np.tile(compute_sizes(true_boxes), 2)[:, None]
        errors_by_level = {f"level{level}": errors[:, level] for level in range(errors.shape[1])}
        weights = (iou > 0.3) * self.sampler.draw_weights(is_any, 0.3)
        self.sampler.add_examples("smooth", smoother.compute_features(), weights, **errors_by_level)

        features = compute_trajectory_features(trajectories, hits, self._timeline) | smoother.residual_features
        group_ids = trajectories.frames * len(episode.is_scored) + box_objects
        priorities = iou + 0.1 * features["hit_count"] + 0.2 * trajectories.is_detected
        targets = compute_report_targets(iou, group_ids, priorities)
        weights = episode.is_scored[box_objects] * self.sampler.draw_weights(is_any, 0.4)
        self.sampler.add_examples("keep", features, weights, probability=targets, prior_logit=0)

    def _vote_endpoint_objects(self, tracklets: Tracklets, endpoint_hits: DetectionHistory) -> np.ndarray:
        """Return the object that each tracklet mostly shows near its hit in `endpoint_hits`."""
        hit_objects = self._get_objects(tracklets.hits)
        endpoint_times = self._real_times[endpoint_hits.frames][tracklets.tracklet_indices]
        weights = np.exp(-np.abs(self._real_times[tracklets.hits.frames] - endpoint_times) / IDENTITY_VOTE_SECONDS)
        votes = np.zeros((len(tracklets), len(self._episode.is_scored)))
        np.add.at(votes, (tracklets.tracklet_indices, hit_objects), weights * np.where(hit_objects > 0, 1, 0.3))
        return votes.argmax(1)

    def _vote_local_objects(self, hits: DetectionHistory, track_indices: np.ndarray) -> np.ndarray:
        """Return the object that the track of each hit mostly shows within a second of it."""
        votes = np.eye(len(self._episode.is_scored), dtype=np.float32)[self._get_objects(hits)]
        votes[:, 0] *= 0.1
        cumulative_votes = np.vstack([votes[:1] * 0, votes.cumsum(0)])
        # The offset between tracks keeps each window within one track.
        times = track_indices * (self._real_times.max() + 10) + self._real_times[hits.frames]
        window_votes = cumulative_votes[times.searchsorted(times + 1)] - cumulative_votes[times.searchsorted(times - 1)]
        return window_votes.argmax(1)

    def _get_objects(self, hits: DetectionHistory) -> np.ndarray:
        objects_by_frame = self._episode.object_indices
        frame_offsets = np.cumsum([0, *map(len, objects_by_frame)])
        return np.concatenate(objects_by_frame)[frame_offsets[hits.frames] + hits.detections.input_rows]
