"""The engine that trains with pair losses."""

from typing import Any

from torch import Tensor

from ..core.errors import InputError
from .engines import ImageRTLEngine
from .losses import compute_pair_losses


class ImageSiameseEngine(ImageRTLEngine):
    """Trains any torchreid model with the pair losses of `loss.contrastive`, or of `loss.triplet` if that is selected.

    Args:
        *args: The arguments of `ImageRTLEngine`.
        negative_pairs: (P, P) mask of the pairs of training identities that are known to be different people.
            None treats all pairs as different.
        **kwargs: The keyword arguments of `ImageRTLEngine`.
    """

    requires_pairs = True

    def __init__(self, *args: Any, negative_pairs: Tensor | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._negative_pairs = negative_pairs

    def compute_loss_terms(self, outputs: Any, person_ids: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Return the pair losses of the features in `outputs` and, if `weight_x` is set, the identity loss."""
        logits, features = outputs
        loss_config = self.config.loss
        negative_mask = None
        if self._negative_pairs is not None:
            negative_mask = self._negative_pairs.to(self.device)[person_ids][:, person_ids]
        terms = compute_pair_losses(features, person_ids, negative_mask, loss_config)
        identity_weight = (loss_config.triplet if loss_config.name == "triplet" else loss_config.contrastive).weight_x
        if identity_weight:
            terms["identity"] = identity_weight * super().compute_loss_terms(logits, person_ids, labels)["identity"]
        if not any(term.requires_grad for term in terms.values()):
            raise InputError(
                "only the classifier is trainable, and a pair loss does not reach it: set weight_x, or skip this stage"
            )
        return terms
