"""Export of a model as ONNX or as a compact units file. Each file is verified against PyTorch before it is kept."""

import copy
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.errors import InputError, RtlError
from ..core.files import write_atomically
from ..models.devices import move_model
from ..models.info import METADATA_KEY, ModelInfo
from ..models.network import ReidNetwork, select_tap
from ..models.residual import check_input_size, has_units
from ..models.weights import has_base, read_weights, save_units
from .onnx_model import ONNX_FORMAT_VERSION, OnnxEmbedder
from .portable import ExportableOperations
from .restore import restore_model
from .spec import resolve_spec
from .torch_model import CropNetwork, TorchEmbedder

# The minimum cosine similarity between the file's embedding and PyTorch's, over all verification crops.
MIN_FP32_COSINE = 0.9999
MIN_FP16_COSINE = 0.999
MIN_INT8_COSINE = 0.95
MIN_CALIBRATION_CROPS = 16
MAX_CALIBRATION_CROPS = 192
_VERIFICATION_SLICE = slice(None, None, 4)  # These crops are excluded from int8 calibration.
_MAX_VERIFICATION_CROPS = 32


def export_onnx(
    model: nn.Module,
    info: ModelInfo,
    path: Path,
    crops: np.ndarray | None = None,
    int8: bool = False,
    min_cosine: float | None = None,
) -> float:
    """Write `model` atomically as an ONNX graph that takes any number of BGR uint8 crops.

    Args:
        model: The network, which is not modified.
        info: Its input format and tap, which the file records.
        path: The file to write.
        crops: (N, *info.size, 3) crops of real people for calibration and verification. None uses synthetic crops.
        int8: Quantize the graph. This requires `crops`.
        min_cosine: The required cosine similarity to PyTorch. The default depends on `int8`.

    Returns:
        The minimum cosine similarity between the file's embeddings and PyTorch's.

    Raises:
        RtlError: The model cannot be exported, or the file fails verification. Nothing is written.
    """
    if int8 and (crops is None or len(crops) < MIN_CALIBRATION_CROPS):
        raise InputError(f"int8 needs {MIN_CALIBRATION_CROPS} or more real crops for calibration")
    crops = _generate_noise_crops(info.size) if crops is None else crops[:MAX_CALIBRATION_CROPS]
    verification_crops = crops[_VERIFICATION_SLICE][:_MAX_VERIFICATION_CROPS]
    min_cosine = min_cosine or (MIN_INT8_COSINE if int8 else MIN_FP32_COSINE)
    model = copy.deepcopy(model).float().eval().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    move_model(model, torch.device("cpu"))
    check_input_size(model, info.size)
    info = replace(info, tap=select_tap(model, info.tap))
    with torch.no_grad():
        expected_embeddings = F.normalize(CropNetwork(model, info)(torch.tensor(verification_crops))).numpy()
    if isinstance(model, ReidNetwork):
        model.fold_batch_norm()  # The exporter's own folding would rename the weights that `restore_from_onnx` reads.
    with TemporaryDirectory() as directory, write_atomically(path) as temporary_path, _suppress_warnings():
        graph_path = Path(directory, "model.onnx")
        _trace_network(_ExportableNetwork(model, info).eval(), torch.tensor(verification_crops[:2]), graph_path)
        if int8:
            _quantize_graph(graph_path, np.delete(crops, _VERIFICATION_SLICE, axis=0))
        graph = onnx.load(graph_path)
        metadata = {"version": ONNX_FORMAT_VERSION, **info.to_dict()}
        onnx.helper.set_model_props(graph, {METADATA_KEY: json.dumps(metadata)})
        onnx.save(graph, temporary_path, format="protobuf")
        try:
            embeddings = OnnxEmbedder(temporary_path, threads=torch.get_num_threads()).embed_crops(verification_crops)
        except Exception as error:  # The errors of ONNX Runtime share no base class.
            raise RtlError(f"the ONNX model does not run, so nothing was written: {error!s:.300}") from error
        cosine = _compute_min_cosine(embeddings, expected_embeddings)
        if not cosine >= min_cosine:
            remedy = "; export it without int8" if int8 else ""
            raise RtlError(
                f"the ONNX model disagrees with PyTorch (cosine {cosine:.4f}, required {min_cosine}), so nothing was "
                f"written{remedy}"
            )
    return cosine


def export_units(spec: str, path: Path, final_path: Path | None = None, **options: Any) -> float:
    """Write the units and head of a weight file atomically, in float16 and without the classifier.

    Args:
        spec: A checkpoint or units file whose base was not trained.
        path: The safetensors file to write.
        final_path: Where the caller will move the file. The relative path of the base starts there.
        **options: The keywords of `resolve_spec`.

    Returns:
        The minimum cosine similarity between the embeddings of the two files.

    Raises:
        RtlError: The model has no units, its base is trained or unknown, or verification fails. Nothing is written.
    """
    source, overrides = resolve_spec(spec, **options)
    model, info = restore_model(source, overrides)
    if not isinstance(source, Path) or not has_units(model):
        raise InputError(f"{spec} has no trained residual units: export it as .onnx")
    weights = read_weights(source)
    if not has_base(model, weights.base):
        raise InputError(
            f"the base of {spec} was trained too, or is unknown, so its units cannot be used without it: export it as "
            ".onnx, or give the run's units.safetensors"
        )
    progress = weights.metadata if weights.is_units_file else weights.training_state
    mean_ap = None if overrides else progress.get("mAP")  # The mAP holds for the recorded size and tap only.
    source_embedder = TorchEmbedder(model, info)
    with write_atomically(path) as temporary_path:
        save_units(
            model,
            temporary_path,
            source_embedder.info.to_dict(),
            weights.base,
            epoch=progress.get("epoch"),
            mean_ap=mean_ap,
            compact=True,
            final_path=final_path or path,
        )
        exported_embedder = TorchEmbedder(*restore_model(temporary_path, {}))
        source_embedder.bf16 = exported_embedder.bf16 = False
        crops = _generate_noise_crops(info.size)
        cosine = _compute_min_cosine(exported_embedder.embed_crops(crops), source_embedder.embed_crops(crops))
        if not cosine >= MIN_FP16_COSINE:
            raise RtlError(
                f"float16 changes the embeddings (cosine {cosine:.4f}, required {MIN_FP16_COSINE}), so nothing was "
                "written"
            )
    return cosine


class _ExportableNetwork(CropNetwork):
    def forward(self, crops: Tensor) -> Tensor:
        with ExportableOperations():
            return super().forward(crops)


def _trace_network(network: nn.Module, example_crops: Tensor, path: Path) -> None:
    try:
        torch.onnx.export(
            network,
            (example_crops,),
            str(path),
            input_names=["crops"],
            output_names=["features"],
            dynamic_axes={"crops": {0: "batch"}, "features": {0: "batch"}},
            keep_initializers_as_inputs=True,  # Otherwise equal weights are merged, and lose their names.
            opset_version=17,
            dynamo=False,  # The dynamo exporter needs onnxscript, which is not a dependency.
        )
    except torch.onnx.errors.OnnxExporterError as error:
        raise InputError(f"PyTorch cannot write this model as ONNX: {str(error).splitlines()[0]:.200}") from error
    traced_model = onnx.load(path)
    del traced_model.graph.input[1:]  # Makes the weights constants.
    onnx.save(traced_model, path)


def _quantize_graph(path: Path, crops: np.ndarray) -> None:
    """Replace the graph at `path` with a statically quantized one, calibrated on `crops`."""
    from onnxruntime import quantization

    batches = ({"crops": batch} for batch in np.array_split(crops, len(crops) // 8))

    class CropReader(quantization.CalibrationDataReader):
        def get_next(self) -> dict | None:
            return next(batches, None)

    quantization.quantize_static(
        path,
        path,
        CropReader(),
        op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool", "Concat"],
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        reduce_range=True,  # 7-bit weights: 8 bits can overflow on AVX2 processors without VNNI.
        extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.1},
    )


def _compute_min_cosine(embeddings: np.ndarray, other_embeddings: np.ndarray) -> float:
    return float((embeddings * other_embeddings).sum(1).min())


def _generate_noise_crops(size: tuple[int, int]) -> np.ndarray:
    """Return 12 crops of seeded low-frequency noise."""
    thumbnails = np.random.default_rng(0).integers(0, 256, (12, 16, 8, 3), np.uint8)
    return np.stack([cv2.resize(thumbnail, size[::-1]) for thumbnail in thumbnails])


@contextmanager
def _suppress_warnings() -> Iterator[None]:
    """Hide the warnings of the exporter and the quantizer, on which our users cannot act."""
    null_handler = logging.NullHandler()
    logging.root.addHandler(null_handler)  # Otherwise their first message configures the root logger.
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.root.removeHandler(null_handler)
        logging.disable(logging.NOTSET)
