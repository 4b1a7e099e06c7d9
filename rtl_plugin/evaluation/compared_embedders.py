"""The embedders that `rtl compare` accepts, each with its distance function scaled to 0..1."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ..embedders import Embedder, load_embedder
from ..models.info import ModelInfo
from .ranking import DistanceFunction

DEFAULT_DEEP_MODEL = "siamese_inception_v3"
_HISTOGRAM_BASELINES = ("lbp", "hog", "deep")
_RANDOM_DIMENSION = 512


def compute_half_distances(query_features: np.ndarray, gallery_features: np.ndarray) -> np.ndarray:
    """Return half the (Q, G) Euclidean distances between (Q, D) and (G, D) unit vectors."""
    return np.sqrt(np.maximum(1 - query_features @ gallery_features.T, 0) / 2)


def compute_jensen_shannon_divergences(query_features: np.ndarray, gallery_features: np.ndarray) -> np.ndarray:
    """Return the (Q, G) base-2 Jensen-Shannon divergences between (Q, D) and (G, D) histograms of any sum."""
    distances = cdist(
        np.maximum(query_features, 0, dtype=float), np.maximum(gallery_features, 0, dtype=float), "jensenshannon"
    )
    return np.nan_to_num(distances) ** 2 / np.log(
        2
    )  # For equal rows, SciPy may take the root of a negative rounding error.


@dataclass(frozen=True)
class ComparedEmbedder:
    """An embedder with its row name in a comparison and the distance function for its features."""

    name: str
    embedder: Embedder
    compute_distances: DistanceFunction = compute_half_distances


class RandomEmbedder(Embedder):
    """The random baseline: seeded Gaussian features that ignore the crops."""

    info = ModelInfo("random", 16, 16)
    fingerprint = "random"

    def __init__(self) -> None:
        self._generator = np.random.default_rng(0)

    def compute_features(self, crops: np.ndarray) -> np.ndarray:
        return self._generator.normal(size=(len(crops), _RANDOM_DIMENSION))


def load_compared_embedder(name: str, **options: Any) -> ComparedEmbedder:
    """Load an embedder for a comparison.

    Args:
        name: A spec of `load_embedder`, `random`, or a baseline of the Siamese paper: `lbp`, `hog`, or `deep` or
            `deep:MODEL` for ImageNet features. The baselines use the Jensen-Shannon divergence.
        **options: Keywords of `load_embedder`.
    """
    if name == "random":
        return ComparedEmbedder(name, RandomEmbedder())
    prefix, _, model_name = name.partition(":")
    embedder = load_embedder((model_name or DEFAULT_DEEP_MODEL) if prefix == "deep" else name, **options)
    if prefix.lower() in _HISTOGRAM_BASELINES:
        return ComparedEmbedder(name, embedder, compute_jensen_shannon_divergences)
    return ComparedEmbedder(name, embedder)
