"""Restoration of a PyTorch model and its `ModelInfo` from a name, a weight file, an ONNX export or a module."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from ..core.errors import InputError, format_suggestion
from ..models.info import ModelInfo
from ..models.network import ReidNetwork
from ..models.registry import TIMM_PREFIX, build_model, get_input_size, register_models
from ..models.residual import UNIT_NAME, has_units, remove_units
from ..models.torchreid_imports import MODEL_FACTORY
from ..models.weights import (
    WeightFile,
    is_compatible,
    load_state_strictly,
    load_weights,
    read_weights,
    select_pretrained,
)
from .onnx_model import OnnxEmbedder
from .spec import UNTRAINED_EMBEDDERS, resolve_spec

logger = logging.getLogger(__name__)


def restore_model(source: Any, overrides: Mapping[str, Any]) -> tuple[nn.Module, ModelInfo]:
    """Restore a model from the result of `resolve_spec`.

    Args:
        source: A module, which is not copied, a weight file (Path), or the name of a model (str).
        overrides: `ModelInfo` fields, which take precedence over those that the source records.

    Raises:
        InputError: The source is unknown, is not a network, or does not fit the model.
    """
    register_models()
    if isinstance(source, nn.Module):
        model = source.module if isinstance(source, nn.DataParallel | nn.parallel.DistributedDataParallel) else source
        metadata = getattr(model, "rtl_info", {})  # Set by our training engines.
    elif isinstance(source, Path):
        weights = read_weights(source)
        metadata = weights.metadata
        name = overrides.get("name") or metadata.get("name") or _identify_architecture(weights)
        model = build_model(name, 1, pretrained=select_pretrained(weights, True), units=weights.has_units)
        load_weights(model, weights)
    elif isinstance(source, str):
        if overrides.get("name", source) != source:
            raise InputError(f"{source} is a model name, so it cannot be loaded as the model {overrides['name']}")
        model = _build_imagenet_model(source)
        metadata = {"tap": getattr(model, "taps", [""])[0]}  # The first tap precedes the untrained head.
    else:
        raise InputError(f"an embedder is a name, a file or a torch module, not a {type(source).__name__}")
    defaults: dict[str, Any] = {"name": getattr(model, "rtl_name", "")}
    if input_size := get_input_size(model):
        defaults["height"], defaults["width"] = input_size
    return model, ModelInfo.from_dict(defaults | metadata | dict(overrides))


def restore_average(specs: Sequence[Any], **options: Any) -> tuple[nn.Module, ModelInfo]:
    """Restore one model with the mean weights of several. The mean of a run's checkpoints tends to generalize better.

    Args:
        specs: One or more specs, as `load_embedder` takes them.
        **options: The keywords of `resolve_spec`.

    Raises:
        InputError: The models differ in architecture or input format.
    """
    first_spec, *other_specs = specs
    model, info = restore_model(*resolve_spec(first_spec, **options))
    if not other_specs:
        return model, info
    average = AveragedModel(model, use_buffers=True)
    average.update_parameters(model)
    for spec in other_specs:
        other_model, other_info = restore_model(*resolve_spec(spec, **options))
        if other_info != info or has_units(other_model) != has_units(model):
            raise InputError(f"{spec} and {first_spec} differ in model or input format, so they cannot be averaged")
        average.update_parameters(other_model)
    return average.module, info


def restore_from_onnx(path: Path) -> tuple[ReidNetwork, ModelInfo]:
    """Restore a trainable network from one of our exports, so that the package need not ship its weights twice.

    Batch normalization stays folded, and int8 weights are dequantized.

    Raises:
        InputError: The file is third-party, is cut at a tap, or holds a timm or torchreid architecture.
    """
    import onnx

    embedder = OnnxEmbedder(path, threads=1)
    name = embedder.info.name if embedder.is_rtl_export else ""
    model = build_model(name, 1, pretrained=False) if name and not name.startswith(TIMM_PREFIX) else None
    if not isinstance(model, ReidNetwork) or embedder.info.tap != model.taps[-1]:
        raise InputError(
            f"{path} is not a complete network of this package, so it cannot be trained: give its checkpoint"
        )
    model.fold_batch_norm()
    initializers = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}
    if not any(UNIT_NAME in name for name in initializers):
        remove_units(model)
    tensors = {key: _read_initializer(initializers, f"model.{key}") for key in model.state_dict()}
    load_state_strictly(model, {key: tensor for key, tensor in tensors.items() if tensor is not None}, path)
    return model, embedder.info


def _read_initializer(initializers: Mapping[str, np.ndarray], name: str) -> Tensor | None:
    """Return the weight `name`, dequantized if it is stored as int8, or None if the graph lacks it."""
    if name in initializers:
        return torch.tensor(initializers[name])
    if f"{name}_quantized" not in initializers:
        return None
    scales = initializers[f"{name}_scale" if f"{name}_scale" in initializers else f"{name}_quantized_scale"]
    return torch.tensor((initializers[f"{name}_quantized"].T * scales).T.astype(np.float32))


def _build_imagenet_model(name: str) -> nn.Module:
    if name in UNTRAINED_EMBEDDERS:
        raise InputError(f"{name} is not a network, so it cannot be exported or trained")
    if name not in MODEL_FACTORY and not name.startswith(TIMM_PREFIX):
        known_names = ["bundled", *UNTRAINED_EMBEDDERS, *MODEL_FACTORY]
        raise InputError(f"no embedder {name!r}: {format_suggestion(name, known_names)}")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)  # The untrained layers are part of the fingerprint.
        model = build_model(name, 1)
    logger.warning("%s has only its ImageNet weights: it was not trained for re-identification", name)
    return model


def _identify_architecture(weights: WeightFile) -> str:
    """Return the only model in the factory that `weights` fit. torchreid's checkpoints do not name their model."""
    with torch.device("meta"):
        names = [name for name in MODEL_FACTORY if _is_matching_architecture(name, weights)]
    if not names:
        raise InputError(f"the weights in {weights.path} fit no model in torchreid's factory: register yours first")
    if len(names) > 1:
        raise InputError(
            f"the weights in {weights.path} fit {', '.join(names)}: name the model, as in {names[0]}={weights.path}"
        )
    return names[0]


def _is_matching_architecture(name: str, weights: WeightFile) -> bool:
    try:
        return is_compatible(build_model(name, 1, pretrained=False), weights.tensors)
    except RuntimeError, NotImplementedError:  # The builder reads tensor values, which the meta device lacks.
        return False
