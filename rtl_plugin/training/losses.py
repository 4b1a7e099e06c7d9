"""The identity loss of the RTL paper, the contrastive loss of the Siamese paper, and InfoNCE."""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..models import torchreid_imports
from .config_schema import LossSection

IGNORED_LABEL = -1


def compute_identity_loss(logits: Tensor | list[Tensor], labels: Tensor, label_smoothing: float = 0.0) -> Tensor:
    """Return the mean cross-entropy of a batch, summed over the part heads.

    Args:
        logits: (N, identity count) logits, or a list of them with one element for each part head.
        labels: (N,) class indices. Images with `IGNORED_LABEL` do not contribute.
        label_smoothing: The probability mass that is spread over all classes.
    """
    part_losses = [
        F.cross_entropy(
            part_logits.float(), labels, ignore_index=IGNORED_LABEL, reduction="sum", label_smoothing=label_smoothing
        )
        for part_logits in ([logits] if isinstance(logits, Tensor) else logits)
    ]
    return torch.stack(part_losses).sum() / (labels != IGNORED_LABEL).sum().clamp(min=1)


def compute_pair_losses(
    features: Tensor | list[Tensor], person_ids: Tensor, negative_mask: Tensor | None, config: LossSection
) -> dict[str, Tensor]:
    """Return the weighted pair losses that `config` selects, by name.

    Args:
        features: (N, ...) embeddings, or a list with one element for each branch. Branch losses are averaged.
        person_ids: (N,) identity of each embedding.
        negative_mask: See `ContrastiveLoss.forward`. The triplet loss ignores it.
        config: The `loss` section. Any name but "triplet" selects the terms of `config.contrastive`.
    """
    contrastive = config.contrastive
    losses_by_name = defaultdict(list)
    for branch in [features] if isinstance(features, Tensor) else features:
        embeddings = branch.flatten(1).float()
        if config.name == "triplet":
            loss = torchreid_imports.losses.TripletLoss(config.triplet.margin)(embeddings, person_ids)
            losses_by_name["triplet"].append(config.triplet.weight_t * loss)
            continue
        if contrastive.weight_c:
            loss = ContrastiveLoss(contrastive.margin)(embeddings, person_ids, negative_mask)
            losses_by_name["contrastive"].append(contrastive.weight_c * loss)
        if contrastive.weight_n:
            loss = InfoNceLoss(contrastive.temperature)(embeddings, person_ids, negative_mask)
            losses_by_name["infonce"].append(contrastive.weight_n * loss)
    return {name: torch.stack(losses).mean() for name, losses in losses_by_name.items()}


class ContrastiveLoss(nn.Module):
    """D²/2 for a positive pair and max(0, margin - D)²/2 for a negative pair, with D between unit vectors.

    The loss uses all pairs of the batch. It is the mean over the positive pairs plus the mean over the negative pairs.

    Args:
        margin: The Euclidean distance, at most 2, beyond which a negative pair has no loss.
    """

    def __init__(self, margin: float = 1.0) -> None:
        super().__init__()
        self.margin = margin

    def forward(self, features: Tensor, person_ids: Tensor, negative_mask: Tensor | None = None) -> Tensor:
        """Return the scalar loss.

        Args:
            features: (N, D) embeddings, which need not be normalized.
            person_ids: (N,) identity of each embedding.
            negative_mask: (N, N) mask of the pairs that are known to show different people. Other pairs with
                different ids are ignored. None treats all of them as negative.
        """
        similarity, is_positive, is_negative = _compare_pairs(features, person_ids, negative_mask)
        squared_distance = (2 - 2 * similarity).clamp(min=0)
        distance = squared_distance.clamp(min=1e-12).sqrt()  # The gradient of the square root is infinite at 0.
        positive_loss = _compute_masked_mean(squared_distance, is_positive)
        negative_loss = _compute_masked_mean((self.margin - distance).relu().square(), is_negative)
        return (positive_loss + negative_loss) / 2


class InfoNceLoss(nn.Module):
    """The cross-entropy of each positive pair against all negative pairs of its anchor, which weights hard pairs most.

    Args:
        temperature: The divisor of the cosine similarities.
    """

    def __init__(self, temperature: float = 0.1) -> None:
        super().__init__()
        self.temperature = temperature

    def forward(self, features: Tensor, person_ids: Tensor, negative_mask: Tensor | None = None) -> Tensor:
        """Return the scalar loss. The arguments are those of `ContrastiveLoss.forward`."""
        similarity, is_positive, is_negative = _compare_pairs(features, person_ids, negative_mask)
        logits = similarity / self.temperature
        negative_logsumexp = logits.masked_fill(~is_negative, -1e4).logsumexp(1, keepdim=True)
        return _compute_masked_mean(F.softplus(negative_logsumexp - logits), is_positive)


def _compare_pairs(features: Tensor, person_ids: Tensor, negative_mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """Return the (N, N) cosine similarities, mask of positive pairs and mask of negative pairs."""
    normalized = F.normalize(features.float(), dim=1)
    has_same_id = person_ids[:, None] == person_ids[None]
    is_negative = ~has_same_id if negative_mask is None else ~has_same_id & negative_mask
    return normalized @ normalized.T, has_same_id.clone().fill_diagonal_(False), is_negative


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)
