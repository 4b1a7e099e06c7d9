import numpy as np
import pytest

from rtl_plugin import Tracker, VideoTracker
from tests.tracking.scenes import create_walk

RETURN_POSITIONS = create_walk("red", 100, 5, 25) + [{}] * 55 + create_walk("red", 700, -5, 25)


def append_class(detections, class_id):
    return np.pad(detections, ((0, 0), (0, 1)), constant_values=class_id)


@pytest.mark.parametrize(
    ("class_id", "settings", "is_same_id"), [(0, {}, True), (39, {}, False), (39, {"reid_classes": [39]}, True)]
)
def test_only_reid_classes_return_by_appearance(render_scene, class_id, settings, is_same_id):
    tracker = Tracker(10, **settings)
    ids = []
    for detections, frame in map(render_scene, RETURN_POSITIONS):
        ids += tracker.update(append_class(detections, class_id), frame).ids.tolist()
    assert (ids[0] == ids[-1]) == is_same_id


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize(
    ("class_id", "class_name", "is_person"),
    [
        (14, "Person", True),
        (2, "football_player", True),
        (0, "bottle", False),
        (1, "Human face", False),
        (0, "0", True),
    ],
)
def test_class_names_select_person_classes(render_scene, class_id, class_name, is_person, offline):
    tracker = VideoTracker(10, offline=offline)
    for frame_number, (detections, frame) in enumerate(map(render_scene, RETURN_POSITIONS), 1):
        tracker.update(frame_number, None, append_class(detections, class_id), frame, names={class_id: class_name})
    assert (len(set(tracker.finish().ids)) == 1) == is_person


@pytest.mark.parametrize(("class_id", "class_name", "is_person"), [(14, "person", True), (0, "bottle", False)])
def test_supervision_class_names_select_person_classes(render_scene, class_id, class_name, is_person):
    supervision = pytest.importorskip("supervision")
    tracker = Tracker(10)
    ids = set()
    for rows, frame in map(render_scene, RETURN_POSITIONS):
        detections = supervision.Detections(
            rows[:, :4],
            confidence=rows[:, 4],
            class_id=np.full(len(rows), class_id),
            data={"class_name": np.full(len(rows), class_name)},
        )
        ids.update(tracker.update_with_detections(detections, frame).tracker_id)
    assert (len(ids) == 1) == is_person
