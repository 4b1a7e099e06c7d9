import pytest
import torch

from rtl_plugin.core.errors import InputError
from rtl_plugin.models.backbones import RtlResnet18
from rtl_plugin.models.network import select_tap


@pytest.fixture
def model():
    torch.manual_seed(0)
    return RtlResnet18(3, pretrained=False)


def test_unknown_tap_gets_suggestion(model):
    with pytest.raises(InputError, match="did you mean 'embedding'"):
        select_tap(model, "embeding")


def test_batch_norm_folding_preserves_output(model):
    images = torch.randn(4, 3, 96, 48)
    model(images)  # Updates the running statistics.
    expected = model.eval()(images)
    model.fold_batch_norm()
    assert not any("running" in key for key in model.state_dict())
    torch.testing.assert_close(model(images), expected, rtol=1e-3, atol=1e-4)
