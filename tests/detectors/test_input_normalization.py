import numpy as np
import onnx
import pytest

from rtl_plugin.detectors import load_detector
from rtl_plugin.detectors.input_normalization import BGR_255, RGB_IMAGENET, RGB_UNIT, NormalizationSelector
from rtl_plugin.detectors.output_layout import YOLOX_STRIDES, build_grid

IMAGENET_STATISTICS = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
UNIT_STATISTICS = [0, 0, 0], [1, 1, 1]


def write_renormalized_model(nano_path, path, mean, std, is_decoded):
    """Write YOLOX-nano behind a convolution that makes it expect RGB input normalized by `mean` and `std`."""
    model = onnx.load(nano_path)
    graph = model.graph
    make_node = onnx.helper.make_node
    cells, strides = build_grid(416, 416, YOLOX_STRIDES)
    constants = {
        "to_bgr": (255 * np.diag(std))[::-1, :, None, None],
        "offset": 255 * np.array(mean[::-1]),
        "cells": cells,
        "strides": strides,
    }
    for name, values in constants.items():
        graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
    graph.node.insert(0, make_node("Conv", ["rgb", "to_bgr", "offset"], [graph.input[0].name]))
    graph.input[0].name = "rgb"
    if is_decoded:
        graph.node.extend(
            [
                make_node("Split", ["output"], ["xy", "wh", "scores"], axis=2, split=[2, 2, 81]),
                make_node("Add", ["xy", "cells"], ["centers"]),
                make_node("Exp", ["wh"], ["sizes"]),
                make_node("Concat", ["centers", "sizes"], ["cell_boxes"], axis=2),
                make_node("Mul", ["cell_boxes", "strides"], ["boxes"]),
                make_node("Concat", ["boxes", "scores"], ["decoded"], axis=2),
            ]
        )
        graph.output[0].name = "decoded"
    onnx.save(model, path)
    return path


@pytest.fixture(scope="module")
def expected_boxes(nano_path, street_frame):
    return load_detector(nano_path, threads=1)(street_frame).boxes


@pytest.mark.parametrize(
    ("statistics", "is_decoded"),
    [(IMAGENET_STATISTICS, False), (IMAGENET_STATISTICS, True), (UNIT_STATISTICS, True)],
    ids=["bytetrack", "bytetrack-decoded", "yolov6"],
)
def test_normalization_is_selected_from_frames(
    nano_path, street_frame, expected_boxes, tmp_path, statistics, is_decoded
):
    path = write_renormalized_model(nano_path, tmp_path / "m.onnx", *statistics, is_decoded)
    detector = load_detector(path, threads=1)
    assert len(expected_boxes) >= 5
    assert len(detector(np.zeros_like(street_frame))) == 0  # A video can start with a black frame.
    for _ in range(6):
        np.testing.assert_allclose(detector(street_frame).boxes, expected_boxes, atol=0.1)


class FakeModel:
    """Detects the nonzero columns of a frame under `RGB_UNIT`, and returns false positives under `BGR_255`."""

    call_count = 0

    def __call__(self, frame, normalization):
        self.call_count += 1
        if normalization is BGR_255:
            return np.array([[x, 0, x + 1, 9, 1, 0] for x in range(10)], float)
        columns = np.flatnonzero(frame[0, :, 0]) if normalization is RGB_UNIT else []
        return np.array([[x, 0, x + 1, 9, 0.9, 0] for x in columns]).reshape(-1, 6)


def test_empty_scene_has_bounded_cost_until_objects_appear():
    model = FakeModel()
    selector = NormalizationSelector("m", model, [BGR_255, RGB_IMAGENET, RGB_UNIT])
    frame = np.zeros((9, 100, 3), np.uint8)
    assert not any(len(selector.detect_objects(frame)) for _ in range(500))
    assert model.call_count < 2 * 500

    frame[:, [20, 30, 40]] = 255
    for _ in range(10):
        selector.detect_objects(frame)
    model.call_count = 0
    assert [selector.detect_objects(frame)[:, 0].tolist() for _ in range(20)] == [[20, 30, 40]] * 20
    assert model.call_count == 20
