import numpy as np

from rtl_plugin.evaluation.compared_embedders import compute_jensen_shannon_divergences


def test_jensen_shannon_divergence_has_base_two():
    divergences = compute_jensen_shannon_divergences(np.array([[2.0, 0]]), np.array([[5.0, 0], [0, 1], [1, 1]]))
    np.testing.assert_allclose(divergences[0], [0, 1, 1.5 - 0.75 * np.log2(3)], atol=1e-9)
