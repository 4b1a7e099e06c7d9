import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin.tracking.offline.smoothing import smooth_series


@given(st.integers(0, 2**31))
def test_two_linear_series_are_recovered_across_gaps(seed):
    rng = np.random.default_rng(seed)
    times = np.tile(rng.uniform(0.02, 0.2, 20).cumsum(), 2)
    sample_indices = np.arange(40) % 20
    lines = (times * np.repeat(rng.normal(0, 50, 2), 20) + np.repeat([0, 500], 20))[:, None]
    weights = ((sample_indices < 3) | (rng.random(40) < 0.5))[:, None] * 1.0
    smoothed = smooth_series(lines * weights, weights, times, sample_indices > 0, np.array([0.01]), np.zeros(1))
    assert np.allclose(smoothed, lines, atol=1e-3)


def test_higher_acceleration_penalty_removes_more_noise():
    noise = np.random.default_rng(0).normal(0, 1, (200, 1)).repeat(2, 1)
    times = np.arange(200) / 30
    smoothed = smooth_series(noise, np.ones_like(noise), times, times > 0, np.array([1e-6, 0.02]), np.zeros(2))
    assert 0.7 < smoothed[:, 0].std() < 1
    assert smoothed[:, 1].std() < 0.3
