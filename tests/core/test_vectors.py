import numpy as np

from rtl_plugin.core.vectors import l2_normalize

FEATURES = np.array([[3, 4], [0, 0], [np.inf, 1], [np.nan, 1]], np.float32)


def test_vector_without_direction_becomes_nan():
    np.testing.assert_allclose(l2_normalize(FEATURES), [[0.6, 0.8], *[[np.nan] * 2] * 3])


def test_dtype_is_preserved():
    assert l2_normalize(FEATURES).dtype == np.float32


def test_fill_replaces_nan():
    assert l2_normalize(np.zeros(2), fill=0).tolist() == [0, 0]
