"""The embedder `colour`. It has no trained weights, so no dataset license applies to it."""

import cv2
import numpy as np

from ..models.info import ModelInfo
from .base import Embedder

STRIPE_COUNT = 5
CROP_HEIGHT = 40
CROP_WIDTH = 16
# Bin centers in OpenCV's 8-bit Lab space. They are densest near gray, the color of most clothing.
LIGHTNESS_CENTERS = (20, 60, 115, 190)
CHROMA_CENTERS = (103, 120, 128, 136, 153)


def _build_membership_table(centers: tuple[int, ...]) -> np.ndarray:
    """Return (256, bins) weights that interpolate each 8-bit value linearly between its two nearest bins."""
    return np.array([np.interp(np.arange(256), centers, one_hot) for one_hot in np.eye(len(centers))], np.float32).T


_LIGHTNESS_MEMBERSHIPS = _build_membership_table(LIGHTNESS_CENTERS)
_CHROMA_MEMBERSHIPS = _build_membership_table(CHROMA_CENTERS)
_COLUMN_WEIGHTS = np.exp(-0.5 * (np.linspace(-1, 1, CROP_WIDTH, dtype=np.float32) / 0.4) ** 2)[:, None]


class ColorEmbedder(Embedder):
    """Square roots of the Lab histograms of five stripes, with a Gaussian weight on the central columns."""

    info = ModelInfo("colour", CROP_HEIGHT, CROP_WIDTH)

    @property
    def fingerprint(self) -> str:
        return "colour-1"

    def compute_features(self, crops: np.ndarray) -> np.ndarray:
        lab_pixels = cv2.cvtColor(np.ascontiguousarray(crops).reshape(-1, CROP_WIDTH, 3), cv2.COLOR_BGR2Lab)
        lightness, chroma_a, chroma_b = lab_pixels.transpose(2, 0, 1)
        lightness_weights = _LIGHTNESS_MEMBERSHIPS[lightness] * _COLUMN_WEIGHTS
        chroma_weights = _CHROMA_MEMBERSHIPS[chroma_a][..., None] * _CHROMA_MEMBERSHIPS[chroma_b][..., None, :]
        shape = (len(crops) * STRIPE_COUNT, CROP_HEIGHT // STRIPE_COUNT * CROP_WIDTH, -1)  # (stripes, pixels, bins)
        histograms = lightness_weights.reshape(shape).swapaxes(1, 2) @ chroma_weights.reshape(shape)
        return np.sqrt(histograms).reshape(len(crops), -1)


Colours = ColorEmbedder  # The class name in stored pickles.
