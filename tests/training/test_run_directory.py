import os
import shutil
import stat

import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.models.weights import read_weights
from rtl_plugin.training.config import load_config


def write_user_file(path, text="user data"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_config_file_reproduces_config_and_is_replaced_on_resuming(train_model, save_directory, last_checkpoint):
    engine = train_model("train.max_epoch 1")
    assert load_config(save_directory / "config.yaml") == engine.config
    engine = train_model("train.max_epoch 2 model.resume", last_checkpoint)
    assert load_config(save_directory / "config.yaml") == engine.config


def test_config_and_log_of_user_are_kept(train_model, save_directory):
    write_user_file(save_directory / "config.yaml")
    write_user_file(save_directory / "test.log")
    engine = train_model("train.max_epoch 1")
    assert (save_directory / "config.yaml").read_text() == "user data"
    assert (save_directory / "test.log").read_text() == "user data"
    assert load_config(save_directory / "config-2.yaml") == engine.config
    assert "mAP: " in (save_directory / "test.log-2").read_text()


def test_units_file_of_user_is_error_before_any_output(train_model, save_directory):
    path = save_directory / "model" / "units.safetensors"
    write_user_file(path)
    with pytest.raises(InputError, match=r"units.safetensors exists.*data.save_dir"):
        train_model()
    assert [path for path in save_directory.rglob("*") if path.is_file()] == [path]


def test_resuming_keeps_files_that_user_replaced_or_added(train_model, save_directory, last_checkpoint):
    train_model("train.max_epoch 1")
    for name in ("model-best.pth.tar", "model.pth.tar-3"):
        path = save_directory / "model" / name
        content = last_checkpoint.read_bytes() + b"\0"  # Still a readable checkpoint of this package.
        path.write_bytes(content)
        with pytest.raises(InputError, match=name):
            train_model("model.resume", last_checkpoint)
        assert path.read_bytes() == content
        path.unlink()


def test_run_without_checksums_resumes_in_place(train_model, save_directory, last_checkpoint):
    """Version 0.1.0 recorded no checksums."""
    train_model("train.max_epoch 1")
    shutil.rmtree(save_directory / ".rtl")
    write_user_file(save_directory / "model" / "model.pth.tar-4")
    with pytest.raises(InputError, match=r"model.pth.tar-4 exists"):
        train_model("model.resume", last_checkpoint)
    (save_directory / "model" / "model.pth.tar-4").unlink()
    train_model("model.resume", last_checkpoint)
    assert read_weights(last_checkpoint).training_state["epoch"] == 4


def test_copied_run_resumes_in_place(train_model, save_directory, tmp_path):
    train_model("train.max_epoch 1")
    copy_directory = shutil.copytree(save_directory, tmp_path / "copy", copy_function=shutil.copyfile)
    checkpoint_path = copy_directory / "model" / "model-last.pth.tar"
    with pytest.raises(InputError, match="holds an earlier run"):
        train_model("model.resume", checkpoint_path)  # Its `data.save_dir` is the original run.
    train_model("train.max_epoch 2 model.resume", checkpoint_path, "data.save_dir", copy_directory)
    assert read_weights(checkpoint_path).training_state["epoch"] == 2


@pytest.mark.skipif(os.name == "nt", reason="Windows has no umask")
def test_file_modes_follow_umask(train_model, last_checkpoint):
    original_umask = os.umask(0o027)
    try:
        train_model("rtl.epochs [1,0,0,0]")
    finally:
        os.umask(original_umask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in last_checkpoint.parent.iterdir()} == {0o640}
