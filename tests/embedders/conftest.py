import cv2
import numpy as np
import pytest
import torch

from rtl_plugin import load_embedder
from rtl_plugin.models.registry import build_model


@pytest.fixture(scope="session")
def frame():
    return cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8), (320, 240))


@pytest.fixture(scope="session")
def boxes():
    """Three boxes for `frame`. The last extends beyond it."""
    return np.array([[10, 20, 60, 150], [100, 5, 190, 235], [300, 200, 340, 290.0]])


@pytest.fixture(scope="session")
def bundled_embedder():
    return load_embedder(threads=1)


@pytest.fixture(scope="session")
def osnet():
    torch.manual_seed(0)
    return build_model("osnet_x0_25", 4, pretrained=False)
