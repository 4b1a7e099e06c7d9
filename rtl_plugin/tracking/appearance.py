"""The appearance of tracks: which crops update their embeddings, how embeddings compare, and the appearance gate."""

from dataclasses import dataclass, field

import numpy as np

from .distance_calibration import DistanceCalibrator
from .embedding_scheduler import LazyEmbeddings
from .feature_bank import FeatureBank, compute_cosine_distances
from .feature_table import FeatureTable
from .online_whitening import WhiteningTransform
from .track_store import TrackStore
from .tracker_config import AppearanceConfig, TrackerConfig

_FIRST_EMBEDDING_PRIORITY = 100  # For a track that is about to get an id and has no embedding.
_MAX_RESCALING_TRACK_COUNT = 64  # Tracks on which the effect of a refit on distances is measured.


def is_appearance_mismatch(
    features: FeatureTable, embedding_weights: np.ndarray, config: AppearanceConfig
) -> np.ndarray:
    """Return an (N,) mask of the pairs that the appearance gate rejects.

    The gate is active only if the embedder separates this video's objects. Its threshold is `config.min_similarity`
    where `intra_inter_ratio` is at its limit, and doubles as that ratio goes to 0.

    Args:
        features: A table of N pairs that includes the result of `compute_similarity_features`.
        embedding_weights: (N,) smaller of the two embedding weights of each pair.
        config: The gate's thresholds.
    """
    relative_ratio = features["intra_inter_ratio"] / config.max_intra_inter_ratio
    similarity = np.maximum(features["normalized_similarity"], features["secondary_similarity"])
    is_dissimilar = similarity < config.min_similarity * (2 - relative_ratio)
    return is_dissimilar & (relative_ratio < 1) & (embedding_weights > config.min_embedding_weight)


@dataclass
class AppearanceModel:
    """Writes the columns `embedding_weight` and `embedding_age`, and keeps `bank` consistent with them.

    Attributes:
        config: The tracker's config.
        bank: The embeddings of each track.
        whitening: The transform that is applied before any two embeddings are compared.
        distance_calibrator: The distributions of whitened distances.
    """

    config: TrackerConfig
    bank: FeatureBank = field(default_factory=FeatureBank)
    whitening: WhiteningTransform = field(default_factory=WhiteningTransform)
    distance_calibrator: DistanceCalibrator = field(default_factory=DistanceCalibrator)

    def copy(self) -> AppearanceModel:
        """Return a model that can be updated without changing this one."""
        return AppearanceModel(self.config, self.bank.copy(), self.whitening, self.distance_calibrator)

    def advance_time(self, tracks: TrackStore, time_step: float) -> None:
        """Add `time_step` to `embedding_age`, without modifying the previous array."""
        tracks.embedding_age = tracks.embedding_age + time_step

    def compute_distances(self, keys: np.ndarray, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N,) distances from (N, D) `embeddings` to the running means and latest embeddings of `keys`."""
        vectors = np.array([self.bank.get_running_means(keys), self.bank.get_latest_embeddings(keys), embeddings])
        running_means, latest_embeddings, queries = self.whitening.transform(vectors)
        return compute_cosine_distances(running_means, queries), compute_cosine_distances(latest_embeddings, queries)

    def update_embeddings(
        self, tracks: TrackStore, detection_indices: np.ndarray, embeddings: LazyEmbeddings, is_confirmable: np.ndarray
    ) -> np.ndarray:
        """Spend the remaining budget on stale tracks, then add every computed embedding to its track.

        Args:
            tracks: The N corrected tracks.
            detection_indices: (N,) detection of each detected track.
            embeddings: The embeddings of the frame's detections.
            is_confirmable: (N,) mask of the tracks that are about to get an id.

        Returns:
            (N,) mask of the tracks whose embedding changed.
        """
        config = self.config.appearance
        is_visible = tracks.is_detected & (tracks.existence_logit > self.config.lifecycle.min_report_logit)
        visible_indices = is_visible.nonzero()[0]
        has_embedding = tracks.embedding_weight > 0
        quality = tracks.crop_quality
        needs_first_embedding = is_confirmable & ~has_embedding
        if embeddings.is_refresh_due or needs_first_embedding.any():
            refresh_seconds = 0.1 + self.config.embedding.refresh_interval * tracks.embedding_weight
            staleness = (tracks.embedding_age + (tracks.hit_count == 1)) * quality / refresh_seconds
            priorities = staleness * embeddings.is_refresh_due + _FIRST_EMBEDDING_PRIORITY * needs_first_embedding
            embeddings.request_embeddings(detection_indices[visible_indices], priorities[visible_indices])

        is_updated = np.zeros(len(tracks), bool)
        indices = visible_indices[embeddings.is_embedded[detection_indices[visible_indices]]]
        if not len(indices):
            return is_updated
        vectors = embeddings[detection_indices[indices]]
        keys = tracks.keys[indices]
        visible_keys = tracks.keys[is_visible & has_embedding]
        is_reliable = quality[indices] > config.min_calibration_quality
        is_reliable &= tracks.last_match.match_confidence[indices] > config.min_calibration_confidence
        is_ambiguous = self._calibrate_distances(keys, vectors, is_reliable, visible_keys)
        is_intra_sample = is_reliable & has_embedding[indices] & ~is_ambiguous
        self._update_whitening(keys[is_intra_sample], vectors[is_intra_sample], visible_keys)

        decorrelation = np.minimum(tracks.embedding_age[indices] / config.decorrelation_seconds, 1)
        weights = quality[indices] * np.where(has_embedding[indices], decorrelation, 1) + 1e-3
        tracks.embedding_age[indices] = 0
        is_accepted = ~is_ambiguous | (tracks.occlusion_stats.occlusion[indices] < config.max_ambiguous_occlusion)
        indices = indices[is_accepted]
        vectors = vectors[is_accepted]
        weights = weights[is_accepted]
        self._add_embeddings(tracks, indices, vectors, weights, vectors * weights[:, None])
        is_updated[indices] = True
        return is_updated

    def merge_tracks(self, tracks: TrackStore, track_indices: np.ndarray, lost_tracks: TrackStore) -> None:
        """Move the embeddings of `lost_tracks` into the `tracks` at `track_indices`, which continue them."""
        has_embedding = lost_tracks.embedding_weight > 0
        if has_embedding.any():
            keys = lost_tracks.keys[has_embedding]
            self._add_embeddings(
                tracks,
                track_indices[has_embedding],
                self.bank.get_running_means(keys),
                lost_tracks.embedding_weight[has_embedding],
                self.bank.get_weighted_sums(keys),
            )
        self.remove_tracks(lost_tracks.keys)

    def remove_tracks(self, keys: np.ndarray) -> None:
        """Discard the embeddings of the tracks `keys`, which are leaving the track table."""
        self.bank.remove_tracks(keys)

    def get_mean_embeddings(self, keys: np.ndarray) -> np.ndarray:
        """Return the (N, D) lifetime mean embeddings of the tracks `keys`, with NaN for a track that has none."""
        return self.bank.get_lifetime_means(keys)

    def _calibrate_distances(
        self, keys: np.ndarray, vectors: np.ndarray, is_reliable: np.ndarray, visible_keys: np.ndarray
    ) -> np.ndarray:
        """Add the distances from `vectors` to all visible tracks. Return a mask of those nearest to another track."""
        if not len(visible_keys):
            return np.zeros(len(keys), bool)
        track_means = self.whitening.transform(self.bank.get_running_means(visible_keys))
        distances = 1 - self.whitening.transform(vectors) @ track_means.T
        is_own_track = keys[:, None] == visible_keys
        self.distance_calibrator = self.distance_calibrator.add_distances(
            intra_distances=distances[is_own_track & is_reliable[:, None]], inter_distances=distances[~is_own_track]
        )
        inter_mean, _ = self.distance_calibrator.estimate_inter_distance()
        own_distances = np.where(is_own_track, distances, 0.5 * inter_mean).min(1)
        return np.where(is_own_track, np.inf, distances).min(1) < own_distances

    def _update_whitening(self, keys: np.ndarray, vectors: np.ndarray, visible_keys: np.ndarray) -> None:
        pairs = list(zip(self.bank.get_latest_embeddings(keys), vectors, strict=True))
        previous_whitening = self.whitening = self.whitening.add_pairs(pairs)
        if not self.whitening.is_refit_due(self.config.whitening):
            return
        self.whitening = self.whitening.refit(self.bank.total_track_count, self.config.whitening)
        if len(visible_keys) > 1:
            track_means = self.bank.get_running_means(visible_keys[:_MAX_RESCALING_TRACK_COUNT])
            previous_total = _sum_pairwise_distances(previous_whitening.transform(track_means))
            total = _sum_pairwise_distances(self.whitening.transform(track_means))
            self.distance_calibrator = self.distance_calibrator.rescale_distances(total / previous_total)

    def _add_embeddings(
        self, tracks: TrackStore, indices: np.ndarray, vectors: np.ndarray, weights: np.ndarray, sums: np.ndarray
    ) -> None:
        total_weights = tracks.embedding_weight[indices] + weights
        tracks.embedding_weight[indices] = np.minimum(total_weights, self.config.appearance.max_embedding_weight)
        self.bank.add_embeddings(tracks.keys[indices], vectors, weights / total_weights, sums)


def _sum_pairwise_distances(vectors: np.ndarray) -> float:
    return float((1 - vectors @ vectors.T).sum() + 1e-3)
