import numpy as np
import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.detectors import Detector
from rtl_plugin.detectors.detector import apply_nms


@pytest.mark.parametrize(
    ("class_names", "classes", "message"),
    [
        ({0: "person", 1: "car"}, ["persn"], "did you mean 'person'"),
        ({0: "person", 1: "car"}, [7], "no class '7'"),
        ({0: "cat", 1: "dog"}, None, "no person class.*cat, dog"),
        ({}, ["car"], "only numeric ids"),
    ],
)
def test_unknown_class_is_rejected(class_names, classes, message):
    with pytest.raises(InputError, match=message):
        Detector(list, class_names, classes)


def test_nms_suppresses_duplicates_within_class_and_low_scores():
    rows = np.array([[0, 0, 9, 9, 0.7, 0], [0, 0, 9, 9, 0.9, 0], [0, 0, 9, 9, 0.8, 1], [20, 0, 29, 9, 0.05, 0]])
    np.testing.assert_array_equal(apply_nms(rows), rows[[1, 2]])
