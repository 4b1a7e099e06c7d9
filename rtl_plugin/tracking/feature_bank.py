"""Storage of the embeddings of each track."""

from typing import NamedTuple

import numpy as np

from ..core.vectors import l2_normalize


class TrackEmbeddings(NamedTuple):
    """The (D,) float32 vectors of one track.

    Attributes:
        running_mean: The unit-length exponential moving average.
        latest: The last embedding that was added.
        weighted_sum: The weighted sum of all embeddings.
        lifetime_mean: `weighted_sum` at unit length, stored because every frame reports it.
    """

    running_mean: np.ndarray
    latest: np.ndarray
    weighted_sum: np.ndarray
    lifetime_mean: np.ndarray


class FeatureBank:
    """Maps track keys to `TrackEmbeddings`. Each getter takes (N,) keys and returns (N, D) vectors.

    Attributes:
        dimension: D, or 0 before the first embedding.
        total_track_count: The number of tracks that have ever been added.
    """

    def __init__(
        self, entries: dict[int, TrackEmbeddings] | None = None, dimension: int = 0, total_track_count: int = 0
    ) -> None:
        self._entries = dict(entries or {})
        self.dimension = dimension
        self.total_track_count = total_track_count

    def copy(self) -> FeatureBank:
        """Return an independent bank. The vectors are shared, since they are never modified."""
        return FeatureBank(self._entries, self.dimension, self.total_track_count)

    def get_running_means(self, keys: np.ndarray) -> np.ndarray:
        return np.array([self._entries[key].running_mean for key in keys.tolist()])

    def get_latest_embeddings(self, keys: np.ndarray) -> np.ndarray:
        return np.array([self._entries[key].latest for key in keys.tolist()])

    def get_weighted_sums(self, keys: np.ndarray) -> np.ndarray:
        return np.array([self._entries[key].weighted_sum for key in keys.tolist()])

    def get_lifetime_means(self, keys: np.ndarray) -> np.ndarray:
        """Unlike the other getters, this returns NaN for a key that has no embedding."""
        missing = np.full(self.dimension, np.nan, np.float32)
        means = [self._entries[key].lifetime_mean if key in self._entries else missing for key in keys.tolist()]
        return np.array(means, np.float32).reshape(len(keys), self.dimension)

    def add_embeddings(
        self, keys: np.ndarray, embeddings: np.ndarray, blend_weights: np.ndarray, weighted_sums: np.ndarray
    ) -> None:
        """Add one embedding to each of N tracks.

        Args:
            keys: (N,) track keys.
            embeddings: (N, D) unit vectors.
            blend_weights: (N,) weight of each embedding in the running mean, from 0 to 1.
            weighted_sums: (N, D) term to add to each track's `weighted_sum`.
        """
        if not len(keys):
            return
        self.dimension = embeddings.shape[1]
        self.total_track_count += sum(key not in self._entries for key in keys.tolist())
        zeros = np.zeros_like(embeddings[0])
        entries = [self._entries.get(key) or TrackEmbeddings(zeros, zeros, zeros, zeros) for key in keys.tolist()]
        weights = blend_weights.astype(np.float32)[:, None]
        running_means = np.array([entry.running_mean for entry in entries]) * (1 - weights) + embeddings * weights
        sums = np.array([entry.weighted_sum for entry in entries]) + weighted_sums.astype(np.float32)
        columns = (l2_normalize(running_means, fill=0), embeddings, sums, l2_normalize(sums))
        for key, *vectors in zip(keys.tolist(), *columns, strict=True):
            # A view of a row would keep the entire batch in memory.
            self._entries[key] = TrackEmbeddings(*(vector.copy() for vector in vectors))

    def remove_tracks(self, keys: np.ndarray) -> None:
        """Remove the entries of `keys`, where they exist."""
        for key in keys.tolist():
            self._entries.pop(key, None)


def compute_cosine_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (N,) cosine distances between corresponding rows of two (N, D) arrays of unit vectors."""
    return 1 - np.einsum("nd,nd->n", first, second)
