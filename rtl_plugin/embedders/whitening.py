"""A closed-form fit of a network's last layer that minimizes the weight of within-identity variation.

A projection that is trained on a few hundred identities keeps only the few directions that separate them. Whitening
the pooled features by their within-identity covariance keeps the others too, and does better on unseen identities.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..core.errors import InputError
from ..models.attention import AttentionHead
from ..models.heads import StripeHead
from ..models.info import ModelInfo
from .torch_model import TorchEmbedder

WHITENING_CROP_COUNT = 4000
SHRINKAGE = 1.0  # The multiple of the mean variance that is added to the diagonal of the within-identity covariance.
VARIANCE_EXPONENT = 0.125  # Each new direction is divided by this power of its variance, so that none dominates.
MIN_AMPLIFIED_VARIANCE = 0.1  # Amplifying a direction with less variance would amplify only int8 quantization noise.


def is_whitenable(model: nn.Module) -> bool:
    """Return whether the head of `model` ends in a linear projection."""
    head = getattr(model, "head", None)
    return isinstance(head, StripeHead | AttentionHead) and isinstance(head.embed, nn.Sequential)


def check_whitenable(model: nn.Module, info: ModelInfo) -> None:
    """Raise `InputError` unless the features at `info.tap` pass through a projection that can be refitted."""
    if not is_whitenable(model):
        raise InputError("only a model that ends in a projection, as the ResNets and timm models do, can be whitened")
    if info.tap == "base":
        raise InputError("whitening would have no effect at the tap 'base', which precedes the projection")


def whiten_head(
    model: Any, info: ModelInfo, crops: np.ndarray, person_ids: np.ndarray, replace_projection: bool = True
) -> None:
    """Fold the batch normalization of `model`, and refit the projection of its head, in place.

    Args:
        model: A network for which `is_whitenable` holds.
        info: Its input format.
        crops: (N, *info.size, 3) BGR uint8 crops.
        person_ids: (N,) integer identity of each crop.
        replace_projection: Fit a new projection from the pooled features, which needs thousands of crops. With
            False, whiten the output of the existing projection.

    Raises:
        InputError: The model cannot be whitened, or the crops lack several identities or repeated identities.
    """
    check_whitenable(model, info)
    if not 1 < len(np.unique(person_ids)) < len(person_ids):
        raise InputError("whitening needs several identities, and several images of each")
    model.fold_batch_norm()
    projection = model.head.embed[0]
    embedder = TorchEmbedder(model, replace(info, tap="base" if replace_projection else "embedding"))
    features = torch.from_numpy(embedder.compute_batched_features(crops))
    exponent = VARIANCE_EXPONENT if replace_projection else 0.0
    weight = fit_whitening(features.double(), torch.from_numpy(person_ids), projection.out_features, exponent).float()
    bias = -weight @ features.mean(0)
    if not replace_projection:
        bias = weight @ projection.bias.cpu() + bias
        weight = weight @ projection.weight.cpu()
    projection.load_state_dict({"weight": weight, "bias": bias})


def fit_whitening(features: Tensor, person_ids: Tensor, dimension: int, variance_exponent: float = 0.0) -> Tensor:
    """Fit the projection that whitens the within-identity covariance and then keeps the principal components.

    Args:
        features: (N, D) features.
        person_ids: (N,) integer identity of each row.
        dimension: Number of components to keep.
        variance_exponent: Each component is divided by this power of its variance relative to the largest.

    Returns:
        The (dimension, D) projection matrix.
    """
    _, identity_indices, image_counts = person_ids.unique(return_inverse=True, return_counts=True)
    identity_sums = features.new_zeros(len(image_counts), features.shape[1]).index_add_(0, identity_indices, features)
    identity_means = identity_sums / image_counts[:, None]
    covariance = (features - identity_means[identity_indices]).T.cov()
    cholesky_factor = torch.linalg.cholesky(
        covariance + SHRINKAGE * covariance.diag().mean() * torch.eye(len(covariance))
    )
    whitened_features = torch.linalg.solve_triangular(cholesky_factor, features.T, upper=False)
    variances, components = torch.linalg.eigh(whitened_features.cov())  # In ascending order of variance.
    relative_variances = torch.where(variances > MIN_AMPLIFIED_VARIANCE, variances / variances[-1], 1)
    principal_components = (components / relative_variances**variance_exponent)[:, -dimension:]
    return torch.linalg.solve_triangular(cholesky_factor.T, principal_components, upper=True).T.contiguous()
