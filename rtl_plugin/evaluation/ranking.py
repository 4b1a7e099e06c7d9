"""Single-query mAP and CMC of a ranked gallery, computed in chunks of bounded memory.

"Labels" are (N, 2) integer arrays of person id and camera id. As in the Market-1501 protocol, gallery images with the
query's person and camera are ignored, and a query without any other image of its person is not scored.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from ..core.errors import InputError, format_suggestion
from ..core.vectors import l2_normalize

type DistanceFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (Q, D), (G, D) -> (Q, G)

MAX_CHUNK_DISTANCE_COUNT = 2**24  # 64 MiB of float32 distances.
GALLERY_BLOCK_SIZE = 2**14  # Rows in one call of a distance function, which may copy them.


@dataclass(frozen=True)
class RankingScores:
    """The results of the N queries that have a match. All scores are fractions from 0 to 1.

    Attributes:
        average_precisions: (N,) average precision of each query.
        first_match_ranks: (N,) 1-based rank of each query's nearest match.
    """

    average_precisions: np.ndarray
    first_match_ranks: np.ndarray

    @classmethod
    def concatenate(cls, parts: Iterable[RankingScores]) -> RankingScores:
        """Return the scores of the queries of all `parts`."""
        parts = list(parts)
        return cls(
            np.concatenate([part.average_precisions for part in parts]),
            np.concatenate([part.first_match_ranks for part in parts]),
        )

    @property
    def query_count(self) -> int:
        """N, the number of scored queries."""
        return len(self.average_precisions)

    @property
    def mean_average_precision(self) -> float:
        """The mAP."""
        return float(self.average_precisions.mean())

    def compute_rank_accuracy(self, rank: int) -> float:
        """Return the fraction of queries with a match among the nearest `rank` gallery images."""
        return float(np.mean(self.first_match_ranks <= rank))

    def compute_cmc(self, max_rank: int) -> np.ndarray:
        """Return the (max_rank,) CMC curve, whose index 0 is rank 1. `max_rank` may exceed the gallery size."""
        return np.array([self.compute_rank_accuracy(rank) for rank in range(1, max_rank + 1)])


def compute_cosine_distances(query_features: np.ndarray, gallery_features: np.ndarray) -> np.ndarray:
    """Return the (Q, G) values of 1 - cosine similarity, for features of any length."""
    return 1 - l2_normalize(query_features, fill=0) @ l2_normalize(gallery_features, fill=0).T


def compute_squared_distances(query_features: np.ndarray, gallery_features: np.ndarray) -> np.ndarray:
    """Return the (Q, G) squared Euclidean distances, which torchreid calls "euclidean"."""
    query_norms = np.einsum("qd,qd->q", query_features, query_features)
    gallery_norms = np.einsum("gd,gd->g", gallery_features, gallery_features)
    return query_norms[:, None] + gallery_norms - 2 * (query_features @ gallery_features.T)


DISTANCE_FUNCTIONS: dict[str, DistanceFunction] = {
    "cosine": compute_cosine_distances,
    "euclidean": compute_squared_distances,
}


def rank_gallery(
    query_features: np.ndarray,
    gallery_features: np.ndarray,
    query_labels: np.ndarray,
    gallery_labels: np.ndarray,
    metric: str | DistanceFunction = "cosine",
) -> RankingScores:
    """Rank the gallery for each query, without building the (Q, G) distance matrix.

    Args:
        query_features: (Q, D) features.
        gallery_features: (G, D) features.
        query_labels: (Q, 2) person ids and camera ids.
        gallery_labels: (G, 2) person ids and camera ids.
        metric: "cosine", "euclidean", or a distance function.

    Raises:
        InputError: `metric` is unknown, or no query has a match.
    """
    if isinstance(metric, str) and metric not in DISTANCE_FUNCTIONS:
        raise InputError(f"unknown distance metric {metric!r}: {format_suggestion(metric, DISTANCE_FUNCTIONS)}")
    compute_distances = DISTANCE_FUNCTIONS[metric] if isinstance(metric, str) else metric
    check_matches(query_labels, gallery_labels)
    gallery_blocks = list(_iterate_chunks(gallery_features, GALLERY_BLOCK_SIZE))
    chunk_size = max(MAX_CHUNK_DISTANCE_COUNT // len(gallery_features), 1)
    chunks = list(
        zip(_iterate_chunks(query_features, chunk_size), _iterate_chunks(query_labels, chunk_size), strict=True)
    )
    parts = []
    for features, labels in tqdm(chunks, "ranking", leave=False, disable=None):
        distances = np.hstack([compute_distances(features, block) for block in gallery_blocks])
        parts.append(rank_distance_matrix(distances, labels, gallery_labels))
    return RankingScores.concatenate(parts)


def rank_distance_matrix(distances: np.ndarray, query_labels: np.ndarray, gallery_labels: np.ndarray) -> RankingScores:
    """Score given (Q, G) `distances`, such as re-ranked ones. The labels are those of `rank_gallery`."""
    is_match = query_labels[:, None, 0] == gallery_labels[:, 0]
    is_same_camera = query_labels[:, None, 1] == gallery_labels[:, 1]
    return rank_matches(distances, is_match, ~(is_match & is_same_camera))


def rank_matches(distances: np.ndarray, is_match: np.ndarray, is_valid: np.ndarray) -> RankingScores:
    """Score each query that has a valid match. Equal distances rank in gallery order.

    Args:
        distances: (Q, G) distances.
        is_match: (Q, G) mask of the pairs that show one person.
        is_valid: (Q, G) mask of the pairs that are ranked.
    """
    average_precisions = []
    first_match_ranks = []
    for row, row_is_match, row_is_valid in zip(distances, is_match, is_valid, strict=True):
        match_distances = row[row_is_match & row_is_valid]
        if not len(match_distances):
            continue
        is_ranked = row_is_valid & ~(row > match_distances.max())  # Images beyond the last match change no score.
        match_ranks = np.flatnonzero(row_is_match[is_ranked][np.argsort(row[is_ranked], kind="stable")]) + 1
        average_precisions.append(np.mean(np.arange(1, len(match_ranks) + 1) / match_ranks))
        first_match_ranks.append(match_ranks[0])
    return RankingScores(np.array(average_precisions, float), np.array(first_match_ranks, int))


def check_matches(query_labels: np.ndarray, gallery_labels: np.ndarray) -> None:
    """Raise `InputError` unless some query has an image of its person from another camera in the gallery."""
    gallery_camera_ids = defaultdict(set)
    for person_id, camera_id in gallery_labels.tolist():
        gallery_camera_ids[person_id].add(camera_id)
    if not any(gallery_camera_ids[person_id] - {camera_id} for person_id, camera_id in query_labels.tolist()):
        raise InputError("no query has an image of its person from another camera in the gallery")


def _iterate_chunks(array: np.ndarray, chunk_size: int) -> Iterator[np.ndarray]:
    """Yield consecutive views of up to `chunk_size` rows."""
    for start in range(0, len(array), chunk_size):
        yield array[start : start + chunk_size]
