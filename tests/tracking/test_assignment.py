import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from rtl_plugin.tracking.assignment import link_tracklets, solve_assignment


@given(st.integers(0, 2**31), st.integers(1, 200), st.floats(0.005, 0.5))
def test_sparse_assignment_reaches_dense_optimum(seed, size, density):
    rng = np.random.default_rng(seed)
    scores = rng.normal(1, 2, (size, size + 3)).round(1) * (rng.random((size, size + 3)) < density)
    rows, columns = scores.nonzero()
    matches = solve_assignment(rows, columns, scores[rows, columns])
    assert len(set(rows[matches])) == len(matches)
    assert len(set(columns[matches])) == len(matches)
    positive_scores = np.maximum(scores, 0)
    optimum = positive_scores[linear_sum_assignment(positive_scores, maximize=True)].sum()
    assert scores[rows[matches], columns[matches]].sum() == pytest.approx(optimum)


def test_links_form_chains_and_need_positive_score():
    predecessors = np.array([0, 1, 2, 0, 4])
    successors = np.array([1, 2, 3, 3, 5])
    assert link_tracklets(6, predecessors, successors, np.array([1, 1, 1, 1.5, 0])).tolist() == [0, 0, 0, 0, 4, 5]
