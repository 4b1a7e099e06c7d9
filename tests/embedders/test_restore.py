import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from rtl_plugin import load_embedder
from rtl_plugin.core.errors import InputError
from rtl_plugin.embedders.model_export import export_onnx
from rtl_plugin.embedders.restore import restore_average, restore_from_onnx
from rtl_plugin.embedders.spec import BUNDLED_PATH
from rtl_plugin.io.sequences import MotSequence
from rtl_plugin.models.info import ModelInfo
from rtl_plugin.models.registry import build_model


@pytest.fixture
def stock_checkpoint_path(osnet, tmp_path):
    path = tmp_path / "model.pth.tar-60"
    torch.save({"state_dict": torch.nn.DataParallel(osnet).state_dict(), "rank1": np.float32(1)}, path)
    return path


def test_architecture_of_stock_checkpoint_is_identified(osnet, stock_checkpoint_path):
    assert load_embedder(stock_checkpoint_path).fingerprint == load_embedder(osnet).fingerprint


def test_stock_checkpoint_takes_model_and_size(stock_checkpoint_path):
    assert load_embedder(f"osnet_x0_25={stock_checkpoint_path}", size=(128, 64)).info.size == (128, 64)


def test_checkpoint_of_another_architecture_is_rejected(stock_checkpoint_path):
    with pytest.raises(InputError, match="for another model"):
        load_embedder(stock_checkpoint_path, model="osnet_x0_5")


def test_imagenet_model_has_reproducible_fingerprint_and_preserves_random_state(tmp_path, monkeypatch):
    monkeypatch.setenv("RTL_WEIGHTS_DIR", str(tmp_path))
    base = build_model("rtl_resnet18_parts", 1, pretrained=False).base
    save_file(base.state_dict(), tmp_path / "resnet18.tv_in1k.safetensors")
    fingerprint = load_embedder("rtl_resnet18_parts").fingerprint
    random_state = torch.manual_seed(1).get_state()
    assert load_embedder("rtl_resnet18_parts").fingerprint == fingerprint
    assert torch.equal(torch.get_rng_state(), random_state)


def test_average_has_mean_weights_and_statistics(tmp_path):
    models = [build_model("rtl_resnet18", 3, pretrained=False) for _ in range(3)]
    paths = [tmp_path / f"{index}.pth" for index in range(3)]
    for index, model in enumerate(models):
        model.base.bn1.running_mean += index
        torch.save(model.state_dict(), paths[index])
    average, _ = restore_average(paths, model="rtl_resnet18")
    torch.testing.assert_close(average.base.conv1.weight, sum(model.base.conv1.weight for model in models) / 3)
    torch.testing.assert_close(average.base.bn1.running_mean, torch.ones(64))


def test_float_export_restores_same_network(tmp_path):
    torch.manual_seed(0)
    model = build_model("rtl_resnet18_parts", 3, pretrained=False)
    model(torch.randn(4, 3, 96, 40))  # Updates the running statistics.
    assert export_onnx(model, ModelInfo("rtl_resnet18_parts", 96, 40), tmp_path / "a.onnx") > 0.9999
    crops = np.random.default_rng(0).integers(0, 256, (3, 96, 40, 3), np.uint8)
    embedder = load_embedder(restore_from_onnx(tmp_path / "a.onnx")[0])
    embedder.bf16 = False
    expected = load_embedder(tmp_path / "a.onnx").embed_crops(crops)
    np.testing.assert_allclose(embedder.embed_crops(crops), expected, atol=1e-3)


def test_bundled_file_restores_same_network(bundled_embedder, scene):
    sequence = MotSequence.open(scene)
    frame = sequence.read_image(10)
    labels = sequence.read_labels()
    boxes = labels.boxes[labels.frames == 10]
    model, info = restore_from_onnx(BUNDLED_PATH)
    embeddings = load_embedder(model, size=info.size)(frame, boxes)
    assert (embeddings * bundled_embedder(frame, boxes)).sum(1).min() > 0.95
