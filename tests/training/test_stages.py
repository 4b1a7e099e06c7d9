import pytest
import torch

from rtl_plugin import load_embedder
from rtl_plugin.models.registry import build_model
from rtl_plugin.models.residual import get_weight_groups, has_units
from rtl_plugin.training.config import load_config
from rtl_plugin.training.runner import build_datamanager, build_engine, run_engine
from rtl_plugin.training.stages import plan_stages


@pytest.mark.parametrize(
    "text",
    [
        "model.name rtl_vgg16 train.optim sgd train.batch_size 2 train.steps_per_epoch 1",
        "model.name rtl_osnet_x0_25 data.height 64 data.width 32",
        "model.name rtl_resnet18 loss.name contrastive",
    ],
)
def test_each_stage_changes_exactly_its_weight_groups(training_overrides, monkeypatch, text):
    config = load_config(None, [*training_overrides, *text.split(), "rtl.epochs", "[1,1,1,1]"])
    datamanager = build_datamanager(config)
    model = build_model(config.model.name, datamanager.num_train_pids, pretrained=False)
    groups = get_weight_groups(model)
    engine = build_engine(config, datamanager, model)
    train_epoch = engine.train
    changed_groups = []

    def train_and_record_changes(*args):
        before = {key: value.clone() for key, value in model.state_dict().items()}
        train_epoch(*args)
        changed_groups.append(
            {groups[key] for key, value in model.state_dict().items() if not value.equal(before[key])}
        )

    monkeypatch.setattr(engine, "train", train_and_record_changes)
    run_engine(engine, config, evaluate=False, save_checkpoints=False)
    assert changed_groups == [{"head"}, {"units"}, {"head", "units"}, {"head", "units", "base"}]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", [(1, 2, 0.01), (4, 10, 0.01)]),
        ("rtl.epochs [1,0,0,3]", [(1, 1, 0.01), (4, 3, 0.01)]),
        ("rtl.epochs [1,1,2,2] rtl.lr [0.4,0.3,0.2,0.02]", [(1, 1, 0.4), (4, 5, 0.2)]),
        ("rtl.epochs [1,0,0,5] rtl.lr [0.4,0.3,0.2,0.05]", [(1, 1, 0.4), (4, 5, 0.05)]),
        ("rtl.staged false", []),
    ],
)
def test_baseline_fine_tunes_for_epochs_and_at_rate_of_unit_stages(training_overrides, text, expected):
    config = load_config(None, ["model.units", "false", *text.split()])
    stages = plan_stages(build_model("tiny", 2, units=False), config, max_epoch=12, learning_rate=0.01)
    assert [(stage.number, len(stage.epochs), stage.learning_rate) for stage in stages] == expected


def test_baseline_has_no_units_and_accepts_new_units(train_model, last_checkpoint, tmp_path):
    baseline = train_model("model.units false")
    assert not has_units(baseline.model)
    assert [(stage.number, len(stage.epochs)) for stage in baseline.stages] == [(1, 1), (4, 3)]
    assert baseline.get_current_lr() == 0.01
    assert load_embedder(last_checkpoint).fingerprint == load_embedder(baseline.model).fingerprint
    adapted = train_model("rtl.epochs [0,1,0,0] model.load_weights", last_checkpoint, "data.save_dir", tmp_path / "new")
    assert torch.equal(adapted.model.base.conv.weight, baseline.model.base.conv.weight)
    assert adapted.model.base.relu.rtl_unit.expand.weight.any()


@pytest.mark.parametrize("text", ["", "rtl.cosine true"])
def test_extended_run_continues_in_its_last_stage(train_model, last_checkpoint, caplog, text):
    train_model(f"train.max_epoch 6 {text}")
    with caplog.at_level("INFO", "rtl_plugin"):
        engine = train_model(f"train.max_epoch 12 {text} model.resume", last_checkpoint)
    titles = [message.partition(":")[0] for message in caplog.messages if "/12" in message]
    assert titles == [f"epoch {epoch}/12, stage 4" for epoch in range(7, 13)]
    assert engine.get_current_lr() <= 0.001
