"""Examples for the online networks: run the tracker on an episode, and label each decision with the ground truth."""

import numpy as np

from ..core.boxes import compute_box_scales, compute_iou, compute_sizes, xyxy_to_cxcywh
from ..tracking.camera_motion import invert_warp, warp_boxes
from ..tracking.online import OnlineTracker, StepTrace
from ..tracking.scored_pairs import ScoredPairs
from ..tracking.settings import TrackSettings
from .episodes import Episode, compose_warps
from .examples import IDENTITY_VOTE_SECONDS, ExampleSampler, ExamplesByNetwork, compute_report_targets

PREDICTION_HORIZONS = (0.3, 0.6, 1.0, 2.0)  # Seconds over which the `gain` loss extrapolates. Sampled uniformly.


def collect_online_examples(episode: Episode, settings: TrackSettings, rng: np.random.Generator) -> ExamplesByNetwork:
    """Track `episode` online with `settings`, and return examples for all but the offline networks."""
    tracker = OnlineTracker(settings)
    assigner = _OnlineTargetAssigner(episode, rng)
    for frame_index, frame in enumerate(episode.frames):
        _, trace = tracker.update_with_trace(frame)
        assigner.label_frame(frame_index, trace)
    return assigner.sampler.examples


class _OnlineTargetAssigner:
    """Labels update steps. Each matched detection votes for its true object as the identity of its track."""

    def __init__(self, episode: Episode, rng: np.random.Generator) -> None:
        self.sampler = ExampleSampler(episode, rng)
        self._episode = episode
        self._rng = rng
        self._votes = np.zeros((1024, len(episode.is_scored)))  # By track key and object index.
        self._vote_weight = 1.0  # Grows exponentially, which is equivalent to decaying the earlier votes.

    def label_frame(self, frame_index: int, trace: StepTrace | None) -> None:
        episode = self._episode
        real_time_step = episode.frames[frame_index].time_step / episode.time_scale
        self._vote_weight *= np.exp(min(real_time_step / IDENTITY_VOTE_SECONDS, 1))
        if trace is None:
            return
        true_boxes = episode.true_boxes[frame_index]
        detection_objects = episode.object_indices[frame_index][: len(trace.detections)]
        tracks = trace.tracks
        matches = trace.association.matches
        while tracks.keys.max(initial=0) >= len(self._votes):
            self._votes = np.concatenate([self._votes, np.zeros_like(self._votes)])

        track_objects = self._get_objects(trace.predicted_tracks.keys)
        for network_name in ("geometry", "appearance", "context"):
            if (pairs := getattr(trace.association, network_name)) is not None:
                self._label_pairs(network_name, pairs, trace, track_objects, detection_objects, true_boxes)
        self._label_gain(
            frame_index, trace, track_objects[matches.track_indices], detection_objects[matches.detection_indices]
        )

        voted_objects = detection_objects[trace.detection_indices[tracks.is_detected]]
        vote_weights = self._vote_weight * np.where(voted_objects > 0, 1, 0.3)
        self._votes[tracks.keys[tracks.is_detected], voted_objects] += vote_weights
        self._label_report(trace, true_boxes)
        self._label_reid_candidates(trace)

    def _get_objects(self, track_keys: np.ndarray) -> np.ndarray:
        return self._votes[track_keys].argmax(1)

    def _label_pairs(
        self,
        network_name: str,
        pairs: ScoredPairs,
        trace: StepTrace,
        track_objects: np.ndarray,
        detection_objects: np.ndarray,
        true_boxes: np.ndarray,
    ) -> None:
        """Add the probability that each (track, detection) pair should match."""
        tracks = trace.predicted_tracks
        expected_objects = track_objects[pairs.track_indices]
        actual_objects = detection_objects[pairs.detection_indices]
        is_clutter_track = expected_objects == 0
        is_object_detection = actual_objects > 0

        # An object's own detection should match. So should an inaccurate box, mainly if the object has no other.
        iou = np.nan_to_num(compute_iou(trace.detections.boxes[pairs.detection_indices], true_boxes[expected_objects]))
        has_own_detection = np.bincount(detection_objects, minlength=len(true_boxes))[expected_objects] > 0
        inaccurate_targets = np.clip((iou - 0.2) * 4, 0, 1) * np.where(has_own_detection, 0.2, 0.8)
        targets = np.where(is_object_detection, actual_objects == expected_objects, inaccurate_targets)
        # A clutter track should follow overlapping boxes, so that a low-scoring object can accumulate evidence.
        targets = np.where(is_clutter_track, np.clip((pairs.features["iou"] - 0.3) * 2.5, 0, 0.9), targets)
        # A tentative or clutter track must not take an object from the track that has its id.
        is_active = tracks.has_id & (tracks.time_since_update < 2)
        is_tracked = np.bincount(track_objects, is_active, len(true_boxes))[actual_objects] > 0
        targets[is_object_detection & is_tracked & (~tracks.has_id[pairs.track_indices] | is_clutter_track)] *= 0.1

        is_easy = np.where(targets > 0.5, pairs.logits > 4, pairs.logits < -5) & (network_name != "appearance")
        weights = self.sampler.draw_weights(is_easy, 0.15)
        weights *= ~is_clutter_track | is_object_detection | (self._rng.random(len(targets)) < 0.15)
        prior_logit = 0 if network_name == "geometry" else pairs.features["logit"]
        self.sampler.add_examples(network_name, pairs.features, weights, probability=targets, prior_logit=prior_logit)

    def _label_gain(
        self, frame_index: int, trace: StepTrace, track_objects: np.ndarray, detection_objects: np.ndarray
    ) -> None:
        """Add the filter state of each match, and its true box now and in two later frames.

        Boxes are offsets from the predicted box, in units of the true width and height.
        """
        episode = self._episode
        if frame_index + 1 >= len(episode.frames):
            return
        time_step = episode.frames[frame_index + 1].time_step
        step_count = max(round(self._rng.choice(PREDICTION_HORIZONS) * episode.time_scale / time_step), 1)
        horizon_index = min(frame_index + step_count, len(episode.frames) - 1)
        if episode.resume_index is not None and frame_index < episode.resume_index <= horizon_index:
            return

        matches = trace.association.matches
        tracks = trace.predicted_tracks
        state = tracks.motion[matches.track_indices]
        true_boxes = episode.true_boxes[frame_index, track_objects]
        boxes_by_name = {"measured": trace.detections.boxes[matches.detection_indices], "current": true_boxes}
        for name, future_index in (("next", frame_index + 1), ("horizon", horizon_index)):
            warp = compose_warps([frame.camera_motion for frame in episode.frames[frame_index + 1 : future_index + 1]])
            boxes_by_name[name] = warp_boxes(episode.true_boxes[future_index, track_objects], invert_warp(warp))
        sizes = np.tile(compute_sizes(true_boxes), 2)
        offsets = {name: (xyxy_to_cxcywh(boxes) - state.mean) / sizes for name, boxes in boxes_by_name.items()}
        motion_stats = trace.tracks.motion_stats[matches.track_indices]
        scale_to_size = compute_box_scales(tracks.boxes[matches.track_indices])[:, None] / sizes
        is_valid = np.isfinite(np.hstack(list(offsets.values()))).all(1) & episode.is_scored[track_objects]
        is_valid &= (detection_objects == track_objects) | (np.abs(offsets["current"]).max(1) < 1)
        self.sampler.add_examples(
            "gain",
            matches.features,
            is_valid * self.sampler.draw_weights(matches.logits > 4, 0.4),
            **offsets,
            size=sizes / compute_box_scales(true_boxes)[:, None],
            velocity=state.velocity / sizes,
            short_term_offset=motion_stats.short_term_offset * scale_to_size,
            long_term_offset=motion_stats.long_term_offset * scale_to_size,
            variance=state.variance,
            covariance=state.covariance,
            velocity_variance=state.velocity_variance,
            time_since_update=tracks.time_since_update[matches.track_indices],
            next_seconds=time_step,
            horizon_seconds=(horizon_index - frame_index) * time_step,
        )

    def _label_report(self, trace: StepTrace, true_boxes: np.ndarray) -> None:
        """Add the value of reporting each track. Only one track per object has any."""
        tracks = trace.tracks
        track_objects = self._get_objects(tracks.keys)
        iou = np.nan_to_num(compute_iou(tracks.boxes, true_boxes[track_objects]))
        targets = compute_report_targets(iou, track_objects, iou + 0.3 * tracks.has_id + 0.3 * tracks.is_detected)
        is_easy = np.where(iou > 0.5, tracks.existence_logit > 1.3, tracks.existence_logit < -3)
        weights = self._episode.is_scored[track_objects] * self.sampler.draw_weights(is_easy, 0.2)
        self.sampler.add_examples("report", trace.report_features, weights, probability=targets, prior_logit=0)

    def _label_reid_candidates(self, trace: StepTrace) -> None:
        """Add whether each (lost track, new track) pair is one object. Pairs of two clutter tracks are skipped."""
        if (candidates := trace.reid_candidates) is None:
            return
        track_objects = self._get_objects(candidates.keys)
        for network_name, pairs in (("reidentify", candidates.nearby), ("retrieve", candidates.retrieved)):
            if pairs is not None:
                lost_objects = track_objects[pairs.track_indices]
                new_objects = track_objects[pairs.detection_indices]
                is_same_object = (lost_objects == new_objects) & (lost_objects > 0)
                weights = lost_objects + new_objects > 0
                self.sampler.add_examples(
                    network_name, pairs.features, weights, probability=is_same_object, prior_logit=0
                )
