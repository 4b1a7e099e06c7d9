from dataclasses import replace

import numpy as np
import pytest

from rtl_plugin.report.drawing import FrameAnnotator, get_track_color


@pytest.fixture
def draw_last_frame(make_frame_results):
    annotator = FrameAnnotator(1280)
    return lambda tracks: [annotator.draw_tracks(result) for result in make_frame_results(tracks, gray_step=0)][-1]


def test_track_has_own_color_and_one_second_trail(draw_last_frame, make_tracks):
    image = draw_last_frame(make_tracks([5] * 20))
    assert tuple(image[70, 90][::-1]) == get_track_color(5)
    assert get_track_color(5) != get_track_color(6)
    assert image[110, 70].any()
    assert not image[110, :60].any()


@pytest.mark.parametrize(("is_predicted", "expected_fraction"), [(False, 1), (True, 0.5)])
def test_only_predicted_box_is_dashed(draw_last_frame, make_tracks, is_predicted, expected_fraction):
    is_drawn = draw_last_frame(replace(make_tracks([5] * 20), predicted=np.full(20, is_predicted))).any(axis=2)
    assert is_drawn[30:110, [90, 120]].mean(axis=0) == pytest.approx(expected_fraction, abs=0.05)
