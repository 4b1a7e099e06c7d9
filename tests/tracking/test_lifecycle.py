import pickle

import cv2
import numpy as np
import pytest

from rtl_plugin import Tracker
from rtl_plugin.tracking.tracker_config import TrackerConfig
from tests.tracking.scenes import (
    TWO_DETECTIONS,
    assert_stable_ids,
    create_bystanders,
    create_detection,
    track_objects,
    track_video,
    warm_up_tracker,
)


def test_tracks_survive_drop_in_all_scores(model):
    def create_objects(frame_index):
        score = 0.9 if frame_index < 60 else 0.3
        return {index: create_detection(200 * index + frame_index, 300, 50, 130, score) for index in range(3)}

    assert_stable_ids(track_objects(create_objects, 200, model=model))


def test_low_score_is_reported_only_with_motion(model):
    def create_objects(frame_index):
        return create_bystanders(frame_index) | {
            "walker": create_detection(100 + 2 * frame_index, 400, 45, 120, 0.5),
            "bird": create_detection(300 + 3 * frame_index, 600, 40, 30, 0.35, 14),
            "sign": create_detection(800, 400, 45, 120, 0.5),
        }

    ids_by_name = track_objects(create_objects, 150, model=model)
    assert np.count_nonzero(ids_by_name.pop("sign")) < 30
    assert_stable_ids(ids_by_name)


@pytest.mark.parametrize("size", [(120, 40), (80, 80), (40, 120)])
def test_stationary_object_of_any_shape_stays_reported(model, size):
    parked = {"parked": create_detection(400, 400, *size, 0.7, 2)}
    ids_by_name = track_objects(lambda frame_index: create_bystanders(frame_index) | parked, 120, model=model)
    assert_stable_ids(ids_by_name)
    assert all(ids_by_name["parked"][10:])


@pytest.mark.parametrize("size", [(120, 40), (40, 30), (40, 120)])
def test_moving_low_score_object_of_any_shape_is_reported(model, size):
    def create_objects(frame_index):
        return create_bystanders(frame_index) | {"bird": create_detection(200 + 3 * frame_index, 400, *size, 0.4, 14)}

    assert_stable_ids(track_objects(create_objects, 60, model=model))


@pytest.mark.parametrize("score", [0.13, 0.3])
def test_stationary_low_score_box_of_other_class_is_not_reported(model, score):
    clutter = {"box": create_detection(800, 400, 60, 60, score, 5)}
    assert not any(track_objects(lambda index: create_bystanders(index) | clutter, 60, model=model)["box"])


def test_low_score_box_in_empty_scene_is_not_reported(model):
    clutter = {"box": create_detection(300, 300, 45, 120, 0.12)}
    assert not any(track_objects(lambda _: clutter, 150, model=model)["box"])


@pytest.mark.parametrize("box_count", [3, 30])
@pytest.mark.parametrize("offline", [False, True])
def test_random_clutter_is_not_reported(offline, box_count):
    rng = np.random.default_rng(0)
    video = []
    for _ in range(149):
        corners = rng.uniform(0, 900, (box_count, 2))
        video.append(np.column_stack([corners, corners + np.array([40, 100]), rng.uniform(0.1, 0.2, box_count)]))
    assert len(track_video(video, offline=offline)) == 0


def test_lying_person_is_reported():
    _, tracks = warm_up_tracker([[100, 300, 220, 350, 0.5]])
    assert tracks.ids.tolist() == [1]


@pytest.mark.parametrize("no_detections", [None, [], np.empty(0), np.empty((1, 0)), np.empty((0, 5))])
def test_tracks_expire_without_detections(no_detections):
    assert len(Tracker(embedder=None).update(no_detections)) == 0
    tracker, _ = warm_up_tracker(memory=1)
    assert (tracker.update(no_detections).rows == -1).all()
    for _ in range(60):
        tracks = tracker.update(no_detections)
    assert tracks.boxes.shape == (0, 4)
    assert [tracker.update(TWO_DETECTIONS) for _ in range(5)][-1].ids.tolist() == [3, 4]


def test_predictions_expire():
    tracker, _ = warm_up_tracker()
    assert len(tracker.predict()) == 2
    assert len(tracker.predict(timestamp=100)) == 0


def embed_randomly(frame, boxes):
    return np.random.default_rng(int(boxes.sum())).normal(size=(len(boxes), 64))


@pytest.mark.parametrize("memory", [5, 1e6])
def test_state_size_is_bounded_as_people_pass(memory):
    config = TrackerConfig().replace_fields(max_lost_tracks=20, score_history_size=100, refit_pair_count=1)
    tracker = Tracker(5, embed_randomly, memory=memory, config=config)
    frame = cv2.resize(np.eye(8, dtype=np.uint8) * 99, (640, 640))
    state_sizes = []
    for frame_index in range(1500):
        left = 20 + frame_index // 20 * 173 % 500 + frame_index % 20
        tracks = tracker.update([[left, 50, left + 40, 150, 0.9]], frame)
        if frame_index in (799, 1499):
            state_sizes.append(len(pickle.dumps(tracker)))
    assert tracks.ids.max() > 70
    assert state_sizes[1] < state_sizes[0] + 2000
