import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from rtl_plugin.models.heads import PartHeads, compute_stripe_means


def test_part_head_depends_only_on_its_row():
    torch.manual_seed(0)
    head = PartHeads(5).eval()
    feature_maps = torch.rand(1, 512, 7, 3)
    modified_maps = feature_maps.clone()
    modified_maps[:, :, 2] += 1
    is_changed = (head(feature_maps) != head(modified_maps)).view(7, 128).any(1)
    assert is_changed.tolist() == [row == 2 for row in range(7)]


@given(height=st.integers(1, 20), stripe_count=st.integers(1, 8))
def test_stripe_means_equal_adaptive_average_pooling(height, stripe_count):
    feature_maps = torch.arange(2.0 * 3 * height * 2).view(2, 3, height, 2).sin()
    expected = F.adaptive_avg_pool2d(feature_maps, (stripe_count, 1)).transpose(1, 2).flatten(1)
    torch.testing.assert_close(compute_stripe_means(feature_maps, stripe_count), expected)
