import pytest
import torch

from rtl_plugin.models.attention import SoftColorBins
from rtl_plugin.models.network import select_tap
from rtl_plugin.models.registry import build_model

GRAY = [0.5, 0.5, 0.5]
IMAGES = torch.randn(4, 3, 128, 64, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def model():
    torch.manual_seed(0)
    return build_model("rtl_resnet18_parts", 3, "contrastive", pretrained=False)


def compute_memberships(*colors):
    return SoftColorBins()(torch.tensor(colors).T[None, :, None])[0]


def compute_overlap_with_gray(color):
    gray_memberships, memberships = compute_memberships(GRAY, color)
    return gray_memberships.sqrt() @ memberships.sqrt()


def test_memberships_of_each_pixel_sum_to_one():
    memberships = compute_memberships(GRAY, [0.8, 0.2, 0.2], [0.2, 0.2, 0.8], [0.05, 0.05, 0.05])
    torch.testing.assert_close(memberships.sum(1), torch.ones(4))


def test_similar_colors_share_bins():
    assert compute_overlap_with_gray([0.51, 0.5, 0.5]) > 0.98


@pytest.mark.parametrize("color", [[0.8, 0.2, 0.2], [0.2, 0.2, 0.8], [0.05, 0.05, 0.05]])
def test_distinct_colors_use_distinct_bins(color):
    assert compute_overlap_with_gray(color) < 0.2


def test_training_mode_returns_embedding_and_branches(model):
    logits, features = model(IMAGES)
    assert logits.shape == (4, 3)
    assert [branch.shape[1] for branch in features] == [512, 1024, 1024, 1024]


@pytest.mark.parametrize(("tap", "dimension"), [("embedding", 512), ("base", 3072)])
def test_eval_mode_returns_tap_features_for_resized_input(model, tap, dimension):
    select_tap(model, tap)
    assert model.eval()(IMAGES).shape == (4, dimension)
