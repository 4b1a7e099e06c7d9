"""The hand-crafted baselines of the Siamese paper, computed by scikit-image."""

import cv2
import numpy as np

from ..core.errors import import_optional
from ..models.info import ModelInfo
from .base import Embedder

_LBP_CODE_COUNT = 59  # The 58 uniform patterns of 8 neighbors, and one code for all others.


class TextureEmbedder(Embedder):
    """Texture histograms of a 128x64 grayscale crop.

    Args:
        name: "lbp" for uniform local binary patterns in 4x2 cells, or "hog" for HOG as in Dalal and Triggs.
    """

    def __init__(self, name: str) -> None:
        import_optional("skimage.feature", "compare")
        self.info = ModelInfo(name, 128, 64)

    @property
    def fingerprint(self) -> str:
        return self.info.name

    def compute_features(self, crops: np.ndarray) -> np.ndarray:
        compute_histogram = _compute_lbp if self.info.name == "lbp" else _compute_hog
        return np.stack([compute_histogram(cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY)) for crop in crops])


Histograms = TextureEmbedder  # The class name in stored pickles.


def _compute_lbp(gray_crop: np.ndarray) -> np.ndarray:
    from skimage.feature import local_binary_pattern

    codes = local_binary_pattern(gray_crop, 8, 1, "nri_uniform").astype(int)
    cells = codes.reshape(4, 32, 2, 32).swapaxes(1, 2).reshape(8, -1)
    return np.concatenate([np.bincount(cell, minlength=_LBP_CODE_COUNT) for cell in cells])


def _compute_hog(gray_crop: np.ndarray) -> np.ndarray:
    from skimage.feature import hog

    return hog(gray_crop, orientations=9, pixels_per_cell=(8, 8), cells_per_block=(2, 2))
