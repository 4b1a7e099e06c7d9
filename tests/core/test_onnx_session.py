from unittest.mock import Mock

import numpy as np
import onnx
import pytest

from rtl_plugin.core import onnx_session
from rtl_plugin.core.errors import InputError
from rtl_plugin.core.onnx_session import open_session

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"
WEIGHTS = np.array([[1e-40, -1e-25], [1e-10, 2]], np.float32)


@pytest.fixture
def gpu_runtime(monkeypatch):
    """A mock of onnxruntime-gpu. Like the real one, it falls back to the CPU unless its libraries are loaded."""
    runtime = Mock(has_libraries=True)
    runtime.get_available_providers.return_value = [CUDA_PROVIDER, CPU_PROVIDER]
    runtime.preload_dlls.side_effect = lambda: print("Looking for libcudnn")

    def create_session(*_, **__):
        has_cuda = runtime.has_libraries and runtime.preload_dlls.called
        return Mock(get_providers=lambda: [CUDA_PROVIDER, CPU_PROVIDER] if has_cuda else [CPU_PROVIDER])

    runtime.InferenceSession.side_effect = create_session
    monkeypatch.setattr(onnx_session, "onnxruntime", runtime)
    return runtime


@pytest.fixture(params=[False, True], ids=["embedded", "external-data"])
def denormal_model_path(request, tmp_path):
    """A model that returns `WEIGHTS` and an epsilon of 1e-30, each multiplied by its input."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        g (float[1] x) => (float[2, 2] y, float[1] z) <float[1] epsilon = {1e-30}> {
            y = Mul (x, weights)
            z = Mul (x, epsilon)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "weights"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=request.param, size_threshold=0)
    return tmp_path / "m.onnx"


def test_session_uses_requested_gpu_without_fallback(gpu_runtime, capsys):
    session = open_session(b"model", "cuda:1")
    assert gpu_runtime.InferenceSession.call_args.kwargs["providers"][0] == (CUDA_PROVIDER, {"device_id": 1})
    session.disable_fallback.assert_called_once()
    assert not capsys.readouterr().out


def test_missing_cuda_libraries_raise(gpu_runtime):
    gpu_runtime.has_libraries = False
    with pytest.raises(InputError, match=r"could not start on cuda.*cuDNN"):
        open_session(b"model", "cuda")


@pytest.mark.parametrize(
    ("device", "message"), [("cuda", "onnxruntime-gpu"), ("mps", "not 'mps'"), ("cuda:x", "not 'cuda:x'")]
)
def test_unsupported_device_is_rejected(gpu_runtime, device, message):
    gpu_runtime.get_available_providers.return_value = [CPU_PROVIDER]
    with pytest.raises(InputError, match=message):
        open_session(b"model", device)


def test_only_negligible_weights_are_flushed(denormal_model_path):
    file_content = denormal_model_path.read_bytes()
    weights, epsilon = open_session(denormal_model_path).run(None, {"x": np.ones(1, np.float32)})
    np.testing.assert_array_equal(weights, [[0, 0], WEIGHTS[1]])
    assert epsilon[0] == np.float32(1e-30)
    assert denormal_model_path.read_bytes() == file_content


def test_floating_point_mode_of_calling_thread_is_unchanged(denormal_model_path):
    open_session(denormal_model_path, threads=1).run(None, {"x": np.ones(1, np.float32)})
    assert np.float32(2e-38) / np.float32(16) > 0
