import cv2
import numpy as np
import onnx
import pytest

from rtl_plugin.core.onnx_session import open_session
from rtl_plugin.detectors import load_detector
from rtl_plugin.detectors.yolox_graph import convert_to_dynamic_size


def use_static_reshapes(model):
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    reshape_nodes = [node for node in model.graph.node if node.op_type == "Reshape"]
    for node, side in zip(reshape_nodes, (52, 26, 13), strict=True):
        tensors[node.input[1]].CopyFrom(onnx.numpy_helper.from_array(np.array([1, 85, side * side]), node.input[1]))


def swap_focus_inputs(model):
    input_names = next(node for node in model.graph.node if node.op_type == "Concat").input
    input_names[1], input_names[2] = input_names[2], input_names[1]


def declare_weights_as_inputs(model):
    model.ir_version = 3
    for tensor in model.graph.initializer:
        model.graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))


def store_values_in_typed_fields(model):
    for tensor in model.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor)
        tensor.CopyFrom(onnx.helper.make_tensor(tensor.name, tensor.data_type, values.shape, values.ravel()))


@pytest.mark.parametrize(
    "modify_model", [use_static_reshapes, declare_weights_as_inputs, store_values_in_typed_fields, swap_focus_inputs]
)
def test_conversion_preserves_output_of_export_variant(installed_nano_path, street_frame, modify_model):
    model = onnx.load(installed_nano_path)
    modify_model(model)
    onnx.save(model, installed_nano_path)
    inputs = {"images": cv2.dnn.blobFromImage(street_frame, size=(416, 416))}
    expected_output = open_session(model.SerializeToString(), threads=1).run(None, inputs)[0]
    session = open_session(convert_to_dynamic_size(installed_nano_path), threads=1)
    assert session.get_inputs()[0].shape == [1, 3, None, None]
    np.testing.assert_allclose(session.run(None, inputs)[0], expected_output, atol=1e-3)


def test_unconvertible_model_runs_at_exported_size(installed_nano_path, measure_recall, caplog):
    model = onnx.load(installed_nano_path)
    resize_node = next(node for node in model.graph.node if node.op_type == "Resize")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([1, 128, 26, 26]), "static_size"))
    resize_node.input[2:] = [resize_node.input[1], "static_size"]
    onnx.save(model, installed_nano_path)
    assert measure_recall(load_detector()) > 0.7
    assert "only at its exported input size" in caplog.text
