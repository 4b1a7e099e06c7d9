"""Conversion of a YOLOX export to a dynamic input size, which the fully convolutional network supports."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..core.onnx_session import Session, open_session
from .graph_inspection import read_onnx_model
from .output_layout import YOLOX_STRIDES, count_grid_cells

if TYPE_CHECKING:
    from onnx import GraphProto

_DEFAULT_EXPORT_SIDE = 416
_PROBE_HEIGHT = 64
_PROBE_WIDTH = 96


def convert_to_dynamic_size(path: Path) -> bytes | None:
    """Return the serialized model with a dynamic input size, or None if the converted model fails verification.

    Raises:
        InputError: `path` is not an ONNX model.
    """
    model = read_onnx_model(path)
    try:
        original_session = open_session(model.SerializeToString(), threads=1)
        _remove_static_shapes(model.graph)
        converted_model = model.SerializeToString()
        is_valid = _is_valid_conversion(open_session(converted_model, threads=1), original_session)
    except Exception:  # An unexpected graph can raise any exception, here or in ONNX Runtime.
        return None
    return converted_model if is_valid else None


def _remove_static_shapes(graph: GraphProto) -> None:
    """Clear the declared shapes, and make each `Reshape` of the head infer its cell count."""
    from onnx import numpy_helper

    del graph.value_info[:]
    _, _, height, width = graph.input[0].type.tensor_type.shape.dim
    _, cell_count, _ = graph.output[0].type.tensor_type.shape.dim
    for dimension in (height, width, cell_count):
        dimension.Clear()
    shape_names = {node.input[1] for node in graph.node if node.op_type == "Reshape"}
    for tensor in graph.initializer:
        if tensor.name in shape_names:
            dynamic_shape = np.append(numpy_helper.to_array(tensor)[:-1], -1)
            tensor.CopyFrom(numpy_helper.from_array(dynamic_shape, tensor.name))


def _is_valid_conversion(converted_session: Session, original_session: Session) -> bool:
    """Return whether the converted model reproduces the original's output, and also runs at another size."""
    (image_input,) = original_session.get_inputs()
    height, width = (side if isinstance(side, int) else _DEFAULT_EXPORT_SIDE for side in image_input.shape[2:])
    inputs = {image_input.name: np.random.default_rng(0).uniform(0, 255, (1, 3, height, width)).astype(np.float32)}
    expected_output = original_session.run(None, inputs)[0]
    if not np.allclose(converted_session.run(None, inputs)[0], expected_output, atol=1e-2):
        return False
    probe_inputs = {image_input.name: np.zeros((1, 3, _PROBE_HEIGHT, _PROBE_WIDTH), np.float32)}
    expected_shape = (1, count_grid_cells(_PROBE_HEIGHT, _PROBE_WIDTH, YOLOX_STRIDES), expected_output.shape[2])
    return converted_session.run(None, probe_inputs)[0].shape == expected_shape
