"""Migration of tracker model files from format versions 1 and 2. The weights are never changed.

Version 1 stored no feature names: its networks read their inputs by position. Version 2 stored names, many of which
version 3 replaced. The old names below are stored strings, and must stay as they are.
"""

import re

import numpy as np

from .feature_table import AXES

type Layout = dict[str, dict[str, list[str]]]  # The "inputs" and "outputs" of each network.

# The inputs of version 1, in order, by their names in version 2.
_TRACK_INPUTS = """strength rank confidence misfit mean_strength mean_rank mean_confidence mean_misfit hit_rate
    occlusion crowding duplication staying edge gap age hits speed_x speed_y uncertainty has_id interval
    typical_strength camera_known"""
_PAIR_INPUTS = f"""ahead lower wider taller deviation_x deviation_y deviation_width deviation_height bottom_error
    top_error side_error height_change iou last_iou detection_strength detection_rank {_TRACK_INPUTS}"""
_SIMILARITY_INPUTS = "likeness second_likeness distinctness distance_ratio separation positive_share"
_COMPETITION_INPUTS = "claims_on_track claims_on_detection firm_claims_on_track firm_claims_on_detection belief"
_CONTEXT_INPUTS = f"{_PAIR_INPUTS} compared appearance_logit {_COMPETITION_INPUTS} logit"
_ENDPOINT_INPUTS = "{0}_size {0}_duration {0}_presence {0}_strength {0}_occlusion {0}_edge {0}_speed"
_VERSION_1_INPUTS = {
    "geometry": _PAIR_INPUTS,
    "appearance": f"""{_SIMILARITY_INPUTS} embedding_weight embedding_age crop_height logit detection_strength occlusion
        crowding gap iou deviation_height likeness_claims_on_track likeness_claims_on_detection""",
    "context": _CONTEXT_INPUTS,
    "gain": _CONTEXT_INPUTS,
    "report": _TRACK_INPUTS,
    "reidentify": f"""{_PAIR_INPUTS} {_SIMILARITY_INPUTS} velocity_change_x velocity_change_y detour_x detour_y new_hits
        new_age new_embedding_weight embedding_weight new_occlusion new_edge new_duplication compared time_together
        new_presence""",
    "link": f"""forward_error_x forward_error_y backward_error_x backward_error_y mean_error_x mean_error_y moved_x
        moved_y moved_width moved_height velocity_change_x velocity_change_y gap frames_apart same_track same_id
        online_match iou {_ENDPOINT_INPUTS.format("before")} {_ENDPOINT_INPUTS.format("after")} lesser_weight
        greater_weight compared {_SIMILARITY_INPUTS} {_COMPETITION_INPUTS}""",
    "keep": """detected beyond nearer_wait further_wait frames_away lesser_strength greater_strength presence_before
        presence_after local_presence hits mean_presence sure_hits iou_before iou_after same_track online_match
        occlusion crowding duplication staying edge""",
}
# The earliest files of version 1 lack these inputs. In the networks that are not listed, they lack `has_id`.
_LATE_VERSION_1_INPUTS = {
    "appearance": "likeness_claims_on_track likeness_claims_on_detection",
    "reidentify": "has_id time_together new_presence",
    "link": _COMPETITION_INPUTS,
}
_VERSION_1_GAIN_OUTPUTS = [f"{name}_{axis}" for name in ("precision", "velocity") for axis in AXES]
# These layers implement the rule that version 1 had instead of a `retrieve` network: a similarity above 0.85, and a
# distance below 0.45 of that to any other track.
_VERSION_1_RETRIEVE_TENSORS = {
    "retrieve.0": np.array([[-1, 0, 0.85], [0, 1, -0.45]]),
    "retrieve.1": np.array([[-100, -100, 2.0]]),
}

# From version 2 to version 3. A stored name is an optional prefix, one of these stems, and an optional suffix.
_NAME_PATTERN = re.compile(rf"^(likeness_|vote_|before_|after_)?(.+?)(\d*(?:_(?:{'|'.join(AXES)}))?)$")
_INPUT_STEMS = {
    "travel": "displacement",
    "pace": "mean_speed",
    "from_recent": "short_term_offset",
    "from_usual": "long_term_offset",
    "strength": "calibrated_score",
    "rank": "score_quantile",
    "confidence": "match_confidence",
    "misfit": "iou_distance",
    "mean_strength": "mean_calibrated_score",
    "mean_rank": "mean_score_quantile",
    "mean_confidence": "mean_match_confidence",
    "mean_misfit": "mean_iou_distance",
    "crowding": "max_iou",
    "duplication": "duplicate_iou",
    "staying": "inside_fraction_ratio",
    "edge": "edge_distance",
    "gap": "time_since_update",
    "hits": "hit_count",
    "uncertainty": "position_log_variance",
    "interval": "detection_interval",
    "typical_strength": "median_score",
    "camera_known": "is_camera_motion_known",
    "best_strength": "peak_score",
    "aspect": "aspect_ratio",
    "jitter": "innovation_magnitude",
    "lag": "innovation_correlation",
    "spread": "log_variance",
    "frontage": "depth_order",
    "video_jitter": "video_innovation_magnitude",
    "video_lag": "video_innovation_correlation",
    "deviation": "standardized_error",
    "side_error": "horizontal_error",
    "strength_change": "score_change",
    "step_error": "extrapolation_error",
    "surprise": "relative_error",
    "nearer_side_error": "min_side_error",
    "nearer_side_shift": "min_side_shift",
    "off_recent": "offset_from_short_term",
    "off_usual": "offset_from_long_term",
    "off_usual_bottom": "offset_from_long_term_bottom",
    "ahead": "signed_error_x",
    "lower": "signed_error_y",
    "wider": "signed_error_width",
    "taller": "signed_error_height",
    "strength_trend": "score_trend",
    "detection_strength": "detection_score",
    "detection_rank": "detection_score_quantile",
    "repeat": "error_correlation",
    "heading": "heading_cosine",
    "detection_crowding": "detection_max_iou",
    "detection_duplication": "detection_duplicate_iou",
    "detection_frontage": "detection_depth_order",
    "detection_edge": "detection_edge_distance",
    "same_order": "depth_order_agreement",
    "likeness": "normalized_similarity",
    "second_likeness": "secondary_similarity",
    "distinctness": "distance_z_score",
    "distance_ratio": "intra_distance_ratio",
    "separation": "distance_separation",
    "positive_share": "intra_inter_ratio",
    "crop_strength": "crop_relative_score",
    "compared": "has_appearance",
    "detour": "gap_velocity_error",
    "origin": "start_offset",
    "origin_error": "start_error",
    "new_travel": "new_displacement",
    "new_hits": "new_hit_count",
    "new_edge": "new_edge_distance",
    "new_duplication": "new_duplicate_iou",
    "new_inside": "new_inside_fraction",
    "time_together": "time_overlap",
    "new_presence": "new_existence",
    "new_lead": "new_margin",
    "old_lead": "lost_margin",
    "new_ratio": "new_distance_ratio",
    "old_ratio": "lost_distance_ratio",
    "distance_share": "inter_distance_ratio",
    "candidates": "candidate_count",
    "others": "track_count",
    "needed_speed": "required_speed",
    "old_edge": "lost_edge_distance",
    "old_hits": "lost_hit_count",
    "new_strength": "new_mean_score",
    "claims_on_track": "competition_for_track",
    "claims_on_detection": "competition_for_detection",
    "firm_claims_on_track": "discounted_competition_for_track",
    "firm_claims_on_detection": "discounted_competition_for_detection",
    "belief": "marginal_logit",
    # Only the offline networks have the rest.
    "moved": "smoothed_shift",
    "bottom_moved": "smoothed_bottom_shift",
    "frames_apart": "keyframe_gap",
    "same_track": "is_same_track",
    "same_id": "is_same_id",
    "same_backward_track": "is_same_backward_track",
    "same_backward_id": "is_same_backward_id",
    "online_match": "forward_match_confidence",
    "backward_match": "backward_match_confidence",
    "lesser_weight": "min_embedding_weight",
    "greater_weight": "max_embedding_weight",
    "online": "is_online_link",
    "size": "hit_count",
    "presence": "existence",
    "backward_presence": "backward_existence",
    "scatter": "fit_residual",
    "detected": "is_detected",
    "beyond": "is_extrapolated",
    "nearer_wait": "min_time_to_detection",
    "further_wait": "max_time_to_detection",
    "frames_away": "keyframe_distance",
    "lesser_strength": "min_calibrated_score",
    "greater_strength": "max_calibrated_score",
    "presence_before": "existence_before",
    "presence_after": "existence_after",
    "local_presence": "local_existence",
    "mean_presence": "mean_existence",
    "sure_hits": "confident_hit_count",
    "backward_presence_before": "backward_existence_before",
    "backward_presence_after": "backward_existence_after",
    "mean_backward_presence": "mean_backward_existence",
    "step": "residual",
    "local_step": "local_residual",
    "video_step": "video_residual",
}
_INPUT_STEMS_BY_NETWORK = {"link": {"gap": "gap_duration"}, "smooth": {"gap": "gap_duration"}}
_OUTPUT_STEMS = {
    "precision": "measurement_precision",
    "velocity": "velocity_gain_scale",
    "agility": "process_noise_scale",
    "persistence": "time_constant_scale",
    "manoeuvre": "maneuver_weight",
    "recent_pull": "short_term_feedback",
    "usual_pull": "long_term_feedback",
    "degree": "level",
}


def migrate_from_version_1(tensors: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], Layout]:
    """Return the tensors and the layout that version 2 would store for the `tensors` of a version 1 file."""
    tensors = {name.replace("rejoin.", "reidentify."): tensor for name, tensor in tensors.items()}
    is_early_file = tensors["report.0"].shape[1] - 1 < len(_TRACK_INPUTS.split())
    layout = {}
    for network_name, inputs in _VERSION_1_INPUTS.items():
        missing_inputs = _LATE_VERSION_1_INPUTS.get(network_name, "has_id").split() if is_early_file else []
        layout[network_name] = {
            "inputs": [name for name in inputs.split() if name not in missing_inputs],
            "outputs": _VERSION_1_GAIN_OUTPUTS if network_name == "gain" else ["logit"],
        }
    layout["retrieve"] = {"inputs": ["likeness", "new_ratio"], "outputs": ["logit"]}
    return tensors | _VERSION_1_RETRIEVE_TENSORS, layout


def migrate_from_version_2(layout: Layout) -> Layout:
    """Return a version 2 `layout` with the names of version 3."""
    migrated_layout = {}
    for network_name, names in layout.items():
        input_stems = _INPUT_STEMS | _INPUT_STEMS_BY_NETWORK.get(network_name, {})
        migrated_layout[network_name] = {
            "inputs": [_migrate_name(name, input_stems) for name in names["inputs"]],
            "outputs": [_migrate_name(name, _OUTPUT_STEMS) for name in names["outputs"]],
        }
    return migrated_layout


def _migrate_name(name: str, stems: dict[str, str]) -> str:
    def replace_stem(match: re.Match[str]) -> str:
        prefix, stem, suffix = match.groups("")
        return prefix.replace("likeness_", "similarity_") + stems.get(stem, stem) + suffix

    return _NAME_PATTERN.sub(replace_stem, name)
