import numpy as np
import onnx
import pytest
import torch
from torch import nn

from rtl_plugin import load_embedder
from rtl_plugin.core.errors import RtlError
from rtl_plugin.embedders.model_export import export_onnx
from rtl_plugin.models.info import ModelInfo
from rtl_plugin.models.registry import build_model


class NegatedOnExport(nn.Module):
    def forward(self, images):
        return images.mean((2, 3)) * (-1 if torch.onnx.is_in_onnx_export() else 1)


def test_export_ends_at_tap_and_records_model_info(tmp_path):
    path = tmp_path / "a.onnx"
    info = ModelInfo("rtl_resnet18", 80, 48, tap="base")
    assert export_onnx(build_model("rtl_resnet18", 3, pretrained=False), info, path) > 0.9999
    embedder = load_embedder(path)
    assert embedder.info == info
    assert embedder.embed_crops(np.zeros((5, 80, 48, 3), np.uint8)).shape == (5, 3 * 384)
    assert not any("head" in tensor.name for tensor in onnx.load(path).graph.initializer)
    assert torch.__path__[0].encode() not in path.read_bytes()


def test_failed_verification_preserves_existing_file(tmp_path):
    (tmp_path / "a.onnx").write_text("an earlier export")
    with pytest.raises(RtlError, match="disagrees"):
        export_onnx(NegatedOnExport(), ModelInfo(height=32, width=16), tmp_path / "a.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["an earlier export"]
