"""The base class of this package's networks, which gives them the outputs that torchreid expects."""

from collections import OrderedDict
from itertools import pairwise
from typing import Any

from torch import Tensor, nn
from torch.nn.utils import fusion

from ..core.errors import InputError, format_suggestion
from .attention import AttentionHead
from .heads import PartHeads, StripeHead

Head = PartHeads | StripeHead | AttentionHead


class ReidNetwork(nn.Module):
    """A base network followed by a head.

    Args:
        base: The pretrained layers, with their residual units.
        head: The layers that are trained from scratch.
        loss: torchreid's loss name, which selects the output in training mode.
        input_size: The (height, width) for which the network is designed.

    Attributes:
        taps: The layers whose output can serve as the embedding. The last is the head's output, and the default.
        tap: The tap that eval mode returns. `select_tap` sets it.
        has_single_feature_map: Whether `compute_feature_maps` returns one tensor, which training may cache.
    """

    taps: tuple[str, ...] = ("base", "embedding")
    has_single_feature_map = True

    def __init__(self, base: nn.Sequential, head: Head, loss: str, input_size: tuple[int, int]) -> None:
        super().__init__()
        self.base = base
        self.head = head
        self.loss = loss
        self.input_size = input_size
        self.tap = self.taps[-1]

    def forward(self, images: Tensor, feature_maps: Any = None) -> Any:
        """Run the network.

        Args:
            images: (B, 3, H, W) normalized RGB images.
            feature_maps: The result of `compute_feature_maps(images)`, if the caller has cached it.

        Returns:
            In eval mode, (B, D) features at `tap`. In training mode, identity logits if `loss` is "softmax", and
            otherwise (logits, features).
        """
        if feature_maps is None:
            feature_maps = self.compute_feature_maps(images)
        if not self.training and self.tap != self.taps[-1]:
            return self.head.pool_features(feature_maps)
        features = self.head(feature_maps)
        if not self.training:
            return features
        logits = self.head.compute_logits(features)
        return logits if self.loss == "softmax" else (logits, features)

    def compute_feature_maps(self, images: Tensor) -> Any:
        """Return the head's input for (B, 3, H, W) normalized RGB images."""
        return self.base(images)

    def fold_batch_norm(self) -> None:
        """Switch to eval mode, and fold each batch normalization into the preceding layer in place."""
        fold_batch_norm(self.eval())


def fold_batch_norm(model: nn.Module) -> None:
    """Fold each batch normalization into the convolution or linear layer that is declared just before it, in place.

    `model` must be in eval mode, and each such normalization must be the only consumer of that layer's output.
    """
    for parent in list(model.modules()):
        for (layer_name, layer), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, layer_name, fusion.fuse_conv_bn_eval(layer, norm))
            elif isinstance(layer, nn.Linear) and isinstance(norm, nn.BatchNorm1d):
                setattr(parent, layer_name, fusion.fuse_linear_bn_eval(layer, norm))
            else:
                continue
            setattr(parent, norm_name, nn.Identity())


def truncate_model(model: nn.Module, last_layer_name: str) -> nn.Sequential:
    """Return the children of `model` up to and including `last_layer_name`, under their original names."""
    children = list(model.named_children())
    last_index = [name for name, _ in children].index(last_layer_name)
    return nn.Sequential(OrderedDict(children[: last_index + 1]))


def select_tap(model: nn.Module, tap: str) -> str:
    """Make `model` return the features at `tap` in eval mode. An empty `tap` changes nothing.

    Returns:
        The tap in use, or "" for a model without taps.

    Raises:
        InputError: `model` has no such tap.
    """
    taps = getattr(model, "taps", ())
    if tap and tap not in taps:
        suggestion = f": {format_suggestion(tap, taps)}" if taps else ""
        raise InputError(f"this model has no tap {tap!r}{suggestion}")
    if tap:
        vars(model)["tap"] = tap
    return getattr(model, "tap", "")
