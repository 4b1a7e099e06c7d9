import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from rtl_plugin import load_embedder
from rtl_plugin.core.errors import InputError
from rtl_plugin.models import add_residual_units
from rtl_plugin.models.registry import build_model
from rtl_plugin.models.weights import (
    describe_base,
    has_base,
    load_weights,
    read_weights,
    save_units,
    select_pretrained,
)

METADATA = {"name": "tiny"}


def build_network(seed=0, channel_count=8, class_count=3):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Conv2d(3, channel_count, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    model.add_module("classifier", nn.Linear(channel_count, class_count))
    return add_residual_units(model, ["1"])


def load_file_into(model, path):
    load_weights(model, read_weights(path))
    return model


def assert_equal_weights(model, expected_model):
    torch.testing.assert_close(model.state_dict(), expected_model.state_dict(), atol=0, rtol=0)


@pytest.fixture
def trained_model(tmp_path):
    """A model whose units, in runs/site/units.safetensors, were trained on the checkpoint runs/base/model.pth."""
    checkpoint_path = tmp_path / "runs/base/model.pth"
    checkpoint_path.parent.mkdir(parents=True)
    torch.save(build_network(seed=1).state_dict(), checkpoint_path)
    model = load_file_into(build_network(), checkpoint_path)
    base = describe_base(model, weights_path=checkpoint_path)
    nn.init.ones_(model[1].rtl_unit.expand.bias)
    save_units(model, tmp_path / "runs/site/units.safetensors", METADATA, base, epoch=7, mean_ap=np.float32(0.25))
    return model


def test_dataparallel_checkpoint_with_numpy_scalar_loads(tmp_path):
    source = build_network(seed=1)
    torch.save({"state_dict": nn.DataParallel(source).state_dict(), "rank1": np.float32(0.5)}, tmp_path / "a.tar-60")
    model = load_file_into(build_network(seed=2, class_count=9), tmp_path / "a.tar-60")
    assert torch.equal(model[0].weight, source[0].weight)


def test_code_in_zip_file_is_not_executed(tmp_path):
    class FileCreator:
        def __reduce__(self):
            return (tmp_path / "executed").touch, ()

    torch.save({"state_dict": {}, "extra": FileCreator()}, tmp_path / "a.pth")
    with pytest.raises(InputError, match="holds code"):
        read_weights(tmp_path / "a.pth")
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize("name", ["a.pth", "a.safetensors"])
def test_missing_file_is_rejected(tmp_path, name):
    with pytest.raises(InputError, match="no weights file"):
        read_weights(tmp_path / name)


@pytest.mark.parametrize(("name", "save_state"), [("a.pth", torch.save), ("a.safetensors", save_file)])
@pytest.mark.parametrize("fraction", [0, 0.1, 0.9])
def test_truncated_file_is_rejected(tmp_path, name, save_state, fraction):
    path = tmp_path / name
    save_state(build_network().state_dict(), path)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        read_weights(path)


@pytest.mark.parametrize(("channel_count", "extra_tensors"), [(4, {}), (8, {"extra": torch.ones(1)})])
def test_weights_of_another_model_are_rejected(tmp_path, channel_count, extra_tensors):
    torch.save(build_network(channel_count=channel_count).state_dict() | extra_tensors, tmp_path / "a.pth")
    with pytest.raises(InputError, match="for another model"):
        load_file_into(build_network(), tmp_path / "a.pth")


def test_newer_format_is_rejected(tmp_path):
    torch.save({"state_dict": {}, "rtl_plugin": {"version": 99}}, tmp_path / "a.pth")
    with pytest.raises(InputError, match="newer"):
        read_weights(tmp_path / "a.pth")


@pytest.mark.parametrize(("base_metadata", "expected_height"), [({}, 224), ({"base_checkpoint": ""}, 256)])
def test_old_distilled_deit_checkpoint_gets_size_at_which_it_ran(tmp_path, base_metadata, expected_height):
    metadata = {"name": "timm:deit_tiny_distilled_patch16_224.fb_in1k", "height": 256, "width": 128, **base_metadata}
    torch.save({"state_dict": {}, "rtl_plugin": metadata}, tmp_path / "a.pth")
    assert read_weights(tmp_path / "a.pth").metadata["height"] == expected_height


def test_units_load_only_onto_their_imagenet_base(tmp_path):
    model = build_network()
    path = tmp_path / "units.safetensors"
    nn.init.ones_(model[1].rtl_unit.expand.bias)
    save_units(model, path, METADATA)
    assert_equal_weights(load_file_into(build_network(), path), model)
    with pytest.raises(InputError, match="another base"):
        load_file_into(build_network(seed=1), path)


def test_units_file_omits_base(trained_model, tmp_path):
    assert "0.weight" not in read_weights(tmp_path / "runs/site/units.safetensors").tensors


def test_units_file_records_epoch_and_map(trained_model, tmp_path):
    metadata = read_weights(tmp_path / "runs/site/units.safetensors").metadata
    assert metadata["epoch"] == 7
    assert metadata["mAP"] == 0.25


@pytest.mark.parametrize(
    ("moves", "units_path"),
    [
        ({}, "runs/site/units.safetensors"),
        ({"runs": "archive"}, "archive/site/units.safetensors"),
        ({"runs/site": "site"}, "site/units.safetensors"),
        ({"runs/site": "site", "runs/base/model.pth": "site/model.pth"}, "site/units.safetensors"),
    ],
    ids=["unmoved", "relative-path", "absolute-path", "same-directory"],
)
def test_units_find_base_checkpoint(trained_model, tmp_path, moves, units_path):
    for source, destination in moves.items():
        shutil.move(tmp_path / source, tmp_path / destination)
    assert_equal_weights(load_file_into(build_network(seed=2), tmp_path / units_path), trained_model)


def test_candidate_with_other_weights_is_skipped(trained_model, tmp_path):
    shutil.copytree(tmp_path / "runs", tmp_path / "copy")
    torch.save(build_network(seed=3).state_dict(), tmp_path / "copy/base/model.pth")
    model = load_file_into(build_network(seed=2), tmp_path / "copy/site/units.safetensors")
    assert_equal_weights(model, trained_model)


def test_missing_base_checkpoint_is_named(trained_model, tmp_path):
    (tmp_path / "runs/base/model.pth").unlink()
    with pytest.raises(InputError, match=r"base checkpoint is missing: copy it to .*base.model\.pth"):
        load_file_into(build_network(), tmp_path / "runs/site/units.safetensors")


def test_changed_base_checkpoint_is_rejected_without_modifying_model(trained_model, tmp_path):
    torch.save(build_network(seed=3).state_dict(), tmp_path / "runs/base/model.pth")
    model = build_network()
    with pytest.raises(InputError, match=r"model\.pth differ from those that the units were trained on"):
        load_file_into(model, tmp_path / "runs/site/units.safetensors")
    assert_equal_weights(model, build_network())


def test_units_trained_on_units_file_inherit_its_base(trained_model, tmp_path):
    base = describe_base(trained_model, weights_path=tmp_path / "runs/site/units.safetensors")
    save_units(trained_model, tmp_path / "second.safetensors", METADATA, base)
    shutil.rmtree(tmp_path / "runs/site")
    assert_equal_weights(load_file_into(build_network(), tmp_path / "second.safetensors"), trained_model)


def test_units_find_moved_pretrained_file(tmp_path):
    model = build_network()
    base = describe_base(model, pretrained=tmp_path / "runs/imagenet.pth")
    save_units(model, tmp_path / "runs/site/units.safetensors", METADATA, base)
    (tmp_path / "runs/imagenet.pth").touch()
    shutil.move(tmp_path / "runs", tmp_path / "archive")
    weights = read_weights(tmp_path / "archive/site/units.safetensors")
    assert select_pretrained(weights, True) == str(tmp_path / "archive/imagenet.pth")
    assert select_pretrained(weights, "explicit.pth") == "explicit.pth"


@pytest.mark.parametrize(
    ("key", "expected"), [("0.bias", False), ("1.rtl_unit.mix.bias", True), ("classifier.bias", True)]
)
def test_base_depends_only_on_base_weights(key, expected):
    model = build_network()
    base = describe_base(model)
    model.state_dict()[key].add_(1)
    assert has_base(model, base) == expected


def test_units_on_zoo_model_load_as_embedder(shared_data, tmp_path):
    zoo_path = shared_data / "weights/osnet_x0_25_msmt17.pth"
    model = load_file_into(build_model("rtl_osnet_x0_25", 5, pretrained=False), zoo_path)
    base = describe_base(model, weights_path=zoo_path)
    nn.init.ones_(model.conv2[0].rtl_unit.expand.bias)
    save_units(model, tmp_path / "units.safetensors", {"name": "rtl_osnet_x0_25"}, base)
    assert load_embedder(tmp_path / "units.safetensors").fingerprint == load_embedder(model).fingerprint
