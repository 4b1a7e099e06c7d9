"""Embedders, which map a frame and boxes to unit vectors. Only those that run a PyTorch module import torch."""

from .base import Embedder
from .factory import load_embedder, load_tracker_embedder
from .spec import compute_spec_digest, is_motion_only, make_spec_absolute

__all__ = [
    "Embedder",
    "compute_spec_digest",
    "is_motion_only",
    "load_embedder",
    "load_tracker_embedder",
    "make_spec_absolute",
]
