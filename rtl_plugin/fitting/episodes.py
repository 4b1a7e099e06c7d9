"""Data augmentation: an episode is a part of a clip with a random frame rate, detector and embedder."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from ..core.boxes import compute_centers, compute_heights, compute_iou_matrix, compute_sizes, cxcywh_to_xyxy
from ..core.vectors import l2_normalize
from ..tracking.assignment import solve_assignment
from ..tracking.base_tracker import EmbedFunction, FrameInput
from ..tracking.camera_motion import IDENTITY_WARP, CameraMotion, invert_warp
from ..tracking.preprocessing import CalibratedDetections
from ..tracking.tracker_config import CameraConfig
from .clips import Clip
from .simulator.clip_generation import FRAME_COUNT_RANGE, FRAME_RATES
from .simulator.detector_simulation import simulate_detections
from .simulator.embedder_simulation import SimulatedEmbedder
from .simulator.random_process import RandomProcess

MIN_OBJECT_IOU = 0.4  # For a detection to be assigned to a true object.
CLOCK_JUMP_SECONDS = 30.0  # Added to the time step where frames are cut out.

_Projection = tuple[np.ndarray, np.ndarray]  # A matrix and an offset that are applied to embeddings.


@dataclass(frozen=True)
class Episode:
    """Tracker inputs with their ground truth.

    Attributes:
        frames: The input of each update.
        object_indices: For each frame, the object that each detection shows, or 0.
        true_boxes: As in `Clip`.
        is_scored: As in `Clip`.
        time_scale: Seconds given to the tracker per real second. Below 1, objects appear faster.
        resume_index: The index of the first frame after a cut-out interval, or None.
    """

    frames: list[FrameInput]
    object_indices: list[np.ndarray]
    true_boxes: np.ndarray
    is_scored: np.ndarray
    time_scale: float
    resume_index: int | None


@dataclass(frozen=True)
class FrameSelection:
    """The frames of a clip that an episode uses.

    Attributes:
        clip_indices: The index in the clip of each frame, possibly in reverse order.
        stride: Clip frames per episode frame.
        detection_stride: Episode frames per detector run.
        missed_indices: The episode frames in which the detector finds nothing.
        resume_index: As in `Episode`.
    """

    clip_indices: np.ndarray
    stride: int
    detection_stride: int
    missed_indices: range
    resume_index: int | None


def draw_episode(clip: Clip, rng: np.random.Generator, subsample: bool = True) -> Episode | None:
    """Return a random episode of `clip`, or None if it has no object. Without `subsample`, `clip.fps` is kept."""
    has_appearance = rng.random() < (0.75 if clip.embeddings else 0.45)
    selection = _draw_frame_selection(clip, subsample, has_appearance, rng)
    clip_indices = selection.clip_indices
    random = RandomProcess(rng, len(clip_indices), selection.stride / clip.fps)
    clip_objects = np.r_[0, np.isfinite(clip.true_boxes[clip_indices]).any((0, 2)).nonzero()[0]]
    if len(clip_objects) == 1:
        return None
    true_boxes = clip.true_boxes[clip_indices][:, clip_objects].astype(float)
    is_scored = clip.is_scored[clip_objects]
    camera_motions = [clip.camera_motions[clip_indices[0]]]
    camera_motions += [_get_motion_between(clip.camera_motions, *indices) for indices in pairwise(clip_indices)]
    if not random.draw_bool(0.9 if has_appearance else 0.5):  # The tracker gets no camera motion.
        camera_motions = [CameraMotion(motion.frame_size if has_appearance else None) for motion in camera_motions]

    stored_embeddings = None
    if clip.detections is not None and (has_appearance or random.draw_bool(0.85)):
        detections_by_frame = _degrade_detections([clip.detections[index] for index in clip_indices], random)
        stored_embeddings = clip.embeddings if has_appearance else None
    else:
        if random.draw_bool(0.2) and np.nanmedian(np.divide(*compute_sizes(true_boxes).T)) < 0.6:
            true_boxes = compute_head_boxes(true_boxes)
        is_empty_scene = random.draw_bool(0.12)
        class_ids = clip.class_ids[clip_objects]
        detections_by_frame = simulate_detections(true_boxes, class_ids, camera_motions, random, is_empty_scene)
        if is_empty_scene:
            true_boxes = true_boxes[:, :1]
            is_scored = is_scored[:1]

    matched_objects = list(map(_match_to_objects, detections_by_frame, true_boxes, strict=True))
    simulates_embeddings = has_appearance and not stored_embeddings
    true_boxes, is_scored, relabeling = _draw_absences(
        true_boxes, is_scored, has_appearance, simulates_embeddings, random
    )
    embedder = SimulatedEmbedder(true_boxes, random) if simulates_embeddings else None
    projection = _draw_projection(stored_embeddings, rng) if stored_embeddings and random.draw_bool(0.25) else None
    time_scale = random.draw_log_uniform(0.3, 1.5) if random.draw_bool(0.12) else 1.0

    frames = []
    object_indices = []
    for frame_index, (detections, motion) in enumerate(zip(detections_by_frame, camera_motions, strict=True)):
        frame_objects = relabeling[frame_index, matched_objects[frame_index]]
        is_detected = (frame_objects >= 0) & (frame_index not in selection.missed_indices)
        detections = detections[is_detected]
        object_indices.append(frame_objects[is_detected])
        time_step = random.frame_interval * time_scale
        if frame_index == selection.resume_index:
            motion = CameraMotion(motion.frame_size, is_scene_cut=random.draw_bool(0.25))
            time_step += CLOCK_JUMP_SECONDS * (not motion.is_scene_cut)
        else:
            motion = motion.suppress_unreliable_cut(time_step, CameraConfig())
        embed: EmbedFunction | None = partial(embedder, frame_index, detections.boxes) if embedder else None
        if stored_embeddings and len(embeddings := stored_embeddings[clip_indices[frame_index]]):
            embed = partial(_look_up_embeddings, embeddings, detections.input_rows, projection)
        detections = replace(detections, input_rows=np.arange(len(detections)))
        frames.append(
            FrameInput(time_step, motion, None if frame_index % selection.detection_stride else detections, embed)
        )
    return Episode(frames, object_indices, true_boxes, is_scored, time_scale, selection.resume_index)


def compose_warps(camera_motions: list[CameraMotion]) -> np.ndarray:
    """Return the (2, 3) warp that applies `camera_motions` in order."""
    warp = IDENTITY_WARP
    for motion in camera_motions:
        if motion.has_moved:
            warp = motion.warp @ np.vstack([warp, [0, 0, 1]])
    return warp


def compute_head_boxes(body_boxes: np.ndarray) -> np.ndarray:
    """Return approximate head boxes for (..., 4) `body_boxes`. They move far relative to their size."""
    heights = compute_heights(body_boxes)[..., None]
    centers = compute_centers(body_boxes) - heights * [0, 0.42]
    return cxcywh_to_xyxy(np.concatenate([centers, heights * [0.13, 0.15]], -1))


def _draw_frame_selection(
    clip: Clip, subsample: bool, has_appearance: bool, rng: np.random.Generator
) -> FrameSelection:
    clip_length = len(clip.camera_motions)
    target_fps: float = rng.choice(FRAME_RATES) if subsample else clip.fps
    stride = max(1, min(round(clip.fps / target_fps), clip_length // 8))
    detection_stride = 1
    if stride > 2 and rng.random() < 0.15:
        detection_stride = 3
        stride //= 3
    fps = clip.fps / stride
    indices = np.arange(rng.integers(stride), clip_length, stride)
    cut_count = round(rng.uniform(1.5, 5) * fps) * (has_appearance and rng.random() < 0.35)
    max_frame_count = int(rng.integers(*FRAME_COUNT_RANGE)) + cut_count
    start = rng.integers(max(1, len(indices) - max_frame_count + 1))
    indices = indices[start : start + max_frame_count][:: rng.choice([1, 1, -1])]

    missed_indices = range(0)
    resume_index = None
    if cut_count and len(indices) > cut_count + 8:  # Cut out an interval, so that only appearance links across it.
        resume_index = round((len(indices) - cut_count) * rng.uniform(0.35, 0.75))
        indices = np.delete(indices, np.s_[resume_index : resume_index + cut_count])
    elif rng.random() < 0.08 and len(indices) > 8:  # Reverse all motion halfway, sometimes without detections there.
        turn_index = len(indices) // 2
        missed_radius = round(rng.uniform(0, 0.6) * fps) * int(rng.integers(2))
        indices = np.r_[indices[:turn_index], indices[turn_index::-1]]
        missed_indices = range(turn_index - missed_radius, turn_index + missed_radius)
    return FrameSelection(indices, stride, detection_stride, missed_indices, resume_index)


def _get_motion_between(motions: list[CameraMotion], previous_index: int, index: int) -> CameraMotion:
    motion = motions[index]
    if index == previous_index + 1 or motion.frame_size is None:
        return motion
    warp = compose_warps(motions[min(previous_index, index) + 1 : max(previous_index, index) + 1])
    if np.abs(warp[:, 2]).max() > 0.2 * max(motion.frame_size):  # Optical flow would fail on such a shift.
        return CameraMotion(motion.frame_size)
    return CameraMotion(motion.frame_size, warp if index > previous_index else invert_warp(warp), is_known=True)


def _match_to_objects(detections: CalibratedDetections, true_boxes: np.ndarray) -> np.ndarray:
    """Return the index in `true_boxes` of the object that each detection shows, or 0. The matching is one-to-one."""
    present_objects = np.isfinite(true_boxes).all(1).nonzero()[0]
    iou = compute_iou_matrix(detections.boxes, true_boxes[present_objects])
    rows, columns = (iou >= MIN_OBJECT_IOU).nonzero()
    matches = solve_assignment(rows, columns, iou[rows, columns] - 0.25 + 0.2 * detections.calibrated_score[rows])
    object_indices = np.zeros(len(detections), int)
    object_indices[rows[matches]] = present_objects[columns[matches]]
    return object_indices


def _degrade_detections(
    detections_by_frame: list[CalibratedDetections], random: RandomProcess
) -> list[CalibratedDetections]:
    """Randomly drop detections, raise the score threshold, and distort the scores."""
    rng = random.rng
    min_score = 0.0
    max_score = 1.0
    exponent = 1.0
    miss_probability = rng.uniform(0, 0.2) * random.draw_bool(0.2)
    quantile = rng.random()
    if quantile < 0.06:  # A detector without scores.
        min_score = rng.uniform(0.3, 0.7)
        exponent = 0
    elif quantile < 0.4:
        min_score = rng.choice([0, 0.1, 0.25, 0.5])
        exponent = random.draw_log_uniform(0.55, 2)
        max_score = rng.uniform(0.55, 1)
    degraded_detections = []
    for detections in detections_by_frame:
        is_missed = rng.random(len(detections)) < miss_probability
        detections = detections[(detections.calibrated_score >= min_score) & ~is_missed]
        scores = detections.calibrated_score**exponent * max_score
        degraded_detections.append(replace(detections, calibrated_score=scores))
    return degraded_detections


def _draw_absences(
    true_boxes: np.ndarray, is_scored: np.ndarray, allow_absence: bool, allow_replacement: bool, random: RandomProcess
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Remove up to 3 objects for some seconds each. With `allow_replacement`, a new object may continue the path.

    Returns:
        The new `true_boxes` and `is_scored`, and a (frames, old objects) table of new object indices, -1 when absent.
    """
    rng = random.rng
    frame_count, object_count = true_boxes.shape[:2]
    relabeling = np.tile(np.arange(object_count), (frame_count, 1))
    for object_index in 1 + rng.permutation(object_count - 1)[: rng.integers(4) * allow_absence]:
        start = rng.choice(np.isfinite(true_boxes[:, object_index]).all(1).nonzero()[0])
        stop = start + 1 + round(random.draw_log_uniform(0.4, 8) / random.frame_interval)
        relabeling[start:stop, object_index] = -1
        true_boxes[start:stop, object_index] = np.nan
        if allow_replacement and random.draw_bool(0.35):
            new_boxes = np.where(np.arange(frame_count)[:, None] >= stop, true_boxes[:, object_index], np.nan)
            relabeling[stop:, object_index] = true_boxes.shape[1]
            true_boxes[stop:, object_index] = np.nan
            true_boxes = np.concatenate([true_boxes, new_boxes[:, None]], 1)
            is_scored = np.append(is_scored, is_scored[object_index])
    return true_boxes, is_scored, relabeling


def _draw_projection(embeddings_by_frame: list[np.ndarray], rng: np.random.Generator) -> _Projection:
    """Draw a projection to few dimensions, which simulates a weaker embedder."""
    input_size = max(embeddings.shape[1] for embeddings in embeddings_by_frame)
    output_size = rng.choice([8, 16, 32, 64])
    offset = rng.standard_normal(output_size, np.float32) * rng.uniform(0, 2)
    return rng.standard_normal((input_size, output_size), np.float32), offset


def _look_up_embeddings(
    frame_embeddings: np.ndarray, rows: np.ndarray, projection: _Projection | None, selected_indices: np.ndarray
) -> np.ndarray:
    embeddings = frame_embeddings[rows[selected_indices]].astype(np.float32)
    if projection is not None:
        matrix, offset = projection
        embeddings = embeddings @ matrix + offset
    return l2_normalize(embeddings)
