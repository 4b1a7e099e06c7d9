from collections import Counter

import numpy as np

from rtl_plugin.fitting.simulator.detector_simulation import simulate_detections
from rtl_plugin.fitting.simulator.random_process import RandomProcess
from rtl_plugin.tracking.camera_motion import CameraMotion


def test_occluded_object_is_mostly_missed():
    """Object 1 is in the open, and object 2 is behind object 3."""
    true_boxes = np.tile([[np.nan] * 4, [100, 100, 160, 260], [600, 100, 660, 260], [590, 95, 672, 290.0]], (50, 1, 1))
    detection_counts = Counter()
    for seed in range(20):
        random = RandomProcess(np.random.default_rng(seed), 50, 0.1)
        for detections in simulate_detections(true_boxes, np.zeros(4, int), [CameraMotion((1920, 1080))] * 50, random):
            detection_counts.update(detections.input_rows.tolist())
    assert detection_counts[1] > 800
    assert detection_counts[2] < 250
