"""Any timm backbone as a re-identification network with automatically inserted residual units."""

import inspect
from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.errors import InputError, format_suggestion, import_optional
from ..core.hub import HubError, access_hub
from ..core.images import IMAGENET_MEAN, IMAGENET_STD
from .heads import StripeHead
from .network import ReidNetwork, fold_batch_norm
from .pretrained import Pretrained, load_pretrained_base
from .residual import ResidualUnit, attach_unit, has_units, is_valid_unit_input, record_layer_outputs

INPUT_SIZE = (256, 128)
# The stem gets no unit: its large map would be the most expensive, and need gradients through the entire base.
STEM_STRIDE = 2
_DYNAMIC_SIZE_OPTIONS = ("dynamic_img_size", "dynamic_img_pad")


def check_timm_name(name: str) -> None:
    """Raise `InputError` unless timm has a model `name`, given as `ARCHITECTURE` or `ARCHITECTURE.TAG`."""
    timm = import_optional("timm", "timm")
    architecture, _, tag = name.partition(".")
    has_tag = tag and timm.is_model(architecture)
    known_names = timm.list_pretrained(f"{architecture}.*") if has_tag else timm.list_models()
    if name not in known_names:
        raise InputError(f"timm has no model {name!r}: {format_suggestion(name, known_names):.300}")


class Backbone(nn.Module):
    """Maps ImageNet-normalized images to the last (B, C, H, W) feature map of the timm model `model`.

    The N patch tokens of a transformer become a (B, C, N, 1) map. They are in row-major order, so horizontal stripes
    of that map are horizontal stripes of the image.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        config = model.pretrained_cfg
        has_fixed_size = config.get("fixed_input_size") and not getattr(model, "dynamic_img_size", False)
        self.fixed_size = tuple(config["input_size"][1:]) if has_fixed_size else None
        # The conversion from ImageNet's normalization to the model's.
        self.scale = [IMAGENET_STD[channel] / config["std"][channel] for channel in range(3)]
        self.shift = [
            (IMAGENET_MEAN[channel] - config["mean"][channel]) / config["std"][channel] for channel in range(3)
        ]

    def forward(self, images: Tensor) -> Tensor:
        if self.fixed_size:
            images = F.interpolate(images, self.fixed_size, mode="bilinear")
        scale, shift = images.new_tensor([self.scale, self.shift])[..., None, None]
        features = self.model.forward_features(images * scale + shift)
        if not isinstance(features, Tensor) or features.ndim not in (3, 4):  # CrossViT returns a list of branches.
            return self.model.forward_head(features, pre_logits=True)[..., None, None]
        if features.ndim == 3:
            prefix_count = _count_prefix_tokens(self.model, int(features.shape[1]))
            return features[:, prefix_count:].transpose(1, 2)[..., None]
        return features.permute(0, 3, 1, 2) if _is_channels_last(features, self.model.num_features) else features


class TimmNetwork(ReidNetwork):
    """The timm model `name` with two stripes and a 512-dimensional embedding.

    A residual unit follows each stage of a convolutional network, or each block of a transformer.
    """

    def __init__(
        self, name: str, num_classes: int, loss: str = "softmax", pretrained: Pretrained = True, **_: object
    ) -> None:
        model = _create_timm_model(name, pretrained is True)
        if pretrained is not True:
            load_pretrained_base(model, name, pretrained)
        base = nn.Sequential(OrderedDict(backbone=Backbone(model)))
        channel_count = _insert_units(base, model)
        super().__init__(base, StripeHead(num_classes, channel_count, stripes=2, width=512), loss, INPUT_SIZE)

    def fold_batch_norm(self) -> None:
        """Fold the head only: timm's normalization layers may include an activation, or precede their layer."""
        fold_batch_norm(self.eval().head)


def _create_timm_model(name: str, pretrained: bool) -> Any:
    """Create the model without a classifier. Vision transformers resample their position embedding to the input."""
    timm = import_optional("timm", "timm")
    with torch.device("meta"):
        model_class = type(timm.create_model(name))
    options = {option: True for option in _DYNAMIC_SIZE_OPTIONS if _accepts_keyword(model_class, option)}
    try:
        with access_hub(f"timm/{name}"):
            return timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
    except HubError as error:
        raise HubError(f"{error}. Or download its model.safetensors, and set model.pretrained to the file") from error


def _accepts_keyword(model_class: type, keyword: str) -> bool:
    """Follow `**kwargs` to the parent class, as distilled DeiT requires."""
    for owner in model_class.__mro__:
        parameters = inspect.signature(owner).parameters
        if keyword in parameters:
            return True
        if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
            break
    return False


def _count_prefix_tokens(model: nn.Module, token_count: int) -> int:
    """Return how many of the `token_count` output tokens precede the patch tokens."""
    declared_count = getattr(model, "num_prefix_tokens", None)
    if declared_count is not None:
        return declared_count
    # CoaT and VOLO have a class token but do not declare it. PiT returns nothing but its class tokens, which are kept.
    class_tokens = [token for name, token in model.named_parameters(recurse=False) if name.startswith("cls_token")]
    class_token_count = int(class_tokens[-1].shape[1]) if class_tokens else 0
    return class_token_count if class_token_count < token_count else 0


def _insert_units(base: nn.Sequential, model: Any) -> int:
    """Insert a unit after each suitable layer in `model.feature_info`, or after `base` if there is none.

    Returns:
        The channel count of the output of `base`.
    """
    layers = dict(model.named_modules())
    feature_info = getattr(model, "feature_info", [])
    channel_counts = {
        feature["module"]: feature["num_chs"]
        for feature in getattr(feature_info, "info", feature_info)
        if feature["reduction"] > STEM_STRIDE and feature["module"] and _accepts_child(layers.get(feature["module"]))
    }
    outputs = record_layer_outputs(base, {"": base} | {name: layers[name] for name in channel_counts}, INPUT_SIZE)
    for name, channel_count in channel_counts.items():
        if not is_valid_unit_input(outputs[name]):
            continue
        (output,) = outputs[name]
        has_tokens = _is_channels_last(output, channel_count)
        if has_tokens or output.ndim == 4:
            unit = ResidualUnit(output.shape[-1 if has_tokens else 1], rectify=False, tokens=has_tokens)
            attach_unit(layers[name], unit)
    output_channel_count = outputs[""][0].shape[1]
    if not has_units(base):
        attach_unit(base, ResidualUnit(output_channel_count, rectify=False))
    return output_channel_count


def _accepts_child(layer: nn.Module | None) -> bool:
    """Reject containers with a custom `forward`, which would call the unit as one of their blocks."""
    is_container = isinstance(layer, nn.Sequential | nn.ModuleList | nn.ModuleDict)
    return layer is not None and (not is_container or type(layer).forward is nn.Sequential.forward)


def _is_channels_last(features: Tensor, channel_count: int) -> bool:
    return features.shape[-1] == channel_count and (features.ndim == 3 or features.shape[1] != channel_count)
