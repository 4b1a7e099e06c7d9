import re

from rtl_plugin.models.weights import read_weights
from rtl_plugin.training.config import load_config


def test_typed_rate_and_epoch_count_rescale_stages(run_rtl, training_overrides, last_checkpoint):
    words = ["train.lr", "0.00001", "train.max_epoch", 1, "rtl.cosine", "false"]
    status, _, log = run_rtl("train", "--config-file", "rtl_resnet18", *training_overrides, *words)
    assert status == 0
    assert re.findall(r"^epoch \d+/\d+", log, re.MULTILINE) == ["epoch 1/1"]
    assert read_weights(last_checkpoint).training_state["optimizer"]["param_groups"][0]["lr"] == 0.00001
    assert "no effect" not in log


def test_overrides_of_both_forms_work_before_between_and_after_flags(run_rtl, training_overrides, save_directory):
    words = "model=shared -s mot_crops train.max_epoch=1 train.seed 3 --transforms lighting train.optim=SGD"
    status, _, log = run_rtl("train", *training_overrides, *words.split())
    assert status == 0, log
    config = load_config(save_directory / "config.yaml")
    assert (config.model.name, config.data.sources, config.data.transforms) == ("shared", ["mot_crops"], ["lighting"])
    assert (config.train.max_epoch, config.train.seed, config.train.optim) == (1, 3, "sgd")


def test_stray_negative_number_is_usage_error(run_rtl):
    assert "expected a flag or a config key, got '-1'" in run_rtl("train", "train.seed", 1, -1)[2]


def test_ineffective_key_is_rejected_before_any_output(run_rtl, training_overrides, save_directory):
    log = run_rtl("train", *training_overrides, "train.fixbase_epoch=1")[2]
    assert "train.fixbase_epoch would have no effect" in log
    assert not save_directory.exists()
