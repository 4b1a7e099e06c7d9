"""The internal parameters of the default tracker, in one config class for each concern.

Times are in seconds. Lengths are in box scales: multiples of a box's longer side. Scores are calibrated scores, from 0
to 1, and a `_logit` is in log-odds. The packaged networks were fitted with the default values.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

from ..core.errors import InputError, format_suggestion

AxisValues = tuple[float, float, float, float]  # One value each for center x, center y, width and height.


@dataclass(frozen=True)
class DetectionConfig:
    """Preprocessing of detections.

    Attributes:
        nms_iou: A detection is suppressed if its IoU with one of a higher score exceeds this.
        score_history_size: Score calibration uses this many of the latest scores.
        peak_score_time_constant: The `peak_score` feature decays to the current top score with this time constant.
        min_relative_score: A detection is dropped if it scores below this fraction of the video's median score.
    """

    nms_iou: float = 0.85
    score_history_size: int = 4096
    peak_score_time_constant: float = 10.0
    min_relative_score: float = 0.11


@dataclass(frozen=True)
class CameraConfig:
    """Camera motion estimation.

    Attributes:
        foreground_relative_score: Optical flow skips the boxes that reach this fraction of the frame's top score.
        max_continuous_interval: Frames that are further apart are not continuous footage. A camera turn between them
            looks like a scene cut, so no cut is declared and appearance decides.
    """

    foreground_relative_score: float = 0.25
    max_continuous_interval: float = 0.12


@dataclass(frozen=True)
class KalmanConfig:
    """The motion model.

    Attributes:
        measurement_std: The standard deviation of a detection.
        position_noise_std: The standard deviation that process noise adds to the position in one second.
        velocity_noise_std: The standard deviation that process noise adds to the velocity in one second.
        initial_velocity_std: The standard deviation of a new track's velocity.
        velocity_time_constant: The velocity decays to 1/e in this time.
        max_time_step: A longer time between two frames is clipped to this for prediction.
        min_size_ratio: A predicted box is at least this fraction of the size of the track's last detection.
        max_log_adjustment: The outputs of the `gain` network are clipped in proportion to this.
        max_log_velocity_gain: The upper limit of the `velocity_gain_scale` output, which keeps the filter stable.
        motion_history_size: The video's motion statistics average over this many matches.
    """

    measurement_std: AxisValues = (0.02, 0.02, 0.035, 0.035)
    position_noise_std: AxisValues = (0.03, 0.03, 0.05, 0.04)
    velocity_noise_std: AxisValues = (0.16, 0.06, 0.02, 0.06)
    initial_velocity_std: AxisValues = (0.5, 0.12, 0.04, 0.1)
    velocity_time_constant: AxisValues = (8.0, 4.0, 1.0, 2.0)
    max_time_step: float = 30.0
    min_size_ratio: float = 0.3
    max_log_adjustment: float = 4.0
    max_log_velocity_gain: float = 0.7
    motion_history_size: int = 200


@dataclass(frozen=True)
class AssociationConfig:
    """Gating, scoring and assignment of track-detection pairs.

    Attributes:
        gate_radius: The gate radius, along x and along y, of a track whose position is certain.
        gate_std_count: The gate radius grows by this many standard deviations of the track's position.
        max_gate_radius: The upper limit of that growth.
        isolated_gate_radius: The gate radius if neither the track nor the detection has a candidate in `gate_radius`.
        low_score_gate_radius: The gate radius of a track whose mean score is below `low_score_threshold`.
        low_score_threshold: Tracks and detections below this score are neither isolated nor end another's isolation.
        high_score_threshold: An isolated pair gets `isolated_pair_logit` only if both of its scores exceed this.
        isolated_pair_logit: The bonus of an isolated pair with a new track, and the minimum logit of a ball's pair.
        ball_gate_radius: The only ball of its class may move this far in any direction in one frame.
        max_ball_side_ratio: A pair is a ball if the longest and shortest sides of its boxes are within this ratio.
        max_size_ratio: The box scales of a track and a detection must be within this ratio.
        active_interval_count: A track is active if its last match is fewer than this many detection intervals ago.
        isolated_interval_count: A track can be isolated only for this many detection intervals after its last match.
        class_change_iou: A detection of another class is a candidate only if its IoU with the track exceeds this.
        class_change_logit: The penalty of a pair whose detection has a class that the track has never had.
        min_candidate_logit: A pair is dropped unless its `geometry` logit exceeds this.
        min_match_logit: A pair can be matched only if its final logit exceeds this.
    """

    gate_radius: float = 0.4
    gate_std_count: float = 3.5
    max_gate_radius: float = 3.0
    isolated_gate_radius: float = 8.0
    low_score_gate_radius: float = 0.2
    low_score_threshold: float = 0.25
    high_score_threshold: float = 0.6
    isolated_pair_logit: float = 2.0
    ball_gate_radius: float = 4.5
    max_ball_side_ratio: float = 1.4
    max_size_ratio: float = 2.2
    active_interval_count: float = 1.5
    isolated_interval_count: float = 2.5
    class_change_iou: float = 0.4
    class_change_logit: float = -3.0
    min_candidate_logit: float = -6.0
    min_match_logit: float = -0.3


@dataclass(frozen=True)
class EmbeddingConfig:
    """Which detections are embedded, and how many.

    Attributes:
        embeddings_per_second: The budget for one second of video.
        reference_detection_count: The budget grows in proportion for frames with more detections than this.
        batch_interval: Unused budget accumulates for this long, and stale embeddings are refreshed at this interval.
        refresh_interval: A track's embedding is stale after this time for each unit of its embedding weight.
        embedding_budget_scale: Multiplies the budget, and divides the priority that a detection needs to be embedded.
        reference_frame_rate: Below this frame rate, the budget scale grows in inverse proportion.
        min_match_uncertainty: A detection is embedded if p(1 - p) of its pairs, times its score, sums to more.
        uncertain_gap_seconds: The pairs of a track that was unmatched for longer are uncertain at any logit.
        min_visible_fraction: A box is embedded only if more than this fraction of each side is inside the frame.
    """

    embeddings_per_second: float = 30
    reference_detection_count: int = 40
    batch_interval: float = 0.4
    refresh_interval: float = 0.5
    embedding_budget_scale: float = 1.0
    reference_frame_rate: float = 20
    min_match_uncertainty: float = 0.15
    uncertain_gap_seconds: float = 0.5
    min_visible_fraction: float = 0.3


@dataclass(frozen=True)
class AppearanceConfig:
    """The embeddings of tracks, and the appearance gate.

    Attributes:
        min_inside_fraction: Appearance is not used for an active track with less of its predicted box in the frame.
        max_embedding_weight: A track's running mean embedding averages over about this many unoccluded crops.
        min_similarity: The gate's lowest threshold on the normalized similarity.
        max_intra_inter_ratio: The gate applies only while the mean intra-track distance is below this fraction of the
            mean inter-track distance.
        min_embedding_weight: The gate applies only to embeddings whose weight exceeds this.
        max_unoccluded_overlap: A box is unoccluded if other detections overlap it by less than this.
        min_crop_relative_score: In association, the gate applies only above this fraction of the frame's top score.
        min_gated_gap_seconds: In association, the gate applies only to tracks that were unmatched for longer.
        min_calibration_quality: A crop is an intra-track sample only if its quality exceeds this.
        min_calibration_confidence: A crop is an intra-track sample only if its match confidence exceeds this.
        decorrelation_seconds: A crop that follows the track's previous crop sooner has proportionally less weight.
        max_ambiguous_occlusion: A crop that is closer to another track's embedding is discarded from this occlusion.
    """

    min_inside_fraction: float = 0.6
    max_embedding_weight: float = 8.0
    min_similarity: float = 0.25
    max_intra_inter_ratio: float = 0.5
    min_embedding_weight: float = 0.6
    max_unoccluded_overlap: float = 0.1
    min_crop_relative_score: float = 0.8
    min_gated_gap_seconds: float = 0.25
    min_calibration_quality: float = 0.5
    min_calibration_confidence: float = 0.4
    decorrelation_seconds: float = 0.25
    max_ambiguous_occlusion: float = 0.2


@dataclass(frozen=True)
class WhiteningConfig:
    """The whitening of embeddings, which is fitted on pairs of crops of one track.

    Attributes:
        initial_pair_count: The first fit uses this many pairs.
        refit_pair_count: At most this many pairs accumulate before a refit.
        pair_history_size: The covariance averages over about this many pairs.
        component_count: This many principal components are whitened.
        whitening_ridge: The regularization of the covariance, in multiples of its mean eigenvalue.
    """

    initial_pair_count: int = 12
    refit_pair_count: int = 64
    pair_history_size: int = 1000
    component_count: int = 48
    whitening_ridge: float = 1.0


@dataclass(frozen=True)
class LifecycleConfig:
    """Confirmation, reporting and removal of tracks.

    Attributes:
        averaging_seconds: A track's running means average over this time, or over two frames if that is longer.
        max_new_track_hits: A track with at most this many detections is new: its velocity is not known yet.
        min_confirm_logit: A detected tentative track gets an id when its existence logit exceeds this.
        min_report_logit: A track with an id is reported while its existence logit exceeds this.
        min_stable_logit: Replaces `min_report_logit` for a stable track: one that is detected, unoccluded and moving.
        min_stable_hit_rate: A stable track is detected in more than this fraction of recent frames.
        min_stable_displacement: A stable track has moved further than this since its first detection.
        tentative_timeout: A tentative track is removed after this time without a match.
        prediction_timeout: After this time without a match, a track is long-term lost: it is no longer predicted.
        max_lost_tracks: Beyond this many long-term lost tracks, those that were lost first are removed.
    """

    averaging_seconds: float = 0.5
    max_new_track_hits: int = 2
    min_confirm_logit: float = 0.2
    min_report_logit: float = -0.2
    min_stable_logit: float = -1.7
    min_stable_hit_rate: float = 0.9
    min_stable_displacement: float = 0.5
    tentative_timeout: float = 0.25
    prediction_timeout: float = 4.0
    max_lost_tracks: int = 2000


@dataclass(frozen=True)
class ReidConfig:
    """Re-identification of lost tracks.

    Attributes:
        reid_window_seconds: A track can take the id of a lost track for this long after its own confirmation.
        reid_gate_radius: The `reidentify` network scores the lost tracks that are predicted within this distance.
        min_reidentify_logit: A pair can be matched if its `reidentify` logit exceeds this.
        min_pending_logit: A new id is delayed while a `reidentify` logit of the track exceeds this.
        id_assignment_timeout: That delay ends when the track reaches this age.
        min_retrieve_logit: A pair can be matched if its `retrieve` logit exceeds this.
        max_retrieval_distance_ratio: Retrieval runs only while the mean intra-track distance is at most this fraction
            of the mean inter-track distance.
        min_person_aspect_ratio: A box of a person class counts as a person if its height / width exceeds this.
    """

    reid_window_seconds: float = 2.0
    reid_gate_radius: float = 4.0
    min_reidentify_logit: float = -1.1
    min_pending_logit: float = -2.2
    id_assignment_timeout: float = 0.2
    min_retrieve_logit: float = 0.2
    max_retrieval_distance_ratio: float = 0.7
    min_person_aspect_ratio: float = 1.3


@dataclass(frozen=True)
class OfflineConfig:
    """The offline tracker.

    Attributes:
        offline_budget_scale: The `embedding_budget_scale` of the offline tracker, which has no deadline for a frame.
        max_frame_rate: Footage with a higher frame rate is refined as if it were played at this rate.
        keyframe_interval: The longest time between two keyframes.
        keyframe_displacement: A frame is a keyframe if a track has moved by this fraction of its width or height.
        min_non_keyframe_iou: A detection between keyframes joins a final track if their IoU exceeds this.
        max_clutter_logit: A track whose existence logit never exceeds this is discarded as clutter.
        split_logit: A track is split at each online match whose logit is below this.
        split_occlusion: A track is split where its occlusion falls below this.
        link_gap_schedule: The longest gap of each linking round. Short gaps close first, to lengthen the tracklets.
        min_link_logit: A link can be chosen if its `link` logit exceeds this.
        online_link_bonus: The logit that is added to the links of the online pass.
        max_link_candidates: A tracklet has at most this many candidates in a round. The nearest are used.
        endpoint_time_constant: The state at a tracklet's end weights its detections with this time constant.
        max_interpolation_seconds: Longer gaps in a track are not interpolated.
        extrapolation_seconds: A track is extended by this time at both ends, for the `keep` network to score.
        min_keep_logit: A box is output if its `keep` logit exceeds this.
        acceleration_penalty: The smoother's cost of acceleration, relative to that of deviating from a detection.
        velocity_penalty: The smoother's cost of velocity, on the same scale.
        penalty_scales: The factors on both penalties of the smoothing levels that the `smooth` network blends.
    """

    offline_budget_scale: float = 4.0
    max_frame_rate: float = 60
    keyframe_interval: float = 0.09
    keyframe_displacement: float = 0.5
    min_non_keyframe_iou: float = 0.5
    max_clutter_logit: float = -1.5
    split_logit: float = 1.2
    split_occlusion: float = 0.5
    link_gap_schedule: tuple[float, ...] = (0.1, 0.3, 0.6, 1.2, 2.5, 5.0)
    min_link_logit: float = 0.0
    online_link_bonus: float = 1.0
    max_link_candidates: int = 12
    endpoint_time_constant: float = 0.6
    max_interpolation_seconds: float = 5.0
    extrapolation_seconds: float = 0.7
    min_keep_logit: float = 0.0
    acceleration_penalty: AxisValues = (0.006, 0.02, 0.03, 0.05)
    velocity_penalty: AxisValues = (0.002, 0.02, 0.3, 0.07)
    penalty_scales: tuple[float, ...] = (8.0, 1.0, 0.05, 0.002, 0.00003)


@dataclass(frozen=True)
class TrackerConfig:
    """All sections. To try other values, pass `TrackSettings(config=TrackerConfig().replace_fields(...))`."""

    detection: DetectionConfig = DetectionConfig()
    camera: CameraConfig = CameraConfig()
    kalman: KalmanConfig = KalmanConfig()
    association: AssociationConfig = AssociationConfig()
    embedding: EmbeddingConfig = EmbeddingConfig()
    appearance: AppearanceConfig = AppearanceConfig()
    whitening: WhiteningConfig = WhiteningConfig()
    lifecycle: LifecycleConfig = LifecycleConfig()
    reid: ReidConfig = ReidConfig()
    offline: OfflineConfig = OfflineConfig()

    def replace_fields(self, **values: Any) -> TrackerConfig:
        """Return a copy with `values` for the fields of any section. Field names are unique across sections.

        Raises:
            InputError: No section has a field of that name.
        """
        sections = dict(vars(self))
        section_names = {field.name: name for name, section in sections.items() for field in fields(section)}
        for field_name, value in values.items():
            if field_name not in section_names:
                raise InputError(f"unknown config field {field_name!r}: {format_suggestion(field_name, section_names)}")
            section_name = section_names[field_name]
            sections[section_name] = replace(sections[section_name], **{field_name: value})
        return TrackerConfig(**sections)
