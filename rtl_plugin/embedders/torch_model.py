"""Embedders that run a PyTorch module."""

import copy
import hashlib
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from ..core.errors import InputError
from ..models.devices import has_native_bf16, move_model, parse_device, select_memory_format, use_cuda_device
from ..models.info import ModelInfo
from ..models.network import select_tap
from ..models.weights import compute_weights_checksum, is_inference_key
from .base import FINGERPRINT_LENGTH, Embedder


class CropNetwork(nn.Module):
    """A model with its preprocessing, which is also the graph of an ONNX export.

    Args:
        model: A network that maps normalized RGB images to features in eval mode.
        info: The normalization that `model` requires.
        memory_format: The memory format of the input of `model`.
    """

    mean: Tensor
    scale: Tensor

    def __init__(
        self, model: nn.Module, info: ModelInfo, memory_format: torch.memory_format = torch.contiguous_format
    ) -> None:
        super().__init__()
        self.model = model
        self.channels_last = memory_format == torch.channels_last  # A torch.memory_format cannot be pickled.
        self.register_buffer("mean", 255 * torch.tensor(info.mean)[:, None, None])
        self.register_buffer("scale", 1 / (255 * torch.tensor(info.std)[:, None, None]))

    def forward(self, crops: Tensor) -> Tensor:
        """Map (N, H, W, 3) BGR uint8 crops to (N, D) features."""
        rgb_images = crops.permute(0, 3, 1, 2)[:, [2, 1, 0]].float()
        memory_format = torch.channels_last if self.channels_last else torch.contiguous_format
        features = self.model(((rgb_images - self.mean) * self.scale).contiguous(memory_format=memory_format))
        if not isinstance(features, Tensor):
            raise InputError(f"in eval mode a model must return one (N, D) tensor, not a {type(features).__name__}")
        return features.flatten(1)


class TorchEmbedder(Embedder):
    """Runs a copy of `model`, so that the original keeps its device, mode and tap.

    Args:
        model: A network that maps normalized RGB images to features in eval mode.
        info: Its input format, and the tap to read.
        device: A PyTorch device name.
        threads: Maximum number of CPU threads. None keeps PyTorch's setting.

    Attributes:
        bf16: Whether inference uses bfloat16. It is True if the device supports that type natively.

    Raises:
        InputError: The device is unavailable, or the model lacks the tap or does not accept the input size.
    """

    def __init__(self, model: nn.Module, info: ModelInfo, device: str = "cpu", threads: int | None = None) -> None:
        self.device = parse_device(device)
        self.threads = threads
        self.bf16 = has_native_bf16(self.device)
        model = copy.deepcopy(model)
        self.info = replace(info, tap=select_tap(model, info.tap))
        with use_cuda_device(self.device):
            move_model(model, self.device)
            self.network = CropNetwork(model, info, select_memory_format(model, info.size))
        self.network.to(self.device).eval().requires_grad_(False)

    @cached_property
    def fingerprint(self) -> str:
        tensors = {key: tensor for key, tensor in self.network.state_dict().items() if is_inference_key(key)}
        text = f"{compute_weights_checksum(tensors)}{self.info}"
        return hashlib.sha256(text.encode()).hexdigest()[:FINGERPRINT_LENGTH]

    def compute_features(self, crops: np.ndarray) -> np.ndarray:
        previous_thread_count = torch.get_num_threads()
        torch.set_num_threads(self.threads or previous_thread_count)
        try:
            autocast = torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)
            with torch.inference_mode(), autocast, use_cuda_device(self.device):
                return self.network(torch.tensor(crops, device=self.device)).float().cpu().numpy()
        finally:
            torch.set_num_threads(previous_thread_count)
