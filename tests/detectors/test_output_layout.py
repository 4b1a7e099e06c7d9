"""Generated models with the output and the metadata that each exporter writes."""

import numpy as np
import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.detectors import load_detector

CELL_COUNT = 16**2 + 8**2 + 4**2  # Of a 128x128 input at strides 8, 16 and 32.
P2_CELL_COUNT = 32**2 + CELL_COUNT
NAMES = "{0: 'person', 1: 'bicycle', 2: 'car'}"
BGR_255_INPUT = {"red_channel": 2, "red_value": 255}


def make_grid_output(family, class_count=80, extra_column_count=0, cell_count=CELL_COUNT):
    """Return a person at 16, 8, 32, 40 of the input, a duplicate, a car at the same box and a low-score person."""
    scores = np.zeros((4, max(class_count, 3)))
    scores[range(4), [0, 0, 2, 0]] = 0.8, 0.7, 0.6, 0.05
    boxes = np.array([[24, 24, 16, 32], [24, 24, 16, 31], [24, 24, 16, 32], [50, 9, 8, 8]], float)
    if family == "yolox":  # Relative to cells 0 to 3 of the first row, at stride 8.
        boxes = np.hstack([boxes[:, :2] / 8 - [[0, 0], [1, 0], [2, 0], [3, 0]], np.log(boxes[:, 2:] / 8)])
    objectness = np.ones((4, int(family != "yolov8")))
    rows = np.hstack([boxes, objectness, scores[:, :class_count], np.full((4, extra_column_count), 57.0)])
    anchor_count = 3 if family == "yolov5" else 1
    rows = np.pad(rows, ((0, anchor_count * cell_count - 4), (0, 0)))
    rows[-1, :2] = 0.5 if family == "yolox" else 112  # The center of the last cell.
    return rows.T if family == "yolov8" else rows


def make_object_output(extra_column_count=0):
    rows = [[16, 8, 32, 40, 0.8, 0], [16, 8, 32, 40, 0.6, 2], [0, 0, 9, 9, 0.05, 0]]
    return np.pad(rows, ((0, 0), (0, extra_column_count)), constant_values=57)


def assert_detects_person(detector, frame):
    detections = detector(frame)
    rows = np.column_stack([detections.boxes, detections.scores])
    np.testing.assert_allclose(rows, [[32, 16, 64, 80, 0.8]], atol=1e-3, strict=True)


@pytest.mark.parametrize(
    ("output", "model_options"),
    [
        pytest.param(make_grid_output("yolox"), BGR_255_INPUT, id="yolox"),
        pytest.param(make_grid_output("decoded"), BGR_255_INPUT, id="yolox-decoded"),
        pytest.param(make_grid_output("decoded"), {"output_name": "outputs"}, id="yolov6"),
        pytest.param(make_grid_output("yolov5"), {}, id="yolov5"),
        pytest.param(make_grid_output("yolov5", 3), {"names": "['person', 'bicycle', 'car']"}, id="early-yolov5"),
        pytest.param(make_grid_output("yolov5", 3, 32), {"names": NAMES}, id="yolov5-segment"),
        pytest.param(make_grid_output("yolov5", cell_count=P2_CELL_COUNT), {"stride": "32"}, id="yolov5-p2"),
        pytest.param(make_grid_output("yolov8"), {}, id="yolov8"),
        pytest.param(make_grid_output("yolov8", 3, 32), {"names": NAMES, "task": "segment"}, id="yolov8-segment"),
        pytest.param(make_grid_output("yolov8", cell_count=P2_CELL_COUNT), {}, id="yolov8-p2"),
        pytest.param(make_grid_output("yolov8", cell_count=CELL_COUNT + 2**2), {"stride": "64"}, id="yolov8-p6"),
        pytest.param(make_grid_output("yolov8", 3, cell_count=80), {"names": NAMES, "stride": "32"}, id="yolov3-tiny"),
        pytest.param(make_object_output(), {"names": NAMES}, id="end-to-end"),
        pytest.param(make_object_output(32), {"names": NAMES, "task": "segment"}, id="end-to-end-segment"),
    ],
)
def test_model_family_gets_its_normalization_and_decoding(write_model, red_frame, output, model_options):
    path = write_model(output, **model_options)
    assert_detects_person(load_detector(path), red_frame)
    assert load_detector(path, ["Car", "person"])(red_frame).classes.tolist() == [0, 2]
    assert len(load_detector(path)(red_frame * 0)) == 0


@pytest.mark.parametrize("row_count", [CELL_COUNT, 3 * CELL_COUNT])
@pytest.mark.parametrize(
    "metadata", [{"end2end": "True"}, {"args": "{'batch': 1, 'nms': True}"}, {"author": "Ultralytics"}], ids=str
)
def test_metadata_identifies_one_class_end_to_end_output_with_grid_shape(write_model, red_frame, row_count, metadata):
    output = np.pad(make_object_output()[:1], ((0, row_count - 1), (0, 0)))
    assert_detects_person(load_detector(write_model(output, names="{0: 'person'}", **metadata)), red_frame)


@pytest.mark.parametrize(
    "output", [make_grid_output("yolov8", 1, 51), make_object_output(51)[:1]], ids=["grid", "end-to-end"]
)
def test_keypoints_are_not_read_as_class_scores(write_model, red_frame, output):
    assert_detects_person(load_detector(write_model(output, names="{0: 'person'}", task="pose")), red_frame)


@pytest.mark.parametrize(
    ("score_columns", "metadata"),
    [
        ([0.8, 0], {"names": NAMES, "head": "RTDETRDecoder"}),
        ([0.8, 0], {"names": NAMES}),
        ([0.8, 0.01, 0.02], {"names": NAMES}),
        ([0.8, 0.01], {"names": "{0: 'person', 1: 'car'}"}),  # Two class scores also give six columns.
    ],
)
def test_rt_detr_boxes_are_normalized_to_stretched_frame(write_model, red_frame, score_columns, metadata):
    output = [[48 / 256, 48 / 128, 32 / 256, 64 / 128, *score_columns]] * 300
    detector = load_detector(write_model(output, pixel_index=(127, 127), task="detect", **metadata))
    assert_detects_person(detector, red_frame)
    assert len(detector(red_frame * 0)) == 0  # The last input pixel comes from the frame, not from padding.


@pytest.mark.parametrize(
    ("output", "metadata", "message"),
    [
        (make_grid_output("yolov8", 3, 1), {"names": NAMES, "task": "obb"}, "its task is 'obb'"),
        (np.zeros(512), {}, r"not a YOLOX.*\(1, 512\)"),
        (make_grid_output("yolov8", 1), {"names": NAMES}, "not a YOLOX"),
        (make_object_output(), {"names": "{0: 'person"}, "`names` metadata is malformed"),
        (make_grid_output("yolov8", 1, 51), {}, "a score of 57"),
        ([[0.2, 0.3, 0.1, 0.5, 0.8, 0]], {}, "normalized to 0..1"),
        ([[90, 90, 16, 32, 0.8, 0]], {}, "not x1, y1, x2, y2"),
        ([[16, 8, 32, 40, 0, 0.8]], {}, "not an integer class id"),
    ],
)
def test_unsupported_output_is_rejected(write_model, red_frame, output, metadata, message):
    with pytest.raises(InputError, match=rf"m\.onnx.*{message}"):
        load_detector(write_model(output, **metadata))(red_frame)


def test_model_with_unnamed_classes_warns_unless_classes_are_selected(write_model, red_frame, caplog):
    path = write_model(make_grid_output("yolov8", 3))
    assert load_detector(path, ["2"])(red_frame).classes.tolist() == [2]
    assert not caplog.text
    assert load_detector(path)(red_frame).classes.tolist() == [0, 2]
    assert "does not name its classes, so all are tracked" in caplog.text
