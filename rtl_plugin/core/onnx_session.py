"""Creation of ONNX Runtime sessions: device selection, telemetry and denormal weights."""

import os
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path

# The official builds of ONNX Runtime upload usage events unless this is set before the import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime

from .errors import InputError

type Session = onnxruntime.InferenceSession

_CPU_PROVIDER = "CPUExecutionProvider"
_CUDA_PROVIDER = "CUDAExecutionProvider"
_QUANTIZER_PRODUCER_NAME = "onnx.quantize"
# Above the denormal range (1.2e-38), because the product of such a weight and an activation can fall into it.
_MIN_WEIGHT_MAGNITUDE = 1e-20
_MAX_SERIALIZED_BYTES = 2**31 - 1  # The size limit of a protobuf message.


def open_session(model: str | Path | bytes, device: str = "cpu", threads: int | None = None) -> Session:
    """Open a session that sends no telemetry and leaves no thread spinning between calls.

    On the CPU, the denormal weights of a model file are flushed to zero in memory. Weight decay leaves such values in
    unused channels, and Intel CPUs multiply them many times more slowly than normal numbers.

    Args:
        model: Path of an ONNX file, or a serialized model, which is used unmodified.
        device: `cpu`, `cuda` or `cuda:N`.
        threads: Intra-op thread count. None uses every physical core.

    Raises:
        InputError: `model` is missing or invalid, or `device` is unavailable.
    """
    if not isinstance(model, bytes) and not Path(model).is_file():
        raise InputError(f"no ONNX file {str(model)!r}")
    check_device(device)
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if device != "cpu":
        return _open_cuda_session(model, options, device)
    session = _create_session(model, options, [_CPU_PROVIDER])
    # A quantized model has integer weights, so it does not pay for importing onnx.
    if isinstance(model, bytes) or session.get_modelmeta().producer_name == _QUANTIZER_PRODUCER_NAME:
        return session
    flushed_model = _flush_denormal_weights(Path(model))
    return session if flushed_model is None else _create_session(flushed_model, options, [_CPU_PROVIDER])


def check_device(device: str) -> None:
    """Check that the installed build of ONNX Runtime supports `device`.

    Raises:
        InputError: `device` is not `cpu`, `cuda` or `cuda:N`, or the build has no CUDA provider.
    """
    if not re.fullmatch(r"cpu|cuda(:[0-9]+)?", device):
        raise InputError(f"an ONNX model runs on 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    if device != "cpu" and _CUDA_PROVIDER not in onnxruntime.get_available_providers():
        raise InputError("this ONNX Runtime has no CUDA support: replace the onnxruntime package with onnxruntime-gpu")


def _open_cuda_session(model: str | Path | bytes, options: onnxruntime.SessionOptions, device: str) -> Session:
    device_id = int(device.partition(":")[2] or 0)
    with redirect_stdout(sys.stderr):  # ONNX Runtime prints diagnostics, and stdout may carry results.
        onnxruntime.preload_dlls()  # Loads the CUDA libraries that pip installed.
        session = _create_session(model, options, [(_CUDA_PROVIDER, {"device_id": device_id}), _CPU_PROVIDER])
    if _CUDA_PROVIDER not in session.get_providers():
        raise InputError(
            f"ONNX Runtime could not start on {device}. Check that this GPU exists, and that the CUDA and cuDNN "
            'libraries for this onnxruntime-gpu are installed: pip install "onnxruntime-gpu[cuda,cudnn]"'
        )
    session.disable_fallback()  # Otherwise one failed call moves the session to the CPU permanently.
    return session


def _create_session(model: str | Path | bytes, options: onnxruntime.SessionOptions, providers: list) -> Session:
    is_serialized = isinstance(model, bytes)
    try:
        return onnxruntime.InferenceSession(model if is_serialized else str(model), options, providers=providers)
    except Exception as error:  # The exceptions of ONNX Runtime have no common base class.
        model_name = "the serialized model" if is_serialized else str(model)
        raise InputError(f"cannot load {model_name} as an ONNX model: {' '.join(str(error).split())}") from error


def _flush_denormal_weights(path: Path) -> bytes | None:
    """Return the serialized model with its near-zero weights set to 0, or None if it has none or exceeds 2 GB.

    The runtime's `session.set_denormal_as_zero` option is not used. It affects the calling thread only for the first
    session of a process, and then changes that thread's floating-point mode permanently, and with it NumPy's results.
    """
    import onnx

    model = onnx.load(path, format="protobuf")
    constants = [attribute.t for node in model.graph.node for attribute in node.attribute]
    tensors = [*model.graph.initializer, *constants]
    if sum(len(tensor.raw_data) for tensor in tensors) > _MAX_SERIALIZED_BYTES:
        return None
    is_modified = False
    for tensor in tensors:
        # Scalars and vectors are skipped: an epsilon or a quantization scale must stay nonzero.
        if tensor.data_type != onnx.TensorProto.FLOAT or len(tensor.dims) < 2:
            continue
        weights = onnx.numpy_helper.to_array(tensor)
        is_negligible = np.abs(weights) < _MIN_WEIGHT_MAGNITUDE
        if weights[is_negligible].any():
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.where(is_negligible, np.float32(0), weights), tensor.name))
            is_modified = True
    return model.SerializeToString() if is_modified else None
