import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from rtl_plugin import Tracker, load_embedder
from rtl_plugin.core.errors import InputError
from rtl_plugin.embedders import load_tracker_embedder
from rtl_plugin.embedders.spec import BUNDLED_PATH


def test_bundled_file_is_small():
    assert BUNDLED_PATH.stat().st_size < 8e6


def test_bundled_embedder_imports_no_torch_and_disables_telemetry():
    code = (
        "import os, sys, rtl_plugin; rtl_plugin.load_embedder().dimension; "
        "print('torch' in sys.modules, 'onnx' in sys.modules, os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).split() == [b"False", b"False", b"1"]


def test_training_and_loading_import_without_timm():
    code = "import sys; sys.modules['timm'] = None; import rtl_plugin.training.adaptation"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_bundled_embedder_depends_more_on_clothing_than_on_background(bundled_embedder):
    def render_person(shirt_color, background_color):
        crop = np.full((96, 40, 3), background_color, np.uint8)
        crop[2:14, 15:25] = (120, 150, 200)
        crop[14:52, 7:33] = shirt_color
        crop[52:95, 11:29] = (90, 50, 40)
        return crop

    red = (40, 40, 180)
    green = (60, 140, 60)
    gray = (140, 140, 140)
    crops = np.stack([render_person(red, gray), render_person(red, green), render_person(green, gray)])
    reference, other_background, other_shirt = bundled_embedder.embed_crops(crops)
    assert reference @ other_background > reference @ other_shirt + 0.1


def test_embedder_is_returned_unchanged(bundled_embedder):
    assert load_embedder(bundled_embedder) is bundled_embedder


@pytest.mark.parametrize("load_function", [load_embedder, load_tracker_embedder])
@pytest.mark.parametrize("spec", ["default", "bundled", BUNDLED_PATH, str(BUNDLED_PATH)], ids=type)
def test_bundled_specs_are_equivalent(bundled_embedder, load_function, spec):
    assert load_function(spec).fingerprint == bundled_embedder.fingerprint


@pytest.mark.parametrize("spec", [None, "none", "None"])
def test_motion_only_spec_gives_tracker_no_embedder(spec):
    assert load_tracker_embedder(spec) is None
    assert Tracker(embedder=spec).embedder is None


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("missing.onnx", {}, "no ONNX file"),
        ("missing/model.pth", {}, "no weights file"),
        ("bundeld", {}, "did you mean 'bundled'"),
        ("bundled@pool4", {}, "built in"),
        ("none", {}, "motion alone"),
        ("lbp@pool4", {}, "takes no tap"),
        (None, {"device": "gpu"}, "'gpu'"),
        (torch.nn.Identity(), {"device": "gpu"}, "'gpu'"),
        (3, {}, "not a int"),
    ],
)
def test_invalid_argument_is_named(spec, options, message):
    with pytest.raises(InputError, match=message):
        load_embedder(spec, **options)
