import json

import pytest

from rtl_plugin.models.weights import read_weights

SCRIPT_SOURCE = """
import json
import sys
import torchreid
from torchreid.utils import check_isfile, load_pretrained_weights
from yacs.config import CfgNode

def get_default_config():
    script_keys = {"my_key": 0.5, "my_list": [1], "my_name": "", "my_optional": None}
    return CfgNode({**script_keys, "data": {"save_dir": "log"}, "model": {"name": "resnet50"}})

def build_datamanager(cfg):
    size = {"height": cfg.data.height, "width": cfg.data.width}
    return torchreid.data.ImageDataManager(cfg.data.root, cfg.data.sources, workers=0, batch_size_train=8, **size)

def build_engine(cfg, datamanager, model, optimizer, scheduler):
    sys.exit(json.dumps(cfg))

def main():
    cfg = get_default_config()
    words = sys.argv[1:]
    if words[0] == "--config-file":
        cfg.merge_from_file(words[1])
        words = words[2:]
    cfg.merge_from_list(words)
    datamanager = build_datamanager(cfg)
    model = torchreid.models.build_model(cfg.model.name, datamanager.num_train_pids, cfg.loss.name, False)
    if cfg.model.load_weights and check_isfile(cfg.model.load_weights):
        load_pretrained_weights(model, cfg.model.load_weights)
    optimizer = torchreid.optim.build_optimizer(
        model, lr=cfg.train.lr, staged_lr=cfg.train.staged_lr, new_layers=cfg.train.new_layers
    )
    engine = build_engine(cfg, datamanager, model, optimizer, None)
    engine.run(save_dir=cfg.data.save_dir, max_epoch=cfg.train.max_epoch, test_only=cfg.test.evaluate)
    print(engine.info.size, engine.info.tap)
"""


@pytest.fixture
def script_path(tmp_path):
    path = tmp_path / "main.py"
    path.write_text(SCRIPT_SOURCE)
    return path


@pytest.fixture
def run_script(run_rtl, script_path, training_overrides):
    """`run_script("KEY VALUE ...", KEY, VALUE)` returns the status, output and log of `rtl run`."""
    return lambda text="", *words: run_rtl("run", script_path, *training_overrides, *text.split(), *words)


def test_script_trains_in_stages_with_contrastive_loss_and_prints_scores(run_script, save_directory):
    status, output, log = run_script("loss=contrastive rtl.epochs [1,1,0,0]")
    assert status == 0
    assert "epoch 2/2, stage 2" in log
    assert "Rank-1  : " in output
    assert read_weights(save_directory / "model" / "units.safetensors").metadata["name"] == "tiny"


def test_head_and_units_get_full_rate_under_staged_lr(run_script, last_checkpoint):
    run_script("train.staged_lr True train.max_epoch 1")
    groups = read_weights(last_checkpoint).training_state["optimizer"]["param_groups"]
    assert [group["lr"] for group in groups] == [0.001, 0.01]
    assert len(groups[0]["params"]) == 4  # The weight and bias of the convolution and the batch norm of the base.


def test_script_engine_gets_converted_values_and_unread_keys_are_named(
    run_rtl, script_path, training_overrides, tmp_path
):
    config_path = tmp_path / "config.yaml"
    config_path.write_text("test:\nmy_name: 008\nmy_list: [0.5, 2]\ntrain:\n  optim: SGD\n  staged_lr: no\n")
    words = ["model=osnet_x0_25", "model.tap", "base", "my_key", "1", "my_optional=3", "data.type", "video"]
    status, _, log = run_rtl("run", script_path, "--config-file", config_path, *training_overrides, *words)
    cfg = json.loads(status)
    assert repr([cfg["my_key"], cfg["my_name"], cfg["my_list"], cfg["my_optional"]]) == "[1.0, '008', [0.5, 2], 3]"
    assert (cfg["train"]["optim"], cfg["train"]["staged_lr"], cfg["data"]["type"]) == ("sgd", False, "video")
    assert "model.tap, train.steps_per_epoch have no effect" in log


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model.load_weights missing.pth", "no weights file"),
        ("my_kye 1", "did you mean 'my_key'"),
        ("my_key high", "my_key cannot be 'high'"),
    ],
)
def test_invalid_override_is_named(run_script, text, message):
    assert message in run_script(text)[2]


def test_script_does_not_overwrite_run(run_script, last_checkpoint):
    assert run_script("model.units false train.max_epoch 2")[0] == 0
    content = last_checkpoint.read_bytes()
    assert not read_weights(last_checkpoint).has_units
    assert "holds an earlier run" in run_script()[2]
    assert last_checkpoint.read_bytes() == content


def test_script_does_not_replace_file_of_user(run_script, save_directory):
    for path in (save_directory / "model" / "units.safetensors", save_directory / "visrank_mot_crops" / "notes.txt"):
        path.parent.mkdir(parents=True)
        path.touch()
    assert "units.safetensors exists" in run_script()[2]
    assert "visrank_mot_crops exists" in run_script("model osnet_x0_25 test.evaluate true test.visrank true")[2]


def test_evaluation_uses_recorded_size_and_tap(train_model, run_rtl, script_path, crop_root, last_checkpoint, tmp_path):
    train_model("data.height 48 model.tap base train.max_epoch 1")
    words = ["model=tiny", "test.evaluate=true", "data.root", crop_root, "data.save_dir", tmp_path / "evaluation"]
    assert run_rtl("run", script_path, *words, "model.load_weights", last_checkpoint)[1].endswith("(48, 16) base\n")
