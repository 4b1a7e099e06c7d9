"""Construction of optimizers, and restoration of their state from a checkpoint."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import nn

from ..core.errors import InputError, format_suggestion
from ..models import torchreid_imports
from ..models.residual import get_weight_groups, has_units

# Bound at import, because `rtl run` replaces the attribute with `build_optimizer`.
_build_torchreid_optimizer = torchreid_imports.optim.build_optimizer


def build_optimizer(
    model: nn.Module,
    optim: str = "adam",
    *,
    staged_lr: bool = False,
    new_layers: str | Sequence[str] = (),
    **options: Any,
) -> torch.optim.Optimizer:
    """Return the optimizer of torchreid's `build_optimizer`, extended for AdamW and residual units.

    Args:
        model: The model to train, optionally in `DataParallel`.
        optim: One of torchreid's optimizer names, or "adamw".
        staged_lr: Whether pretrained layers train at `base_lr_mult` times the learning rate.
        new_layers: The top-level children that train at the full rate, in addition to the head and the units.
        **options: The other keywords of torchreid's function.

    Raises:
        InputError: `new_layers` names a layer that `model` does not have.
    """
    if staged_lr:
        model = _group_parameters(unwrap_model(model), [new_layers] if isinstance(new_layers, str) else new_layers)
    torchreid_name = "adam" if optim == "adamw" else optim
    optimizer = _build_torchreid_optimizer(model, torchreid_name, staged_lr=staged_lr, new_layers="new", **options)
    if optim != "adamw":
        return optimizer
    groups = [{"params": group["params"], "lr": group["lr"]} for group in optimizer.param_groups]
    return torch.optim.AdamW(groups, **{key: optimizer.defaults[key] for key in ("lr", "betas", "weight_decay")})


def unwrap_model(model: nn.Module) -> nn.Module:
    """Return `model` without its `DataParallel` or `DistributedDataParallel` wrapper."""
    return model.module if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel) else model


def check_layer_names(model: nn.Module, names: Sequence[str], key: str) -> None:
    """Raise `InputError` unless each of `names`, the value of the config key `key`, is a child of `model`."""
    children = dict(model.named_children())
    for name in names:
        if name not in children:
            raise InputError(f"{key}: the model has no layer {name!r}: {format_suggestion(name, children)}")


def _group_parameters(model: nn.Module, new_layers: Sequence[str]) -> nn.Module:
    """Return the parameters of `model` under the children `pretrained` and `new`.

    torchreid assigns learning rates by top-level child, and the units are nested inside the pretrained layers.
    """
    # The default value, "classifier", also stands for the head of a model that has no such child.
    check_layer_names(model, [name for name in new_layers if name not in ("", "classifier")], "train.new_layers")
    weight_groups = get_weight_groups(model) if has_units(model) else {}
    groups = nn.ModuleDict({"pretrained": nn.ParameterList(), "new": nn.ParameterList()})
    for name, parameter in model.named_parameters():
        is_new = _is_in_new_layer(name, new_layers) or weight_groups.get(name) in ("head", "units")
        groups["new" if is_new else "pretrained"].append(parameter)  # type: ignore[operator]
    return groups


def _is_in_new_layer(parameter_name: str, new_layers: Collection[str]) -> bool:
    return parameter_name.partition(".")[0] in (*new_layers, "head")


def restore_optimizer_state(
    optimizer: torch.optim.Optimizer, saved: dict[str, Any], model: nn.Module, new_layers: Collection[str]
) -> None:
    """Load the moments and step counts of the state dict `saved`. The hyperparameters of `optimizer` are kept.

    Args:
        optimizer: The optimizer of the resumed run.
        saved: The optimizer state dict of the checkpoint.
        model: The model that `optimizer` trains.
        new_layers: The value of `train.new_layers`.

    Raises:
        InputError: `saved` belongs to another kind of optimizer, or to other parameters.
    """
    current = optimizer.state_dict()
    saved_sizes = [len(group["params"]) for group in saved["param_groups"]]
    current_sizes = [len(group["params"]) for group in current["param_groups"]]
    if _describe_algorithm(saved) != _describe_algorithm(current) or sum(saved_sizes) != sum(current_sizes):
        raise InputError("it was trained with another optimizer")
    state = saved["state"]
    if saved_sizes != current_sizes:
        # torchreid and version 0.1.0 grouped the parameters of a `staged_lr` run by top-level child only.
        saved_order = sorted(model.named_parameters(), key=lambda item: _is_in_new_layer(item[0], new_layers))
        saved_indices = {parameter: index for index, (_, parameter) in enumerate(saved_order)}
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        state = {
            index: state[saved_indices[parameter]]
            for index, parameter in enumerate(parameters)
            if saved_indices[parameter] in state
        }
        for index, parameter_state in state.items():
            shapes = {value.shape for value in parameter_state.values() if getattr(value, "ndim", 0)}
            if shapes - {parameters[index].shape}:
                raise InputError("it was trained with other train.new_layers")
    optimizer.load_state_dict(current | {"state": state})


def _describe_algorithm(state_dict: dict[str, Any]) -> list[tuple[bool, bool, bool]]:
    """Return, for each parameter group, the properties that distinguish Adam, AMSGrad, SGD and RMSprop."""
    return [("betas" in group, "nesterov" in group, bool(group.get("amsgrad"))) for group in state_dict["param_groups"]]
