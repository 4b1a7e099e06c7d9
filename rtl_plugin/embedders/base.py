"""The base class of embedders, which does the cropping, batching and L2 normalization."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from ..core.cropping import extract_crops, resize_person_image
from ..core.errors import InputError
from ..core.vectors import l2_normalize
from ..models.info import ModelInfo

FINGERPRINT_LENGTH = 16  # Hexadecimal digits.


class Embedder(ABC):
    """Maps person images to unit vectors. A subclass sets `info`, and defines `fingerprint` and `compute_features`.

    Attributes:
        info: The model's name, input format and tap.
        batch_size: The maximum number of crops for `compute_features`, which bounds the memory of a crowded frame.
    """

    info: ModelInfo
    batch_size = 32

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """An identifier of the weights, preprocessing and tap. Embeddings with equal fingerprints are comparable.

        It does not depend on the file's path, the device, the precision of the hardware or the process.
        """

    @abstractmethod
    def compute_features(self, crops: np.ndarray) -> np.ndarray:
        """Return unnormalized (N, D) features for (N, *info.size, 3) BGR uint8 crops, where 1 <= N <= batch_size."""

    @cached_property
    def dimension(self) -> int:
        """D, the length of an embedding."""
        return self.compute_features(np.zeros((1, *self.info.size, 3), np.uint8)).size

    def __call__(self, frame: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """Return (N, D) float32 unit vectors for (N, 4) x1, y1, x2, y2 `boxes` in the BGR uint8 `frame`."""
        return self.embed_crops(extract_crops(frame, boxes, self.info.size))

    def embed_crops(self, crops: np.ndarray) -> np.ndarray:
        """Return (N, D) float32 unit vectors for any number of (*info.size, 3) BGR uint8 crops.

        Raises:
            InputError: The model returned NaN or infinity.
        """
        if not len(crops):
            return np.empty((0, self.dimension), np.float32)
        features = self.compute_batched_features(crops)
        if not np.isfinite(features).all():
            raise InputError("the embedder returned NaN or infinity: its weights are damaged")
        return l2_normalize(features, fill=features.shape[1] ** -0.5)  # The HOG of a uniform crop is all zeros.

    def compute_batched_features(self, crops: np.ndarray) -> np.ndarray:
        """Return unnormalized (N, D) float32 features for N >= 1 crops, computed in batches."""
        starts = range(0, len(crops), self.batch_size)
        batches = [self.compute_features(crops[start : start + self.batch_size]) for start in starts]
        return np.concatenate(batches, dtype=np.float32).reshape(len(crops), -1)

    def score(self, patch: np.ndarray, other: np.ndarray) -> float:
        """Return the dissimilarity of two BGR person images of any size: half the distance of their embeddings.

        It ranges from 0, for identical images, to 1.
        """
        crops = np.stack([resize_person_image(image, self.info.size) for image in (patch, other)])
        first_embedding, second_embedding = self.embed_crops(crops)
        return float(np.linalg.norm(first_embedding - second_embedding) / 2)
