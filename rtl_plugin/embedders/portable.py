"""Equivalents of the PyTorch operations that the ONNX exporter does not support."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from ..models.heads import compute_stripe_means

# PyTorch's antialiased modes follow Pillow's filters.
_PILLOW_FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}


class ExportableOperations(TorchFunctionMode):
    """A context in which a network traces to a graph that ONNX can represent. Only the batch size stays dynamic."""

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        return _REPLACEMENTS.get(func, func)(*args, **kwargs or {})


def _apply_average_pool(feature_maps: Tensor, kernel_size: Any, *args: Any, **kwargs: Any) -> Tensor:
    """Make the kernel size a constant. HACNN derives it from the size of the map."""
    kernel_size = [int(side) for side in kernel_size] if isinstance(kernel_size, tuple | list) else int(kernel_size)
    return F.avg_pool2d(feature_maps, kernel_size, *args, **kwargs)


def _apply_adaptive_pool(feature_maps: Tensor, output_size: Any) -> Tensor:
    """Support stripe counts that do not divide the height, as in PCB."""
    match output_size:
        case (int(stripe_count), 1) if stripe_count > 1:
            means = compute_stripe_means(feature_maps, stripe_count)
            return means.unflatten(1, (stripe_count, -1)).transpose(1, 2)[..., None].contiguous()
    return F.adaptive_avg_pool2d(feature_maps, output_size)


def _compute_affine_grid(theta: Tensor, size: Any, align_corners: bool | None = None) -> Tensor:
    """Compute the grid of HACNN's spatial transformer as a matrix product."""
    height, width = map(int, size[2:])
    x, y = (np.linspace(-1, 1, length) * (1 if align_corners else 1 - 1 / length) for length in (width, height))
    points = torch.tensor(np.stack(np.broadcast_arrays(x, y[:, None], 1), -1).reshape(-1, 3), dtype=theta.dtype)
    return (points @ theta.transpose(1, 2)).reshape(-1, height, width, 2)


def _resize_images(images: Tensor, size: Any = None, **kwargs: Any) -> Tensor:
    """Resize with antialiasing by two matrix products, for RtlVgg16's input and for position embeddings."""
    if not kwargs.get("antialias") or size is None:
        return F.interpolate(images, size, **kwargs)
    row_matrix = _build_resampling_matrix(int(images.shape[2]), int(size[0]), kwargs["mode"])
    column_matrix = _build_resampling_matrix(int(images.shape[3]), int(size[1]), kwargs["mode"])
    return row_matrix @ images @ column_matrix.T


def _build_resampling_matrix(input_length: int, output_length: int, mode: str) -> Tensor:
    """Return the (output_length, input_length) matrix that resizes one axis."""
    identity = Image.fromarray(np.eye(input_length, dtype=np.float32))
    return torch.tensor(np.array(identity.resize((input_length, output_length), _PILLOW_FILTERS[mode])))


_REPLACEMENTS: dict[Callable, Callable] = {
    # `tensor.data` is not traced, so ShuffleNet V2's `x.data.size()` would fix the batch size.
    Tensor.data.__get__: lambda tensor: tensor,  # type: ignore[attr-defined]
    F.avg_pool2d: _apply_average_pool,
    F.adaptive_avg_pool2d: _apply_adaptive_pool,
    F.affine_grid: _compute_affine_grid,
    F.interpolate: _resize_images,
}
