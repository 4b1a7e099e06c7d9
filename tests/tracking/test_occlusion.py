import numpy as np

from rtl_plugin.tracking.occlusion import OcclusionStats


def test_statistics_of_known_boxes():
    boxes = np.array([[0.0, 0, 40, 100], [20, 10, 60, 110], [-20, 300, 20, 400], [0, 0, 40, 100]])
    class_ids = np.array([0, 0, 0, 1])
    scores = np.array([1, 0.5, 1, 1])
    hit_counts = np.array([9, 2, 1, 1])
    stats = OcclusionStats.from_boxes(boxes, class_ids, scores, hit_counts, np.array([0, 0, 500, 500]))
    iou = 1800 / (8000 - 1800)
    assert np.allclose(stats.occlusion, [0.45 * 0.5, 0, 0, 0])
    assert np.allclose(stats.inside_fraction, [1, 1, 0.5, 1])
    assert np.allclose(stats.max_iou, [iou / 2, iou, 0, 0])
    assert np.allclose(stats.duplicate_iou, [0, iou, 0, 0])
