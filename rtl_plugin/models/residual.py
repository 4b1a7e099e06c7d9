"""Residual units, their insertion into a network, and the resulting weight groups: base, units and head."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from ..core.errors import InputError, format_suggestion

UNIT_NAME = "rtl_unit"  # The name of a unit among the children of the layer that it follows.
HEAD_LAYER_NAMES = ("head", "classifier", "fc")  # Ours, and those of torchreid's models.


class ResidualUnit(nn.Module):
    """A bottleneck of a quarter of the input's channels, whose output is added to the input.

    The last layer is initialized to zero, so an untrained unit is an exact identity.

    Args:
        channels: Channels of the input.
        rectify: Apply the paper's final ReLU, which is an identity only for non-negative input.
        tokens: Take (..., C) tokens and use linear layers, instead of (B, C, H, W) maps and convolutions.
    """

    def __init__(self, channels: int, rectify: bool = True, tokens: bool = False) -> None:
        super().__init__()
        width = max(channels // 4, 1)
        self.reduce = nn.Linear(channels, width) if tokens else nn.Conv2d(channels, width, 1)
        self.mix = nn.Linear(width, width) if tokens else nn.Conv2d(width, width, 3, padding=1)
        self.expand = nn.Linear(width, channels) if tokens else nn.Conv2d(width, channels, 1)
        self.rectify = rectify
        for parameter in self.expand.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        output = features + self.expand(self.mix(self.reduce(features).relu()).relu())
        return output.relu() if self.rectify else output


def add_residual_units(model: nn.Module, after: Sequence[str], input_size: tuple[int, int] = (128, 64)) -> nn.Module:
    """Insert a residual unit after each named layer, in place. The output and the existing weight names do not change.

    Args:
        model: Any network that takes (B, 3, H, W) images.
        after: Names from `model.named_modules()`, of layers that run once and return (B, C, H, W) maps or (B, N, C)
            tokens.
        input_size: (height, width) of the image that is run through `model` to find each layer's channel count.

    Returns:
        `model`.

    Raises:
        InputError: A layer is unknown, unsuitable or has a unit already. No unit is inserted.
    """
    layers = dict(model.named_modules())
    for name in after:
        if name not in layers:
            raise InputError(f"the model has no layer {name!r}: {format_suggestion(name, layers)}")
        if hasattr(layers[name], UNIT_NAME):
            raise InputError(f"layer {name!r} already has a residual unit")
    outputs_by_layer = record_layer_outputs(model, {name: layers[name] for name in after}, input_size)
    for name, outputs in outputs_by_layer.items():
        if not is_valid_unit_input(outputs):
            raise InputError(f"a unit cannot follow {name!r}: it must run once and return one feature map, or tokens")
    for name, (output,) in outputs_by_layer.items():
        has_tokens = output.ndim == 3
        unit = ResidualUnit(output.shape[2 if has_tokens else 1], rectify=bool(output.min() == 0), tokens=has_tokens)
        attach_unit(layers[name], unit.to(output.device).train(model.training))
    return model


def is_valid_unit_input(outputs: list) -> bool:
    """Return whether a layer's entry in `record_layer_outputs` is a single feature map or token sequence."""
    return len(outputs) == 1 and isinstance(outputs[0], Tensor) and outputs[0].ndim in (3, 4)


def attach_unit(layer: nn.Module, unit: ResidualUnit) -> None:
    """Make `unit` process the output of `layer`. As a child module, it survives copying, pickling and DataParallel."""
    layer.add_module(UNIT_NAME, unit)
    if not isinstance(layer, nn.Sequential):  # A Sequential calls its new child itself.
        layer.register_forward_hook(_run_unit)


def remove_units(model: nn.Module) -> None:
    """Replace every residual unit of `model` with an identity, in place."""
    for layer in list(model.modules()):
        if hasattr(layer, UNIT_NAME):
            setattr(layer, UNIT_NAME, nn.Identity())


def has_units(model: nn.Module) -> bool:
    """Return whether `model` contains a residual unit."""
    return any(isinstance(module, ResidualUnit) for module in model.modules())


def get_head_layer_names(model: nn.Module) -> Sequence[str]:
    """Return the names of the children that form the head: `model.head_layers` if it is set."""
    return getattr(model, "head_layers", HEAD_LAYER_NAMES)


def get_module_groups(model: nn.Module) -> dict[str, str]:
    """Map the name of each submodule to its group: "base", "units" or "head"."""
    head_layer_names = get_head_layer_names(model)
    groups = {"": "base"}
    for name, module in list(model.named_modules())[1:]:
        parent_name = name.rpartition(".")[0]
        if isinstance(module, ResidualUnit):
            groups[name] = "units"
        else:
            groups[name] = "head" if name in head_layer_names else groups[parent_name]
    return groups


def get_weight_groups(model: nn.Module) -> dict[str, str]:
    """Map each state-dict key to its group: "base", "units" or "head"."""
    module_groups = get_module_groups(model)
    return {key: module_groups.get(key.rpartition(".")[0], "base") for key in model.state_dict()}


def check_input_size(
    model: nn.Module, input_size: tuple[int, int], memory_format: torch.memory_format = torch.contiguous_format
) -> None:
    """Raise `InputError` unless `model` accepts images of `input_size` (height, width) in `memory_format`."""
    record_layer_outputs(model, {}, input_size, memory_format)


def record_layer_outputs(
    model: nn.Module,
    layers: Mapping[str, nn.Module],
    input_size: tuple[int, int],
    memory_format: torch.memory_format = torch.contiguous_format,
) -> dict[str, list]:
    """Run one noise image through `model` in eval mode. The model and the global random state do not change.

    Args:
        model: The network.
        layers: The submodules to record, by name.
        input_size: (height, width) of the image.
        memory_format: Memory format of the image.

    Returns:
        For each name in `layers`, the output of each call of that layer.

    Raises:
        InputError: The model does not accept the image.
    """
    outputs: dict[str, list] = {name: [] for name in layers}
    hooks = [layer.register_forward_hook(partial(_append_output, outputs[name])) for name, layer in layers.items()]
    training_flags = {module: module.training for module in model.modules()}
    image = torch.randn(1, 3, *input_size, generator=torch.Generator().manual_seed(0))
    try:
        with torch.no_grad():
            model.eval()(image.to(next(model.parameters(), image)).contiguous(memory_format=memory_format))
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"the model cannot take images of {input_size[0]}x{input_size[1]}: {error}") from error
    finally:
        for hook in hooks:
            hook.remove()
        for module, is_training in training_flags.items():
            module.training = is_training
    return outputs


def _append_output(outputs: list, layer: nn.Module, inputs: tuple, output: object) -> None:
    outputs.append(output.clone() if isinstance(output, Tensor) else output)  # A later layer may modify it in place.


def _run_unit(layer: nn.Module, inputs: tuple, output: Tensor) -> Tensor:
    return layer.get_submodule(UNIT_NAME)(output)
