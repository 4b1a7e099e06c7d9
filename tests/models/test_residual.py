import copy
import pickle

import pytest
import torch
from torch import nn
from torchvision.models import mobilenet_v2, resnet18

from rtl_plugin.core.errors import InputError
from rtl_plugin.models import add_residual_units
from rtl_plugin.models.residual import get_weight_groups, has_units

IMAGES = torch.randn(2, 3, 64, 32, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize(
    ("build_network", "layer_names"),
    [
        (resnet18, ["conv1", "layer1", "layer2.0", "layer3.1.bn2"]),  # Signed and rectified outputs.
        (mobilenet_v2, ["features.3", "features.18"]),
    ],
)
def test_new_units_preserve_output_and_weight_names(build_network, layer_names):
    model = build_network().eval()
    expected_output = model(IMAGES)
    expected_keys = set(model.state_dict())
    add_residual_units(model, layer_names)
    assert all(has_units(model.get_submodule(name)) for name in layer_names)
    assert list(get_weight_groups(model).values()).count("units") == 6 * len(layer_names)
    assert torch.equal(model(IMAGES), expected_output)
    assert {key for key, group in get_weight_groups(model).items() if group != "units"} == expected_keys


@pytest.mark.parametrize("layer_name", ["layer1", "layer2.0"])
@pytest.mark.parametrize("copy_model", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copy_runs_its_own_units(layer_name, copy_model):
    model = add_residual_units(resnet18(), [layer_name]).eval()
    original_output = model(IMAGES)
    copied_model = copy_model(model)
    nn.init.ones_(copied_model.get_submodule(layer_name).rtl_unit.expand.bias)
    assert torch.equal(model(IMAGES), original_output)
    assert not torch.allclose(copied_model(IMAGES), original_output)


def test_insertion_preserves_modes_and_statistics():
    model = resnet18()
    model.bn1.eval()
    add_residual_units(model, ["layer1"])
    assert model.training
    assert not model.bn1.training
    assert model.layer1[0].bn1.num_batches_tracked == 0


@pytest.mark.parametrize(
    ("layer_name", "message"), [("layer9", "did you mean"), ("fc", "feature map"), ("layer1.0.relu", "run once")]
)
def test_unsuitable_layer_is_rejected_before_any_insertion(layer_name, message):
    model = resnet18()
    with pytest.raises(InputError, match=message):
        add_residual_units(model, ["layer2", layer_name])
    assert not has_units(model)
