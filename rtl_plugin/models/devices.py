"""Device placement of models, and selection of the fastest memory format and precision."""

import torch
from torch import nn

from ..core.errors import InputError
from .residual import check_input_size


def parse_device(name: str) -> torch.device:
    """Return the device that `name`, such as "cuda:1", denotes.

    Raises:
        InputError: `name` is invalid, or the device is unavailable.
    """
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"PyTorch cannot use the device {name!r} on this machine") from error


def use_cuda_device(device: torch.device) -> torch.cuda.device:
    """Return a context in which `.cuda()` moves tensors to `device`. It has no effect for other device types."""
    return torch.cuda.device(device if device.type == "cuda" else -1)


def move_model(model: nn.Module, device: torch.device) -> None:
    """Move `model` to `device` in place."""
    model.to(device)
    if hasattr(model, "use_gpu"):  # HACNN calls .cuda() on the tensors that it creates if this flag is set.
        vars(model)["use_gpu"] = device.type == "cuda"


def select_memory_format(model: nn.Module, input_size: tuple[int, int]) -> torch.memory_format:
    """Convert `model` in place to the faster channels-last format if it runs in that format.

    Models that call `.view()` on a feature map, such as PCB and MuDeep, need the contiguous format.

    Returns:
        The memory format for the model's input.

    Raises:
        InputError: The model does not accept images of `input_size` (height, width).
    """
    try:
        return _apply_memory_format(model, input_size, torch.channels_last)
    except InputError:
        return _apply_memory_format(model, input_size, torch.contiguous_format)


def has_native_bf16(device: torch.device) -> bool:
    """Return whether `device` computes bfloat16 in hardware. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    has_instructions = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return has_instructions and torch.ops.mkldnn._is_mkldnn_bf16_supported()  # ONEDNN_MAX_CPU_ISA can disable it.


def _apply_memory_format(
    model: nn.Module, input_size: tuple[int, int], memory_format: torch.memory_format
) -> torch.memory_format:
    model.to(memory_format=memory_format)  # type: ignore[call-overload]
    check_input_size(model, input_size, memory_format)
    return memory_format
