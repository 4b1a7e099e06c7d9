"""The spatial gate: which track-detection pairs are scored at all."""

from typing import NamedTuple

import numpy as np

from ..core.boxes import compute_box_scales, compute_centers, compute_iou
from .neighbors import find_in_ranges
from .preprocessing import CalibratedDetections
from .track_store import TrackStore
from .tracker_config import AssociationConfig


class GatedPairs(NamedTuple):
    """The N pairs that pass the gate.

    Attributes:
        track_indices: (N,) track of each pair.
        detection_indices: (N,) detection of each pair.
        is_isolated: (N,) mask of the pairs in which neither side has any candidate within `gate_radius`.
    """

    track_indices: np.ndarray
    detection_indices: np.ndarray
    is_isolated: np.ndarray


def gate_pairs(
    tracks: TrackStore,
    detections: CalibratedDetections,
    detection_interval: float,
    config: AssociationConfig,
    strict_classes: bool,
) -> GatedPairs:
    """Return the pairs of similar size and compatible class whose centers are within the track's gate radius.

    The radius grows with the track's position variance. It is smaller for a low-score track, which would otherwise
    jump between false positives, and larger for an isolated track and an isolated detection.

    Args:
        tracks: The predicted tracks.
        detections: The frame's detections.
        detection_interval: Seconds since the previous frame that had detector output.
        config: The radii and thresholds.
        strict_classes: Whether to reject every pair of different classes.
    """
    radii = config.gate_radius + config.gate_std_count * np.sqrt(tracks.motion.variance[:, :2])
    radii = np.minimum(radii, config.max_gate_radius)
    radii[tracks.mean_match.calibrated_score < config.low_score_threshold] = config.low_score_gate_radius
    track_indices, detection_indices, distances = _find_pairs(
        tracks.boxes, tracks.classes, radii, detections, config, strict_classes
    )

    is_close = np.maximum(*distances.T) < config.gate_radius
    track_has_min_score = tracks.last_match.calibrated_score > config.low_score_threshold
    is_isolated_track = track_has_min_score & (
        tracks.time_since_update < config.isolated_interval_count * detection_interval
    )
    is_isolated_detection = detections.calibrated_score > config.low_score_threshold
    is_isolated_track[track_indices[is_close & is_isolated_detection[detection_indices]]] = False
    is_isolated_detection[detection_indices[is_close & track_has_min_score[track_indices]]] = False

    if is_isolated_track.any() and is_isolated_detection.any():
        isolated_tracks = is_isolated_track.nonzero()[0]
        isolated_detections = is_isolated_detection.nonzero()[0]
        extra_tracks, extra_detections, distances = _find_pairs(
            tracks.boxes[isolated_tracks],
            tracks.classes[isolated_tracks],
            np.full((len(isolated_tracks), 2), config.isolated_gate_radius),
            detections[isolated_detections],
            config,
            strict_classes,
        )
        extra_tracks = isolated_tracks[extra_tracks]
        is_new_pair = (distances >= radii[extra_tracks]).any(1)
        track_indices = np.concatenate([track_indices, extra_tracks[is_new_pair]])
        detection_indices = np.concatenate([detection_indices, isolated_detections[extra_detections[is_new_pair]]])
    is_isolated = is_isolated_track[track_indices] & is_isolated_detection[detection_indices]
    return GatedPairs(track_indices, detection_indices, is_isolated)


def _find_pairs(
    track_boxes: np.ndarray,
    track_classes: np.ndarray,
    radii: np.ndarray,
    detections: CalibratedDetections,
    config: AssociationConfig,
    strict_classes: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the track index, detection index and (x, y) distance of each compatible pair within (N, 2) `radii`."""
    scales = compute_box_scales(track_boxes)
    track_centers = compute_centers(track_boxes)
    detection_centers = compute_centers(detections.boxes)
    track_x = track_centers[:, 0]
    x_radii = radii[:, 0] * scales
    track_indices, detection_indices = find_in_ranges(detection_centers[:, 0], track_x - x_radii, track_x + x_radii)

    distances = (
        np.abs(detection_centers[detection_indices] - track_centers[track_indices]) / scales[track_indices, None]
    )
    size_ratios = compute_box_scales(detections.boxes)[detection_indices] / scales[track_indices]
    is_within_x, is_within_y = (distances < radii[track_indices]).T
    has_similar_size = np.maximum(size_ratios, 1 / size_ratios) < config.max_size_ratio
    selected = (is_within_x & is_within_y & has_similar_size).nonzero()[0]
    track_indices = track_indices[selected]
    detection_indices = detection_indices[selected]

    is_compatible = detections.classes[detection_indices] == track_classes[track_indices]
    if not strict_classes and not is_compatible.all():
        iou = compute_iou(track_boxes[track_indices], detections.boxes[detection_indices])
        is_compatible |= iou > config.class_change_iou
    return track_indices[is_compatible], detection_indices[is_compatible], distances[selected[is_compatible]]
