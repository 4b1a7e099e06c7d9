"""The named inputs of the networks that score tracks and track-detection pairs.

No feature depends on the resolution or on a horizontal flip: lengths are in box scales (the longer side of a box) and
times are in seconds. Stored models select their inputs by name. Adding a feature is therefore safe, renaming one needs
an entry in `model_migration.py`, and the meaning of a name must never change.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..core.boxes import compute_areas, compute_box_scales, compute_heights, compute_iou, compute_widths, xyxy_to_cxcywh
from .distance_calibration import DistanceCalibrator
from .feature_table import FeatureTable
from .motion_stats import VideoMotionStats
from .neighbors import find_overlaps
from .occlusion import OcclusionStats
from .preprocessing import CalibratedDetections
from .track_store import TrackStore


@dataclass(frozen=True)
class FrameContext:
    """The state of the video at one frame.

    Attributes:
        detection_interval: Seconds since the previous frame that had detector output.
        score_quantiles: (N,) quantile of each detection's score among the video's scores.
        median_score: The median calibrated score of the video.
        peak_score: The highest calibrated score of recent frames.
        is_camera_motion_known: Whether the camera motion of this frame was measured.
        frame_bounds: (4,) box of the frame.
        video_motion_stats: The motion statistics of the video.
    """

    detection_interval: float
    score_quantiles: np.ndarray
    median_score: float
    peak_score: float
    is_camera_motion_known: bool
    frame_bounds: np.ndarray
    video_motion_stats: VideoMotionStats


def compress_magnitude(values: np.ndarray, scale: float) -> np.ndarray:
    """Return arcsinh(|values| / scale), which is linear up to about `scale` and logarithmic beyond."""
    return np.arcsinh(np.abs(values) / scale)


def compute_log_aspect_ratio(boxes: np.ndarray) -> np.ndarray:
    """Return log(width / height) of (N, 4) `boxes`, clipped to -2..2."""
    return np.log(compute_widths(boxes) / compute_heights(boxes)).clip(-2, 2)


def compute_log_interval(seconds: float) -> float:
    """Return log(`seconds` / 0.1), with `seconds` clipped to 1/60..1."""
    return math.log(min(max(seconds, 1 / 60), 1.0) * 10)


def compute_occlusion_features(stats: OcclusionStats, last_inside_fraction: np.ndarray) -> dict[str, np.ndarray]:
    """Return (N,) columns for `FeatureTable.from_columns`. `last_inside_fraction` is as of each last detection."""
    return {
        "occlusion": stats.occlusion,
        "max_iou": stats.max_iou,
        "duplicate_iou": stats.duplicate_iou,
        "inside_fraction_ratio": np.minimum((stats.inside_fraction + 0.01) / (last_inside_fraction + 0.01), 1),
        "edge_distance": stats.edge_distance,
    }


def compute_track_features(tracks: TrackStore, context: FrameContext) -> FeatureTable:
    """Return the features of each track: its motion, its match history, its occlusion and the state of the video."""
    count = len(tracks)
    stats = tracks.motion_stats
    video_stats = context.video_motion_stats
    displacement = np.hypot(*stats.displacement.T)
    log_variance = np.log(tracks.motion.variance)
    velocity = tracks.motion.velocity / (0.2 * compute_box_scales(tracks.boxes)[:, None])
    axis_signs = np.ones((count, 4))  # Makes x positive in the direction of motion.
    axis_signs[:, 0] = np.sign(velocity[:, 0])
    unsigned_features = FeatureTable.from_columns(
        count,
        speed=velocity[:, :2],
        displacement=np.minimum(displacement, 5) / 0.05,
        mean_speed=displacement / (tracks.age - tracks.time_since_update + 0.2) / 0.05,
    )
    signed_features = FeatureTable.from_columns(
        count,
        velocity=velocity * axis_signs,
        short_term_offset=stats.short_term_offset * axis_signs / 0.03,
        long_term_offset=stats.long_term_offset * axis_signs / 0.05,
    )
    return _compress_features(unsigned_features, signed_features) | FeatureTable.from_columns(
        count,
        calibrated_score=tracks.last_match.calibrated_score,
        score_quantile=tracks.last_match.score_quantile,
        match_confidence=tracks.last_match.match_confidence,
        iou_distance=tracks.last_match.iou_distance,
        mean_calibrated_score=tracks.mean_match.calibrated_score,
        mean_score_quantile=tracks.mean_match.score_quantile,
        mean_match_confidence=tracks.mean_match.match_confidence,
        mean_iou_distance=tracks.mean_match.iou_distance,
        hit_rate=tracks.hit_rate,
        **compute_occlusion_features(tracks.occlusion_stats, tracks.last_inside_fraction),
        time_since_update=np.log1p(np.minimum(tracks.time_since_update * 20, 100)),
        age=np.log1p(np.minimum(tracks.age * 5, 100)),
        hit_count=np.log1p(np.minimum(tracks.hit_count, 100)),
        position_log_variance=log_variance[:, 0],
        has_id=tracks.has_id,
        detection_interval=compute_log_interval(context.detection_interval),
        median_score=context.median_score,
        is_camera_motion_known=context.is_camera_motion_known,
        peak_score=context.peak_score,
        aspect_ratio=compute_log_aspect_ratio(tracks.boxes),
        innovation_magnitude=np.log(stats.innovation_magnitude + 0.003),
        innovation_correlation=stats.innovation_correlation,
        log_variance=log_variance,
        depth_order=tracks.occlusion_stats.depth_order,
        video_innovation_magnitude=np.log(video_stats.innovation_magnitude + 0.003)[None],
        video_innovation_correlation=video_stats.innovation_correlation[None],
        video_speed=math.log(video_stats.speed + 0.1),
    )


def compute_pair_features(
    tracks: TrackStore,
    track_indices: np.ndarray,
    boxes: np.ndarray,
    calibrated_scores: np.ndarray,
    score_quantiles: np.ndarray,
    measurement_variance: np.ndarray,
) -> FeatureTable:
    """Return the geometric features of N track-detection pairs.

    An `error` is measured from the track's predicted box, and a `shift` from its last detection.

    Args:
        tracks: The predicted tracks.
        track_indices: (N,) track of each pair.
        boxes: (N, 4) detection of each pair.
        calibrated_scores: (N,) its calibrated score.
        score_quantiles: (N,) its score quantile.
        measurement_variance: (4,) variance of a detection, in squared box scales.
    """

    def gather_rows(column: np.ndarray) -> np.ndarray:
        return column.take(track_indices, 0)  # Several times as fast as indexing.

    stats = tracks.motion_stats
    predicted_boxes = gather_rows(tracks.boxes)
    last_boxes = gather_rows(tracks.last_boxes)
    scales = compute_box_scales(predicted_boxes)[:, None]
    errors = xyxy_to_cxcywh(boxes - predicted_boxes) / scales
    shifts = xyxy_to_cxcywh(boxes - last_boxes) / scales
    error_x, error_y, error_width, error_height = errors.T
    shift_x, shift_y, shift_width, shift_height = shifts.T
    velocity_x, velocity_y, *_ = gather_rows(tracks.motion.velocity).T
    speed = np.hypot(velocity_x, velocity_y) + 0.1 * scales.ravel()
    innovation_magnitude = gather_rows(stats.innovation_magnitude) + 0.003
    relative_errors = errors / innovation_magnitude
    long_term_offsets = shifts + gather_rows(stats.long_term_offset)
    extrapolation_seconds = np.minimum(gather_rows(tracks.time_since_update), 0.5)[:, None]
    unsigned_features = FeatureTable.from_columns(
        len(track_indices),
        standardized_error=errors / np.sqrt(gather_rows(tracks.motion.variance) + measurement_variance),
        bottom_error=(error_y + error_height / 2) / 0.05,
        top_error=(error_y - error_height / 2) / 0.05,
        horizontal_error=error_x / 0.05,
        height_change=(compute_heights(boxes) / compute_heights(last_boxes) - 1) / 0.05,
        score_change=(calibrated_scores - gather_rows(tracks.last_match.calibrated_score)) / 0.05,
        shift=shifts / 0.05,
        bottom_shift=(shift_y + shift_height / 2) / 0.03,
        top_shift=(shift_y - shift_height / 2) / 0.03,
        extrapolation_error=(shifts - gather_rows(stats.measured_velocity) * extrapolation_seconds) / 0.05,
        relative_error=relative_errors,
        min_side_error=(np.abs(error_x) - np.abs(error_width) / 2) / 0.02,
        min_side_shift=(np.abs(shift_x) - np.abs(shift_width) / 2) / 0.02,
        offset_from_short_term=(shifts + gather_rows(stats.short_term_offset)) / 0.05,
        offset_from_long_term=long_term_offsets / 0.05,
        offset_from_long_term_bottom=long_term_offsets @ [0, 1, 0, 0.5] / 0.03,
    )
    signed_features = FeatureTable.from_columns(
        len(track_indices),
        signed_error_x=error_x * np.sign(velocity_x) / 0.05,  # Positive in the direction of motion.
        signed_error_y=error_y / 0.05,
        signed_error_width=error_width / 0.05,
        signed_error_height=error_height / 0.05,
        score_trend=(calibrated_scores - gather_rows(tracks.mean_match.calibrated_score)) / 0.05,
    )
    iou, last_iou = compute_iou(np.array([predicted_boxes, last_boxes]), boxes)
    return _compress_features(unsigned_features, signed_features) | FeatureTable.from_columns(
        len(track_indices),
        iou=iou,
        last_iou=last_iou,
        detection_score=calibrated_scores,
        detection_score_quantile=score_quantiles,
        error_correlation=np.tanh(relative_errors * gather_rows(stats.innovation) / innovation_magnitude),
        heading_cosine=(shift_x * velocity_x + shift_y * velocity_y) / (speed * (np.hypot(shift_x, shift_y) + 0.02)),
    )


def compute_detection_features(detection_stats: OcclusionStats, track_depth_order: np.ndarray) -> FeatureTable:
    """Return the occlusion features of each pair's detection. Overlapping objects tend to keep their depth order."""
    return FeatureTable.from_columns(
        len(detection_stats),
        detection_occlusion=detection_stats.occlusion,
        detection_max_iou=detection_stats.max_iou,
        detection_duplicate_iou=detection_stats.duplicate_iou,
        detection_depth_order=detection_stats.depth_order,
        detection_edge_distance=detection_stats.edge_distance,
        depth_order_agreement=detection_stats.depth_order * track_depth_order,
    )


def compute_competition_features(
    track_indices: np.ndarray, detection_indices: np.ndarray, logits: np.ndarray
) -> FeatureTable:
    """Return the log of the total odds of the other pairs that have each pair's track, or its detection.

    The `discounted_` features are one round of belief propagation: a competitor counts less if its other side has an
    alternative. `marginal_logit` is the pair's log-odds after that round. All three arguments are (N,).
    """

    def sum_competitors(indices: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(indices, values)[indices] - values

    odds = np.exp(np.minimum(logits, 12).astype(float))
    track_competition = sum_competitors(track_indices, odds)
    detection_competition = sum_competitors(detection_indices, odds)
    discounted_track_competition = sum_competitors(track_indices, odds / (1 + detection_competition))
    discounted_detection_competition = sum_competitors(detection_indices, odds / (1 + track_competition))
    odds_table = FeatureTable.from_columns(
        len(logits),
        competition_for_track=track_competition,
        competition_for_detection=detection_competition,
        discounted_competition_for_track=discounted_track_competition,
        discounted_competition_for_detection=discounted_detection_competition,
        marginal_logit=odds / ((1 + discounted_track_competition) * (1 + discounted_detection_competition)),
    )
    return FeatureTable(odds_table.names, np.log(odds_table.values + np.float32(1e-3)))


def compute_similarity_features(
    calibrator: DistanceCalibrator, distances: np.ndarray, secondary_distances: np.ndarray
) -> FeatureTable:
    """Return calibrated appearance features. A similarity is 1 at the mean intra-track distance and 0 at the inter.

    Args:
        calibrator: The distance distributions of the video.
        distances: (N,) cosine distance of each pair, to the track's mean embedding.
        secondary_distances: (N,) the same to another embedding of the track, such as its latest.
    """
    inter_mean, inter_std = calibrator.estimate_inter_distance()
    intra_mean = calibrator.estimate_intra_distance()
    features = FeatureTable.from_columns(
        len(distances),
        normalized_similarity=(inter_mean - distances) / (inter_mean - intra_mean),
        secondary_similarity=(inter_mean - secondary_distances) / (inter_mean - intra_mean),
        distance_z_score=(inter_mean - distances) / inter_std / 3,
        intra_distance_ratio=np.log(np.maximum(distances / intra_mean, 0.2)),
        distance_separation=min((inter_mean - intra_mean) / inter_std, 6) / 3,
        intra_inter_ratio=intra_mean / inter_mean,
    )
    return FeatureTable(features.names, features.values.clip(-2, 2.5))


def compute_crop_features(
    tracks: TrackStore, track_indices: np.ndarray, detections: CalibratedDetections, detection_indices: np.ndarray
) -> FeatureTable:
    """Return features of how reliable the two embeddings of each of N pairs are. Both index arrays are (N,)."""
    boxes = detections.boxes
    scores = detections.calibrated_score
    own, other, intersections = find_overlaps(boxes)
    overlap_fractions = np.bincount(own, intersections * scores[other], len(boxes)) / compute_areas(boxes)
    return FeatureTable.from_columns(
        len(track_indices),
        embedding_weight=np.log1p(tracks.embedding_weight[track_indices]),
        embedding_age=np.log1p(np.minimum(tracks.embedding_age[track_indices], 10) * 5),
        crop_height=np.log(compute_heights(boxes)[detection_indices].clip(30, 150) / 100),
        crop_overlap=np.minimum(overlap_fractions[detection_indices], 1.5),
        crop_relative_score=scores[detection_indices] / (scores.max() + 1e-9),
    )


def _compress_features(unsigned_features: FeatureTable, signed_features: FeatureTable) -> FeatureTable:
    """Apply `compress_magnitude` with scale 1 to both tables in one pass, and restore the signs of the second."""
    values = np.abs(np.concatenate([unsigned_features.values, signed_features.values]))
    values = np.log(values + np.sqrt(values * values + 1))  # arcsinh, which NumPy vectorizes only for AVX-512.
    values[len(unsigned_features.names) :] *= np.sign(signed_features.values)
    return FeatureTable(unsigned_features.names + signed_features.names, values)
