"""A cache of the output of the frozen base, which makes stage 1 run the base once for each distinct image."""

import hashlib
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor, nn

from ..models.network import ReidNetwork

MAX_FEATURE_CACHE_BYTES = 2**31
_CACHEABLE_TRANSFORM_STEPS = {"Resize", "RandomHorizontalFlip", "ToTensor", "Normalize"}


def is_cacheable(model: nn.Module, transform: Any, transform_names: Collection[str]) -> bool:
    """Return whether `model` accepts precomputed feature maps and each image has at most two augmented forms.

    Args:
        model: The model to train.
        transform: torchreid's composed training transform.
        transform_names: The value of `data.transforms`.
    """
    return (
        isinstance(model, ReidNetwork)
        and model.has_single_feature_map
        and {type(step).__name__ for step in transform.transforms} <= _CACHEABLE_TRANSFORM_STEPS
        and set(transform_names) <= {"random_flip"}
    )


class FeatureMapCache:
    """Feature maps by image content, up to `MAX_FEATURE_CACHE_BYTES`."""

    def __init__(self) -> None:
        self._maps_by_digest: dict[bytes, Tensor] = {}

    @torch.no_grad()
    def get_feature_maps(self, images: Tensor, compute_feature_maps: Callable[[Tensor], Tensor]) -> Tensor:
        """Return the feature maps of `images`.

        Args:
            images: (N, 3, H, W) tensor on the CPU.
            compute_feature_maps: Computes the maps of the uncached images. It must not change until `clear` is called.
        """
        digests = [hashlib.sha256(image.numpy().tobytes()).digest() for image in images]
        missing_indices = {digest: index for index, digest in enumerate(digests) if digest not in self._maps_by_digest}
        new_maps = {}
        if missing_indices:
            feature_maps = compute_feature_maps(images[list(missing_indices.values())])
            new_maps = dict(zip(missing_indices, feature_maps, strict=True))
            if len(self._maps_by_digest) * feature_maps[0].nbytes < MAX_FEATURE_CACHE_BYTES:
                self._maps_by_digest |= new_maps
        return torch.stack([new_maps[key] if key in new_maps else self._maps_by_digest[key] for key in digests])

    def clear(self) -> None:
        """Release the cached feature maps."""
        self._maps_by_digest.clear()
