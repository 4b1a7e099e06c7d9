"""The false positives of the simulated detector: duplicates, merged boxes, static distractors and clutter."""

from dataclasses import dataclass

import numpy as np

from ...core.boxes import compute_centers, compute_inside_fraction, compute_sizes, cxcywh_to_xyxy
from ...tracking.camera_motion import CameraMotion, warp_boxes
from .random_process import RandomProcess


@dataclass(frozen=True)
class Proposals:
    """N candidate detections in every frame, before the score threshold and NMS.

    Attributes:
        boxes: (frames, N, 4), NaN where a proposal is absent.
        logits: (frames, N) score logits.
        class_ids: (N,) classes.
    """

    boxes: np.ndarray
    logits: np.ndarray
    class_ids: np.ndarray


def draw_duplicates(objects: Proposals, random: RandomProcess) -> Proposals:
    """Draw an occasional lower-scoring box on a part of each of `objects`, or on it and its surroundings."""
    count = len(objects.class_ids)
    relative_offsets = 0.25 * random.draw_noise((count, 4), 0.7) * np.array([1.3, 0.5, 1.3, 1])
    logits = random.rng.uniform(-6.5, -3.5) + 1.6 * random.draw_noise((count,), random.draw_log_uniform(0.05, 2))
    logits += 0.6 * random.rng.standard_normal(logits.shape)
    boxes = objects.boxes + relative_offsets * np.tile(compute_sizes(objects.boxes), 2)
    return Proposals(boxes, np.minimum(logits, objects.logits - 1), objects.class_ids)


def draw_merged_boxes(
    true_boxes: np.ndarray,
    class_ids: np.ndarray,
    occlusion: np.ndarray,
    occluder_offsets: np.ndarray,
    random: RandomProcess,
) -> Proposals:
    """Draw a box between each occluded object and its occluder. The arrays are as in `simulate_detections`."""
    count = len(class_ids)
    time_constant = random.draw_log_uniform(0.2, 2)
    boxes = true_boxes + occluder_offsets * (0.8 + 0.4 * random.draw_noise((count, 4), time_constant))
    relative_errors = 0.1 * random.draw_noise((count, 4), time_constant) * np.array([1.3, 0.6, 1.3, 0.8])
    boxes += relative_errors * np.tile(compute_sizes(true_boxes), 2)
    logits = random.rng.uniform(-3, -1) + 1.3 * random.draw_noise((count,), time_constant)
    logits += 0.5 * random.draw_noise((count,), 0.05)
    return Proposals(boxes, logits - 12 * np.maximum(0.4 - occlusion, 0), class_ids)


def draw_static_distractors(
    object_boxes: np.ndarray,
    frame_bounds: np.ndarray,
    camera_motions: list[CameraMotion],
    max_logit: float,
    is_low_noise: bool,
    random: RandomProcess,
) -> Proposals:
    """Draw persistent false positives, such as signs, with mean logits up to `max_logit`.

    They are sized like the (M, 4) `object_boxes`, and follow `camera_motions` until they leave `frame_bounds`.
    """
    count = round(random.draw_log_uniform(1, 9))
    boxes_by_frame = [_draw_similar_boxes(object_boxes, frame_bounds, count, random)]
    for motion in camera_motions[1:]:
        boxes_by_frame.append(warp_boxes(boxes_by_frame[-1], motion.warp) if motion.has_moved else boxes_by_frame[-1])
    boxes = np.array(boxes_by_frame)
    mean_logits = random.rng.uniform(-2 if is_low_noise else -3, max_logit, count)
    sizes = np.tile(compute_sizes(boxes), 2)
    min_jitter, max_jitter = (0.0003, 0.02) if is_low_noise else (0.004, 0.15)
    jitter = np.exp(random.rng.uniform(np.log(min_jitter), np.log(max_jitter), (count, 1)))
    boxes += jitter * random.draw_noise((count, 4), random.draw_log_uniform(0.02, 0.5)) * sizes
    if not is_low_noise and random.draw_bool(0.5):  # Low-scoring ones move, as with reflections or parallax.
        drift = random.draw_log_uniform(0.3, 4) * random.draw_smooth_noise((count, 2), 4) * [1, 0.15]
        boxes += np.tile(drift * (mean_logits < -0.7)[:, None], 2) * sizes
    boxes[compute_inside_fraction(boxes, frame_bounds) < 0.5] = np.nan
    logit_std = random.draw_log_uniform(0.01, 0.2) if is_low_noise else random.draw_log_uniform(0.05, 1.2)
    logits = mean_logits + logit_std * random.draw_noise((count,), random.draw_log_uniform(0.05, 1))
    return Proposals(boxes, logits, _draw_class_ids(count, random))


def draw_clutter(object_boxes: np.ndarray, frame_bounds: np.ndarray, random: RandomProcess) -> Proposals:
    """Draw low-scoring boxes that last one or a few frames, sized like the (M, 4) `object_boxes`."""
    rng = random.rng
    count = round(random.draw_log_uniform(1, 60 if random.draw_bool(0.25) else 6))
    box_indices = (rng.random((random.frame_count, count)) < random.draw_log_uniform(0.3, 1)).cumsum(0)
    box_indices += np.arange(count) * (random.frame_count + 1)
    boxes = _draw_similar_boxes(object_boxes, frame_bounds, int(box_indices.max()) + 1, random)[box_indices]
    boxes += random.draw_log_uniform(0.005, 0.06) * rng.standard_normal(boxes.shape) * np.tile(compute_sizes(boxes), 2)
    logits = rng.uniform(-3, -1.4) + random.draw_log_uniform(0.2, 0.9) * rng.standard_normal(box_indices.shape)
    return Proposals(boxes, logits, _draw_class_ids(count, random))


def _draw_similar_boxes(
    object_boxes: np.ndarray, frame_bounds: np.ndarray, count: int, random: RandomProcess
) -> np.ndarray:
    """Draw `count` boxes with about the size and the image row of random `object_boxes`, or all of the same one."""
    rng = random.rng
    has_single_template = random.draw_bool(0.25)
    templates = rng.choice(object_boxes, 1).repeat(count, 0) if has_single_template else rng.choice(object_boxes, count)
    centers = rng.uniform(0, frame_bounds[2:], (count, 2))
    centers[:, 1] += rng.random() * (compute_centers(templates) - centers)[:, 1]
    log_scale_std = random.draw_log_uniform(0.01, 0.4) if has_single_template else 0.4
    scales = np.exp(rng.normal(-0.3, log_scale_std, (count, 1)))
    return cxcywh_to_xyxy(np.hstack([centers, compute_sizes(templates) * scales]))


def _draw_class_ids(count: int, random: RandomProcess) -> np.ndarray:
    """Draw class 0, or sometimes a mix of it, the secondary class 1, and a class 2 that no object has."""
    return random.rng.integers(3, size=count) * random.draw_bool(0.3)
