"""Keyframe selection. Offline, tracks are associated at about 10 fps, and the other frames only refine the boxes.

At the full frame rate a box can drift from one object to its neighbor in steps that each match with high confidence.
Between keyframes the same drift is one low-confidence match, where the track is split and the `link` network decides.
"""

from dataclasses import dataclass

import numpy as np

from ...core.boxes import compute_sizes
from ...core.columns import Columns
from ..assignment import solve_assignment
from ..neighbors import find_group_overlaps
from ..preprocessing import CalibratedDetections
from ..track_store import TrackStore
from ..tracker_config import OfflineConfig, TrackerConfig

_CHUNK_FRAME_COUNT = 16  # Frames per assignment problem.


@dataclass
class NonKeyframeDetections(Columns):
    """Detections of the frames between keyframes, with their (N,) ascending `frames` indices."""

    frames: np.ndarray
    detections: CalibratedDetections


def is_keyframe(
    tracks: TrackStore, detections: CalibratedDetections, time_since_keyframe: float, config: TrackerConfig
) -> bool:
    """Return whether the frame with `detections` is a keyframe.

    It is one after `keyframe_interval` seconds, and earlier if a track is fast or new, or if high-score detections
    overlap no track of the last keyframe: any of them in a fast scene, and otherwise more than half.
    """
    offline = config.offline
    if time_since_keyframe >= offline.keyframe_interval:
        return True
    is_active = tracks.time_since_update < time_since_keyframe
    is_active &= tracks.last_match.calibrated_score > config.association.low_score_threshold
    max_speed = (np.abs(tracks.motion.velocity[:, :2]) / compute_sizes(tracks.boxes))[is_active].max(initial=0)
    is_new = tracks.hit_count <= config.lifecycle.max_new_track_hits
    is_unoccluded = tracks.occlusion_stats.max_iou < config.appearance.max_unoccluded_overlap
    if max_speed * time_since_keyframe > offline.keyframe_displacement or (is_active & is_new & is_unoccluded).any():
        return True
    confident_detections = detections[detections.calibrated_score > config.association.high_score_threshold]
    overlapping_count = len(_select_overlapping(confident_detections, tracks.boxes[is_active], offline))
    is_fast_scene = max_speed * offline.keyframe_interval > offline.keyframe_displacement
    max_unexplained_count = 0 if is_fast_scene else len(confident_detections) / 2
    return len(confident_detections) - overlapping_count > max_unexplained_count


def select_near_tracks(
    detections: CalibratedDetections, tracks: TrackStore, config: OfflineConfig
) -> CalibratedDetections:
    """Return the `detections` that overlap a track that is not clutter. A new object appears at the next keyframe."""
    is_object = tracks.has_id | (tracks.existence_logit > config.max_clutter_logit)
    return _select_overlapping(detections, tracks.boxes[is_object], config)


def match_non_keyframe_detections(
    candidates: NonKeyframeDetections, frames: np.ndarray, boxes: np.ndarray, min_iou: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Match `candidates` one-to-one with track boxes of the same frame.

    Args:
        candidates: The detections to match.
        frames: (N,) frame index of each track box.
        boxes: (N, 4) track boxes.
        min_iou: (N,) IoU that a match with each box must exceed.

    Returns:
        The indices into `candidates` and into `boxes` of the matches.
    """
    box_order = frames.argsort(kind="stable")
    chunk_edges = np.arange(0, candidates.frames.max() + _CHUNK_FRAME_COUNT + 1, _CHUNK_FRAME_COUNT)
    detection_chunks = np.split(np.arange(len(candidates)), candidates.frames.searchsorted(chunk_edges))[1:-1]
    box_chunks = np.split(box_order, frames[box_order].searchsorted(chunk_edges))[1:-1]
    matches = []
    for detection_chunk, box_chunk in zip(detection_chunks, box_chunks, strict=True):
        rows, columns, iou = find_group_overlaps(
            candidates.detections.boxes[detection_chunk],
            candidates.frames[detection_chunk],
            boxes[box_chunk],
            frames[box_chunk],
        )
        selected_indices = solve_assignment(rows, columns, iou - min_iou[box_chunk[columns]])
        matches.append([detection_chunk[rows[selected_indices]], box_chunk[columns[selected_indices]]])
    detection_indices, box_indices = np.concatenate(matches, axis=1)
    return detection_indices, box_indices


def _select_overlapping(
    detections: CalibratedDetections, boxes: np.ndarray, config: OfflineConfig
) -> CalibratedDetections:
    indices, _, iou = find_group_overlaps(detections.boxes, np.zeros(len(detections)), boxes, np.zeros(len(boxes)))
    return detections[np.unique(indices[iou > config.min_non_keyframe_iou / 2])]
