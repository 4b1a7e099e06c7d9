from collections import OrderedDict

import cv2
import numpy as np
import pytest
import torch
from torch import nn

from rtl_plugin.models import add_residual_units
from rtl_plugin.models.heads import StripeHead
from rtl_plugin.models.network import ReidNetwork
from rtl_plugin.training import register_model
from rtl_plugin.training.config import load_config, parse_overrides
from rtl_plugin.training.crop_set_writer import CropSetConfig, write_crop_set
from rtl_plugin.training.runner import run_training


def build_tiny_network(num_classes, loss="softmax", **_):
    layers = OrderedDict(conv=nn.Conv2d(3, 16, 3, 2), norm=nn.BatchNorm2d(16), relu=nn.ReLU(), drop=nn.Dropout(0.1))
    base = add_residual_units(nn.Sequential(layers), ["relu"])
    return ReidNetwork(base, StripeHead(num_classes, 16, 2, 16), loss, (32, 16))


def build_shared_network(**options):
    """Return a tiny network whose base is the same at each call, like a pretrained base."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return build_tiny_network(**options)


@pytest.fixture(scope="session")
def crop_root(tmp_path_factory):
    """A crop set of 12 identities in two videos, 9 of them for training. Each is two colors plus noise, in 6 images."""
    rng = np.random.default_rng(0)
    root = tmp_path_factory.mktemp("crops")

    def generate_crops():
        for person_id in range(12):
            colors = cv2.resize(rng.uniform(40, 215, (2, 1, 3)), (24, 48), interpolation=cv2.INTER_NEAREST)
            for frame in range(1, 7):
                yield person_id % 2, person_id, frame, (colors + rng.uniform(-40, 40, colors.shape)).astype(np.uint8)

    write_crop_set(generate_crops(), root, ["one", "two"], CropSetConfig(holdout=0.25))
    return root


@pytest.fixture
def save_directory(tmp_path):
    """The value of `data.save_dir` in `training_overrides`."""
    return tmp_path / "run"


@pytest.fixture
def last_checkpoint(save_directory):
    """The path of the last checkpoint in `save_directory`."""
    return save_directory / "model" / "model-last.pth.tar"


@pytest.fixture
def training_overrides(crop_root, save_directory):
    """KEY VALUE words for a run of four epochs that takes a fraction of a second."""
    register_model("tiny", build_tiny_network)
    register_model("shared", build_shared_network)
    words = "model.name tiny model.pretrained false data.height 32 data.width 16 data.workers 0 use_gpu false "
    words += "train.batch_size 8 sampler.num_instances 2 train.steps_per_epoch 2 train.max_epoch 4 train.lr 0.01"
    return [*words.split(), "data.root", str(crop_root), "data.save_dir", str(save_directory)]


@pytest.fixture
def train_model(training_overrides):
    """`train_model("KEY VALUE ...", KEY, VALUE)` trains with these typed overrides, and returns the engine."""

    def train_model(text="", *words):
        typed_words = [*text.split(), *map(str, words)]
        return run_training(load_config(None, training_overrides + typed_words), parse_overrides(typed_words))

    return train_model


@pytest.fixture
def assert_equal_weights():
    """`assert_equal_weights(actual, expected)` compares two state dicts bit for bit."""
    return lambda actual, expected: torch.testing.assert_close(dict(actual), dict(expected), rtol=0, atol=0)
