import math

import pytest
import torch

from rtl_plugin.training.losses import IGNORED_LABEL, ContrastiveLoss, InfoNceLoss, compute_identity_loss


def make_unit_vectors(*degrees):
    return torch.tensor([[math.cos(math.radians(angle)), math.sin(math.radians(angle))] for angle in degrees])


def test_contrastive_loss_equals_published_formula():
    # The positive pair has distance 1. Two of the five negative pairs have distance 2 sin 15°, and the rest exceed 1.
    loss = ContrastiveLoss()(3 * make_unit_vectors(0, 60, 30, 200), torch.tensor([0, 0, 1, 2]))
    assert loss.item() == pytest.approx(1 / 2 + 2 / 5 * (1 - 2 * math.sin(math.radians(15))) ** 2 / 2, abs=1e-5)


@pytest.mark.parametrize("loss", [ContrastiveLoss(), InfoNceLoss()])
@pytest.mark.parametrize("person_ids", [[0, 0, 1], [0, 0, 0], [0, 1, 2]])
def test_gradients_are_finite_at_zero_distance_and_without_positive_or_negative_pairs(loss, person_ids):
    features = torch.ones(3, 4, requires_grad=True)
    loss(features, torch.tensor(person_ids)).backward()
    assert features.grad.isfinite().all()


@pytest.mark.parametrize("loss", [ContrastiveLoss(), InfoNceLoss()])
def test_pairs_outside_negative_mask_have_no_loss(loss):
    features = make_unit_vectors(0, 0, 10)
    person_ids = torch.tensor([0, 0, 1])
    assert loss(features, person_ids) > 0.1
    assert loss(features, person_ids, torch.zeros(3, 3, dtype=torch.bool)) < 1e-6


def test_identity_loss_sums_parts_and_skips_ignored_labels():
    logits = torch.zeros(3, 5)
    loss = compute_identity_loss([logits] * 7, torch.tensor([0, 1, IGNORED_LABEL]))
    assert loss.item() == pytest.approx(7 * math.log(5))
    assert compute_identity_loss(logits, torch.full((3,), IGNORED_LABEL)) == 0
