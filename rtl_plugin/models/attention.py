"""A head that locates body parts by attention, and describes each by shallow features and a color histogram.

A few hundred training identities suffice to learn part locations, but not features that generalize to unseen
identities. The descriptors therefore stay close to the pixels, and most of the learning goes into the attention.

The attribute names of the modules are state-dict keys, and must not change.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

COLOR_BIN_COUNTS = (8, 4, 4)  # Along the lightness, red-green and yellow-blue axes.


class SoftColorBins(nn.Module):
    """Differentiable assignment of pixels to the bins of a histogram in an opponent color space."""

    def __init__(self) -> None:
        super().__init__()
        centers = torch.cartesian_prod(*(torch.linspace(-0.8, 0.8, count) for count in COLOR_BIN_COUNTS))
        # Each bin is a Gaussian whose standard deviation is half the bin spacing. Its log density is linear in the
        # color, up to a term that the softmax cancels.
        precision = ((torch.tensor(COLOR_BIN_COUNTS) - 1) / 0.8) ** 2
        rgb_to_opponent = torch.tensor([[0.7, 0.7, 0.7], [7, -7, 0], [3, 3, -6]])
        self.opponents = nn.Linear(3, 3)
        self.opponents.load_state_dict({"weight": rgb_to_opponent, "bias": torch.tensor([-1.1, 0, 0])})
        self.bins = nn.Linear(3, len(centers))
        self.bins.load_state_dict({"weight": centers * precision, "bias": -(centers**2) @ precision / 2})

    def forward(self, images: Tensor) -> Tensor:
        """Map (B, 3, H, W) RGB values in 0..1 to (B, H * W, bins) memberships, which sum to 1 for each pixel."""
        # tanh gives the finest resolution near gray, the color of most clothing.
        colors = self.opponents(images.permute(0, 2, 3, 1).reshape(-1, 3)).tanh()
        memberships = self.bins(colors).softmax(1)
        return memberships.reshape(-1, int(images.shape[2] * images.shape[3]), self.bins.out_features)


SoftColours = SoftColorBins  # The class name in stored pickles.


class AttentionHead(nn.Module):
    """Pools three branches over each part: a fine feature map, a coarse feature map and the image's colors.

    The input is (images, fine_map, coarse_map), at strides 1, 4 and 8.

    Args:
        num_classes: Number of training identities.
        channel_counts: Channels of the fine and the coarse map.
        map_size: (height, width) of the fine map.
        part_count: Number of attention maps.
        descriptor_dimension: Channels of each feature branch.
        dimension: Length of the embedding.
    """

    def __init__(
        self,
        num_classes: int,
        channel_counts: Sequence[int],
        map_size: tuple[int, int],
        part_count: int = 8,
        descriptor_dimension: int = 128,
        dimension: int = 512,
    ) -> None:
        super().__init__()
        # `cues` project each map, `find` turns their sum into attention logits, and `places` is the spatial prior.
        self.cues = nn.ModuleList(
            nn.Sequential(nn.Conv2d(channel_count, 32, 1), nn.BatchNorm2d(32)) for channel_count in channel_counts
        )
        self.find = nn.Sequential(nn.ReLU(), nn.Conv2d(32, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, part_count, 1))
        for parameter in self.find[-1].parameters():
            nn.init.zeros_(parameter)
        self.places = nn.Parameter(_build_stripe_prior(part_count, *map_size))
        self.describe = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(channel_count, descriptor_dimension, 1), nn.BatchNorm2d(descriptor_dimension), nn.ReLU()
            )
            for channel_count in channel_counts
        )
        self.colours = SoftColorBins()
        part_dimension = len(channel_counts) * descriptor_dimension + self.colours.bins.out_features
        self.embed = nn.Sequential(nn.Linear(part_count * part_dimension, dimension), nn.BatchNorm1d(dimension))
        self.classifier = nn.Linear(dimension, num_classes, bias=False)

    def forward(self, feature_maps: Sequence[Tensor]) -> Tensor | list[Tensor]:
        """Return the (B, dimension) embedding, or in training mode a list of it and the three centered branches.

        Each branch gets its own loss, so that it is discriminative without the others.
        """
        branches = self._compute_branches(feature_maps)
        embedding = self.embed(torch.cat(branches, 1))
        if not self.training:
            return embedding
        *feature_branches, color_branch = branches
        normalized_branches = [F.batch_norm(branch, None, None, training=True) for branch in feature_branches]
        return [embedding, *normalized_branches, color_branch - color_branch.mean(0)]

    def pool_features(self, feature_maps: Sequence[Tensor]) -> Tensor:
        """Return the concatenated branches, which are the input of the projection."""
        return torch.cat(self._compute_branches(feature_maps), 1)

    def compute_logits(self, features: Sequence[Tensor]) -> Tensor:
        """Return (B, num_classes) logits for the output of `forward` in training mode."""
        embedding, *_ = features
        return self.classifier(embedding)

    def _compute_branches(self, feature_maps: Sequence[Tensor]) -> list[Tensor]:
        images, fine_map, coarse_map = feature_maps
        project_fine, project_coarse = self.cues
        describe_fine, describe_coarse = self.describe
        merged_map = project_fine(fine_map) + F.interpolate(project_coarse(coarse_map), scale_factor=2.0)
        attention = (self.find(merged_map) + self.places).flatten(2).softmax(2)  # (B, parts, pixels)
        coarse_attention = F.avg_pool2d(attention.reshape(-1, *self.places.shape), 2).flatten(2)
        branches = (
            attention @ _flatten_pixels(describe_fine(fine_map)),
            coarse_attention @ _flatten_pixels(describe_coarse(coarse_map)),
            (attention @ self.colours(F.avg_pool2d(images, 4))).clamp(min=1e-4).sqrt(),
        )
        return [F.normalize(branch.flatten(1)) for branch in branches]


def _flatten_pixels(feature_maps: Tensor) -> Tensor:
    """Reshape (B, C, H, W) to (B, H * W, C)."""
    return feature_maps.permute(0, 2, 3, 1).flatten(1, 2)


def _build_stripe_prior(part_count: int, height: int, width: int) -> Tensor:
    """Return (part_count, height, width) logits: one Gaussian for each horizontal stripe, centered horizontally."""
    y = (torch.arange(height) + 0.5) * part_count / height - 0.5
    x = (torch.arange(width) + 0.5) * 2 / width - 1
    y_offsets = y[:, None] - torch.arange(part_count)[:, None, None]
    return (-((y_offsets / 0.6) ** 2 + (x / 0.7) ** 2) / 2).clamp(min=-9)
