"""torchreid's own models and weight files in training, embedding and export."""

import pickle
import types
from collections import OrderedDict

import numpy as np
import pytest
import torch
from torchvision import models

from rtl_plugin import load_embedder
from rtl_plugin.core.errors import InputError
from rtl_plugin.embedders.model_export import export_onnx
from rtl_plugin.models.info import ModelInfo
from rtl_plugin.models.registry import build_model
from rtl_plugin.models.weights import read_weights
from rtl_plugin.training import register_model


class ContiguousOnlyModel(torch.nn.Module):
    """A small model with the properties of PCB and MuDeep: uneven stripes, and `.view()` on a feature map."""

    def __init__(self, num_classes, **_):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 4, 3, 2)
        self.pool = torch.nn.AdaptiveAvgPool2d((6, 1))
        self.classifier = torch.nn.Linear(24, num_classes)

    def forward(self, images):
        features = self.pool(self.conv(images)).view(images.size(0), -1)
        return self.classifier(features) if self.training else features


def test_model_that_needs_contiguous_maps_trains_loads_and_exports(train_model, run_rtl, last_checkpoint, tmp_path):
    register_model("contiguous_only", ContiguousOnlyModel)
    train_model("model.name contiguous_only train.max_epoch 1")
    assert load_embedder(last_checkpoint).dimension == 24
    assert run_rtl("export", last_checkpoint, "--out", tmp_path / "model.onnx")[0] == 0


def test_pcb_loads_as_embedder():
    assert load_embedder(build_model("pcb_p4", 2, pretrained=False), size=(64, 32)).dimension == 4 * 2048


def test_hacnn_built_for_gpu_runs_on_cpu_and_exports(tmp_path):
    model = build_model("hacnn", 2, pretrained=False)
    model.use_gpu = True  # torchreid's default.
    assert load_embedder(model).embed_crops(np.zeros((2, 160, 64, 3), np.uint8)).shape == (2, 1024)
    assert export_onnx(model, ModelInfo("hacnn", 160, 64), tmp_path / "model.onnx") > 0.9999


def test_shufflenet_v2_exports_with_dynamic_batch_size(tmp_path):
    model = build_model("shufflenet_v2_x0_5", 2, pretrained=False)
    assert export_onnx(model, ModelInfo(height=32, width=32), tmp_path / "model.onnx") > 0.9999


def test_imagenet_file_fills_base_of_model_with_new_head(tmp_path):
    weights = models.resnet50().state_dict()
    torch.save(weights, tmp_path / "resnet50.pth")
    model = build_model("resnet50_fc512", 2, pretrained=tmp_path / "resnet50.pth")
    assert torch.equal(model.layer4[2].conv3.weight, weights["layer4.2.conv3.weight"])
    with pytest.raises(InputError, match="another model"):
        build_model("resnet18", 2, pretrained=tmp_path / "resnet50.pth")


class Python2Pickler(pickle._Pickler):
    """Serializes `bytes` with the opcode of a Python 2 `str`."""

    dispatch = pickle._Pickler.dispatch | {
        bytes: lambda self, data: self.write(pickle.SHORT_BINSTRING + bytes([len(data)]) + data)
    }


def test_python_2_checkpoint_is_read(tmp_path):
    state = {b"state_dict": OrderedDict({b"module.conv.weight": torch.ones(2)}), b"rank1": np.float32(0.942)}
    pickle_module = types.SimpleNamespace(__name__="pickle", dump=pickle.dump, Pickler=Python2Pickler)
    torch.save(state, tmp_path / "model.pth.tar", pickle_module=pickle_module, _use_new_zipfile_serialization=False)
    weights = read_weights(tmp_path / "model.pth.tar")
    assert weights.tensors["conv.weight"].tolist() == [1, 1]
    assert weights.training_state["rank1"] == np.float32(0.942)
