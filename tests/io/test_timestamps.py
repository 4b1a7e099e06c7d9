from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin.io.timestamps import TimestampNormalizer, estimate_frame_rate


def convert_timestamps(timestamps, frame_interval, allow_discontinuities=True):
    normalizer = TimestampNormalizer(frame_interval, allow_discontinuities)
    return [normalizer.convert_timestamp(timestamp) for timestamp in timestamps]


@given(st.lists(st.none() | st.floats(-1e5, 1e5), min_size=1), st.booleans())
def test_time_starts_at_zero_and_strictly_increases(timestamps, allow_discontinuities):
    times = convert_timestamps(timestamps, 0.04, allow_discontinuities)
    assert times[0] == 0
    assert all(earlier < later for earlier, later in pairwise(times))


@given(st.floats(-1e5, 1e5), st.floats(-1e5, -1) | st.floats(11, 1e5), st.integers(3, 30))
def test_discontinuity_is_removed_despite_wrong_initial_interval(start_time, jump_seconds, jump_index):
    timestamps = start_time + np.arange(40) / 10 + jump_seconds * (np.arange(40) >= jump_index)
    assert convert_timestamps(timestamps, 1 / 30) == pytest.approx(np.arange(40) / 10, abs=1e-6)


@pytest.mark.parametrize(
    ("timestamps", "expected"),
    [
        pytest.param([5, 5, 5, 5], [0, 0.1, 0.2, 0.3], id="repeated"),
        pytest.param([5, None, None, 5.5], [0, 0.1, 0.2, 0.5], id="absent"),
        pytest.param([5, 5.1, 9000, 5.3, 5.4], [0, 0.1, 0.2, 0.3, 0.4], id="outlier"),
        pytest.param([5, 5.2, 5.1, 5.3], [0, 0.2, 0.201, 0.3], id="reordered"),
        pytest.param([5, 5.1, 9, 9.1], [0, 0.1, 4, 4.1], id="short-pause"),
    ],
)
def test_irregular_timestamps_are_normalized(timestamps, expected):
    assert convert_timestamps(timestamps, 0.1) == pytest.approx(expected)


def test_gap_is_preserved_if_live_source_was_silent():
    normalizer = TimestampNormalizer(0.1, allow_discontinuities=True)
    arrivals = [(7, 0), (37, 30), (37.1, 0.1), (0, 5)]
    times = [normalizer.convert_timestamp(timestamp, wait_seconds) for timestamp, wait_seconds in arrivals]
    assert times == pytest.approx([0, 30, 30.1, 35.1])


def test_time_lapse_intervals_are_preserved():
    assert convert_timestamps([0, 61, 120], 60) == [0, 61, 120]


def test_frame_rate_estimate_ignores_rounding_and_pauses():
    timestamps = (np.arange(100) / 29.97 + 600 * (np.arange(100) > 40)).round(3)
    assert estimate_frame_rate(timestamps) == pytest.approx(29.97, abs=0.02)


def test_frame_rate_of_constant_timestamps_is_none():
    assert estimate_frame_rate([3, 3]) is None
