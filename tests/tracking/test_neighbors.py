import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin import RtlError, Tracker
from rtl_plugin.core.boxes import compute_intersection
from rtl_plugin.tracking import neighbors
from rtl_plugin.tracking.neighbors import find_overlaps


@given(st.integers(0, 2**31), st.integers(0, 40))
def test_overlap_search_equals_brute_force(seed, box_count):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 20, (box_count, 2))
    boxes = np.hstack([corners, corners + rng.integers(1, 9, (box_count, 2))]).astype(float)
    rows, columns, areas = find_overlaps(boxes)
    actual = np.zeros((box_count, box_count))
    np.add.at(actual, (rows, columns), areas)
    assert np.array_equal(actual, compute_intersection(boxes[:, None], boxes) * (1 - np.eye(box_count)))


def generate_boxes(box_count, max_corner):
    corners = np.random.default_rng(0).integers(0, max_corner, (box_count, 2)).astype(float)
    return np.hstack([corners, corners + np.array([80, 200])])


def test_unsuppressed_detector_output_is_rejected_with_bounded_memory():
    tracker = Tracker(embedder=None)
    boxes = generate_boxes(8400, max_corner=300)
    tracemalloc.start()
    try:
        with pytest.raises(RtlError, match="non-maximum suppression"):
            tracker.update(boxes)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 20e6


def test_limit_applies_to_exact_overlap_count(monkeypatch):
    boxes = generate_boxes(500, max_corner=600)
    classes = np.zeros(len(boxes), int)
    overlap_count = len(neighbors.find_overlaps(boxes)[0]) // 2
    monkeypatch.setattr(neighbors, "MAX_OVERLAPPING_PAIRS", overlap_count)
    assert neighbors.compute_nms_mask(boxes, classes, 0.85).any()
    monkeypatch.setattr(neighbors, "MAX_OVERLAPPING_PAIRS", overlap_count - 1)
    with pytest.raises(RtlError, match="overlap"):
        neighbors.compute_nms_mask(boxes, classes, 0.85)
