"""A whitening of embeddings that is fitted online, to each video.

The differences between embeddings of one track show the directions that vary with pose and lighting. The transform
subtracts the video's mean embedding, and whitens by the ridge-regularized covariance of those differences.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from ..core.vectors import l2_normalize
from .tracker_config import WhiteningConfig


def _create_empty_matrix() -> np.ndarray:
    return np.empty((0, 0), np.float32)


@dataclass(frozen=True)
class WhiteningTransform:
    """The identity until its first fit.

    Incremental PCA keeps K principal components of the covariance, so the cost is linear in the embedding dimension D.
    """

    _mean: np.ndarray | float = 0.0
    _offset: np.ndarray | float = 0.0  # `_mean`, shrunk toward 0 while it is estimated from few tracks.
    _components: np.ndarray = field(default_factory=_create_empty_matrix)  # (K, D), orthonormal.
    _variances: np.ndarray = field(default_factory=_create_empty_matrix)  # (K,)
    _shrinkage: np.ndarray = field(default_factory=_create_empty_matrix)  # (K,) fraction removed along each component.
    _total_variance: float = 0.0
    _fitted_pair_count: int = 0
    _pending_pairs: tuple[tuple[np.ndarray, np.ndarray], ...] = ()

    def transform(self, embeddings: np.ndarray) -> np.ndarray:
        """Return the whitened unit vectors of (..., D) unit `embeddings`."""
        if not self._fitted_pair_count:
            return embeddings
        centered = embeddings - self._offset
        return l2_normalize(centered - (centered @ self._components.T * self._shrinkage) @ self._components, fill=0)

    def add_pairs(self, pairs: list[tuple[np.ndarray, np.ndarray]]) -> WhiteningTransform:
        """Return a copy in which `pairs`, each an earlier and a later embedding of one track, await the next refit."""
        return replace(self, _pending_pairs=(*self._pending_pairs, *pairs))

    def is_refit_due(self, config: WhiteningConfig) -> bool:
        """Whether the pending pairs have reached the fitted count, within the limits of `config`."""
        required_count = min(max(self._fitted_pair_count, config.initial_pair_count), config.refit_pair_count)
        return len(self._pending_pairs) >= required_count

    def refit(self, track_count: int, config: WhiteningConfig) -> WhiteningTransform:
        """Return the transform that includes the pending pairs. `track_count` tracks have had an embedding so far."""
        earlier, later = np.array(self._pending_pairs, np.float32).swapaxes(0, 1)
        pair_count = min(self._fitted_pair_count, config.pair_history_size) + len(later)
        decay = 1 - len(later) / pair_count
        differences = (later - earlier) / pair_count**0.5
        total_variance = decay * self._total_variance + float(np.square(differences).sum()) + 1e-12
        if self._fitted_pair_count:
            differences = np.vstack([np.sqrt(decay * self._variances)[:, None] * self._components, differences])
        # The Gram matrix is smaller than the (D, D) covariance, and has the same nonzero eigenvalues.
        eigenvalues, eigenvectors = np.linalg.eigh(differences @ differences.T)
        selected = (eigenvalues > 1e-4 * total_variance).nonzero()[0][-config.component_count :]
        variances = eigenvalues[selected]
        components = eigenvectors[:, selected].T @ differences / np.sqrt(variances)[:, None]
        ridge = config.whitening_ridge * total_variance / later.shape[1]
        shrinkage = 1 - (1 + variances / ridge) ** -0.5
        mean = decay * self._mean + later.sum(0) / pair_count
        offset = mean * (track_count - 1) / (track_count + 2)
        return WhiteningTransform(mean, offset, components, variances, shrinkage, total_variance, pair_count)
