import tracemalloc

import numpy as np

from rtl_plugin import VideoTracker
from tests.tracking.scenes import create_detection


def test_clutter_is_pruned_from_memory():
    rng = np.random.default_rng(0)
    tracker = VideoTracker(30, None, offline=True)
    tracemalloc.start()
    for index in range(150):
        corners = rng.uniform(0, [1800, 900], (300, 2))
        sizes = rng.uniform([30, 80], [50, 130], (300, 2))
        clutter = np.column_stack([corners, corners + sizes, rng.uniform(0.1, 0.3, 300)])
        tracker.update(index + 1, None, np.vstack([clutter, create_detection(100 + 3 * index, 1200, 48, 120)[:5]]))
    table = tracker.finish()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert table.ids.tolist() == [1] * 150
    assert peak_bytes < 150e6
