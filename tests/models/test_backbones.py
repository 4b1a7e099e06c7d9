import pytest
import torch
from torchvision import models

from rtl_plugin.models import ResidualUnit
from rtl_plugin.models.backbones import RtlVgg16, build_siamese_googlenet
from rtl_plugin.models.network import select_tap
from rtl_plugin.models.registry import build_model

IMAGE = torch.randn(1, 3, 128, 64, generator=torch.Generator().manual_seed(1))


@pytest.fixture(scope="module")
def vgg():
    return RtlVgg16(5, pretrained=False).eval().requires_grad_(False)


def test_vgg_has_units_of_paper(vgg):
    units = [module for module in vgg.modules() if isinstance(module, ResidualUnit)]
    assert [unit.rectify for unit in units] == [True] * 10
    assert round(sum(weight.numel() for unit in units for weight in unit.parameters()) / 1e6, 2) == 2.17


@pytest.mark.parametrize(("tap", "map_size"), [("pool4", (16, 8)), ("pool5", (7, 3))])
def test_vgg_feature_map_has_size_of_paper(vgg, tap, map_size):
    select_tap(vgg, tap)
    assert vgg.compute_feature_maps(IMAGE).shape == (1, 512, *map_size)


@pytest.mark.parametrize(("tap", "dimension"), [("pool4", 7 * 512), ("pool5", 7 * 512), ("fc7", 7 * 128)])
def test_vgg_tap_selects_dimension(vgg, tap, dimension):
    select_tap(vgg, tap)
    assert vgg(IMAGE).shape == (1, dimension)


def test_small_vgg_has_seven_rows_at_half_size():
    model = build_model("rtl_vgg16_small", 5, pretrained=False).eval().requires_grad_(False)
    assert model.input_size == (64, 32)
    assert model.compute_feature_maps(IMAGE).shape == (1, 512, 7, 3)
    assert model(IMAGE).shape == (1, 7 * 128)


def test_reloaded_googlenet_equals_torchvision_with_transform_input(tmp_path):
    torch.manual_seed(0)
    reference = models.googlenet(aux_logits=False, init_weights=False, transform_input=True).eval()
    reference.fc = torch.nn.Identity()
    for weight in reference.parameters():
        if weight.ndim == 4:
            torch.nn.init.kaiming_normal_(weight)  # With vanishing activations, any input transform would pass.
    torch.save(reference.state_dict(), tmp_path / "googlenet.pth")
    model = build_siamese_googlenet(3, pretrained=False).eval()
    model.load_state_dict(build_siamese_googlenet(3, pretrained=tmp_path / "googlenet.pth").state_dict())
    torch.testing.assert_close(model(IMAGE), reference(IMAGE), rtol=1e-3, atol=1e-3)
