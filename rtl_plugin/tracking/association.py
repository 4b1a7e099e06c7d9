"""Matches detections to tracks: gate, score by geometry, add appearance where uncertain, add context, assign."""

from dataclasses import dataclass

import numpy as np

from ..core.boxes import compute_inside_fraction, xyxy_to_cxcywh
from .appearance import AppearanceModel, is_appearance_mismatch
from .assignment import solve_assignment
from .embedding_scheduler import LazyEmbeddings
from .feature_table import FeatureTable
from .features import (
    FrameContext,
    compute_competition_features,
    compute_crop_features,
    compute_detection_features,
    compute_pair_features,
    compute_similarity_features,
    compute_track_features,
)
from .gating import GatedPairs, gate_pairs
from .networks import TrackerModel
from .occlusion import OcclusionStats
from .preprocessing import CalibratedDetections
from .scored_pairs import ScoredPairs
from .track_store import TrackStore
from .tracker_config import TrackerConfig


@dataclass(frozen=True)
class Association:
    """The matches of one frame, and the intermediate stages on which `rtl fit` trains.

    Attributes:
        geometry: Every gated pair, with its `geometry` logit.
        appearance: The pairs whose embeddings were compared, with the logit that `appearance` adds. None if none were.
        context: The pairs above `min_candidate_logit`, with their final logits.
        matches: The selected subset of `context`.
    """

    geometry: ScoredPairs
    appearance: ScoredPairs | None
    context: ScoredPairs
    matches: ScoredPairs


@dataclass(frozen=True)
class Associator:
    """The association step for one frame. It modifies neither tracks nor detections.

    Attributes:
        model: The networks.
        config: The tracker's config.
        strict_classes: Whether to reject every pair of different classes.
        tracks: The predicted tracks.
        detections: The frame's detections.
        frame_context: The state of the video at this frame.
    """

    model: TrackerModel
    config: TrackerConfig
    strict_classes: bool
    tracks: TrackStore
    detections: CalibratedDetections
    frame_context: FrameContext

    def match_detections(self, appearance_model: AppearanceModel, embeddings: LazyEmbeddings | None) -> Association:
        """Return the matches. Without `embeddings`, only geometry and context are used."""
        config = self.config.association
        geometry_pairs = self._score_geometry()
        pairs = geometry_pairs.take((geometry_pairs.logits > config.min_candidate_logit).nonzero()[0])
        competition = compute_competition_features(pairs.track_indices, pairs.detection_indices, pairs.logits)

        appearance_pairs = None
        appearance_logits = np.zeros(len(pairs), np.float32)
        has_appearance = np.zeros(len(pairs), bool)
        if embeddings is not None:
            has_appearance = self._embed_uncertain_detections(pairs, competition["marginal_logit"], embeddings)
        if embeddings is not None and has_appearance.any():
            compared_pairs = pairs.take(has_appearance.nonzero()[0])
            appearance_pairs = self._score_appearance(compared_pairs, appearance_model, embeddings)
            appearance_logits[has_appearance] = appearance_pairs.logits
            logits = pairs.logits + appearance_logits
            competition = compute_competition_features(pairs.track_indices, pairs.detection_indices, logits)

        context_pairs = self._score_context(pairs, has_appearance, appearance_logits, competition)
        # A pair with a weight of 0 or less is never matched.
        pair_weights = context_pairs.logits - config.min_match_logit
        if appearance_pairs is not None:
            pair_weights[has_appearance] *= ~self._apply_appearance_gate(appearance_pairs)
        matches = context_pairs.take(solve_assignment(pairs.track_indices, pairs.detection_indices, pair_weights))
        return Association(geometry_pairs, appearance_pairs, context_pairs, matches)

    def _score_geometry(self) -> ScoredPairs:
        tracks = self.tracks
        detections = self.detections
        frame_context = self.frame_context
        gated = gate_pairs(
            tracks, detections, frame_context.detection_interval, self.config.association, self.strict_classes
        )
        track_indices, detection_indices, _ = gated
        scores = detections.calibrated_score
        features = compute_pair_features(
            tracks,
            track_indices,
            detections.boxes[detection_indices],
            scores[detection_indices],
            frame_context.score_quantiles[detection_indices],
            np.square(self.config.kalman.measurement_std),
        )
        occlusion = OcclusionStats.from_boxes(
            detections.boxes, detections.classes, scores, scores, frame_context.frame_bounds
        )
        track_depth_order = tracks.occlusion_stats.depth_order[track_indices]
        features |= compute_detection_features(occlusion[detection_indices], track_depth_order)
        features |= compute_track_features(tracks, frame_context).take(track_indices)
        logits = self.model.geometry.compute_logits(features)
        self._penalize_class_changes(gated, logits)
        if gated.is_isolated.any():
            self._boost_isolated_pairs(gated, logits)
        return ScoredPairs(track_indices, detection_indices, features, logits)

    def _penalize_class_changes(self, pairs: GatedPairs, logits: np.ndarray) -> None:
        """Lower `logits` in place, in proportion to the track's votes for classes other than the detection's."""
        detection_classes = self.detections.classes[pairs.detection_indices]
        changed = (detection_classes != self.tracks.classes[pairs.track_indices]).nonzero()[0]
        if len(changed):
            votes = self.tracks.class_votes[pairs.track_indices[changed]]
            other_vote_fractions = 1 - votes.compute_fractions(detection_classes[changed])
            logits[changed] += self.config.association.class_change_logit * other_vote_fractions

    def _boost_isolated_pairs(self, pairs: GatedPairs, logits: np.ndarray) -> None:
        """Raise `logits` in place for isolated high-score pairs with unpredictable motion: new tracks and balls."""
        config = self.config.association
        track_scores = self.tracks.last_match.calibrated_score[pairs.track_indices]
        min_scores = np.minimum(track_scores, self.detections.calibrated_score[pairs.detection_indices])
        is_eligible = pairs.is_isolated & (min_scores > config.high_score_threshold)
        is_new_track = self.tracks.hit_count[pairs.track_indices] <= self.config.lifecycle.max_new_track_hits
        logits[is_eligible & is_new_track] += config.isolated_pair_logit
        eligible = is_eligible.nonzero()[0]
        if len(eligible):
            balls = eligible[self._is_single_ball(pairs.track_indices[eligible], pairs.detection_indices[eligible])]
            logits[balls] = np.maximum(logits[balls], config.isolated_pair_logit)

    def _is_single_ball(self, track_indices: np.ndarray, detection_indices: np.ndarray) -> np.ndarray:
        """Return a mask of the pairs that are the only object of their class, nearly square, and close together.

        Past motion does not predict a kick or a rebound. The shape excludes people, and boxes cut by the frame's edge.
        """
        config = self.config.association
        tracks = self.tracks
        detections = self.detections
        active_seconds = config.active_interval_count * self.frame_context.detection_interval
        is_active = tracks.time_since_update < min(active_seconds, self.config.camera.max_continuous_interval)
        detection_classes = detections.classes[detections.calibrated_score > config.low_score_threshold]
        class_ids, counts = np.unique(np.append(tracks.classes[is_active], detection_classes), return_counts=True)
        pair_classes = tracks.classes[track_indices]
        is_single = is_active[track_indices] & (pair_classes == detections.classes[detection_indices])
        is_single &= np.isin(pair_classes, class_ids[counts == 2])  # One track and one detection.

        previous = xyxy_to_cxcywh(tracks.last_boxes[track_indices])
        current = xyxy_to_cxcywh(detections.boxes[detection_indices])
        sides = np.hstack([previous[:, 2:], current[:, 2:]])
        is_square = sides.max(1) < config.max_ball_side_ratio * sides.min(1)
        is_close = np.hypot(*(current - previous)[:, :2].T) < config.ball_gate_radius * sides.max(1)
        return is_single & is_square & is_close

    def _embed_uncertain_detections(
        self, pairs: ScoredPairs, marginal_logits: np.ndarray, embeddings: LazyEmbeddings
    ) -> np.ndarray:
        """Request the embeddings that could change a match. Return a mask of the pairs with both embeddings.

        `marginal_logits` are the log-odds of `pairs` given their competitors, from `compute_competition_features`.
        """
        config = self.config
        tracks = self.tracks
        # The crop of a track that is leaving the frame shows too little of it to be compared.
        is_active = (
            tracks.time_since_update < config.association.active_interval_count * self.frame_context.detection_interval
        )
        inside_fractions = compute_inside_fraction(tracks.boxes, self.frame_context.frame_bounds)
        is_leaving = is_active & (inside_fractions < config.appearance.min_inside_fraction)
        is_comparable = ((tracks.embedding_weight > 0) & ~is_leaving)[pairs.track_indices]

        # After a gap, another object may be at the predicted position, so even a high probability is uncertain.
        probabilities = 1 / (1 + np.exp(-marginal_logits))
        has_gap = self._has_gap(pairs, config.embedding.uncertain_gap_seconds)
        uncertainties = probabilities * np.maximum(1 - probabilities, 0.25 * has_gap) * is_comparable
        detection_count = len(self.detections)
        totals = np.bincount(pairs.detection_indices, uncertainties, detection_count) * self.detections.calibrated_score
        embeddings.request_embeddings(np.arange(detection_count), totals / config.embedding.min_match_uncertainty)
        return is_comparable & embeddings.is_embedded[pairs.detection_indices]

    def _score_appearance(
        self, pairs: ScoredPairs, appearance_model: AppearanceModel, embeddings: LazyEmbeddings
    ) -> ScoredPairs:
        track_indices = pairs.track_indices
        detection_indices = pairs.detection_indices
        distances = appearance_model.compute_distances(self.tracks.keys[track_indices], embeddings[detection_indices])
        features = compute_similarity_features(appearance_model.distance_calibrator, *distances)
        # Maps the mean inter-track distance (similarity 0) to a logit of -3, and the mean intra-track one (1) to 3.
        similarity_logits = 6 * features["normalized_similarity"] - 3
        competition = compute_competition_features(track_indices, detection_indices, similarity_logits)
        features |= compute_crop_features(self.tracks, track_indices, self.detections, detection_indices)
        features |= competition.add_prefix("similarity")
        features |= FeatureTable.from_columns(len(pairs), logit=pairs.logits) | pairs.features
        return ScoredPairs(track_indices, detection_indices, features, self.model.appearance.compute_logits(features))

    def _score_context(
        self, pairs: ScoredPairs, has_appearance: np.ndarray, appearance_logits: np.ndarray, competition: FeatureTable
    ) -> ScoredPairs:
        logits = pairs.logits + appearance_logits
        logit_features = FeatureTable.from_columns(
            len(pairs), has_appearance=has_appearance, appearance_logit=appearance_logits, logit=logits
        )
        features = pairs.features | logit_features | competition
        final_logits = logits + self.model.context.compute_logits(features)
        return ScoredPairs(pairs.track_indices, pairs.detection_indices, features, final_logits)

    def _apply_appearance_gate(self, pairs: ScoredPairs) -> np.ndarray:
        """Return a mask of the pairs to reject: after a gap, an unoccluded high-score crop must resemble its track."""
        config = self.config.appearance
        is_reliable_crop = pairs.features["crop_overlap"] < config.max_unoccluded_overlap
        is_reliable_crop &= pairs.features["crop_relative_score"] > config.min_crop_relative_score
        is_mismatch = is_appearance_mismatch(pairs.features, self.tracks.embedding_weight[pairs.track_indices], config)
        return self._has_gap(pairs, config.min_gated_gap_seconds) & is_reliable_crop & is_mismatch

    def _has_gap(self, pairs: ScoredPairs, min_gap_seconds: float) -> np.ndarray:
        """Without known camera motion, any discontinuous interval counts as a gap, since it may hide a scene cut."""
        if not self.frame_context.is_camera_motion_known:
            min_gap_seconds = self.config.camera.max_continuous_interval
        return self.tracks.time_since_update[pairs.track_indices] > min_gap_seconds
