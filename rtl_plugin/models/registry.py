"""Registration of this package's models in torchreid's model factory, and construction of any model by name."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from torch import nn

from ..core.errors import InputError, RtlError, format_suggestion
from .backbones import (
    RtlResnet18,
    RtlResnet18Parts,
    RtlVgg16,
    build_rtl_resnet50,
    build_siamese_googlenet,
    build_siamese_inception_v3,
)
from .network import ReidNetwork
from .pickles import patch_torch_load
from .pretrained import Pretrained, load_pretrained_base
from .residual import add_residual_units, get_head_layer_names, remove_units
from .timm_network import TimmNetwork, check_timm_name
from .torchreid_imports import MODEL_FACTORY, suppress_stdout

TIMM_PREFIX = "timm:"
# Layers of torchreid's models, besides the head, that ImageNet weight files lack.
_EXTRA_NEW_LAYERS = {"pcb_p4": ["conv5"], "pcb_p6": ["conv5"], "resnet50mid": ["fc_fusion"]}


def build_rtl_osnet(
    stock_name: str, num_classes: int, loss: str = "softmax", pretrained: Pretrained = True, **_: object
) -> nn.Module:
    """Build torchreid's OSNet `stock_name` with a residual unit after each of its six blocks."""
    model = build_model(stock_name, num_classes, loss, pretrained)
    return add_residual_units(model, [f"conv{stage}.{block}" for stage in (2, 3, 4) for block in (0, 1)])


MODEL_BUILDERS: dict[str, Callable[..., nn.Module]] = {
    "rtl_vgg16": RtlVgg16,
    "rtl_vgg16_small": partial(RtlVgg16, small=True),
    "rtl_resnet18": RtlResnet18,
    "rtl_resnet18_parts": RtlResnet18Parts,
    "rtl_resnet50": build_rtl_resnet50,
    "rtl_osnet_x0_25": partial(build_rtl_osnet, "osnet_x0_25"),
    "rtl_osnet_x1_0": partial(build_rtl_osnet, "osnet_x1_0"),
    "siamese_googlenet": build_siamese_googlenet,
    "siamese_inception_v3": build_siamese_inception_v3,
    "siamese_inception_v3_small": partial(build_siamese_inception_v3, small=True),
}


def register_models() -> None:
    """Add the models of `MODEL_BUILDERS` to torchreid's factory, except those whose name it has already."""
    for name, builder in MODEL_BUILDERS.items():
        if name not in MODEL_FACTORY:
            add_model(name, builder)


def add_model(name: str, builder: Callable[..., nn.Module]) -> None:
    """Add a model to torchreid's factory, or replace one that this function added.

    Args:
        name: The model's name. Its checkpoints record it.
        builder: Takes the keywords `num_classes`, `loss`, `pretrained` and `use_gpu`.

    Raises:
        InputError: `name` belongs to another model in the factory.
    """
    if name in MODEL_FACTORY and getattr(MODEL_FACTORY[name], "func", None) is not _build_named_model:
        raise InputError(f"torchreid already has a model called {name!r}")
    MODEL_FACTORY[name] = partial(_build_named_model, name, builder)


def register_timm_model(name: str) -> None:
    """Add `timm:NAME` to the factory, on demand because timm has over a thousand models. Other names are ignored.

    Raises:
        InputError: timm has no such model.
    """
    if name.startswith(TIMM_PREFIX) and name not in MODEL_FACTORY:
        timm_name = name.removeprefix(TIMM_PREFIX)
        check_timm_name(timm_name)
        add_model(name, partial(TimmNetwork, timm_name))


def patch_stock_weight_loading(name: str) -> AbstractContextManager[None]:
    """Return a context in which torchreid's own builder for `name` reads its ImageNet weights with `load_pickle`.

    Those builders call `torch.load`, which either executes code from the file or rejects its legacy format.
    """
    is_stock_model = getattr(MODEL_FACTORY.get(name), "__module__", "").startswith("torchreid.")
    return patch_torch_load() if is_stock_model else nullcontext()


def build_model(
    name: str, num_classes: int, loss: str = "softmax", pretrained: Pretrained = True, units: bool = True
) -> nn.Module:
    """Build any model of torchreid's factory on the CPU.

    Args:
        name: One of our models, of torchreid's or of the user's, or `timm:NAME`.
        num_classes: Number of training identities.
        loss: With "softmax", training mode returns logits. With any other name, it returns (logits, features).
        pretrained: True to download the ImageNet weights, False for random weights, or a file of ImageNet weights.
        units: False removes the residual units.

    Raises:
        InputError: `name` is unknown, or the pretrained weights are unavailable or incompatible.
    """
    register_models()
    register_timm_model(name)
    if name not in MODEL_FACTORY:
        raise InputError(f"no model {name!r}: {format_suggestion(name, MODEL_FACTORY)}")
    builder_accepts_path = name in MODEL_BUILDERS or name.startswith(TIMM_PREFIX)
    if isinstance(pretrained, str | Path) and not builder_accepts_path:
        model = _call_builder(name, num_classes, loss, pretrained=False)
        new_layer_names = (*get_head_layer_names(model), *_EXTRA_NEW_LAYERS.get(name, ()))
        load_pretrained_base(model, name, pretrained, new_layer_names)
    else:
        model = _call_builder(name, num_classes, loss, pretrained)
    if not units:
        remove_units(model)
    vars(model)["rtl_name"] = name
    return model


def get_input_size(model: nn.Module) -> tuple[int, int] | None:
    """Return the (height, width) for which `model` is designed, or None if torchreid's default applies."""
    if isinstance(model, ReidNetwork):
        return model.input_size
    return (160, 64) if type(model).__name__ == "HACNN" else None


def _call_builder(name: str, num_classes: int, loss: str, pretrained: Pretrained) -> nn.Module:
    factory_loss = "softmax" if loss == "softmax" else "triplet"  # "triplet" makes a model return its features too.
    try:
        with suppress_stdout(), patch_stock_weight_loading(name):
            return MODEL_FACTORY[name](num_classes=num_classes, loss=factory_loss, pretrained=pretrained, use_gpu=False)
    except RtlError:
        raise
    except Exception as error:  # The errors of gdown, urllib and the hub client share no base class.
        if pretrained is not True:
            raise
        origin = "the Hugging Face hub" if name.startswith(TIMM_PREFIX) else "torchreid's model zoo"
        raise InputError(
            f"cannot get the ImageNet weights of {name} ({type(error).__name__}): download them from {origin}, "
            "and set model.pretrained to the file"
        ) from error


def _build_named_model(name: str, builder: Callable[..., nn.Module], **options: object) -> nn.Module:
    model = builder(**options)
    vars(model)["rtl_name"] = name
    return model
