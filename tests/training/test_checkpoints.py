import pytest
import torch

from rtl_plugin import load_embedder
from rtl_plugin.core.errors import InputError
from rtl_plugin.models import torchreid_imports
from rtl_plugin.models.weights import read_weights
from rtl_plugin.training import engines
from rtl_plugin.training.config_schema import PLUGIN_TRANSFORMS, TORCHREID_TRANSFORMS
from rtl_plugin.training.datasets import CropSetDataset

ALL_TRANSFORMS = f"[{','.join(TORCHREID_TRANSFORMS + PLUGIN_TRANSFORMS)}]"


def read_model_file(save_directory, name):
    return read_weights(save_directory / "model" / name)


def get_saved_rate(path):
    return read_weights(path).training_state["optimizer"]["param_groups"][0]["lr"]


@pytest.mark.parametrize(
    "text",
    [
        "rtl.epochs [2,1,1,1] rtl.cosine true train.staged_lr true data.validation_fraction 0.2",
        f"rtl.epochs [1,1,1,2] loss.name contrastive data.transforms {ALL_TRANSFORMS}",
        "rtl.staged false train.max_epoch 5 train.optim sgd train.lr_scheduler multi_step train.stepsize [2,3]",
    ],
)
def test_resuming_is_exact(train_model, save_directory, tmp_path, assert_equal_weights, text):
    train_model(f"{text} train.save_freq 1")
    expected = read_model_file(save_directory, "model.pth.tar-5").tensors
    for epoch in (1, 4, 5):
        resumed_directory = tmp_path / f"from-{epoch}"
        checkpoint_path = save_directory / "model" / f"model.pth.tar-{epoch}"
        train_model(text, "model.resume", checkpoint_path, "data.save_dir", resumed_directory)
        assert_equal_weights(read_model_file(resumed_directory, "model.pth.tar-5").tensors, expected)


def test_resumed_run_uses_new_rate_and_length(train_model, last_checkpoint):
    train_model("rtl.staged false train.lr_scheduler cosine train.max_epoch 2")
    train_model("rtl.staged false train.lr_scheduler cosine train.max_epoch 4 model.resume", last_checkpoint)
    assert get_saved_rate(last_checkpoint) == pytest.approx(0)  # The saved schedule would be back at its maximum.
    train_model("rtl.staged false train.max_epoch 5 train.lr 0.5 model.resume", last_checkpoint)
    assert get_saved_rate(last_checkpoint) == 0.5


def test_resuming_rejects_other_validation_split_or_optimizer(train_model, last_checkpoint):
    train_model("train.max_epoch 1")
    with pytest.raises(InputError, match=r"was trained with data.validation_fraction 0.0"):
        train_model("data.validation_fraction 0.2 model.resume", last_checkpoint)
    with pytest.raises(InputError, match="trained with another optimizer"):
        train_model("train.optim sgd model.resume", last_checkpoint)


def test_run_writes_periodic_best_last_and_units_files(train_model, save_directory, last_checkpoint):
    engine = train_model("rtl.epochs [2,1,1,0] test.eval_freq 2")
    model_directory = save_directory / "model"
    names = {"model.pth.tar-2", "model.pth.tar-4", "model-best.pth.tar", "model-last.pth.tar", "units.safetensors"}
    assert {path.name for path in model_directory.iterdir()} == names
    assert list(save_directory.glob("events.out.tfevents.*"))
    scores = [torch.load(model_directory / f"model.pth.tar-{epoch}", weights_only=True)["mAP"] for epoch in (2, 4)]
    assert read_model_file(save_directory, "model-best.pth.tar").training_state["mAP"] == max(scores)
    assert load_embedder(last_checkpoint).fingerprint == load_embedder(engine.model).fingerprint


@pytest.fixture
def fake_scores(monkeypatch):
    """Replace evaluation: the validation split peaks at epoch 1, the source at 2, and the unseen target at 3."""
    peak_epochs = {"validation": 1, "mot_crops": 2, "unseen": 3}
    peak_values = {"validation": 0.3, "mot_crops": 0.4, "unseen": 0.9}

    def evaluate_datasets(datamanager, loaders, compute_features, options, save_directory, title):
        epoch = int(title.removeprefix("Epoch "))
        return {name: {"mAP": peak_values[name] if epoch == peak_epochs[name] else 0.1, "rank1": 0} for name in loaders}

    monkeypatch.setattr(engines, "evaluate_datasets", evaluate_datasets)
    monkeypatch.setitem(torchreid_imports.DATASET_REGISTRY, "unseen", CropSetDataset)


@pytest.mark.parametrize(
    ("text", "expected_epoch", "message"),
    [
        ("data.targets [mot_crops,unseen] data.validation_fraction 0.2", 1, "selected on the validation split (30.0%"),
        ("data.targets [mot_crops,unseen]", 2, "selected on the test split of mot_crops. Set data.validation_fraction"),
        ("data.targets [unseen]", 4, "the last evaluated one: targets that are not sources do not select it"),
    ],
)
def test_best_checkpoint_ignores_unseen_targets_and_survives_resuming(
    train_model, fake_scores, save_directory, last_checkpoint, caplog, text, expected_epoch, message
):
    text += " test.eval_freq 1 rtl.staged false"
    train_model(text, "train.max_epoch", 2)
    with caplog.at_level("INFO", "rtl_plugin"):
        train_model(text, "model.resume", last_checkpoint)
    assert read_model_file(save_directory, "model-best.pth.tar").training_state["epoch"] == expected_epoch
    assert f"model-best.pth.tar holds epoch {expected_epoch}, {message}" in caplog.text


def test_units_file_keeps_and_names_last_epoch_before_stage_4(
    train_model, save_directory, assert_equal_weights, caplog
):
    with caplog.at_level("INFO", "rtl_plugin"):
        train_model("rtl.epochs [1,1,0,1] train.save_freq 1")
    units = read_model_file(save_directory, "units.safetensors")
    checkpoint = read_model_file(save_directory, "model.pth.tar-2")
    assert_equal_weights(units.tensors, {key: checkpoint.tensors[key] for key in units.tensors})
    expected_map = train_model("test.evaluate true model.load_weights", checkpoint.path).scores["mot_crops"]["mAP"]
    assert (units.metadata["epoch"], units.metadata["mAP"]) == (2, expected_map)
    assert f"units.safetensors holds epoch 2 ({expected_map:.1%} test mAP), the last before the base" in caplog.text


def test_units_trained_on_loaded_checkpoint_are_saved_also_after_resuming(train_model, last_checkpoint, tmp_path):
    train_model("rtl.epochs [0,0,0,1]")
    model_directory = tmp_path / "site" / "model"
    train_model("rtl.epochs [0,1,0,0] model.load_weights", last_checkpoint, "data.save_dir", tmp_path / "site")
    resume_words = ("model.resume", model_directory / "model-last.pth.tar", "data.save_dir", tmp_path / "site")
    engine = train_model("rtl.epochs [0,1,1,0]", *resume_words)
    assert load_embedder(model_directory / "units.safetensors").fingerprint == load_embedder(engine.model).fingerprint


def test_interrupted_save_leaves_resumable_checkpoint(train_model, last_checkpoint, monkeypatch):
    save = torch.save

    def interrupt_third_save(state, file):
        if state["epoch"] == 3:
            file.write(b"truncated checkpoint")
            raise KeyboardInterrupt
        save(state, file)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(torch, "save", interrupt_third_save)
        train_model()
    assert read_weights(last_checkpoint).training_state["epoch"] == 2
    with pytest.raises(InputError, match="holds an earlier run"):
        train_model()
    train_model("model.resume", last_checkpoint)
    assert read_weights(last_checkpoint).training_state["epoch"] == 4


def test_failed_write_raises_os_error_and_leaves_resumable_checkpoint(train_model, last_checkpoint, limit_file_size):
    train_model("train.max_epoch 2")
    with limit_file_size(last_checkpoint.stat().st_size // 2), pytest.raises(OSError, match="File too large"):
        train_model("model.resume", last_checkpoint)
    assert read_weights(last_checkpoint).training_state["epoch"] == 2
    train_model("model.resume", last_checkpoint)
    assert read_weights(last_checkpoint).training_state["epoch"] == 4
