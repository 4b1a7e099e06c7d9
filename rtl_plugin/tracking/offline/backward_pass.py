"""The backward pass: the online tracker, run from the last frame of a history to the first."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..base_tracker import FrameInput
from ..camera_motion import CameraMotion, invert_warp
from ..online import OnlineTracker
from ..settings import TrackSettings
from .history import PassAssignment, TrackingHistory


def run_backward_pass(history: TrackingHistory, settings: TrackSettings) -> TrackingHistory:
    """Return `history` with `hits.backward` set. The pass uses only the recorded embeddings."""
    hits = history.hits
    timeline = history.timeline
    frame_count = len(timeline.times)
    order = np.lexsort((-hits.detections.calibrated_score, hits.frames))
    frame_offsets = hits.frames[order].searchsorted(np.arange(frame_count + 1))
    time_steps = np.diff(timeline.times, prepend=0)
    # The hits have passed the low-score filter already, and each one needs an assignment.
    tracker = OnlineTracker(replace(settings, config=settings.config.replace_fields(min_relative_score=0)))
    assignments = []
    assigned_indices = []
    for frame_index in reversed(range(frame_count)):
        hit_indices = order[frame_offsets[frame_index] : frame_offsets[frame_index + 1]]
        frame = FrameInput(
            time_step=time_steps[min(frame_index + 1, frame_count - 1)],
            camera_motion=_reverse_camera_motion(timeline.camera_motions, frame_index),
            detections=hits.detections[hit_indices] if timeline.is_keyframe[frame_index] else None,
            embed=partial(_look_up_embeddings, history, hit_indices) if len(history.embeddings) else None,
            embed_all=True,
            reid_classes=history.reid_classes,
        )
        _, trace = tracker.update_with_trace(frame)
        if trace is not None:
            assignments.append(PassAssignment.from_trace(trace))
            assigned_indices.append(hit_indices)
    backward = PassAssignment.concatenate(assignments).propagate_final_ids()
    return replace(history, hits=replace(hits, backward=backward[np.concatenate(assigned_indices).argsort()]))


def _reverse_camera_motion(motions: tuple[CameraMotion, ...], frame_index: int) -> CameraMotion:
    """Return the camera motion from the frame after `frame_index` back to that frame."""
    next_motion = motions[frame_index + 1] if frame_index + 1 < len(motions) else CameraMotion()
    return replace(
        motions[frame_index],
        warp=invert_warp(next_motion.warp),
        is_known=next_motion.is_known,
        is_scene_cut=next_motion.is_scene_cut,
    )


def _look_up_embeddings(history: TrackingHistory, hit_indices: np.ndarray, selected_indices: np.ndarray) -> np.ndarray:
    hit_indices = hit_indices[selected_indices]
    embeddings = history.embeddings[history.hits.embedding_indices[hit_indices]].astype(np.float32)
    embeddings[~history.hits.is_embedded[hit_indices]] = np.nan
    return embeddings
