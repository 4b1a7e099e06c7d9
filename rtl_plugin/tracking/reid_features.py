"""The named inputs of the `reidentify` and `retrieve` networks. The rules in `features.py` apply to them too."""

import numpy as np

from ..core.boxes import compute_box_scales, compute_centers, compute_heights
from .feature_table import FeatureTable
from .features import compress_magnitude
from .track_store import TrackStore


def compute_continuation_features(lost: TrackStore, new: TrackStore) -> FeatureTable:
    """Return features of how well each `new` track continues the motion of the `lost` track in the same row."""
    scales = compute_box_scales(new.boxes)[:, None]
    new_velocity = new.motion.velocity[:, :2]
    lost_velocity = lost.motion.velocity[:, :2]
    center_shift = compute_centers(new.boxes) - compute_centers(lost.last_boxes)
    mean_gap_velocity = center_shift / lost.time_since_update[:, None]
    # From the lost track's last detection to the new track's first detection.
    start_offset = center_shift / scales - new.motion_stats.displacement
    gap_seconds = np.maximum(lost.time_since_update - new.age, 0)[:, None]
    return FeatureTable.from_columns(
        len(new),
        velocity_change=compress_magnitude((new_velocity - lost_velocity) / scales, 0.2),
        gap_velocity_error=compress_magnitude((new_velocity - mean_gap_velocity) / scales, 0.2),
        start_offset=compress_magnitude(start_offset, 0.5),
        start_error=compress_magnitude(start_offset - lost_velocity / scales * gap_seconds, 0.5),
        new_displacement=compress_magnitude(np.hypot(*new.motion_stats.displacement.T), 0.5),
        new_hit_count=np.log1p(np.minimum(new.hit_count, 100)),
        new_age=np.log1p(np.minimum(new.age, 5) * 5),
        new_embedding_weight=np.log1p(new.embedding_weight),
        embedding_weight=np.log1p(lost.embedding_weight),
        new_occlusion=new.occlusion_stats.occlusion,
        new_edge_distance=new.occlusion_stats.edge_distance,
        new_duplicate_iou=new.occlusion_stats.duplicate_iou,
        new_inside_fraction=new.occlusion_stats.inside_fraction,
        has_appearance=(lost.embedding_weight > 0) & (new.embedding_weight > 0),
        time_overlap=np.arcsinh(np.minimum(new.age - lost.time_since_update, 3) * 10),
        new_existence=np.tanh(new.existence_logit / 2),
    )


def compute_margin_features(
    distances: np.ndarray,
    new_second_distances: np.ndarray,
    lost_second_distances: np.ndarray,
    inter_mean: float,
    inter_std: float,
) -> FeatureTable:
    """Return features of how much closer the embeddings of a pair are to each other than to any other track.

    Args:
        distances: (N,) cosine distance between the new and the lost track of each pair.
        new_second_distances: (N,) distance from the new track to the nearest other track.
        lost_second_distances: (N,) distance from the lost track to the nearest other track.
        inter_mean: The mean inter-track distance, to which both of those are clipped.
        inter_std: Its standard deviation.
    """
    new_second_distances = new_second_distances.clip(max=inter_mean)
    lost_second_distances = lost_second_distances.clip(max=inter_mean)
    return FeatureTable.from_columns(
        len(distances),
        new_margin=((new_second_distances - distances) / inter_std / 2).clip(-2, 3),
        lost_margin=((lost_second_distances - distances) / inter_std / 2).clip(-2, 3),
        new_distance_ratio=((distances + 1e-3) / (new_second_distances + 1e-3)).clip(0, 2),
        lost_distance_ratio=((distances + 1e-3) / (lost_second_distances + 1e-3)).clip(0, 2),
        inter_distance_ratio=(distances / inter_mean).clip(0, 2),
    )


def compute_retrieval_features(lost: TrackStore, new: TrackStore) -> FeatureTable:
    """Return the evidence, other than appearance, that each `new` track is the `lost` track in the same row."""
    scales = (compute_box_scales(lost.last_boxes) + compute_box_scales(new.boxes)) / 2
    distances = np.hypot(*(compute_centers(new.boxes) - compute_centers(lost.last_boxes)).T) / scales
    gap_seconds = (lost.time_since_update - new.age).clip(0.1, 5)
    lost_heights = compute_heights(lost.last_boxes)
    new_heights = compute_heights(new.boxes)
    return FeatureTable.from_columns(
        len(new),
        time_since_update=np.log(lost.time_since_update.clip(0.1, 5)),
        required_speed=compress_magnitude(np.maximum(distances - 0.5, 0) / gap_seconds, 0.5),
        height_change=compress_magnitude(np.log(new_heights / lost_heights), 0.2),
        crop_height=np.log(np.minimum(lost_heights, new_heights).clip(30, 150) / 100),
        lost_edge_distance=lost.last_edge_distance,
        lost_hit_count=np.log1p(np.minimum(lost.hit_count, 30)),
        new_edge_distance=new.first_edge_distance,
        new_age=np.log1p(np.minimum(new.age, 3) * 5),
        new_occlusion=new.occlusion_stats.occlusion,
        new_mean_score=new.mean_match.calibrated_score,
        embedding_weight=np.log1p(lost.embedding_weight),
        new_embedding_weight=np.log1p(new.embedding_weight),
    )
