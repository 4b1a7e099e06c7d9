import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin.core.cropping import PADDING_VALUE, extract_crops
from rtl_plugin.core.errors import InputError

FRAME = cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8), (320, 240))
GRAY_FRAME = cv2.cvtColor(FRAME, cv2.COLOR_BGR2GRAY)
BOXES = np.array([[10, 20, 60, 150], [100, 5, 190, 235], [300, 200, 340, 290.0]])
SIZE = (96, 48)


@pytest.mark.parametrize(
    ("frame", "bgr_frame"),
    [
        pytest.param(np.broadcast_to(np.asfortranarray(FRAME), FRAME.shape), FRAME, id="read-only-fortran-order"),
        pytest.param(cv2.cvtColor(FRAME, cv2.COLOR_BGR2BGRA), FRAME, id="bgra"),
        pytest.param(FRAME[..., ::-1].copy()[..., ::-1], FRAME, id="negative-stride"),
        pytest.param(GRAY_FRAME, np.dstack([GRAY_FRAME] * 3), id="gray"),
        pytest.param(GRAY_FRAME[..., None], np.dstack([GRAY_FRAME] * 3), id="one-channel"),
    ],
)
def test_frame_format_does_not_change_crops(frame, bgr_frame):
    assert np.array_equal(extract_crops(frame, BOXES, SIZE), extract_crops(bgr_frame, BOXES, SIZE))


def test_float_frame_is_rejected():
    with pytest.raises(InputError, match="float64"):
        extract_crops(FRAME / 255, BOXES, SIZE)


def test_region_outside_frame_is_padded():
    (crop,) = extract_crops(FRAME, np.array([[300, 200, 340, 280]]), (80, 40))
    assert np.array_equal(crop[:40, :20], FRAME[200:, 300:])
    assert (crop[40:] == PADDING_VALUE).all()
    assert (crop[:, 20:] == PADDING_VALUE).all()


@given(st.lists(st.tuples(*[st.floats() | st.floats(-400, 400)] * 4), max_size=4))
def test_any_box_gives_crop(boxes):
    assert extract_crops(FRAME, boxes, (16, 8)).shape == (len(boxes), 16, 8, 3)
