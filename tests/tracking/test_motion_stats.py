import numpy as np
import pytest

from rtl_plugin.tracking.motion_stats import NeighborFlow


@pytest.mark.parametrize(("directions", "expected_speed"), [([1] * 6, 500), ([1, -1] * 3, 0), ([1], 0)])
def test_new_track_takes_velocity_of_coherent_neighbors(directions, expected_speed):
    box = np.array([[100.0, 50, 140, 150]])
    neighbor_boxes = box + 90 * np.arange(1, len(directions) + 1)[:, None] * [1, 0, 1, 0]
    velocities, _ = NeighborFlow().estimate_velocities(box, neighbor_boxes, np.outer(directions, [500, 0]))
    assert velocities[0] == pytest.approx([expected_speed, 0], abs=15)
