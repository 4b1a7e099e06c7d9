import pytest
import torch

from rtl_plugin.core.errors import InputError
from rtl_plugin.models import torchreid_imports
from rtl_plugin.models.registry import build_model
from rtl_plugin.models.residual import get_weight_groups
from rtl_plugin.training.optimizers import build_optimizer, restore_optimizer_state


@pytest.fixture
def model(training_overrides):
    return build_model("tiny", 3)


def test_staged_rate_applies_only_to_base(model):
    optimizer = build_optimizer(torch.nn.DataParallel(model), lr=1, staged_lr=True, new_layers=["classifier"])
    rates = {parameter: group["lr"] for group in optimizer.param_groups for parameter in group["params"]}
    groups = get_weight_groups(model)
    rates_by_group = {(groups[name], rates[parameter]) for name, parameter in model.named_parameters()}
    assert rates_by_group == {("base", 0.1), ("units", 1), ("head", 1)}


def test_staged_groups_of_torchreid_model_equal_torchreid_groups():
    model = build_model("osnet_x0_25", 3, pretrained=False)
    actual, expected = (
        [list(map(id, group["params"])) for group in build(model, staged_lr=True, new_layers="classifier").param_groups]
        for build in (build_optimizer, torchreid_imports.optim.build_optimizer)
    )
    assert actual == expected


def test_unknown_new_layer_is_named(model):
    with pytest.raises(InputError, match=r"train.new_layers.*did you mean 'head'"):
        build_optimizer(model, staged_lr=True, new_layers=["haed"])


def test_adamw_keeps_weight_decay_and_staged_rates(train_model):
    optimizer = train_model(
        "train.optim adamw train.weight_decay 0.05 train.staged_lr true train.max_epoch 1"
    ).optimizer
    assert type(optimizer) is torch.optim.AdamW
    assert [(group["lr"], group["weight_decay"]) for group in optimizer.param_groups] == [(0.001, 0.05), (0.01, 0.05)]


@pytest.mark.parametrize("saved_new_layer", ["head", "classifier"], ids=["rtl train 0.1.0", "rtl run 0.1.0"])
def test_state_of_earlier_parameter_groups_is_restored_to_same_parameters(model, saved_new_layer):
    saved = torchreid_imports.optim.build_optimizer(model, staged_lr=True, new_layers=saved_new_layer)
    for index, parameter in enumerate(model.parameters()):
        parameter.grad = torch.full_like(parameter, index)
    saved.step()
    optimizer = build_optimizer(model, staged_lr=True)
    restore_optimizer_state(optimizer, saved.state_dict(), model, ["classifier"])
    for parameter in model.parameters():
        assert torch.equal(optimizer.state[parameter]["exp_avg"], saved.state[parameter]["exp_avg"])
