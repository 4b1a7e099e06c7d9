import numpy as np
import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import save_file

from rtl_plugin import load_embedder
from rtl_plugin.core.errors import InputError
from rtl_plugin.core.images import IMAGENET_MEAN, IMAGENET_STD
from rtl_plugin.embedders.model_export import export_onnx
from rtl_plugin.models import ResidualUnit, add_residual_units
from rtl_plugin.models.info import ModelInfo
from rtl_plugin.models.registry import build_model
from rtl_plugin.models.timm_network import Backbone

timm = pytest.importorskip("timm")


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def list_units(model):
    return [module for module in model.modules() if isinstance(module, ResidualUnit)]


def normalize_images(images, mean, std):
    return (images - torch.tensor(mean)[:, None, None]) / torch.tensor(std)[:, None, None]


@pytest.mark.parametrize(("name", "unit_count"), [("test_resnet", 4), ("test_convnext", 4), ("test_vit", 6)])
def test_backbone_equals_timm_model_and_all_units_get_gradients(tmp_path, name, unit_count):
    reference = timm.create_model(name).eval()
    images = torch.rand(2, 3, 160, 160)
    save_file(reference.state_dict(), tmp_path / "a.safetensors")
    model = build_model(f"timm:{name}", 3, pretrained=tmp_path / "a.safetensors")
    config = reference.pretrained_cfg
    expected = reference.forward_features(normalize_images(images, config["mean"], config["std"]))
    expected = expected[:, 1:].transpose(1, 2) if expected.ndim == 3 else expected.flatten(2)
    feature_maps = model.eval().base(normalize_images(images, IMAGENET_MEAN, IMAGENET_STD))
    torch.testing.assert_close(feature_maps.flatten(2), expected, atol=1e-3, rtol=1e-3)
    model.train()(torch.randn(2, 3, 96, 32)).square().sum().backward()
    assert [bool(unit.expand.weight.grad.any()) for unit in list_units(model)] == [True] * unit_count


def test_dinov2_gets_unit_per_block_and_accepts_person_crops():
    model = build_model("timm:vit_small_patch14_dinov2", 3, pretrained=False)
    assert [type(unit.mix) for unit in list_units(model)] == [torch.nn.Linear] * 12
    assert load_embedder(model, size=(64, 32)).dimension == 512


def test_distilled_deit_runs_at_input_size():
    model = build_model("timm:deit_tiny_distilled_patch16_224", 3, pretrained=False)
    assert model.compute_feature_maps(torch.zeros(1, 3, 64, 32)).shape == (1, 192, 4 * 2, 1)


@pytest.mark.parametrize(
    ("name", "token_count"), [("coat_lite_tiny", 7 * 7), ("volo_d1_224", 14 * 14), ("pit_ti_distilled_224", 2)]
)
def test_undeclared_class_token_is_dropped_if_there_are_patch_tokens(name, token_count):
    with torch.device("meta"):
        feature_maps = Backbone(timm.create_model(name).eval())(torch.zeros(1, 3, 224, 224))
    assert feature_maps.shape[2:] == (token_count, 1)


@pytest.mark.parametrize("name", ["timm:test_efficientnet", "timm:test_vit"])
def test_export_agrees_with_checkpoint(tmp_path, name):
    model = build_model(name, 3, pretrained=False)
    info = ModelInfo(name, 72, 40)
    for unit in list_units(model):
        torch.nn.init.normal_(unit.expand.weight, std=0.1)
    assert export_onnx(model, info, tmp_path / "a.onnx") > 0.9999
    torch.save(model.state_dict(), tmp_path / "a.pth")
    crops = np.random.default_rng(0).integers(0, 256, (3, 72, 40, 3), np.uint8)
    checkpoint_embeddings = load_embedder(f"{name}={tmp_path / 'a.pth'}", size=info.size).embed_crops(crops)
    onnx_embeddings = load_embedder(tmp_path / "a.onnx").embed_crops(crops)
    assert (checkpoint_embeddings * onnx_embeddings).sum(1).min() > 0.99


def test_unit_can_follow_token_layer():
    model = timm.create_model("test_vit").eval()
    images = torch.randn(1, 3, 160, 160)
    original_output = model(images)
    add_residual_units(model, ["blocks.2"], (160, 160))
    assert torch.equal(model(images), original_output)
    torch.nn.init.normal_(list_units(model)[0].expand.weight)
    assert not torch.allclose(model(images), original_output)


@pytest.mark.parametrize(("name", "suggestion"), [("resnet81", "resnet"), ("resnet18.a1_in1", "resnet18.a1_in1k")])
def test_unknown_name_gets_suggestion(name, suggestion):
    with pytest.raises(InputError, match=f"did you mean '{suggestion}"):
        load_embedder(f"timm:{name}")


def test_failed_download_names_cause_and_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"HF_HUB_OFFLINE.*model\.pretrained"):
        build_model("timm:test_resnet", 3)
