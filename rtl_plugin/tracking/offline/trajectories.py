"""Interpolation of linked hits to a box per frame, and the inputs of the `keep` network for those boxes."""

from dataclasses import dataclass

import numpy as np

from ...core.boxes import compute_box_scales, compute_centers, compute_inside_fraction, compute_iou, xyxy_to_cxcywh
from ...core.columns import Columns
from ..feature_table import FeatureTable
from ..features import compress_magnitude, compute_log_aspect_ratio, compute_log_interval, compute_occlusion_features
from ..occlusion import OcclusionStats
from ..tracker_config import OfflineConfig
from .history import DetectionHistory, FrameTimeline


@dataclass(frozen=True)
class Trajectories(Columns):
    """N boxes, sorted by segment and then by frame. A segment is a part of a track that has a box in every frame.

    Attributes:
        frames: (N,) indices into the timeline.
        segments: (N,) segment indices.
        previous_hits: (N,) index of the segment's last hit at or before the frame, or else of its first hit.
        next_hits: (N,) index of the segment's first hit at or after the frame, or else of its last hit.
        is_detected: (N,) mask of the frames that have a hit.
        boxes: (N, 4) x1, y1, x2, y2.
        camera_offsets: (N, 4) displacement of the box by camera motion since the start of the segment.
    """

    frames: np.ndarray
    segments: np.ndarray
    previous_hits: np.ndarray
    next_hits: np.ndarray
    is_detected: np.ndarray
    boxes: np.ndarray
    camera_offsets: np.ndarray

    @property
    def is_extrapolated(self) -> np.ndarray:
        """(N,) mask of the boxes before the first hit or after the last hit of their segment."""
        return (self.previous_hits == self.next_hits) & ~self.is_detected


def interpolate_trajectories(
    hits: DetectionHistory, track_indices: np.ndarray, timeline: FrameTimeline, config: OfflineConfig
) -> Trajectories:
    """Interpolate linearly between `hits`, and repeat the end boxes for `config.extrapolation_seconds`.

    Args:
        hits: Sorted by track and then by frame.
        track_indices: The track of each hit.
        timeline: The frames of the video.
        config: Limits on interpolation and extrapolation.
    """
    times = timeline.times
    is_segment_start = _find_segment_starts(hits, track_indices, timeline, config)
    first_hits = is_segment_start.nonzero()[0]
    last_hits = np.append(first_hits[1:], len(hits)) - 1
    first_frames = hits.frames[first_hits]
    last_frames = hits.frames[last_hits]

    # Each segment covers the frames start..stop - 1, within its shot.
    shots = timeline.shot_indices[first_frames]
    starts = times.searchsorted(times[first_frames] - config.extrapolation_seconds)
    starts = np.maximum(starts, timeline.shot_indices.searchsorted(shots))
    stops = times.searchsorted(times[last_frames] + config.extrapolation_seconds, "right")
    stops = np.minimum(stops, timeline.shot_indices.searchsorted(shots + 1))
    # Consecutive segments of one track must not overlap.
    continued_segments = (track_indices[first_hits[1:]] == track_indices[last_hits[:-1]]).nonzero()[0]
    midpoints = (last_frames[continued_segments] + first_frames[continued_segments + 1] + 1) // 2
    stops[continued_segments] = np.minimum(stops[continued_segments], midpoints)
    starts[continued_segments + 1] = np.maximum(starts[continued_segments + 1], midpoints)

    segments = np.arange(len(first_hits)).repeat(stops - starts)
    frames = np.arange(len(segments)) + (stops - (stops - starts).cumsum())[segments]
    hit_keys = (is_segment_start.cumsum() - 1) * len(times) + hits.frames
    box_keys = segments * len(times) + frames
    previous_hits = np.maximum(hit_keys.searchsorted(box_keys, "right") - 1, first_hits[segments])
    next_hits = np.minimum(hit_keys.searchsorted(box_keys), last_hits[segments])

    hit_times = times[hits.frames]
    gap_durations = np.maximum(hit_times[next_hits] - hit_times[previous_hits], 1e-9)
    fractions = (times[frames] - hit_times[previous_hits]) / gap_durations
    boxes = hits.boxes[previous_hits] + (hits.boxes[next_hits] - hits.boxes[previous_hits]) * fractions[:, None]
    has_predecessor = np.diff(segments, prepend=-1) == 0
    camera_offsets = timeline.camera_path.accumulate_offsets(boxes, frames, has_predecessor)
    camera_offsets -= camera_offsets[~has_predecessor][segments]
    is_detected = hits.frames[previous_hits] == frames
    return Trajectories(frames, segments, previous_hits, next_hits, is_detected, boxes, camera_offsets)


def compute_trajectory_features(
    trajectories: Trajectories, hits: DetectionHistory, timeline: FrameTimeline
) -> FeatureTable:
    """Return the evidence that each box of `trajectories` shows a real object."""
    from scipy.ndimage import uniform_filter1d

    previous_hits = trajectories.previous_hits
    next_hits = trajectories.next_hits
    is_detected = trajectories.is_detected
    segments = trajectories.segments
    boxes = trajectories.boxes
    hit_frames = hits.frames[[previous_hits, next_hits]]
    min_time, max_time = np.sort(np.abs(timeline.times[hit_frames] - timeline.times[trajectories.frames]), axis=0)
    hit_keyframes = timeline.keyframe_counts[hit_frames]
    min_score, max_score = np.sort(hits.detections.calibrated_score[[previous_hits, next_hits]], axis=0)
    existence = np.tanh(hits.forward.existence_logit / 2)
    backward_existence = np.tanh(hits.backward.existence_logit / 2)
    hit_counts = np.bincount(segments, is_detected)
    confident_hit_counts = np.bincount(segments, is_detected * (existence[previous_hits] > 0.5))

    def average_over_segment(hit_values: np.ndarray) -> np.ndarray:
        return (np.bincount(segments, is_detected * hit_values[previous_hits]) / hit_counts)[segments]

    # A box can duplicate another only if it is detected, or interpolated between consecutive keyframes.
    is_between_keyframes = ~trajectories.is_extrapolated & (hit_keyframes[1] - hit_keyframes[0] <= 1)
    support_scores = min_score * (is_detected | is_between_keyframes)
    occlusion_stats = _measure_occlusion(trajectories, hits, timeline, support_scores, hit_counts[segments])
    last_inside_fraction = compute_inside_fraction(hits.boxes[previous_hits], timeline.frame_bounds[hit_frames[0]])
    last_inside_fraction = np.where(support_scores > 0, occlusion_stats.inside_fraction, last_inside_fraction)
    displacements = np.abs(xyxy_to_cxcywh(hits.boxes[next_hits] - hits.boxes[previous_hits]))
    return FeatureTable.from_columns(
        len(trajectories),
        is_detected=is_detected,
        is_extrapolated=trajectories.is_extrapolated,
        min_time_to_detection=np.log1p(min_time * 10),
        max_time_to_detection=np.log1p(max_time * 10),
        keyframe_distance=np.log1p(np.abs(hit_keyframes - timeline.keyframe_counts[trajectories.frames]).sum(0)),
        min_calibrated_score=min_score,
        max_calibrated_score=max_score,
        existence_before=existence[previous_hits],
        existence_after=existence[next_hits],
        local_existence=uniform_filter1d(existence, 9)[next_hits],
        hit_count=np.log(np.minimum(hit_counts, 200))[segments],
        mean_existence=average_over_segment(existence),
        confident_hit_count=np.log1p(np.minimum(confident_hit_counts, 100))[segments],
        iou_before=compute_iou(boxes, hits.boxes[previous_hits]),
        iou_after=compute_iou(boxes, hits.boxes[next_hits]),
        is_same_track=hits.forward.keys[previous_hits] == hits.forward.keys[next_hits],
        forward_match_confidence=np.tanh(hits.forward.match_logit[next_hits] / 4),
        backward_existence_before=backward_existence[previous_hits],
        backward_existence_after=backward_existence[next_hits],
        mean_backward_existence=average_over_segment(backward_existence),
        is_same_backward_track=hits.backward.keys[previous_hits] == hits.backward.keys[next_hits],
        aspect_ratio=compute_log_aspect_ratio(boxes),
        detection_interval=compute_log_interval(timeline.keyframe_interval),
        displacement=compress_magnitude(displacements / compute_box_scales(boxes)[:, None], 0.1),
        **compute_occlusion_features(occlusion_stats, last_inside_fraction),
    )


def _find_segment_starts(
    hits: DetectionHistory, track_indices: np.ndarray, timeline: FrameTimeline, config: OfflineConfig
) -> np.ndarray:
    """Return a mask of the hits that start a track, or follow a long gap, a scene cut or a gap with a large jump."""
    frames = hits.frames
    gap_durations = np.diff(timeline.times[frames])
    is_start = np.ones(len(hits), bool)
    is_start[1:] = np.diff(track_indices) != 0
    is_start[1:] |= (gap_durations > config.max_interpolation_seconds) | (np.diff(timeline.shot_indices[frames]) != 0)

    indices = 1 + (~is_start[1:] & (np.diff(timeline.keyframe_counts[frames]) > 1)).nonzero()[0]
    boxes = hits.boxes[indices]
    previous_boxes = timeline.camera_path.warp_forward(hits.boxes[indices - 1], frames[indices - 1], frames[indices])
    distances = np.abs(compute_centers(boxes) - compute_centers(previous_boxes)).sum(1)
    is_start[indices] = distances > compute_box_scales(boxes) * (1 + 2 * gap_durations[indices - 1])
    return is_start


def _measure_occlusion(
    trajectories: Trajectories,
    hits: DetectionHistory,
    timeline: FrameTimeline,
    scores: np.ndarray,
    hit_counts: np.ndarray,
) -> OcclusionStats:
    """Return the `OcclusionStats` of each box among the boxes of its frame."""
    order = trajectories.frames.argsort(kind="stable")
    indices_by_frame = np.split(order, np.flatnonzero(np.diff(trajectories.frames[order])) + 1)
    return OcclusionStats.concatenate(
        OcclusionStats.from_boxes(
            trajectories.boxes[indices],
            hits.forward.classes[trajectories.previous_hits[indices]],
            scores[indices],
            hit_counts[indices],
            timeline.frame_bounds[trajectories.frames[indices[0]]],
        )
        for indices in indices_by_frame
    )[order.argsort()]
