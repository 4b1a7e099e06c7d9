import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.detectors import describe_no_detection_causes, load_detector


@pytest.mark.parametrize(
    ("spec", "message"),
    [("yolo.pt", "export the model to ONNX"), ("det.txt", "--detections"), ("yolox_nano", "did you mean 'yolox-nano'")],
)
def test_invalid_spec_is_rejected_before_opening(spec, message):
    with pytest.raises(InputError, match=message):
        load_detector(spec)


@pytest.mark.parametrize(
    ("spec", "classes", "expected_text"),
    [
        ("yolox-s", None, "--classes"),
        ("yolox-s", None, "--detector-size"),
        ("m.onnx", ["all"], "pixel values"),
        ("custom.py:detect", None, "BGR"),
    ],
)
def test_no_detection_message_names_applicable_cause(spec, classes, expected_text):
    assert expected_text in describe_no_detection_causes(spec, classes)


@pytest.mark.parametrize(
    ("spec", "classes", "option"), [("m.onnx", ["all"], "--classes"), ("custom.py:detect", None, "--detector-size")]
)
def test_no_detection_message_omits_inapplicable_option(spec, classes, option):
    assert option not in describe_no_detection_causes(spec, classes)
