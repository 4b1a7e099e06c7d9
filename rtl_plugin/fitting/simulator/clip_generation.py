"""Generation of a labeled clip: a random scene, objects of a second class, and camera motion."""

import numpy as np

from ...core.boxes import compute_heights, compute_inside_fraction, cxcywh_to_xyxy
from ...tracking.camera_motion import CameraMotion
from ..clips import Clip
from . import scenes
from .ground_plane import FRAME_HEIGHT, FRAME_WIDTH
from .random_process import RandomProcess

FRAME_RATES = (30, 30, 30, 30, 25, 20, 20, 15, 10, 10, 10, 7, 5, 5, 3, 2, 2, 1)  # Sampled uniformly.
FRAME_COUNT_RANGE = (60, 200)  # Many short episodes train better than a few long ones.
SCENE_PROBABILITIES = {
    scenes.simulate_pedestrians: 0.28,
    scenes.simulate_dancers: 0.15,
    scenes.simulate_players: 0.09,
    scenes.simulate_cars: 0.11,
    scenes.simulate_belt: 0.08,
    scenes.simulate_balls: 0.04,
    scenes.simulate_swarm: 0.09,
    scenes.simulate_slow_objects: 0.16,
}
_FAST_SCENES = (scenes.simulate_dancers, scenes.simulate_players, scenes.simulate_cars)  # Simulated at 5 fps or more.
# Sampled uniformly, for a few objects of a second class.
_SECONDARY_SCENES = (
    *[scenes.simulate_balls] * 2,
    scenes.simulate_swarm,
    scenes.simulate_cars,
    *[scenes.simulate_slow_objects] * 4,
)
_FRAME_BOUNDS = np.array([0.0, 0, FRAME_WIDTH, FRAME_HEIGHT])


def generate_clip(rng: np.random.Generator) -> Clip:
    """Return a clip with ground truth and camera motion, and without detections."""
    fps = int(rng.choice(FRAME_RATES))
    scene_index = rng.choice(len(SCENE_PROBABILITIES), p=list(SCENE_PROBABILITIES.values()))
    simulate_scene = list(SCENE_PROBABILITIES)[scene_index]
    if simulate_scene in _FAST_SCENES:
        fps = max(fps, 5)
    random = RandomProcess(rng, min(int(rng.integers(*FRAME_COUNT_RANGE)), 50 * fps), 1 / fps)
    boxes = simulate_scene(random)
    class_ids = np.zeros(boxes.shape[1], int)
    if random.draw_bool(0.5):
        secondary_boxes = _SECONDARY_SCENES[rng.integers(len(_SECONDARY_SCENES))](random)[:, : rng.integers(1, 5)]
        boxes = np.concatenate([boxes, secondary_boxes], 1)
        class_ids = np.r_[class_ids, np.ones(secondary_boxes.shape[1], int)]

    pan_offsets, camera_motions = _draw_camera_pan(random, 0.15 if simulate_scene is scenes.simulate_belt else 0.5)
    boxes[..., :2] += pan_offsets[:, None]
    boxes = cxcywh_to_xyxy(boxes)
    is_visible = (compute_inside_fraction(boxes, _FRAME_BOUNDS) > 0.25) & (compute_heights(boxes) > 10)
    boxes[~is_visible] = np.nan
    if random.draw_bool(0.6):  # Some datasets clip their labels to the frame.
        boxes = boxes.clip(0, [FRAME_WIDTH, FRAME_HEIGHT] * 2)
    true_boxes = np.concatenate([np.full((random.frame_count, 1, 4), np.nan), boxes], 1)
    return Clip(
        name=simulate_scene.__name__,
        fps=fps,
        camera_motions=camera_motions,
        true_boxes=true_boxes,
        is_scored=np.ones(true_boxes.shape[1], bool),
        class_ids=np.r_[0, class_ids],
    )


def _draw_camera_pan(random: RandomProcess, probability: float) -> tuple[np.ndarray, list[CameraMotion]]:
    """Return the (frames, 2) offsets of a camera that pans with `probability`, and estimates with a 5% error."""
    offsets = np.zeros((random.frame_count, 2))
    if random.draw_bool(probability):
        amplitude = random.draw_log_uniform(10, 350)
        offsets = amplitude * random.draw_smooth_noise((2,), random.draw_log_uniform(1.5, 6)) * [1, 0.15]
        offsets += random.draw_log_uniform(0.5, 8) * random.draw_smooth_noise((2,), 0.15)
    shifts = np.diff(offsets, axis=0, prepend=offsets[:1]) * (1 + 0.05 * random.rng.standard_normal(offsets.shape))
    warps = [np.column_stack([np.eye(2), shift]) for shift in shifts]
    return offsets, [CameraMotion((FRAME_WIDTH, FRAME_HEIGHT), warp, is_known=True) for warp in warps]
