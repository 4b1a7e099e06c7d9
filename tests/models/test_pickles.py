import collections
import io
import pickle
import struct
import tarfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin.core.errors import InputError
from rtl_plugin.models import pickles
from rtl_plugin.models.pickles import load_pickle
from rtl_plugin.models.registry import build_model
from rtl_plugin.models.weights import is_compatible, read_weights


def save_legacy_file(content, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(content, path, _use_new_zipfile_serialization=False)
    return path


class FileCreator:
    """Unpickling an instance creates the file `path`."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@given(
    shape=st.lists(st.integers(0, 4), max_size=4),
    dtype=st.sampled_from([torch.float32, torch.float16, torch.float64, torch.int64, torch.uint8, torch.bool]),
)
def test_legacy_format_restores_tensors_and_views(tmp_path_factory, shape, dtype):
    tensor = torch.arange(2 * int(np.prod(shape))).reshape(2, *shape).to(dtype)
    expected = {"tensor": tensor, "slice": tensor[1], "transposed": tensor.transpose(0, -1)}
    content = load_pickle(save_legacy_file(expected, tmp_path_factory.getbasetemp() / "views.pth"))
    torch.testing.assert_close(content, expected, atol=0, rtol=0)


def test_legacy_format_restores_checkpoint(tmp_path):
    state = {"epoch": 3, "rank1": np.float32(0.942), "scheduler": {"milestones": collections.Counter([20, 40])}}
    weight = torch.nn.Parameter(torch.arange(6.0).view(2, 3))
    weights = read_weights(save_legacy_file({"state_dict": {"module.weight": weight}, **state}, tmp_path / "a.pth.tar"))
    assert weights.training_state == state
    assert torch.equal(weights.tensors["weight"], weight)


def test_tar_format_equals_torch_load(tmp_path):
    def encode_record(key, second_field, type_name):
        return pickle.dumps((key, second_field, None), 2).replace(b"N\x87", b"ctorch\n%b\n\x87" % type_name)

    record_count = pickle.dumps(1, 2)
    storage_data = struct.pack("<q7f", 7, *range(7))
    members = {
        "storages": record_count + encode_record(10, "cpu", b"FloatStorage") + storage_data + pickle.dumps([], 2),
        "tensors": record_count + encode_record(20, 10, b"FloatTensor") + struct.pack("<ii5q", 2, 0, 2, 3, 1, 2, 1),
        "pickle": b"\x80\x02}X\x01\0\0\0wctorch.nn.parameter\nParameter\n)\x81(X\x02\0\0\00020QNN\x88\x89tbs.",
    }
    path = tmp_path / "a.pth"
    with tarfile.open(path, "w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    expected = [[1, 3, 5], [2, 4, 6]]
    assert torch.load(path, weights_only=False)["w"].tolist() == expected
    assert read_weights(path).tensors["w"].tolist() == expected


@pytest.mark.parametrize("dataset", ["market1501", "msmt17"])
def test_zoo_file_fits_its_model(shared_data, dataset):
    weights = read_weights(shared_data / "weights" / f"osnet_x0_25_{dataset}.pth")
    assert is_compatible(build_model("osnet_x0_25", 1, pretrained=False), weights.tensors)


@given(fraction=st.floats(0, 0.999))
def test_truncated_legacy_file_is_rejected(tmp_path_factory, fraction):
    path = save_legacy_file({"weight": torch.ones(200)}, tmp_path_factory.getbasetemp() / "truncated.pth")
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        read_weights(path)


def test_code_in_legacy_file_is_not_executed(tmp_path):
    path = save_legacy_file({"weight": FileCreator(tmp_path / "executed")}, tmp_path / "a.pth")
    with pytest.raises(InputError, match="holds code"):
        read_weights(path)
    assert not (tmp_path / "executed").exists()


def test_code_in_torchreid_download_is_not_executed(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    save_legacy_file({"weight": FileCreator(tmp_path / "executed")}, tmp_path / "hub/checkpoints/resnet18-5c106cde.pth")
    with pytest.raises(InputError, match="UnpicklingError"):
        build_model("resnet18", 2)
    assert not (tmp_path / "executed").exists()
    assert torch.load is torch.serialization.load


@pytest.mark.parametrize("name", ["collections.Counter", "numpy.dtype", "torch._utils._rebuild_tensor_v2"])
@pytest.mark.parametrize("state", [{"marker": 1}, (None, {"marker": 1})], ids=["dict", "slots"])
def test_file_that_sets_attribute_on_allowed_global_is_rejected(tmp_path, name, state):
    placeholder = b"X\x06\0\0\0target"
    module, _, attribute = name.rpartition(".")
    opcodes = f"c{module}\n{attribute}\n".encode() + pickle.dumps(state, 2)[2:-1] + pickle.BUILD
    path = save_legacy_file(["target"], tmp_path / "a.pth")
    path.write_bytes(path.read_bytes().replace(placeholder, opcodes))
    with pytest.raises(pickle.UnpicklingError, match="setting attributes"):
        load_pickle(path)
    assert not hasattr(pickles._ALLOWED_GLOBALS[name], "marker")


def test_osnet_loads_imagenet_weights_in_legacy_format(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    reference = build_model("osnet_x0_25", 1000, pretrained=False)
    save_legacy_file(reference.state_dict(), tmp_path / "checkpoints/osnet_x0_25_imagenet.pth")
    assert torch.equal(build_model("rtl_osnet_x0_25", 2).conv1.conv.weight, reference.conv1.conv.weight)
