"""Generated inputs and assertions that the tracker's tests share."""

import cv2
import numpy as np

from rtl_plugin import Tracker, VideoTracker
from rtl_plugin.tracking.settings import PaperSettings

VIDEO_TRACKER_MODES = [{}, {"offline": True}, {"settings": PaperSettings()}]
TWO_DETECTIONS = np.array([[100, 100, 148, 220, 0.9], [400, 120, 448, 240, 0.9]])
CLOTHING_COLORS = {
    "red": ((40, 40, 200), (120, 60, 20)),
    "green": ((60, 170, 50), (30, 30, 30)),
    "white": ((235, 235, 235), (60, 110, 150)),
    "yellow": ((30, 210, 230), (150, 150, 150)),
}


class SceneRenderer:
    """`renderer({"red": (x, y)})` returns detections and a 960x540 frame with those people, each 48x120 pixels."""

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
        gradients = cv2.resize(self.rng.integers(40, 200, (6, 16, 3), np.uint8), (1600, 540))
        texture = cv2.resize(self.rng.integers(0, 50, (45, 133, 3), np.uint8), (1600, 540), interpolation=0)
        self.background = cv2.add(gradients, texture)

    def __call__(self, positions, pan=0):
        frame = self.background[:, pan : pan + 960].copy()
        rows = []
        for name, position in positions.items():
            x = int(position[0]) - pan
            y = int(position[1])
            shirt_color, trouser_color = CLOTHING_COLORS[name]
            cv2.circle(frame, (x + 24, y + 11), 10, (130, 160, 210), -1)
            cv2.rectangle(frame, (x + 3, y + 22), (x + 45, y + 68), shirt_color, -1)
            for leg_offset in (8, 26):
                cv2.rectangle(frame, (x + leg_offset, y + 68), (x + leg_offset + 14, y + 120), trouser_color, -1)
            rows.append([*(np.array([x, y, x + 48, y + 120]) + self.rng.normal(0, 0.7, 4)), 0.9])
        return np.array(rows).reshape(-1, 5), frame


def create_walk(name, x, speed, frame_count, others=()):
    """Return the positions by name in each frame, for one person who walks and for stationary `others`."""
    return [{name: (x + speed * index, 200), **dict(others)} for index in range(frame_count)]


def track_positions(tracker, render_scene, positions_by_frame, **options):
    """Track rendered frames, and return the distinct ids of each person's name, in order."""
    ids_by_name = {}
    for positions in positions_by_frame:
        tracks = tracker.update(*render_scene(positions, **options))
        for track_id, row in zip(tracks.ids.tolist(), tracks.rows, strict=True):
            if row >= 0 and track_id not in ids_by_name.setdefault(name := list(positions)[row], []):
                ids_by_name[name].append(track_id)
    return ids_by_name


def generate_crowd(seed, person_count=8, frame_count=40):
    """Return the detections of each frame, for people who cross, with misses and two clutter boxes."""
    rng = np.random.default_rng(seed)
    origins = rng.uniform(0, [600, 200], (person_count, 2))
    velocities = rng.normal(0, [3, 0.5], (person_count, 2))
    sizes = rng.uniform(80, 140, (person_count, 1)) * [0.4, 1]
    video = []
    for frame_index in range(frame_count):
        corners = np.vstack([origins + velocities * frame_index, rng.uniform(0, 600, (2, 2))])
        boxes = np.hstack([corners, corners + np.vstack([sizes, sizes[:2]])]) + rng.normal(0, 1, (person_count + 2, 4))
        scores = np.r_[rng.uniform(0.7, 0.95, person_count), rng.uniform(0.05, 0.4, 2)].round(2)
        video.append(np.column_stack([boxes, scores])[rng.random(person_count + 2) > 0.1])
    return video


def create_detection(center_x, center_y, width, height, score=0.9, class_id=0):
    return [center_x - width / 2, center_y - height / 2, center_x + width / 2, center_y + height / 2, score, class_id]


def create_walker(frame_index, x=100, score=0.9):
    return [x + 3 * frame_index, 100, x + 3 * frame_index + 48, 220, score, 0]


def create_bystanders(frame_index):
    return {f"walker {number}": create_detection(200 * number + frame_index, 90, 45, 120) for number in (1, 2, 3)}


def track_objects(create_objects, frame_count, fps=30, embed_object=None, **settings):
    """Track the detections by name that `create_objects(frame_index)` returns, with noise.

    Returns the id on each detection of each name, or 0 where it is not reported.
    """
    rng = np.random.default_rng(0)
    tracker = Tracker(fps, None, **settings)
    ids_by_name = {}
    for frame_index in range(frame_count):
        objects = create_objects(frame_index)
        rows = np.reshape(list(objects.values()), (-1, 6)) + rng.normal(0, [0.4] * 4 + [0.01, 0], (len(objects), 6))
        tracks = tracker.update(rows, features=embed_object and [embed_object(name) for name in objects])
        ids_by_row = dict(zip(tracks.rows.tolist(), tracks.ids.tolist(), strict=True))
        for row, name in enumerate(objects):
            ids_by_name.setdefault(name, []).append(ids_by_row.get(row, 0))
    return ids_by_name


def assert_stable_ids(ids_by_name):
    """Assert that each object with more than 5 detections has one id of its own, on at least 80% of them."""
    ids_by_name = {name: ids for name, ids in ids_by_name.items() if len(ids) > 5}
    assert ids_by_name
    for name, ids in ids_by_name.items():
        assert np.count_nonzero(ids) >= 0.8 * len(ids), name
        assert len(set(ids) - {0}) == 1, name
    assert len({max(ids) for ids in ids_by_name.values()}) == len(ids_by_name)


def warm_up_tracker(detections=TWO_DETECTIONS, frame=None, frame_count=10, **settings):
    """Return a tracker that has seen the same input `frame_count` times, and its last tracks."""
    tracker = Tracker(**({"embedder": None} if frame is None else {}) | settings)
    for _ in range(frame_count):
        tracks = tracker.update(detections, frame)
    return tracker, tracks


def track_video(detections_by_frame, fps=30, **options):
    """Return the table of a `VideoTracker` without an embedder."""
    tracker = VideoTracker(fps, None, **options)
    for frame_number, detections in enumerate(detections_by_frame, 1):
        tracker.update(frame_number, None, detections)
    return tracker.finish()


def track_rendered_video(render_scene, positions_by_frame, **options):
    """Return the table of a `VideoTracker` with the default embedder at 30 fps."""
    tracker = VideoTracker(30, **options)
    for frame_number, positions in enumerate(positions_by_frame, 1):
        tracker.update(frame_number, None, *render_scene(positions))
    return tracker.finish()


def summarize_tracks(tracks):
    return tracks.ids.tolist(), tracks.boxes.tolist(), tracks.rows.tolist()
