import cv2
import numpy as np
import pytest

from rtl_plugin import Tracker
from tests.tracking.scenes import SceneRenderer, create_walk, track_positions


def test_compensation_keeps_ids_under_camera_shake(render_scene):
    def track_shaking_frames(**settings):
        tracker = Tracker(embedder=None, **settings)
        positions = {"red": (400, 200), "green": (470, 200), "white": (540, 200)}
        return [track_positions(tracker, render_scene, [positions], pan=70 * (index // 5 % 2)) for index in range(30)]

    ids_by_frame = track_shaking_frames()
    assert ids_by_frame[2:] == [ids_by_frame[-1]] * 28
    assert len(ids_by_frame[-1]) == 3
    uncompensated_ids = track_shaking_frames(camera_motion=False)
    assert uncompensated_ids[4] != uncompensated_ids[9]


@pytest.mark.parametrize(("fps", "embedder"), [(30, "default"), (30, None), (5, "default")])
def test_scene_cut_passes_no_id_to_stranger(render_scene, fps, embedder):
    tracker = Tracker(fps, embedder)
    assert track_positions(tracker, render_scene, create_walk("red", 100, 2, 20)) == {"red": [1]}
    assert track_positions(tracker, SceneRenderer(seed=1), create_walk("white", 140, 2, 20)) == {"white": [2]}


@pytest.mark.parametrize(("damaged_count", "is_same_id"), [(1, True), (3, True), (5, False)])
def test_few_damaged_frames_are_not_scene_cut(render_scene, damaged_count, is_same_id):
    tracker = Tracker(embedder=None)
    ids_before = track_positions(tracker, render_scene, create_walk("red", 100, 2, 20))
    _, damaged_frame = render_scene({})
    damaged_frame[60:] = 30
    for _ in range(damaged_count):
        tracker.update([], damaged_frame)
    ids_after = track_positions(tracker, render_scene, create_walk("red", 140 + 2 * damaged_count, 2, 20))
    assert (ids_after == ids_before) == is_same_id


def test_ids_survive_black_frame_and_resolution_change(render_scene):
    tracker = Tracker()
    positions = {"red": (300, 200), "green": (600, 100)}
    expected_ids = track_positions(tracker, render_scene, [positions] * 15)
    tracker.update([], np.zeros((540, 960, 3), np.uint8))
    assert track_positions(tracker, render_scene, [positions] * 5) == expected_ids

    def render_half_size(positions):
        detections, frame = render_scene(positions)
        return detections * [0.5, 0.5, 0.5, 0.5, 1], cv2.resize(frame, (480, 270))

    assert track_positions(tracker, render_half_size, [positions] * 10) == expected_ids
