import pytest

from rtl_plugin import Tracker
from tests.tracking.scenes import create_walk, track_positions


@pytest.mark.parametrize(("embed_all", "expected_counts"), [(False, range(2, 20)), (True, [120])])
def test_only_uncertain_and_stale_boxes_are_embedded(render_scene, embed_all, expected_counts):
    embedded_boxes = []

    def embed_shirt_colors(frame, boxes):
        embedded_boxes.extend(boxes)
        return [frame[int(y) + 40, int(x) + 24] for x, y in boxes[:, :2]]

    tracker = Tracker(embedder=embed_shirt_colors, embed_all=embed_all)
    ids_by_name = track_positions(tracker, render_scene, create_walk("red", 100, 2, 60, {"green": (700, 90)}))
    assert sorted(ids_by_name.values()) == [[1], [2]]
    assert len(embedded_boxes) in expected_counts
