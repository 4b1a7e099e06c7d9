"""Normalization of embeddings."""

import numpy as np


def l2_normalize(vectors: np.ndarray, fill: float = np.nan) -> np.ndarray:
    """Scale (..., D) `vectors` to unit length. Every element of a zero or non-finite vector becomes `fill`."""
    norms = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))[..., None]
    is_valid = np.isfinite(norms) & (norms > 0)
    return np.divide(vectors, norms, out=np.full(vectors.shape, fill, norms.dtype), where=is_valid)
