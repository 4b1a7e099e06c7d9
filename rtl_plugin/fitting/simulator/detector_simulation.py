"""A simulated detector with random parameters.

Its scores and box precision fall as an object is occluded, and its errors are correlated over time. The false positives
are in `false_positives.py`.
"""

import numpy as np
from scipy.special import expit

from ...core.boxes import compute_centers, compute_inside_fraction, compute_sizes, cxcywh_to_xyxy, get_bottoms
from ...tracking.camera_motion import CameraMotion
from ...tracking.neighbors import compute_nms_mask
from ...tracking.preprocessing import CalibratedDetections
from .false_positives import Proposals, draw_clutter, draw_duplicates, draw_merged_boxes, draw_static_distractors
from .random_process import RandomProcess


def simulate_detections(
    true_boxes: np.ndarray,
    class_ids: np.ndarray,
    camera_motions: list[CameraMotion],
    random: RandomProcess,
    is_empty_scene: bool = False,
) -> list[CalibratedDetections]:
    """Return the detections of each frame. Their `input_rows` are object indices, or higher for false positives.

    Args:
        true_boxes: (frames, objects, 4) ground truth, NaN where an object is absent.
        class_ids: (objects,) class of each object.
        camera_motions: The camera motion of each frame.
        random: The source of the detector's parameters and noise.
        is_empty_scene: Return only false positives, as if the objects were absent.
    """
    object_count = true_boxes.shape[1]
    valid_boxes = true_boxes[np.isfinite(true_boxes).all(-1)]
    frame_bounds = np.array([0.0, 0, *(camera_motions[0].frame_size or valid_boxes[:, 2:].max(0))])
    is_saturated = random.draw_bool(0.25) and not is_empty_scene  # Scores cluster at 1, as in a two-stage detector.
    base_logit = random.draw_log_uniform(3, 9) if is_saturated else random.draw_log_uniform(2, 5)
    occlusion, occluder_offsets = _compute_occlusion(true_boxes, _draw_obstacles(true_boxes, frame_bounds, random))
    if random.draw_bool(0.12):  # Seen from above, boxes overlap with little occlusion.
        occlusion *= random.draw_log_uniform(0.1, 0.6)
    is_low_noise = random.draw_bool(0.35 if object_count < 10 else 0.12)  # A fixed camera and a good detector.

    logits = _draw_logits(true_boxes, class_ids, frame_bounds, occlusion, base_logit, is_low_noise, random)
    boxes = _draw_boxes(true_boxes, logits, occlusion, occluder_offsets, is_low_noise, random)
    proposals = [Proposals(boxes, logits, class_ids)]
    if random.draw_bool(0.7):
        proposals.append(draw_duplicates(proposals[0], random))
    if random.draw_bool(0.6):
        proposals.append(draw_merged_boxes(true_boxes, class_ids, occlusion, occluder_offsets, random))
    if is_empty_scene:
        proposals = []
    if random.draw_bool(0.65):
        max_logit = -0.7 if is_empty_scene else 0.4
        proposals.append(
            draw_static_distractors(valid_boxes, frame_bounds, camera_motions, max_logit, is_low_noise, random)
        )
    if not proposals or random.draw_bool(0.6):
        proposals.append(draw_clutter(valid_boxes, frame_bounds, random))

    max_score = 1.0 if is_saturated else random.draw_log_uniform(0.85, 0.99)
    if not is_empty_scene and random.draw_bool(0.45 if object_count < 5 else 0.12):  # An underconfident detector.
        max_score = random.draw_log_uniform(0.5, 0.85)
    min_score = random.rng.choice([0.1, 0.3, 0.5] if is_saturated else [0.1, 0.1, 0.1, 0.1, 0.25, 0.4 * max_score])
    scores = max_score * expit(np.concatenate([group.logits for group in proposals], 1))
    score_std = random.draw_log_uniform(0.0005, 0.025) * (not is_saturated)
    scores = (scores + score_std * random.rng.standard_normal(scores.shape)).clip(0, 1)
    boxes = np.concatenate([group.boxes for group in proposals], 1)
    if (valid_boxes >= frame_bounds[[0, 1, 0, 1]] - 2).all() or random.draw_bool(0.3):
        boxes = boxes.clip(0, frame_bounds[[2, 3, 2, 3]])
    class_ids = np.concatenate([group.class_ids for group in proposals])
    nms_iou = random.rng.uniform(0.45, 0.85)
    return [
        _select_detections(frame_boxes, frame_scores, class_ids, min_score, nms_iou)
        for frame_boxes, frame_scores in zip(boxes, scores, strict=True)
    ]


def _select_detections(
    boxes: np.ndarray, scores: np.ndarray, class_ids: np.ndarray, min_score: float, nms_iou: float
) -> CalibratedDetections:
    indices = ((scores > min_score) & (compute_sizes(boxes) > 2).all(-1)).nonzero()[0]
    indices = indices[(-scores[indices]).argsort()]
    indices = indices[compute_nms_mask(boxes[indices], class_ids[indices], nms_iou)]
    return CalibratedDetections(indices, boxes[indices], scores[indices], class_ids[indices], scores[indices])


def _draw_logits(
    true_boxes: np.ndarray,
    class_ids: np.ndarray,
    frame_bounds: np.ndarray,
    occlusion: np.ndarray,
    base_logit: float,
    is_low_noise: bool,
    random: RandomProcess,
) -> np.ndarray:
    """Return the (frames, objects) score logits: `base_logit`, lowered by occlusion, truncation and a small size."""
    rng = random.rng
    count = true_boxes.shape[1]
    time_constant = random.draw_log_uniform(0.05, 0.6)
    noise_std = random.draw_log_uniform(0.01, 0.2) if is_low_noise else random.draw_log_uniform(0.1, 1.2)
    mean_logits = base_logit - random.draw_log_uniform(0.1, 1.3) * rng.exponential(1, count)
    logits = mean_logits + noise_std * random.draw_noise((count,), time_constant)

    hidden_fractions = np.maximum(occlusion, np.nan_to_num(1 - compute_inside_fraction(true_boxes, frame_bounds)))
    half_score_fraction = rng.uniform(0.35, 0.85)  # The hidden fraction at which the score is halved.
    penalty_noise = np.exp(0.3 * random.draw_noise((count,), 0.4))
    logits -= base_logit * (hidden_fractions / half_score_fraction) ** 2.5 * penalty_noise
    scales = compute_sizes(true_boxes).max(-1)
    min_reliable_scale = np.nanquantile(scales, 0.3) * random.draw_log_uniform(0.2, 1)
    logits -= 4 * np.maximum(np.log(min_reliable_scale / scales), 0)

    # Some objects always score low. Stationary ones must be as frequent as static distractors, and score above them.
    is_stationary = _is_stationary(true_boxes)
    low_score_probability = 0.3 if is_low_noise else random.draw_log_uniform(0.06, 0.3) * random.draw_bool(0.4)
    is_low_score = rng.random(count) < low_score_probability * (1 + 1.5 * is_stationary)
    min_logits = np.where(is_stationary, 0.7, -1)
    low_logits = rng.uniform(np.maximum(min_logits, -0.5), 1.5)
    deviations = (logits[:, is_low_score] - base_logit) * random.draw_log_uniform(0.1, 0.8)
    logits[:, is_low_score] = deviations + low_logits[is_low_score]
    if class_ids.any() and random.draw_bool(0.6):  # The detector is poor on the secondary classes.
        is_secondary = class_ids > 0
        secondary_logits = np.maximum(rng.uniform(-1, 1), min_logits[is_secondary])
        logits[:, is_secondary] = (logits[:, is_secondary] - base_logit) * 0.4 + secondary_logits

    quantiles = rng.random(logits.shape)
    miss_probability = random.draw_log_uniform(0.001, 0.15) * random.draw_bool(0.5) * (not is_low_noise)
    logits[quantiles < miss_probability] = -9
    return logits


def _draw_boxes(
    true_boxes: np.ndarray,
    logits: np.ndarray,
    occlusion: np.ndarray,
    occluder_offsets: np.ndarray,
    is_low_noise: bool,
    random: RandomProcess,
) -> np.ndarray:
    """Return `true_boxes` with errors that grow with occlusion and low scores, and a bias toward the occluder."""
    count = true_boxes.shape[1]
    correlated_weight = random.rng.uniform(0.2, 0.9)
    errors = correlated_weight * random.draw_noise((count, 4), random.draw_log_uniform(0.1, 1))
    errors += np.sqrt(1 - correlated_weight**2) * random.rng.standard_t(5, true_boxes.shape)
    relative_std = random.draw_log_uniform(0.0002, 0.012) if is_low_noise else random.draw_log_uniform(0.012, 0.05)
    corner_std = relative_std * np.array([1.4, 0.7] * 2)
    error_scales = 1 + random.draw_log_uniform(1, 4) * occlusion
    error_scales += random.draw_log_uniform(1.5, 7) * expit(-np.nan_to_num(logits))
    boxes = true_boxes + errors * corner_std * error_scales[..., None] * np.tile(compute_sizes(true_boxes), 2)
    bias_weights = random.draw_log_uniform(0.05, 0.7) * occlusion * expit(2 * random.draw_noise((count,), 0.3))
    return boxes + occluder_offsets * bias_weights[..., None]


def _is_stationary(true_boxes: np.ndarray) -> np.ndarray:
    """Return a mask of the objects whose center moves by less than half their size over the clip."""
    centers = compute_centers(true_boxes)
    ranges = np.fmax.reduce(centers) - np.fmin.reduce(centers)
    return (ranges < np.fmax.reduce(compute_sizes(true_boxes)) / 2).all(1)


def _draw_obstacles(true_boxes: np.ndarray, frame_bounds: np.ndarray, random: RandomProcess) -> np.ndarray:
    """Return the boxes of up to 3 static occluders, such as pillars."""
    rng = random.rng
    count = rng.integers(1, 4) * random.draw_bool(0.35)
    sizes = np.nanmedian(compute_sizes(true_boxes), axis=(0, 1)) * np.exp(rng.normal([0.4, 0.6], 0.6, (count, 2)))
    object_centers = compute_centers(true_boxes)[np.isfinite(true_boxes).all(-1)]
    centers = np.column_stack([rng.uniform(0, frame_bounds[2], count), rng.choice(object_centers[:, 1], count)])
    return cxcywh_to_xyxy(np.hstack([centers, sizes]))


def _compute_occlusion(true_boxes: np.ndarray, obstacles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each box's occluded fraction, and the offsets from its corners to those of its main occluder."""
    occlusion = np.zeros(true_boxes.shape[:2])
    occluder_offsets = np.zeros(true_boxes.shape)
    for frame_index, is_present in enumerate(np.isfinite(true_boxes).all(-1)):
        boxes = true_boxes[frame_index, is_present]
        if not len(boxes):
            continue
        is_in_front = get_bottoms(boxes) > get_bottoms(boxes)[:, None]
        object_coverage = compute_inside_fraction(boxes[:, None], boxes[None]) * is_in_front
        obstacle_coverage = compute_inside_fraction(boxes[:, None], obstacles[None])
        occlusion[frame_index, is_present] = 1 - (1 - 0.92 * object_coverage).prod(1) * (1 - obstacle_coverage).prod(1)
        max_offsets = np.tile(compute_sizes(boxes), 2) / 2
        offsets = (boxes[object_coverage.argmax(1)] - boxes).clip(-max_offsets, max_offsets)
        occluder_offsets[frame_index, is_present] = offsets * object_coverage.max(1, keepdims=True)
    return occlusion, occluder_offsets
