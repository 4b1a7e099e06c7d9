"""The inputs of the `link` network, which scores whether one tracklet continues another."""

import numpy as np

from ...core.boxes import compute_box_scales, compute_centers, compute_iou, get_bottoms, xyxy_to_cxcywh
from ..feature_bank import compute_cosine_distances
from ..feature_table import FeatureTable
from ..features import (
    compress_magnitude,
    compute_competition_features,
    compute_log_interval,
    compute_similarity_features,
)
from .tracklets import Tracklets

_CHUNK_SIZE = 2048  # Pairs per distance computation. A video can have millions.


def compute_link_features(tracklets: Tracklets, predecessors: np.ndarray, successors: np.ndarray) -> FeatureTable:
    """Return the features of the links from the (L,) tracklet indices `predecessors` to `successors`."""
    times = tracklets.history.timeline.times
    gap_durations = times[tracklets.heads.hits.frames[successors]] - times[tracklets.tails.hits.frames[predecessors]]
    features = _compute_motion_features(tracklets, predecessors, successors, gap_durations)
    features |= _compute_appearance_features(tracklets, predecessors, successors)
    features |= tracklets.tails.features.take(predecessors).add_prefix("before")
    features |= tracklets.heads.features.take(successors).add_prefix("after")

    # Two heuristic logits, which serve only to tell the network how strong the competing links are.
    motion_error = features["mean_error_x"] + 0.7 * (features["mean_error_y"] + features["smoothed_shift_height"])
    heuristic_logits = 2 - 1.5 * (motion_error - 0.8 * np.log1p(gap_durations * 2)) + 2 * features["is_same_id"]
    heuristic_logits += features["has_appearance"] * 4 * (features["normalized_similarity"] - 0.5)
    heuristic_logits += features["before_existence"] + features["after_existence"]
    votes = features["is_same_track"] + features["is_same_backward_track"] + features["is_same_id"]
    votes += (
        features["is_same_backward_id"] + features["forward_match_confidence"] + features["backward_match_confidence"]
    )
    vote_logits = 1.5 * votes - 2 * features["keyframe_gap"] - 2
    features |= compute_competition_features(predecessors, successors, heuristic_logits)
    return features | compute_competition_features(predecessors, successors, vote_logits).add_prefix("vote")


def _compute_motion_features(
    tracklets: Tracklets, predecessors: np.ndarray, successors: np.ndarray, gap_durations: np.ndarray
) -> FeatureTable:
    timeline = tracklets.history.timeline
    tails = tracklets.tails.hits[predecessors]
    heads = tracklets.heads.hits[successors]
    tail_boxes = timeline.camera_path.warp_forward(tracklets.tails.boxes[predecessors], tails.frames, heads.frames)
    head_boxes = tracklets.heads.boxes[successors]
    scales = (compute_box_scales(tail_boxes) + compute_box_scales(head_boxes))[:, None] / 2
    tail_velocities = tracklets.tails.velocities[predecessors] / scales
    head_velocities = tracklets.heads.velocities[successors] / scales
    shifts = (compute_centers(head_boxes) - compute_centers(tail_boxes)) / scales
    durations = gap_durations[:, None]
    is_same_track = tails.forward.keys == heads.forward.keys
    is_same_backward_track = tails.backward.keys == heads.backward.keys
    return FeatureTable.from_columns(
        len(predecessors),
        forward_error=compress_magnitude(shifts - tail_velocities * durations, 0.05),
        backward_error=compress_magnitude(shifts - head_velocities * durations, 0.05),
        mean_error=compress_magnitude(shifts - (tail_velocities + head_velocities) / 2 * durations, 0.05),
        smoothed_shift=compress_magnitude(xyxy_to_cxcywh(head_boxes - tail_boxes) / scales, 0.05),
        velocity_change=compress_magnitude(tail_velocities - head_velocities, 0.2),
        gap_duration=np.log(gap_durations * 5 + 0.1),
        keyframe_gap=np.log(timeline.keyframe_counts[heads.frames] - timeline.keyframe_counts[tails.frames]),
        is_same_track=is_same_track,
        is_same_id=(tails.forward.ids == heads.forward.ids) & (tails.forward.ids > 0),
        forward_match_confidence=np.tanh(heads.forward.match_logit / 4) * np.where(is_same_track, 1, -1),
        is_same_backward_track=is_same_backward_track,
        is_same_backward_id=(tails.backward.ids == heads.backward.ids) & (tails.backward.ids > 0),
        backward_match_confidence=np.tanh(tails.backward.match_logit / 4) * np.where(is_same_backward_track, 1, -1),
        detection_interval=compute_log_interval(timeline.keyframe_interval),
        raw_iou=compute_iou(tails.boxes, heads.boxes),
        raw_shift=compress_magnitude(xyxy_to_cxcywh(heads.boxes - tails.boxes) / scales, 0.05),
        smoothed_bottom_shift=compress_magnitude(get_bottoms(head_boxes - tail_boxes) / scales.ravel(), 0.05),
        iou=compute_iou(tail_boxes, head_boxes),
    )


def _compute_appearance_features(
    tracklets: Tracklets, predecessors: np.ndarray, successors: np.ndarray
) -> FeatureTable:
    link_count = len(predecessors)
    min_weights, max_weights = np.sort(np.minimum(tracklets.embedding_weights[[predecessors, successors]], 10), axis=0)
    weight_features = FeatureTable.from_columns(
        link_count,
        min_embedding_weight=np.log1p(min_weights * 3),
        max_embedding_weight=np.log1p(max_weights * 3),
        has_appearance=min_weights > 0,
    )
    indices = min_weights.nonzero()[0]
    pairs = (predecessors[indices], successors[indices])
    similarity_features = compute_similarity_features(
        tracklets.history.distance_calibrator,
        _compute_pair_distances(tracklets.embeddings, tracklets.embeddings, *pairs),
        _compute_pair_distances(tracklets.tails.embeddings, tracklets.heads.embeddings, *pairs),
    )
    return weight_features | similarity_features.scatter(indices, link_count)


def _compute_pair_distances(
    tail_embeddings: np.ndarray, head_embeddings: np.ndarray, predecessors: np.ndarray, successors: np.ndarray
) -> np.ndarray:
    distances = [np.empty(0)]
    for start in range(0, len(predecessors), _CHUNK_SIZE):
        chunk = slice(start, start + _CHUNK_SIZE)
        distances.append(
            compute_cosine_distances(tail_embeddings[predecessors[chunk]], head_embeddings[successors[chunk]])
        )
    return np.concatenate(distances)
