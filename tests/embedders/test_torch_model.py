import numpy as np
import torch

from rtl_plugin import load_embedder
from rtl_plugin.embedders import torch_model
from rtl_plugin.models.registry import build_model


def test_module_gets_imagenet_normalized_rgb_in_eval_mode():
    model = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Dropout(0.9))
    red_frame = np.full((50, 50, 3), (0, 0, 255), np.uint8)
    expected = (np.array([1, 0, 0]) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    (embedding,) = load_embedder(model)(red_frame, [[0, 0, 20, 40]])
    np.testing.assert_allclose(embedding, expected / np.linalg.norm(expected), rtol=0.01)
    assert model.training


def test_fingerprint_depends_on_weights_and_tap():
    model, other_model = (build_model("rtl_resnet18", 1, pretrained=False) for _ in range(2))
    fingerprint = load_embedder(model).fingerprint
    assert load_embedder(model).fingerprint == fingerprint
    assert load_embedder(other_model).fingerprint != fingerprint
    assert load_embedder(model, tap="base").fingerprint != fingerprint


def test_fingerprint_is_independent_of_hardware_precision(monkeypatch):
    model = torch.nn.Conv2d(3, 2, 1)
    monkeypatch.setattr(torch_model, "has_native_bf16", lambda _: False)
    fingerprint = load_embedder(model).fingerprint
    monkeypatch.setattr(torch_model, "has_native_bf16", lambda _: True)
    assert load_embedder(model).fingerprint == fingerprint
