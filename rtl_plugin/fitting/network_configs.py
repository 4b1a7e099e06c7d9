"""The architecture and regularization of each of the tracker's networks, and the model that fitting starts from."""

from ..tracking.kalman import GAIN_OUTPUTS
from ..tracking.networks import MLP, TrackerModel
from ..tracking.offline.smoothing import get_level_output_names
from ..tracking.tracker_config import OfflineConfig
from .network_losses import compute_gain_loss, compute_smoothing_loss
from .network_trainer import NetworkConfig

# Glob patterns of feature names. A track's history can identify the training scene, so it gets much more noise than
# the agreement between a predicted and a detected box, or is excluded.
_BOX_AGREEMENT = (
    *("signed_error_*", "standardized_error_*", "bottom*", "top*", "horizontal_error", "height_change", "iou"),
    *("last_iou", "shift_*", "extrapolation_error*", "relative_error*", "min_side_*", "offset_from_*"),
)
_EARLIER_OUTPUTS = ("has_appearance", "appearance_logit", "logit", "marginal_logit", "competition_*", "discounted_*")
_EXISTENCE_EVIDENCE = (
    *("calibrated_score", "mean_calibrated_score", "median_score", "peak_score"),
    *("displacement*", "mean_speed*", "hit_count"),
)
_MOTION_TRENDS = (
    *("velocity_x", "velocity_y", "velocity_width", "velocity_height"),
    *("short_term_offset_*", "long_term_offset_*", "log_variance_*"),
)
_TRACK_HISTORY = ("video_*", "median_score", "peak_score", "innovation_*", *_MOTION_TRENDS)
# In pedestrian data a wide box is false, and in a low-noise video a stationary one is real. Neither generalizes.
# The per-axis variances reveal the aspect ratio too.
_SPURIOUS_EVIDENCE = ("aspect_ratio", "log_variance_*", "video_*")

NETWORK_CONFIGS = {
    "geometry": NetworkConfig(
        (64, 32), buffer_round_count=3, input_noise_std=0.3, weight_decay=0.5, low_noise_inputs=_BOX_AGREEMENT
    ),
    "appearance": NetworkConfig(
        (32, 16),
        buffer_round_count=4,
        input_noise_std=0.4,
        weight_decay=0.8,
        low_noise_inputs=("normalized_similarity", "secondary_similarity", "similarity_*", "logit"),
        excluded_inputs=_TRACK_HISTORY,
    ),
    "context": NetworkConfig(
        (48, 24),
        buffer_round_count=3,
        input_noise_std=0.3,
        weight_decay=1.0,
        low_noise_inputs=_BOX_AGREEMENT + _EARLIER_OUTPUTS,
        excluded_inputs=_TRACK_HISTORY,
    ),
    "gain": NetworkConfig(
        (64, 32),
        buffer_round_count=3,
        input_noise_std=0.2,
        weight_decay=0.3,
        excluded_inputs=(),
        outputs=GAIN_OUTPUTS,
        compute_loss=compute_gain_loss,
    ),
    "report": NetworkConfig(
        (48, 24),
        buffer_round_count=4,
        input_noise_std=0.25,
        weight_decay=0.5,
        low_noise_inputs=_EXISTENCE_EVIDENCE,
        excluded_inputs=_SPURIOUS_EVIDENCE,
    ),
    "reidentify": NetworkConfig(
        (32,),
        buffer_round_count=4,
        input_noise_std=0.25,
        weight_decay=0.5,
        excluded_inputs=("video_*", *_MOTION_TRENDS),
    ),
    "retrieve": NetworkConfig((24,), buffer_round_count=4, input_noise_std=0.15, weight_decay=0.2),
    "link": NetworkConfig((64, 24), buffer_round_count=3, input_noise_std=0.15, weight_decay=0.6),
    "smooth": NetworkConfig(
        (32,),
        buffer_round_count=3,
        input_noise_std=0.15,
        weight_decay=0.1,
        excluded_inputs=(),
        outputs=get_level_output_names(len(OfflineConfig().penalty_scales)),
        compute_loss=compute_smoothing_loss,
    ),
    "keep": NetworkConfig(
        (48, 16), buffer_round_count=2, input_noise_std=0.25, weight_decay=0.6, excluded_inputs=("aspect_ratio",)
    ),
}

# A linear IoU tracker, whose decisions are the examples of the first round.
INITIAL_MODEL = TrackerModel(
    geometry=MLP.from_linear_weights(1, iou=4, detection_score=2, shift_x=-0.6, shift_y=-0.6, shift_height=-1),
    appearance=MLP.from_linear_weights(),
    context=MLP.from_linear_weights(),
    gain=MLP.from_linear_weights(),
    report=MLP.from_linear_weights(-2, calibrated_score=4, time_since_update=-2),
    reidentify=MLP.from_linear_weights(-1),
    retrieve=MLP.from_linear_weights(-1),
    link=MLP.from_linear_weights(-2, is_same_id=1.5, is_same_backward_id=1, is_same_track=1, iou=1, keyframe_gap=-0.2),
    smooth=MLP.from_linear_weights(),
    keep=MLP.from_linear_weights(),
)
