import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin.core.errors import InputError
from rtl_plugin.detectors import load_detector, resolve_detector

INPUT_BOX = np.array([16, 8, 32, 40])
OUTPUT = [[*INPUT_BOX, 0.8, 0]]
NAMES = "{0: 'person'}"
NMS_INPUT_NODES = """
    nms_boxes = Constant <value = float[1, 1, 4] {0, 0, 1, 1}> ()
    nms_scores = Constant <value = float[1, 1, 1] {1}> ()
    max_count = Constant <value = int64[1] {300}> ()
    max_iou = Constant <value = float[1] {0.7}> ()
"""
NMS_WITH_GREATER = """
    is_selected = Greater (nms_scores, min_score)
    indices = NonMaxSuppression (nms_boxes, nms_scores, max_count, max_iou)
"""
NMS_WITH_SCORE_INPUT = "indices = NonMaxSuppression (nms_boxes, nms_scores, max_count, max_iou, min_score)"


def format_nms_nodes(nodes, min_score):
    return f"{NMS_INPUT_NODES} min_score = Constant <value = float {{{min_score}}}> () {nodes}"


def test_channels_last_input_is_rejected(write_model):
    with pytest.raises(InputError, match=r"one float image of shape \(1, 3, H, W\)"):
        load_detector(write_model(OUTPUT, input_shape="1,128,128,3"))


def test_corrupt_file_is_rejected(tmp_path):
    (tmp_path / "m.onnx").write_bytes(b"truncated")
    with pytest.raises(InputError, match=r"cannot load .*m\.onnx"):
        load_detector(tmp_path / "m.onnx")


def test_size_option_is_rejected_for_fixed_input(write_model):
    with pytest.raises(InputError, match="fixed input of 128x128"):
        load_detector(write_model(OUTPUT), size=64)


def test_boxes_scale_with_frame_of_any_shape(write_model):
    detector = load_detector(write_model(OUTPUT, input_shape="1,3,h,w", names=NAMES), size=64)

    @given(st.integers(1, 900), st.integers(1, 900))
    def check_frame_shape(height, width):
        scale = min(64 / min(height, width), 256 / max(height, width))
        resized_size = np.maximum(np.rint([width * scale, height * scale]), 1)
        expected_box = INPUT_BOX * np.tile([width, height] / resized_size, 2)
        expected_count = int((resized_size > INPUT_BOX[:2]).all())  # A box in the padding is dropped.
        detections = detector(np.full((height, width, 3), (0, 0, 255), np.uint8))
        np.testing.assert_allclose(detections.boxes, np.reshape([expected_box] * expected_count, (-1, 4)), rtol=0.02)

    check_frame_shape()


@pytest.mark.parametrize(
    ("metadata", "size", "expected_short_side"),
    [({}, None, 640), ({"imgsz": "[256, 320]"}, None, 256), ({"imgsz": "[256, 320]"}, 64, 64)],
)
def test_dynamic_input_size_follows_metadata(write_model, red_frame, metadata, size, expected_short_side):
    detector = load_detector(write_model(OUTPUT, input_shape="1,3,h,w", names=NAMES, **metadata), size=size)
    np.testing.assert_allclose(detector(red_frame).boxes, [INPUT_BOX * 128 / expected_short_side], rtol=1e-5)


@pytest.mark.parametrize(
    "input_nodes",
    [
        "divisor = Constant <value = float {255}> () scaled = Div (x, divisor)",
        "factor = Constant <value = float {0.003921569}> () cast = Cast <to = 1> (x) scaled = Mul (factor, cast)",
    ],
    ids=["Div", "Mul"],
)
def test_graph_that_scales_its_input_receives_unscaled_pixels(write_model, red_frame, input_nodes):
    path = write_model(OUTPUT, input_nodes=input_nodes, names=NAMES)
    np.testing.assert_allclose(load_detector(path)(red_frame).boxes, [2 * INPUT_BOX])


@pytest.mark.parametrize(
    ("model_options", "expected_threshold"),
    [
        ({"args": "{'batch': 1, 'nms': True}"}, "0.25"),
        ({"args": "{'nms': True, 'conf': 0.3}"}, "0.3"),
        ({"args": "{'nms': True}", "extra_nodes": format_nms_nodes(NMS_WITH_GREATER, 0.4)}, "0.4"),
        ({"extra_nodes": format_nms_nodes(NMS_WITH_SCORE_INPUT, 0.35)}, "0.35"),
    ],
)
def test_built_in_score_threshold_warns_once(write_model, red_frame, caplog, model_options, expected_threshold):
    path = write_model(OUTPUT, names=NAMES, **model_options)
    load_detector(path)(red_frame)
    load_detector(path)(red_frame)
    (message,) = caplog.messages
    assert f"below {expected_threshold}," in message
    assert "conf=0.1" in message


def test_run_warns_about_score_threshold_before_loading(write_model, caplog):
    path = write_model(OUTPUT, names=NAMES, args="{'nms': True}")
    resolve_detector(path)
    assert "below 0.25" in caplog.text
    load_detector(path)
    assert len(caplog.messages) == 1


@pytest.mark.parametrize(
    "model_options",
    [
        {"args": "{'nms': False}", "end2end": "True"},
        {"args": "{'nms': True}", "extra_nodes": format_nms_nodes(NMS_WITH_GREATER, 0.1)},
    ],
    ids=["no-nms", "low-threshold"],
)
def test_export_that_returns_low_scores_does_not_warn(write_model, caplog, model_options):
    load_detector(write_model(OUTPUT, names=NAMES, **model_options))
    assert not caplog.messages
