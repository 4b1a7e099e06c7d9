import numpy as np
import pytest

from rtl_plugin import Tracker
from tests.tracking.scenes import (
    assert_stable_ids,
    create_bystanders,
    create_detection,
    create_walk,
    create_walker,
    track_objects,
    track_positions,
    track_rendered_video,
)

BYSTANDER = {"green": (800, 50)}


@pytest.mark.parametrize("others", [{}, BYSTANDER])
def test_person_who_reappears_elsewhere_keeps_id(render_scene, others):
    positions = create_walk("red", 100, 2, 30, others) + [others] * 20 + create_walk("red", 460, 2, 20, others)
    assert len(track_positions(Tracker(), render_scene, positions)["red"]) == 1


@pytest.mark.parametrize("others", [{}, BYSTANDER])
@pytest.mark.parametrize(
    ("name", "absence_seconds", "memory", "is_same_id"),
    [
        ("red", 2, 10, True),
        ("red", 100, 120, True),
        ("red", 12, 10, False),
        ("white", 2, 10, False),
        ("white", 8, 10, False),
    ],
)
def test_id_returns_only_to_same_person_within_memory(render_scene, others, name, absence_seconds, memory, is_same_id):
    tracker = Tracker(fps=10, memory=memory)
    ids_before = track_positions(tracker, render_scene, create_walk("red", 200, -10, 21, others))["red"]
    detections, frame = render_scene(others)
    for _ in range(absence_seconds * 10):
        tracker.update(detections, frame)
    ids_after = track_positions(tracker, render_scene, create_walk(name, 0, 10, 20, others))[name]
    assert len(ids_after) == 1
    assert (ids_after == ids_before) == is_same_id


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("gap_frame_count", [30, 90])
def test_stranger_at_position_of_lost_track_gets_new_id(render_scene, gap_frame_count, offline):
    positions = create_walk("red", 300, 0, 30, BYSTANDER) + [BYSTANDER] * gap_frame_count
    positions += create_walk("white", 302, 0, 30, BYSTANDER)
    table = track_rendered_video(render_scene, positions, offline=offline)
    ids = table.ids[table.boxes[:, 0] < 400]
    assert ids[0] != ids[-1]
    assert len(set(ids)) == 2


def test_stranger_on_path_of_lost_track_gets_new_id():
    rng = np.random.default_rng(0)
    embeddings = dict(zip([*create_bystanders(0), "first", "stranger"], 8 * np.eye(5, 64), strict=True))
    embeddings["stranger"] += 0.2 * embeddings["first"]

    def create_objects(frame_index):
        objects = create_bystanders(frame_index)
        if not 60 <= frame_index <= 80:
            objects["first" if frame_index < 60 else "stranger"] = create_detection(100 + frame_index, 400, 50, 130)
        return objects

    def embed_object(name):
        return embeddings[name] + rng.normal(0, 0.2, 64)

    assert_stable_ids(track_objects(create_objects, 130, embed_object=embed_object))


def test_identical_objects_are_not_merged_by_appearance(model):
    rng = np.random.default_rng(0)

    def create_objects(frame_index):
        centers = {item: 12 * frame_index - 330 * item for item in range(14)}
        return {item: create_detection(x, 300, 50, 130) for item, x in centers.items() if 0 < x < 900}

    assert_stable_ids(
        track_objects(create_objects, 400, embed_object=lambda _: 1 + rng.normal(0, 0.1, 32), model=model)
    )


def test_supplied_features_reidentify_without_frames():
    rng = np.random.default_rng(0)
    tracker = Tracker(10, None)
    embeddings = rng.normal(size=(4, 32))
    for frame_index in range(120):
        indices = [index for index in range(4) if index or not 30 <= frame_index < 90]
        rows = [
            create_walker(frame_index, 300 * index + 1300 * (index == 0 and frame_index >= 90)) for index in indices
        ]
        tracks = tracker.update(rows, features=embeddings[indices] + rng.normal(0, 0.3, (len(indices), 32)))
    assert tracks.ids.tolist() == [1, 2, 3, 4]
