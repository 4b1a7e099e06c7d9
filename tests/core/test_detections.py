from types import SimpleNamespace

import numpy as np
import pytest

from rtl_plugin.core.detections import Detections, get_class_names
from rtl_plugin.core.errors import InputError


class UltralyticsResults:
    """Like the real class, it has a length and yields slices of itself, so NumPy takes it for a nested sequence."""

    def __init__(self, boxes):
        self.boxes = boxes
        self.names = {0: "car", 1: "person"}

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return [self][index]


BOXES = SimpleNamespace(xyxy=np.array([[10, 20, 50, 120]]), conf=np.array([0.5]), cls=np.array([1.0]))


@pytest.mark.parametrize("results", [UltralyticsResults(BOXES), [UltralyticsResults(BOXES)]])
def test_ultralytics_results_give_boxes_and_class_names(results):
    detections = Detections.parse(results)
    assert detections.boxes.tolist() == [[10, 20, 50, 120]]
    assert detections.scores.tolist() == [0.5]
    assert detections.classes.tolist() == [1]
    assert get_class_names(results) == {0: "car", 1: "person"}


@pytest.mark.parametrize(
    ("results", "message"), [(UltralyticsResults(None), "no `boxes`"), ([UltralyticsResults(BOXES)] * 2, "2 images")]
)
def test_ultralytics_results_without_one_frame_of_boxes_are_refused(results, message):
    with pytest.raises(InputError, match=message):
        Detections.parse(results)
