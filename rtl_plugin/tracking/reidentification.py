"""Matches new tracks to lost tracks: locally by motion and appearance, or globally by appearance alone."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ..core.boxes import compute_box_scales, compute_centers
from .appearance import AppearanceModel, is_appearance_mismatch
from .assignment import solve_assignment
from .feature_bank import compute_cosine_distances
from .feature_table import FeatureTable
from .features import FrameContext, compute_pair_features, compute_similarity_features, compute_track_features
from .neighbors import find_in_ranges
from .networks import MLP, TrackerModel
from .reid_classes import ReidClasses
from .reid_features import compute_continuation_features, compute_margin_features, compute_retrieval_features
from .scored_pairs import ScoredPairs
from .track_store import TrackStore
from .tracker_config import TrackerConfig


@dataclass(frozen=True)
class ReidCandidates:
    """The scored pairs of one frame. Their `track_indices` are lost tracks, and their `detection_indices` new tracks.

    Attributes:
        keys: The keys of the tracks that the pairs index.
        nearby: The pairs that the `reidentify` network scored, or None.
        retrieved: The pairs that the `retrieve` network scored, or None.
    """

    keys: np.ndarray
    nearby: ScoredPairs | None
    retrieved: ScoredPairs | None


@dataclass(frozen=True)
class Reidentifier:
    """Scores and selects re-identifications. It modifies no track."""

    model: TrackerModel
    config: TrackerConfig

    def score_nearby_tracks(
        self, tracks: TrackStore, new_indices: np.ndarray, context: FrameContext, appearance: AppearanceModel
    ) -> ScoredPairs | None:
        """Score the `tracks` at `new_indices` against the undetected tracks that are predicted near them."""
        lost_indices, new_indices = self._find_nearby_pairs(tracks, new_indices)
        if not len(new_indices):
            return None
        lost = tracks[lost_indices]
        new = tracks[new_indices]
        comparable = (lost.embedding_weight * new.embedding_weight).nonzero()[0]
        distances = (np.empty(0), np.empty(0))
        if len(comparable):
            new_embeddings = appearance.bank.get_running_means(new.keys[comparable])
            distances = appearance.compute_distances(lost.keys[comparable], new_embeddings)
        features = compute_pair_features(
            tracks,
            lost_indices,
            new.boxes,
            new.mean_match.calibrated_score,
            new.mean_match.score_quantile,
            np.square(self.config.kalman.measurement_std),
        )
        features |= compute_track_features(lost, context) | compute_continuation_features(lost, new)
        features |= compute_similarity_features(appearance.distance_calibrator, *distances).scatter(
            comparable, len(new)
        )
        return self._score_pairs(self.model.reidentify, tracks, lost_indices, new_indices, features)

    def retrieve_by_appearance(
        self, tracks: TrackStore, new_indices: np.ndarray, appearance: AppearanceModel, classes: ReidClasses | None
    ) -> ScoredPairs | None:
        """Score each track at `new_indices` against the lost track with the nearest embedding, at any position.

        Args:
            tracks: All tracks, including the long-term lost ones.
            new_indices: The indices of the tracks to re-identify.
            appearance: Their embeddings.
            classes: The objects for which the embedder is reliable, or None for all.

        Returns:
            The scored pairs. None if there is no candidate, or if the embedder does not separate this video's objects.
        """
        calibrator = appearance.distance_calibrator
        inter_mean, inter_std = calibrator.estimate_inter_distance()
        if calibrator.estimate_intra_distance() > self.config.reid.max_retrieval_distance_ratio * inter_mean:
            return None
        new_indices, gallery_indices, is_candidate = self._select_queries(tracks, new_indices, classes)
        if not len(new_indices):
            return None

        whitening = appearance.whitening
        gallery = whitening.transform(appearance.bank.get_lifetime_means(tracks.keys[gallery_indices]))
        rows = np.arange(len(new_indices))
        new_columns = gallery_indices.searchsorted(new_indices)
        new_distances = 1 - gallery[new_columns] @ gallery.T
        lost_columns = np.where(is_candidate, new_distances, np.inf).argmin(1)
        lost_distances = 1 - gallery[lost_columns] @ gallery.T
        lost_indices = gallery_indices[lost_columns]
        pair_distances = new_distances[rows, lost_columns]
        for distances in (new_distances, lost_distances):  # Leaves the distances to tracks outside the pair.
            distances[rows, new_columns] = np.inf
            distances[rows, lost_columns] = np.inf
        running_mean_distances = compute_cosine_distances(
            whitening.transform(appearance.bank.get_running_means(tracks.keys[lost_indices])),
            whitening.transform(appearance.bank.get_running_means(tracks.keys[new_indices])),
        )

        features = compute_margin_features(
            pair_distances, new_distances.min(1), lost_distances.min(1), inter_mean, inter_std
        )
        features |= FeatureTable.from_columns(
            len(new_indices),
            candidate_count=np.log(np.minimum(is_candidate.sum(1), 50)),
            track_count=np.log(min(len(gallery_indices), 50)),
        )
        features |= compute_similarity_features(calibrator, pair_distances, running_mean_distances)
        features |= compute_retrieval_features(tracks[lost_indices], tracks[new_indices])
        return self._score_pairs(self.model.retrieve, tracks, lost_indices, new_indices, features)

    def select_matches(self, candidates: ReidCandidates) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the lost tracks, and of the new tracks that continue them.

        The weight of a pair is the sum, over both networks, of the excess of its logit over that network's threshold.
        """
        config = self.config.reid
        pair_weights: dict[tuple[int, int], float] = defaultdict(float)
        for pairs, min_logit in (
            (candidates.nearby, config.min_reidentify_logit),
            (candidates.retrieved, config.min_retrieve_logit),
        ):
            if pairs is not None:
                for index in (pairs.logits > min_logit).nonzero()[0]:
                    pair_weights[pairs.track_indices[index], pairs.detection_indices[index]] += (
                        pairs.logits[index] - min_logit
                    )
        lost_indices, new_indices = np.array(list(pair_weights), int).reshape(-1, 2).T
        if not pair_weights:
            return lost_indices, new_indices
        selected = solve_assignment(lost_indices, new_indices, np.array(list(pair_weights.values())))
        return lost_indices[selected], new_indices[selected]

    def _find_nearby_pairs(self, tracks: TrackStore, new_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the lost and the new index of each pair whose centers are within `reid_gate_radius` by L1 distance."""
        lost_indices = (tracks.has_id & ~tracks.is_detected).nonzero()[0]
        centers = compute_centers(tracks.boxes)
        radii = self.config.reid.reid_gate_radius * compute_box_scales(tracks.boxes)
        x = centers[:, 0]
        new_rows, lost_rows = find_in_ranges(x[lost_indices], (x - radii)[new_indices], (x + radii)[new_indices])
        lost_indices = lost_indices[lost_rows]
        new_indices = new_indices[new_rows]
        is_candidate = np.abs(centers[lost_indices] - centers[new_indices]).sum(1) < radii[new_indices]
        is_candidate &= _is_possible_continuation(tracks, lost_indices, new_indices)
        return lost_indices[is_candidate], new_indices[is_candidate]

    def _select_queries(
        self, tracks: TrackStore, new_indices: np.ndarray, classes: ReidClasses | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the Q new tracks that have a candidate, the G gallery tracks, and the (Q, G) mask of candidates."""
        has_embedding = tracks.embedding_weight > 0
        is_query = has_embedding[new_indices]
        if classes is not None:
            is_query &= classes.is_eligible(tracks.classes[new_indices], tracks.boxes[new_indices], self.config.reid)
        new_indices = new_indices[is_query]
        is_in_gallery = has_embedding & tracks.has_id
        is_in_gallery[new_indices] = True
        gallery_indices = is_in_gallery.nonzero()[0]
        is_candidate = _is_possible_continuation(tracks, gallery_indices, new_indices[:, None])
        is_candidate &= tracks.has_id[gallery_indices]
        has_candidate = is_candidate.any(1)
        return new_indices[has_candidate], gallery_indices, is_candidate[has_candidate]

    def _score_pairs(
        self,
        network: MLP,
        tracks: TrackStore,
        lost_indices: np.ndarray,
        new_indices: np.ndarray,
        features: FeatureTable,
    ) -> ScoredPairs:
        """Return the pairs that pass the appearance gate, with the logits of `network`."""
        min_weights = np.minimum(tracks.embedding_weight[lost_indices], tracks.embedding_weight[new_indices])
        is_mismatch = is_appearance_mismatch(features, min_weights, self.config.appearance)
        pairs = ScoredPairs(lost_indices, new_indices, features, network.compute_logits(features))
        return pairs.take((~is_mismatch).nonzero()[0])


def _is_possible_continuation(tracks: TrackStore, lost_indices: np.ndarray, new_indices: np.ndarray) -> np.ndarray:
    """Whether both have one class, and the lost track was last detected before the new one got its id."""
    is_in_order = tracks.time_since_update[lost_indices] > tracks.time_since_confirmation[new_indices] + 1e-6
    return is_in_order & (tracks.classes[lost_indices] == tracks.classes[new_indices])
