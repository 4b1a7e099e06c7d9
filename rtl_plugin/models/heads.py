"""Heads, which map a feature map to an embedding and to identity logits."""

import math

import torch
from torch import Tensor, nn


def compute_stripe_means(feature_maps: Tensor, stripe_count: int) -> Tensor:
    """Average (B, C, H, W) maps over horizontal stripes, and return (B, stripe_count * C) features.

    This is adaptive average pooling. It uses slices because ONNX lacks it for heights that do not divide evenly.
    """
    height = int(feature_maps.shape[2])  # A constant, also while tracing.
    means = []
    for index in range(stripe_count):
        top = index * height // stripe_count
        bottom = math.ceil((index + 1) * height / stripe_count)
        means.append(feature_maps[:, :, top:bottom].mean((2, 3)))
    return torch.cat(means, 1)


class PartHeads(nn.Module):
    """The head of the RTL paper: two hidden layers and a classifier for each row of the map, with no shared weights.

    Args:
        num_classes: Number of training identities.
        part_count: Rows of the feature map.
        input_dimension: Values in one row.
        part_dimension: Width of both hidden layers.
        batch_norm: Normalize the second layer and omit the dropout before it, which suits pair losses.
    """

    def __init__(
        self,
        num_classes: int,
        part_count: int = 7,
        input_dimension: int = 1536,
        part_dimension: int = 128,
        batch_norm: bool = False,
    ) -> None:
        super().__init__()
        parts = [nn.Sequential(nn.Linear(input_dimension, part_dimension), nn.ReLU()) for _ in range(part_count)]
        for part in parts:
            fc7 = nn.Linear(part_dimension, part_dimension)
            part.extend([fc7, nn.BatchNorm1d(part_dimension)] if batch_norm else [nn.Dropout(0.5), fc7])
        self.embed = nn.ModuleList(parts)
        self.classifier = nn.ModuleList(
            nn.Sequential(nn.ReLU(), nn.Dropout(0.5), nn.Linear(part_dimension, num_classes)) for _ in range(part_count)
        )

    def forward(self, feature_maps: Tensor) -> Tensor:
        """Map (B, C, part_count, W) maps to (B, part_count * part_dimension) embeddings."""
        return torch.cat([part(feature_maps[:, :, row].flatten(1)) for row, part in enumerate(self.embed)], 1)

    def pool_features(self, feature_maps: Tensor) -> Tensor:
        """Return (B, part_count * C) stripe means of maps of any height."""
        return compute_stripe_means(feature_maps, len(self.embed))

    def compute_logits(self, features: Tensor) -> list[Tensor]:
        """Return (B, num_classes) logits for each part of the output of `forward`."""
        parts = features.chunk(len(self.classifier), 1)
        return [classifier(part) for classifier, part in zip(self.classifier, parts, strict=True)]


class StripeHead(nn.Module):
    """Stripe means, optionally followed by a linear projection and batch normalization.

    Args:
        num_classes: Number of training identities.
        channels: Channels of the feature map.
        stripes: Number of horizontal stripes.
        width: Length of the projected embedding. With None, the embedding is the stripe means.
    """

    def __init__(self, num_classes: int, channels: int, stripes: int = 1, width: int | None = None) -> None:
        super().__init__()
        self.stripes = stripes
        input_dimension = stripes * channels
        self.embed = nn.Sequential(nn.Linear(input_dimension, width), nn.BatchNorm1d(width)) if width else nn.Identity()
        self.classifier = nn.Linear(width or input_dimension, num_classes, bias=False)

    def forward(self, feature_maps: Tensor) -> Tensor:
        """Map (B, C, H, W) maps to (B, D) embeddings."""
        return self.embed(self.pool_features(feature_maps))

    def pool_features(self, feature_maps: Tensor) -> Tensor:
        """Return the (B, stripes * C) stripe means, which are the input of the projection."""
        return compute_stripe_means(feature_maps, self.stripes)

    def compute_logits(self, features: Tensor) -> Tensor:
        """Return (B, num_classes) logits for the output of `forward`."""
        return self.classifier(features)
