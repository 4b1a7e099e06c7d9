import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from rtl_plugin import load_embedder
from rtl_plugin.embedders.restore import restore_from_onnx
from rtl_plugin.io.sequences import MotSequence
from rtl_plugin.models import add_residual_units
from rtl_plugin.models.heads import StripeHead
from rtl_plugin.models.network import ReidNetwork
from rtl_plugin.models.registry import add_model, build_model
from rtl_plugin.models.weights import describe_base, read_weights, save_units
from rtl_plugin.training import exporting

CROPS = np.random.default_rng(0).integers(0, 256, (4, 32, 16, 3), np.uint8)
MODEL_NAME = "export_test_network"


def build_network(num_classes, **_):
    base = add_residual_units(nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.ReLU()), ["1"])
    return ReidNetwork(base, StripeHead(num_classes, 8, stripes=3, width=8), "softmax", (32, 16))


def save_checkpoint(model, base, path):
    metadata = {"name": MODEL_NAME, **base.to_metadata(Path())}
    torch.save({"state_dict": model.state_dict(), "epoch": 3, "mAP": 0.5, "rtl_plugin": metadata}, path)


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A model with trained units. The working directory holds it as model.pth and units.safetensors, and base.pth."""
    (tmp_path / "run").mkdir()
    monkeypatch.chdir(tmp_path / "run")
    add_model(MODEL_NAME, build_network)
    torch.manual_seed(0)
    model = build_model(MODEL_NAME, 3)
    torch.save(model.state_dict(), "base.pth")
    base = describe_base(model, weights_path="base.pth")
    nn.init.normal_(model.base[1].rtl_unit.expand.weight)
    save_checkpoint(model, base, "model.pth")
    save_units(model, Path("units.safetensors"), {"name": MODEL_NAME}, base, epoch=3, mean_ap=0.5)
    return model


def test_export_writes_whitened_int8_model(run_rtl, scene, tmp_path):
    checkpoint_path = tmp_path / "a.pth"
    output_path = tmp_path / "a.onnx"
    torch.manual_seed(0)
    torch.save(build_model("rtl_resnet18", 3, pretrained=False).state_dict(), checkpoint_path)
    run_rtl("crops", scene, "--out", tmp_path)
    options = ["--model", "rtl_resnet18", "--int8", "--whiten", "--no-check", "--crops", tmp_path / "mot_crops"]
    assert run_rtl("export", checkpoint_path, "--out", output_path, *options)[0] == 0
    assert output_path.stat().st_size < checkpoint_path.stat().st_size / 2
    assert restore_from_onnx(output_path)[1].name == "rtl_resnet18"
    sequence = MotSequence.open(scene)
    labels = sequence.read_labels()
    embeddings = load_embedder(output_path)(sequence.read_image(10), labels.boxes[labels.frames == 10])
    assert (embeddings @ embeddings.T).mean() < 0.5  # Without whitening, an untrained network gives nearly 1.


def test_spec_selects_tap(model, run_rtl):
    run_rtl("export", "model.pth@base", "--out", "a.onnx")
    assert load_embedder("a.onnx").embed_crops(CROPS).shape == (4, 3 * 8)


@pytest.mark.parametrize(("map_after", "is_discarded"), [(60.0, False), (40.0, True)])
def test_whitening_check_is_reported(model, run_rtl, monkeypatch, map_after, is_discarded):
    def export_with_check(specs, output_path, *_, **__):
        output_path.touch()
        return 1.0, exporting.WhiteningCheck(3, 50.0, map_after)

    monkeypatch.setattr(exporting, "export_embedder", export_with_check)
    _, stdout, _ = run_rtl("export", "model.pth", "--out", "a.onnx", "--whiten", "--crops", ".")
    assert f"on 3 held-out identities: mAP 50.0 -> {map_after}" in stdout
    assert ("written without whitening" in stdout) == is_discarded


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out a.onnx --int8", "need --crops"),
        ("--out a.onnx --no-check", "--no-check would have no effect"),
        ("--out a.safetensors --int8", "for .onnx files"),
        ("--out a.pth", "must end in .onnx or .safetensors"),
        ("--out units.safetensors", "is also an input"),
    ],
)
def test_invalid_arguments_are_rejected(model, run_rtl, arguments, message):
    assert message in run_rtl("export", "units.safetensors", *arguments.split())[2]
    assert not list(Path().glob("a.*"))


@pytest.mark.parametrize("source", ["units.safetensors", "model.pth"])
def test_units_export_is_compact_and_relocatable(model, run_rtl, tmp_path, source):
    assert run_rtl("export", source, "--out", "exports/a.safetensors")[0] == 0
    path = Path(shutil.copytree(tmp_path / "run", tmp_path / "copy")) / "exports/a.safetensors"
    Path("base.pth").unlink()
    weights = read_weights(path)
    assert {tensor.dtype for tensor in weights.tensors.values()} == {torch.float16}
    assert not any("classifier" in key for key in weights.tensors)
    assert weights.metadata["epoch"] == 3
    assert weights.metadata["mAP"] == 0.5
    expected = load_embedder(model).embed_crops(CROPS)
    np.testing.assert_allclose(load_embedder(path).embed_crops(CROPS), expected, atol=0.03)


def test_units_export_at_another_size_omits_map(model, run_rtl):
    run_rtl("export", "model.pth", "--out", "a.safetensors", "--size", 48, 16)
    assert read_weights("a.safetensors").metadata["mAP"] is None


def test_units_of_trained_base_are_rejected(model, run_rtl):
    base = read_weights("model.pth").base
    nn.init.ones_(model.base[0].bias)
    save_checkpoint(model, base, "model.pth")
    assert "was trained too" in run_rtl("export", "model.pth", "--out", "a.safetensors")[2]
    assert not Path("a.safetensors").exists()


@pytest.mark.parametrize("name", ["a.onnx", "a.safetensors"])
def test_unrelated_file_is_preserved(model, run_rtl, name):
    Path(name).write_text("user data")
    assert f"{name} exists" in run_rtl("export", "model.pth", "--out", name)[2]
    assert Path(name).read_text() == "user data"


@pytest.mark.parametrize("name", ["a.onnx", "a.safetensors"])
def test_previous_export_is_replaced_only_if_unmodified(model, run_rtl, name):
    run_rtl("export", "model.pth", "--out", name)
    run_rtl("export", "model.pth@base", "--out", name)
    assert load_embedder(name).info.tap == "base"
    Path(name).write_text("user data")
    assert "was modified" in run_rtl("export", "model.pth", "--out", name)[2]
    assert Path(name).read_text() == "user data"


@pytest.mark.parametrize("name", ["a.onnx", "a.safetensors"])
def test_failed_write_names_cause_and_leaves_no_file(model, run_rtl, limit_file_size, name):
    with limit_file_size(200):
        status, _, stderr = run_rtl("export", "model.pth", "--out", name)
    assert status == 1
    assert "a file reached the size limit" in stderr
    assert not Path(name).exists()
