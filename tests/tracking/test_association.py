import numpy as np
import pytest

from rtl_plugin import Tracker
from rtl_plugin.core.boxes import compute_iou
from rtl_plugin.tracking.settings import TrackSettings
from tests.tracking.scenes import (
    assert_stable_ids,
    create_bystanders,
    create_detection,
    create_walk,
    track_objects,
    track_positions,
    track_video,
    warm_up_tracker,
)


@pytest.mark.parametrize(("speed", "spacing"), [(8, 70), (25, 90), (40, 130)])
def test_identical_items_on_belt_keep_ids(model, speed, spacing):
    def create_objects(frame_index):
        centers = {item: speed * frame_index - spacing * item for item in range(30)}
        return {item: create_detection(x, 300, 60, 60, class_id=39) for item, x in centers.items() if 0 < x < 900}

    assert_stable_ids(track_objects(create_objects, 100, model=model))


@pytest.mark.parametrize("speed", [30, 36, 45])
def test_entering_item_does_not_take_id_of_departed_item(model, speed):
    def create_objects(frame_index):
        x = speed * (frame_index % 45) - 40
        return {frame_index // 45: [max(x - 60, 0), 240, min(x + 60, 960), 360, 0.9, 39]} if x < 990 else {}

    assert_stable_ids(track_objects(create_objects, 5 * 45, fps=15, model=model))


def test_bouncing_ball_keeps_id(model):
    def create_objects(frame_index):
        y = 600 - 2.5 * (frame_index % 18) * (18 - frame_index % 18)
        return create_bystanders(frame_index) | {"ball": create_detection(20 + 20 * frame_index, y, 18, 18, 0.8, 32)}

    assert_stable_ids(track_objects(create_objects, 45, model=model))


@pytest.mark.parametrize("speed", [20, 30, 60])
def test_ball_without_overlap_between_frames_keeps_id(model, speed):
    def create_objects(frame_index):
        ball = create_detection(speed * (frame_index - 19), 400, 20, 20, 0.9, 32)
        return create_bystanders(frame_index) | ({"ball": ball} if frame_index >= 20 else {})

    assert_stable_ids(track_objects(create_objects, 45, model=model))


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("speed", [15, 24, 60])
def test_kicked_and_rebounding_ball_keeps_id(model, speed, offline):
    centers = [100 + speed * (12 - abs(max(index - 40, 0) % 24 - 12)) for index in range(90)]
    balls = np.array([create_detection(x, 500, 24, 24, 0.85, 32) for x in centers])
    video = [[*create_bystanders(index).values(), ball] for index, ball in enumerate(balls)]
    table = track_video(video, settings=TrackSettings(model=model), offline=offline)
    ball_rows = table[table.classes == 32]
    assert len(set(ball_rows.ids)) == 1
    assert len(ball_rows) > 80
    assert np.mean(compute_iou(ball_rows.boxes, balls[ball_rows.frames - 1, :4]) > 0.5) > 0.9


@pytest.mark.parametrize("fps", [30, 10, 3, 1])
@pytest.mark.parametrize("embedder", ["default", None])
def test_crossing_people_keep_ids_at_any_frame_rate(render_scene, fps, embedder):
    positions = [{"red": (100 + 70 * time, 200), "green": (680 - 70 * time, 225)} for time in np.arange(0, 8, 1 / fps)]
    assert sorted(track_positions(Tracker(fps, embedder), render_scene, positions).values()) == [[1], [2]]


@pytest.mark.parametrize("speed", [10, 20])
def test_runner_keeps_id(render_scene, speed):
    assert track_positions(Tracker(embedder=None), render_scene, create_walk("red", 10, speed, 28)) == {"red": [1]}


def test_appearance_resolves_hidden_reversal(render_scene):
    """Two people meet while undetected and both turn back. Motion alone predicts a crossing."""
    approach = [{"red": (250 + 10 * index, 200), "white": (650 - 10 * index, 200)} for index in range(17)]
    positions = approach + [{}] * 7 + approach[::-1]
    assert sorted(track_positions(Tracker(fps=10), render_scene, positions).values()) == [[1], [2]]
    assert len(track_positions(Tracker(fps=10, embedder=None), render_scene, positions)["red"]) == 2


def test_overlapping_rider_and_bicycle_are_separate_tracks():
    def create_objects(frame_index):
        x = 100 + 4 * frame_index
        return {"rider": create_detection(x, 280, 70, 140), "bicycle": create_detection(x, 320, 110, 110, 0.8, 1)}

    assert_stable_ids(track_objects(create_objects, 60))


def test_strict_classes_never_match_across_classes():
    detections = [[100, 100, 148, 220, 0.9, 0], [100, 100, 148, 220, 0.9, 7]]
    tracker, tracks = warm_up_tracker(detections, strict_classes=True)
    assert dict(zip(tracks.ids, tracks.classes, strict=True)) == {1: 0, 2: 7}
    for _ in range(10):
        tracks = tracker.update([[100, 100, 148, 220, 0.9, 3]])
    assert tracks.ids[tracks.rows == 0].tolist() == [3]


def test_items_truncated_by_frame_edge_keep_ids_despite_embedding_change(render_scene):
    rng = np.random.default_rng(0)
    tracker = Tracker(embedder=None)
    _, frame = render_scene({})
    ids_by_item = {}
    for frame_index in range(100):
        lefts = {item: left for item in range(20) if 0 < (left := 25 * frame_index - 91 * item + 1) < 943}
        rows = [[left, 270, min(left + 60, 960), 330, 0.9] for left in lefts.values()]
        embeddings = np.eye(8)[[int(left > 930) for left in lefts.values()]] + rng.normal(0, 0.02, (len(rows), 8))
        tracks = tracker.update(rows, frame, features=embeddings)
        for row, track_id in zip(tracks.rows[~tracks.predicted], tracks.ids[~tracks.predicted], strict=True):
            ids_by_item.setdefault(list(lefts)[row], set()).add(track_id)
    assert [len(ids) for ids in ids_by_item.values()] == [1] * 20


@pytest.mark.parametrize("offset", range(0, 24, 4))
def test_rendered_person_keeps_id_while_leaving_frame(render_scene, offset):
    tracker = Tracker()
    ids = set()
    for x in range(600 + offset, 1000, 24):
        rows, frame = render_scene({"red": (x, 200), "green": (100, 50)})
        rows[:, [0, 2]] = rows[:, [0, 2]].clip(0, frame.shape[1])
        tracks = tracker.update(rows[rows[:, 2] - rows[:, 0] > 16], frame)
        ids |= set(tracks.ids[tracks.boxes[:, 0] > 400].tolist())
    assert len(ids) == 1
