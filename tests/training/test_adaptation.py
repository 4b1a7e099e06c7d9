from contextlib import contextmanager

import pytest
import torch

from rtl_plugin import load_embedder
from rtl_plugin.cli.demo_scene import write_scene
from rtl_plugin.core.errors import InputError
from rtl_plugin.embedders.spec import BUNDLED_PATH
from rtl_plugin.models.residual import get_weight_groups
from rtl_plugin.training import adaptation
from rtl_plugin.training.distributed import select_device


@pytest.fixture(scope="module")
def unlabeled_sequence(tmp_path_factory):
    directory = tmp_path_factory.mktemp("adapt") / "scene"
    write_scene(directory, seconds=5, person_count=16)
    (directory / "gt" / "gt.txt").unlink()
    return directory


@pytest.mark.parametrize("adapted_map", [100.0, 0.0])
def test_only_head_trains_and_better_model_is_written(
    run_rtl, unlabeled_sequence, tmp_path, monkeypatch, adapted_map, device
):
    train_on_tracklets = adaptation.train_on_tracklets
    measure_tracklet_map = adaptation.measure_tracklet_map
    changed_groups = set()
    measured_maps = []

    def record_changed_groups(model, *arguments):
        initial_state = {key: value.clone() for key, value in model.state_dict().items()}
        train_on_tracklets(model, *arguments)
        groups = get_weight_groups(model)
        changed_groups.update(
            groups[key] for key, value in model.state_dict().items() if not initial_state[key].equal(value.cpu())
        )

    def override_adapted_map(*arguments):
        measured_maps.append(measure_tracklet_map(*arguments))
        return measured_maps[0] if len(measured_maps) == 1 else adapted_map

    monkeypatch.setattr(adaptation, "train_on_tracklets", record_changed_groups)
    monkeypatch.setattr(adaptation, "measure_tracklet_map", override_adapted_map)
    output_path = tmp_path / "adapted.onnx"
    flags = [
        "--out",
        output_path,
        "--device",
        device,
        "--set",
        "train.max_epoch",
        1,
        "--set",
        "train.steps_per_epoch",
        2,
    ]
    exit_code, output, log = run_rtl("adapt", unlabeled_sequence, *flags)
    assert exit_code == 0, log
    assert changed_groups == {"head"}
    assert min(measured_maps) > 50
    assert (output_path.read_bytes() == BUNDLED_PATH.read_bytes()) == (adapted_map == 0)
    assert ("original" in output) == (adapted_map == 0)
    assert load_embedder(output_path).info == load_embedder().info

    # The overrides are validated after the output path, so this error shows that a rerun may replace the file.
    rerun_arguments = ["adapt", unlabeled_sequence, "--out", output_path, "--set", "data.height", 64]
    assert "would have no effect" in run_rtl(*rerun_arguments)[2]
    output_path.write_bytes(b"edited")
    assert "was modified" in run_rtl(*rerun_arguments)[2]


def test_tap_before_head_trains_units(train_model, run_rtl, unlabeled_sequence, tmp_path, monkeypatch):
    train_model("train.max_epoch 1")
    stage_epochs = []
    monkeypatch.setattr(adaptation, "run_engine", lambda _, config, **options: stage_epochs.append(config.rtl.epochs))
    spec = f"{tmp_path}/run/model/model-last.pth.tar@base"
    exit_code, _, log = run_rtl("adapt", unlabeled_sequence, "--out", tmp_path / "a.onnx", "--embedder", spec)
    assert exit_code == 0, log
    assert stage_epochs == [[0, 0, 4, 0]]


def test_too_few_tracklets_are_rejected(run_rtl, scene, tmp_path):
    assert "use a longer recording" in run_rtl("adapt", scene, "--out", tmp_path / "a.onnx", "--duration", 0.5)[2]
    assert not (tmp_path / "a.onnx").exists()


def test_output_equal_to_embedder_is_rejected(run_rtl, scene, tmp_path):
    path = tmp_path / "a.onnx"
    assert "other than the embedder" in run_rtl("adapt", scene, "--out", path, "--embedder", path)[2]


def test_user_file_is_not_replaced(run_rtl, scene, tmp_path):
    path = tmp_path / "a.onnx"
    path.write_bytes(b"user model")
    assert "is not a recorded output" in run_rtl("adapt", scene, "--out", path)[2]
    assert path.read_bytes() == b"user model"


def test_training_uses_requested_gpu(run_rtl, unlabeled_sequence, tmp_path, monkeypatch):
    device_indices = [0]

    @contextmanager
    def set_cuda_device(device):
        device_indices.append(device.index)
        yield

    def report_device(model, info, tracklets, work_directory, use_gpu, overrides):
        raise InputError(f"training on {select_device(use_gpu)}")

    monkeypatch.setattr(adaptation, "parse_device", torch.device)
    monkeypatch.setattr(torch.cuda, "device", set_cuda_device)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: device_indices[-1])
    monkeypatch.setattr(adaptation, "train_on_tracklets", report_device)
    log = run_rtl("adapt", unlabeled_sequence, "--out", tmp_path / "a.onnx", "--device", "cuda:1")[2]
    assert "training on cuda:1" in log


@pytest.mark.parametrize("key", ["data.height", "train.fixbase_epoch"])
def test_override_without_effect_is_rejected(run_rtl, scene, tmp_path, key):
    assert f"{key} would have no effect" in run_rtl("adapt", scene, "--out", tmp_path / "a.onnx", "--set", key, 64)[2]
