"""Sparse linear assignment. This is the only module that calls `lap`."""

import lap
import numpy as np

_SOLVER_BATCH_SIZE = 150  # More contested pairs than this are split into connected components first.


def solve_assignment(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Select the pairs with the highest total weight that use each row and each column at most once.

    Args:
        rows: (N,) row of each candidate pair.
        columns: (N,) column of each candidate pair.
        weights: (N,) weight of each pair. Only pairs with a positive weight can be selected.

    Returns:
        The indices of the selected pairs, ascending.
    """
    pair_indices = (weights > 0).nonzero()[0]
    rows = rows[pair_indices]
    columns = columns[pair_indices]
    weights = weights[pair_indices]
    # A pair whose weight exceeds the total weight of its competitors is in every optimal solution. The row sum and
    # the column sum each include the pair's own weight, hence the factor 3.
    is_selected = 3 * weights > np.bincount(rows, weights)[rows] + np.bincount(columns, weights)[columns]
    if np.count_nonzero(is_selected) == len(is_selected):
        return pair_indices
    conflict_counts = np.bincount(rows, is_selected)[rows] + np.bincount(columns, is_selected)[columns]
    for batch in _split_into_batches(rows, columns, (conflict_counts == 0).nonzero()[0]):
        is_selected[batch[_solve_dense(rows[batch], columns[batch], weights[batch])]] = True
    return pair_indices[is_selected]


def link_tracklets(
    tracklet_count: int, predecessors: np.ndarray, successors: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Join tracklets into chains, by the links that `solve_assignment` selects.

    Args:
        tracklet_count: The number of tracklets, T.
        predecessors: (N,) index of the earlier tracklet of each candidate link.
        successors: (N,) index of its later tracklet.
        weights: (N,) weight of each link.

    Returns:
        (T,) index of the first tracklet in each tracklet's chain.
    """
    selected = solve_assignment(predecessors, successors, weights)
    roots = np.arange(tracklet_count)
    roots[successors[selected]] = predecessors[selected]
    while not np.array_equal(ancestors := roots[roots], roots):
        roots = ancestors
    return roots


def _split_into_batches(rows: np.ndarray, columns: np.ndarray, pair_indices: np.ndarray) -> list[np.ndarray]:
    """Split `pair_indices` into batches that share no row and no column."""
    if len(pair_indices) <= _SOLVER_BATCH_SIZE:
        return [pair_indices] if len(pair_indices) else []
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    row_nodes = rows[pair_indices]
    column_nodes = columns[pair_indices] + rows.max() + 1
    node_count = column_nodes.max() + 1
    graph = coo_matrix((np.ones(len(pair_indices)), (row_nodes, column_nodes)), shape=(node_count, node_count))
    components = connected_components(graph, directed=False)[1][row_nodes]
    order = np.argsort(components, kind="stable")
    starts = np.flatnonzero(np.diff(components[order])) + 1
    # Consecutive small components share a batch, since a solver call costs more than solving one of them.
    return np.split(pair_indices[order], starts[np.unique(starts // _SOLVER_BATCH_SIZE, return_index=True)[1]])


def _solve_dense(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a mask of the selected pairs."""
    rows = _compact_indices(rows)
    columns = _compact_indices(columns)
    costs = np.zeros((max(rows.max(), columns.max()) + 1,) * 2)  # An unlisted pair costs 0, as no match does.
    costs[rows, columns] = -weights
    return lap.lapjv(costs)[1][rows] == columns


def _compact_indices(indices: np.ndarray) -> np.ndarray:
    return (np.bincount(indices) > 0).cumsum()[indices] - 1
