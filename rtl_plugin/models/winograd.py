"""Frozen 3x3 convolutions with a quarter of the multiplications: Winograd's F(4x4, 3x3), after Lavin and Gray (2016).

PyTorch uses direct convolution on a CPU. RTL freezes the base, so its kernels can be transformed once and cached.
`benchmarks/train_speed.py` measures the speedup.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TILE_SIZE = 4  # The side of a square of outputs.
PATCH_SIZE = 6  # The side of the square of inputs that a tile depends on.
TILES_PER_CHUNK = 128  # Keeps the intermediate results in the CPU cache.


def _expand_to_2d(rows: list[list[float]]) -> Tensor:
    """Return the matrix that applies a 1D transform to both axes of a flattened square."""
    return torch.kron(torch.tensor(rows), torch.tensor(rows))


INPUT_TRANSFORM = _expand_to_2d(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
KERNEL_TRANSFORM = _expand_to_2d(
    [
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ]
)
OUTPUT_TRANSFORM = _expand_to_2d(
    [
        [1.0, 1, 1, 1, 1, 0],
        [0, 1, -1, 2, -2, 0],
        [0, 1, 1, 4, 4, 0],
        [0, 1, -1, 8, -8, 1],
    ]
)


def transform_kernels(weight: Tensor) -> Tensor:
    """Transform (C_out, C_in, 3, 3) kernels to their (36, C_in, C_out) Winograd form."""
    output_channels, input_channels = weight.shape[:2]
    return (KERNEL_TRANSFORM @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(-1, input_channels, output_channels)


def convolve_maps(feature_maps: Tensor, kernels: Tensor) -> Tensor:
    """Compute `conv2d` with a padding of 1 and no bias.

    Args:
        feature_maps: (B, C_in, H, W), where H and W are multiples of `TILE_SIZE`.
        kernels: The result of `transform_kernels`.

    Returns:
        (B, C_out, H, W) maps in channels-last format.
    """
    batch_size, channel_count, height, width = feature_maps.shape
    row_count = height // TILE_SIZE
    column_count = width // TILE_SIZE
    output_shape = (batch_size, kernels.shape[2], height, width)
    output = torch.empty(output_shape, dtype=feature_maps.dtype, memory_format=torch.channels_last)
    output_tiles = output.permute(0, 2, 3, 1).view(batch_size, row_count, TILE_SIZE, column_count, TILE_SIZE, -1)
    chunk_size = max(TILES_PER_CHUNK // (row_count * column_count), 1)
    input_chunks = feature_maps.permute(0, 2, 3, 1).split(chunk_size)
    for input_chunk, output_chunk in zip(input_chunks, output_tiles.split(chunk_size), strict=True):
        padded_chunk = F.pad(input_chunk, (0, 0, 1, 1, 1, 1))
        patches = padded_chunk.unfold(1, PATCH_SIZE, TILE_SIZE).unfold(2, PATCH_SIZE, TILE_SIZE)
        patches = INPUT_TRANSFORM @ patches.permute(4, 5, 0, 1, 2, 3).reshape(PATCH_SIZE**2, -1)
        tiles = OUTPUT_TRANSFORM @ (patches.view(PATCH_SIZE**2, -1, channel_count) @ kernels).flatten(1)
        tiles = tiles.view(TILE_SIZE, TILE_SIZE, len(input_chunk), row_count, column_count, -1)
        output_chunk.copy_(tiles.permute(2, 3, 0, 4, 1, 5))
    return output


class Conv2d(nn.Conv2d):
    """A padded 3x3 convolution that uses Winograd's algorithm while it is frozen and runs on a CPU in float32."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1)
        self._source = torch.empty(0)  # A copy of the weight from which `_kernels` were computed.
        self._kernels: dict[bool, Tensor] = {}

    def forward(self, feature_maps: Tensor) -> Tensor:
        is_frozen = not any(parameter.requires_grad for parameter in self.parameters())
        if torch.jit.is_tracing() or not is_frozen or not _is_supported_input(feature_maps):
            return super().forward(feature_maps)
        if not torch.equal(self._source, self.weight):
            self._source = self.weight.clone()
            self._kernels = {}
        return _FrozenConvolution.apply(feature_maps, self)

    def get_kernels(self, backward: bool) -> Tensor:
        """Return the transformed kernels. The `backward` pass convolves with the transposed and flipped kernels."""
        if backward not in self._kernels:
            weight = self._source.transpose(0, 1).flip(2, 3) if backward else self._source
            self._kernels[backward] = transform_kernels(weight)
        return self._kernels[backward]


def _is_supported_input(feature_maps: Tensor) -> bool:
    if not feature_maps.is_cpu or feature_maps.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
        return False
    is_batch = feature_maps.ndim == 4 and feature_maps.numel() > 0
    return is_batch and all(side % TILE_SIZE == 0 for side in feature_maps.shape[2:])


class _FrozenConvolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, feature_maps: Tensor, layer: Conv2d) -> Tensor:
        assert layer.bias is not None
        context.layer = layer
        return convolve_maps(feature_maps, layer.get_kernels(backward=False)).add_(layer.bias[:, None, None])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return convolve_maps(gradient, context.layer.get_kernels(backward=True)), None
