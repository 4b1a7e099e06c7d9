"""Facts about an ONNX detector that only its graph contains. `onnx` is imported on use, as it takes 0.1 s."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto


def read_onnx_model(path: Path) -> ModelProto:
    """Parse an ONNX file without its external data.

    Raises:
        InputError: `path` is unreadable or not an ONNX model.
    """
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.load(path, format="protobuf", load_external_data=False)
    except (OSError, DecodeError) as error:
        raise InputError(f"cannot load {path} as an ONNX model: {error}") from error


def list_external_data_files(path: Path) -> list[Path]:
    """Return the files in which the model at `path` stores weights.

    Raises:
        InputError: `path` is unreadable or not an ONNX model.
    """
    graph = read_onnx_model(path).graph
    tensors = [*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)]
    locations = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    return [path.parent / location for location in sorted(locations)]


def find_nms_score_threshold(graph: GraphProto) -> float | None:
    """Return the score below which a graph with built-in NMS drops boxes, or None if it has no constant threshold.

    The threshold is an input of `NonMaxSuppression` or, in Ultralytics' exports, of a `Greater` node that precedes it.
    """
    nms_nodes = [node for node in graph.node if node.op_type == "NonMaxSuppression"]
    if not nms_nodes:
        return None
    tensor_names = [name for node in nms_nodes for name in node.input[4:]]
    tensor_names += [node.input[1] for node in graph.node if node.op_type == "Greater"]
    scalars = _read_float_scalars(graph)
    return max((scalars[name] for name in tensor_names if 0 < scalars.get(name, 0) < 1), default=None)


def has_input_scaling(graph: GraphProto, input_name: str) -> bool:
    """Return whether the graph divides its input by 255, and therefore takes pixel values in 0..255."""
    scalars = _read_float_scalars(graph)
    aliases = {input_name}
    for node in graph.node:
        if aliases.isdisjoint(node.input):
            continue
        if node.op_type in ("Cast", "Identity"):
            aliases.update(node.output)
        elif node.op_type in ("Div", "Mul"):
            expected = 255 if node.op_type == "Div" else 1 / 255
            return any(math.isclose(scalars.get(name, 0), expected, rel_tol=1e-2) for name in node.input)
    return False


def _read_float_scalars(graph: GraphProto) -> dict[str, float]:
    """Return the single-element float initializers and `Constant` outputs, by tensor name."""
    import onnx

    tensors = {tensor.name: tensor for tensor in graph.initializer}
    tensors |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    float_types = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
    return {
        name: onnx.numpy_helper.to_array(tensor).item()
        for name, tensor in tensors.items()
        if tensor.data_type in float_types and math.prod(tensor.dims) == 1 and not tensor.external_data
    }
