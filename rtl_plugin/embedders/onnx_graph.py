"""Inference of the input format of a third-party ONNX embedder from its graph."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from ..core.errors import InputError
from ..core.images import IMAGENET_MEAN
from ..core.onnx_session import open_session

# The preprocessing of a graph ends at the first of these operators.
_FIRST_LAYER_OPERATORS = frozenset(
    {"Conv", "FusedConv", "ConvInteger", "QLinearConv", "MatMul", "Gemm", "QuantizeLinear", "DynamicQuantizeLinear"}
)
_PROBE_VALUE = 100  # Valid as uint8, and large enough to measure a gain of 1/58 in float16.
_MIN_MEAN_FRACTION = 0.3  # Channel means of natural images lie in this part of the value range.
_MAX_MEAN_FRACTION = 0.7


@dataclass(frozen=True)
class PixelFormat:
    """Unnormalized pixels, with values from 0 to `max_value`, which is 1 or 255."""

    max_value: int
    is_bgr: bool = False


def read_graph(path: Path) -> onnx.ModelProto:
    """Read the ONNX file `path` without its external tensor data."""
    return onnx.load(path, format="protobuf", load_external_data=False)


def list_external_files(model: onnx.ModelProto, directory: Path) -> list[Path]:
    """Return the files that hold the external weights of `model`, whose ONNX file is in `directory`."""
    locations = (
        entry.value for tensor in model.graph.initializer for entry in tensor.external_data if entry.key == "location"
    )
    return [directory / location for location in dict.fromkeys(locations)]


def detect_pixel_format(
    model: onnx.ModelProto, directory: Path, input_name: str, blank_batch: np.ndarray, channel_axis: int
) -> PixelFormat | None:
    """Return the pixel format that a graph with embedded normalization expects.

    The operators before the first layer are run on uniform images, which measures them as `(x - mean) / std` however
    they are written. The magnitude of `mean` and `std` gives the value range. A `mean` that equals ImageNet's in
    reverse order means BGR.

    Args:
        model: The result of `read_graph`.
        directory: The directory of the ONNX file.
        input_name: The name of the graph's image input.
        blank_batch: A valid value for that input, filled with zeros.
        channel_axis: The channel axis of `blank_batch`.

    Returns:
        The format, or None if the graph does not normalize raw pixels.
    """
    preprocessing = _extract_preprocessing(model, directory, input_name)
    if preprocessing is None:
        return None
    responses = _measure_responses(preprocessing, input_name, blank_batch, channel_axis)
    if responses is None:
        return None
    offsets = responses[0]
    gains = (responses[1:] - offsets) / _PROBE_VALUE  # (input channel, output channel)
    output_channels = gains.argmax(1)  # The graph may reorder the channels.
    channel_gains = gains.max(1)
    if (channel_gains <= 0).any() or len(set(output_channels)) < 3:
        return None
    return _infer_pixel_format(-offsets[output_channels] / channel_gains, 1 / channel_gains)


def _infer_pixel_format(mean: np.ndarray, std: np.ndarray) -> PixelFormat | None:
    """Classify a normalization by its per-channel `mean` and `std`, in the units of the graph's input."""
    for max_value in (255, 1):
        mean_fraction = mean / max_value
        is_centered = ((mean_fraction > _MIN_MEAN_FRACTION) & (mean_fraction < _MAX_MEAN_FRACTION)).all()
        if is_centered and (std < 1.01 * max_value).all():
            return PixelFormat(max_value, is_bgr=np.allclose(mean_fraction, IMAGENET_MEAN[::-1], atol=0.02))
    if np.allclose(mean / std, 0, atol=0.01):  # The graph only rescales.
        if np.allclose(std, 255, rtol=0.01):
            return PixelFormat(255)
        if np.allclose(1 / std, 255, rtol=0.01):
            return PixelFormat(1)
    return None


def _extract_preprocessing(model: onnx.ModelProto, directory: Path, input_name: str) -> onnx.ModelProto | None:
    """Return the subgraph from the input to the first layer, or None if there is no operator between them."""
    graph = model.graph
    image_names = {input_name}  # The values that depend on the input. The nodes are in topological order.
    output_name = input_name
    for node in graph.node:
        if image_inputs := [name for name in node.input if name in image_names]:
            if node.op_type in _FIRST_LAYER_OPERATORS:
                output_name = image_inputs[0]
                break
            image_names.update(node.output)
    if output_name == input_name:
        return None
    required_names = {output_name}
    nodes: list[onnx.NodeProto] = []
    for node in reversed(graph.node):
        if required_names.intersection(node.output):
            nodes.insert(0, node)
            required_names.update(node.input)
    subgraph = onnx.helper.make_graph(
        nodes,
        "preprocessing",
        [value for value in graph.input if value.name == input_name],
        [onnx.ValueInfoProto(name=output_name)],
        [tensor for tensor in graph.initializer if tensor.name in required_names],
    )
    preprocessing = onnx.helper.make_model(
        subgraph, ir_version=max(model.ir_version, 4), opset_imports=model.opset_import, functions=model.functions
    )
    onnx.load_external_data_for_model(preprocessing, str(directory))
    return preprocessing


def _measure_responses(
    preprocessing: onnx.ModelProto, input_name: str, blank_batch: np.ndarray, channel_axis: int
) -> np.ndarray | None:
    """Return the (4, 3) central output pixel for a blank image and for `_PROBE_VALUE` in each input channel.

    Returns None if the output is not a three-channel image.
    """
    try:
        session = open_session(preprocessing.SerializeToString(), threads=1)
    except InputError:  # A control-flow operator refers to a value outside the subgraph.
        return None
    responses = []
    for pixel in np.vstack([np.zeros(3), _PROBE_VALUE * np.eye(3)]):
        batch = blank_batch.copy()
        np.moveaxis(batch, channel_axis, -1)[:] = pixel
        (output,) = session.run(None, {input_name: batch})
        if output.ndim != 4 or 3 not in (output.shape[1], output.shape[3]):
            return None
        image = output[0] if output.shape[1] == 3 else np.moveaxis(output[0], -1, 0)
        responses.append(image[:, image.shape[1] // 2, image.shape[2] // 2])
    return np.array(responses, np.float64)
