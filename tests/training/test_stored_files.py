"""Files of version 0.1.0 still load. That version wrote `stored/`, whose crops are generated from two colors each."""

import hashlib
import json
import shutil
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from rtl_plugin import load_embedder
from rtl_plugin.models import add_residual_units
from rtl_plugin.models.heads import StripeHead
from rtl_plugin.models.network import ReidNetwork
from rtl_plugin.models.registry import build_model
from rtl_plugin.models.weights import read_weights
from rtl_plugin.training import register_model
from rtl_plugin.training.datasets import CropSetDataset

STORED_DIRECTORY = Path(__file__).with_name("stored")
VECTORS_BY_FILE_NAME = json.loads((STORED_DIRECTORY / "vectors.json").read_text())


def build_stored_network(num_classes, loss="softmax", **_):
    conv = nn.Conv2d(3, 8, 3, 2, bias=False)
    conv.weight.data = (torch.arange(216.0) * 37 % 64 - 32).view(8, 3, 3, 3) / 64  # Fixed, like pretrained weights.
    base = add_residual_units(nn.Sequential(OrderedDict(conv=conv, relu=nn.ReLU())), ["relu"])
    return ReidNetwork(base, StripeHead(num_classes, 8, 2, 8), loss, (32, 16))


@pytest.fixture(autouse=True)
def register_stored_network():
    register_model("stored", build_stored_network)


@pytest.mark.parametrize("file_name", VECTORS_BY_FILE_NAME)
def test_stored_model_reproduces_stored_vector(file_name):
    frame = (np.indices((48, 32, 3)).T @ [5, 3, 80] % 256).T.astype(np.uint8)
    embedder = load_embedder(STORED_DIRECTORY / file_name)
    embedder.bf16 = False
    assert (embedder.info.name, embedder.info.size) == ("stored", (24, 16))
    np.testing.assert_allclose(embedder(frame, [[2, 2, 30, 44]])[0], VECTORS_BY_FILE_NAME[file_name], atol=2e-3)


def test_stored_crop_set_loads_all_images_without_margin():
    dataset = CropSetDataset(STORED_DIRECTORY, verbose=False)
    assert [len(split) for split in (dataset.train, dataset.query, dataset.gallery)] == [4, 2, 2]
    assert dataset[0]["img"].size == (6, 12)


def test_stored_run_resumes_in_place_from_its_config(run_rtl, save_directory, last_checkpoint):
    last_checkpoint.parent.mkdir(parents=True)
    config_path = shutil.copy(STORED_DIRECTORY / "config.yaml", save_directory)
    for name in ("model-last.pth.tar", "units.safetensors"):
        shutil.copy(STORED_DIRECTORY / name, last_checkpoint.parent)
    words = ["data.save_dir", save_directory, "model.resume", last_checkpoint, "train.max_epoch", 12]
    status, _, log = run_rtl("train", "--config-file", config_path, "--root", STORED_DIRECTORY, *words)
    assert status == 0, log
    assert "epoch 7/12, stage 4" in log
    assert "no effect" not in log
    stored_step, resumed_step = (
        read_weights(path).training_state["optimizer"]["state"][0]["step"]
        for path in (STORED_DIRECTORY / "model-last.pth.tar", last_checkpoint)
    )
    assert resumed_step == stored_step + 6 * 3


@pytest.mark.parametrize(
    ("name", "expected_digest"),
    [
        ("rtl_vgg16", "7d60d6b8f4f4"),
        ("rtl_resnet18", "23f19fef5610"),
        ("rtl_resnet50", "d3337ac41ba8"),
        ("rtl_osnet_x0_25", "d774cdf9e0ef"),
        ("siamese_googlenet", "020b1f7defb7"),
        ("siamese_inception_v3", "f000a7b313ca"),
    ],
)
def test_state_dict_keys_and_shapes_are_unchanged(name, expected_digest):
    shapes = [(key, tuple(value.shape)) for key, value in build_model(name, 3, pretrained=False).state_dict().items()]
    assert hashlib.sha256(repr(shapes).encode()).hexdigest()[:12] == expected_digest
