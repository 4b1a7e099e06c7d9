"""The offline refinement, which turns a `TrackingHistory` into the final tracks.

1. Run the online tracker backward.
2. Split tracks into tracklets wherever the two passes disagree or a match has low confidence.
3. Link the tracklets with the `link` network, over increasing gaps.
4. Interpolate a box for each frame, and smooth the trajectories with the `smooth` network.
5. Keep the boxes that the `keep` network accepts.

Throughout, `hits` are sorted by track and then by frame, and `track_indices` numbers their tracks consecutively from 0.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...core.classes import vote_track_classes
from ...core.tracks import TrackTable
from ..appearance import is_appearance_mismatch
from ..assignment import link_tracklets
from ..feature_table import FeatureTable
from ..networks import MLP, load_tracker_model
from ..scored_pairs import ScoredPairs
from ..settings import TrackSettings
from ..tracker_config import OfflineConfig, TrackerConfig
from .backward_pass import run_backward_pass
from .history import DetectionHistory, TrackingHistory
from .keyframes import match_non_keyframe_detections
from .link_features import compute_link_features
from .smoothing import TrajectorySmoother
from .tracklets import Tracklets, split_tracks
from .trajectories import Trajectories, compute_trajectory_features, interpolate_trajectories

# Receives the tracklets and the scored candidate links of each round. `rtl fit` collects its examples with it.
LinkCallback = Callable[[Tracklets, ScoredPairs], None]


def refine_tracks(history: TrackingHistory, settings: TrackSettings) -> tuple[TrackTable, dict[int, np.ndarray]]:
    """Return the final tracks, whose frame numbers count the timeline from 1, and the mean embedding of each id."""
    model = load_tracker_model(settings.model)
    config = settings.config.offline
    hits, track_indices = relink_tracks(history, settings)
    if not len(hits):
        return TrackTable.empty(), {}
    trajectories = interpolate_trajectories(hits, track_indices, history.timeline, config)
    smoother = TrajectorySmoother(trajectories, hits, history.timeline, config)
    trajectories = smoother.blend_levels(model.smooth)
    features = compute_trajectory_features(trajectories, hits, history.timeline) | smoother.residual_features
    is_reported = model.keep.compute_logits(features) > config.min_keep_logit
    return _build_track_table(trajectories[is_reported], hits, track_indices, history)


def relink_tracks(
    history: TrackingHistory, settings: TrackSettings, on_links: LinkCallback | None = None
) -> tuple[DetectionHistory, np.ndarray]:
    """Run steps 1 to 3, and return `hits` and `track_indices`. A track that got an id in neither pass is dropped."""
    history = run_backward_pass(history, settings)
    network = load_tracker_model(settings.model).link
    config = settings.config.offline
    hits = history.hits
    track_indices = split_tracks(history, config)
    for gap in sorted({min(gap, settings.memory) for gap in config.link_gap_schedule}):
        tracklets = Tracklets(history, hits, track_indices, config)
        max_gap = max(gap, 1.01 * history.timeline.keyframe_interval)
        predecessors, successors, scores = _score_links(tracklets, max_gap, network, settings.config, on_links)
        chain_ids = link_tracklets(len(tracklets), predecessors, successors, scores)
        hits, track_indices = _group_hits(hits, chain_ids[track_indices])
    has_id = np.bincount(track_indices, hits.forward.ids + hits.backward.ids)[track_indices] > 0
    hits, track_indices = _group_hits(hits[has_id], track_indices[has_id])
    return _add_non_keyframe_detections(hits, track_indices, history, config)


def _score_links(
    tracklets: Tracklets, max_gap: float, network: MLP, config: TrackerConfig, on_links: LinkCallback | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the predecessor, the successor and the score of each candidate link. Only a positive score can link.

    The links of the forward pass are candidates in every round, and get `online_link_bonus`. Those that rest on
    appearance alone and are not within `max_gap` and reach are not scored by `network`: the bonus is their score.
    """
    tracklet_count = len(tracklets)
    bonus = config.offline.online_link_bonus
    online_predecessors, online_successors, is_appearance_only = tracklets.find_online_links()
    online_keys = online_predecessors * tracklet_count + online_successors
    predecessors, successors = tracklets.find_candidate_links(max_gap)
    link_keys = np.union1d(predecessors * tracklet_count + successors, online_keys[~is_appearance_only])
    predecessors, successors = np.divmod(link_keys, tracklet_count)

    features = compute_link_features(tracklets, predecessors, successors)
    features |= FeatureTable.from_columns(len(link_keys), is_online_link=np.isin(link_keys, online_keys))
    logits = network.compute_logits(features)
    if on_links:
        on_links(tracklets, ScoredPairs(predecessors, successors, features, logits))
    scores = logits - config.offline.min_link_logit + bonus * features["is_online_link"]
    embedding_weights = tracklets.embedding_weights[[predecessors, successors]].min(0)
    is_mismatch = is_appearance_mismatch(features, embedding_weights, config.appearance)
    scores *= (features["is_online_link"] > 0) | ~is_mismatch

    is_unscored = is_appearance_only & ~np.isin(online_keys, link_keys)
    return (
        np.concatenate([predecessors, online_predecessors[is_unscored]]),
        np.concatenate([successors, online_successors[is_unscored]]),
        np.concatenate([scores, np.full(np.count_nonzero(is_unscored), bonus)]),
    )


def _add_non_keyframe_detections(
    hits: DetectionHistory, track_indices: np.ndarray, history: TrackingHistory, config: OfflineConfig
) -> tuple[DetectionHistory, np.ndarray]:
    """Add the non-keyframe detections that match a track. Each copies the other columns of its nearest hit."""
    candidates = history.non_keyframe_detections
    if not len(hits) or not len(candidates):
        return hits, track_indices
    times = history.timeline.times
    trajectories = interpolate_trajectories(hits, track_indices, history.timeline, config)
    adjacent_hits = [trajectories.previous_hits, trajectories.next_hits]
    time_offsets = np.abs(times[hits.frames[adjacent_hits]] - times[trajectories.frames])
    is_near_hit = time_offsets.min(0) < config.keyframe_interval
    nearest_hits = np.choose(time_offsets.argmin(0), adjacent_hits)[is_near_hit]
    # An extrapolated box does not move, so it needs only half the overlap.
    min_iou = config.min_non_keyframe_iou / np.where(trajectories.previous_hits == trajectories.next_hits, 2, 1)
    detection_indices, box_indices = match_non_keyframe_detections(
        candidates, trajectories.frames[is_near_hit], trajectories.boxes[is_near_hit], min_iou[is_near_hit]
    )
    source_hits = nearest_hits[box_indices]
    new_hits = replace(
        hits[source_hits],
        frames=candidates.frames[detection_indices],
        detections=candidates.detections[detection_indices],
        is_embedded=np.zeros(len(source_hits), bool),
    )
    return _group_hits(
        DetectionHistory.concatenate([hits, new_hits]), np.concatenate([track_indices, track_indices[source_hits]])
    )


def _group_hits(hits: DetectionHistory, group_ids: np.ndarray) -> tuple[DetectionHistory, np.ndarray]:
    """Make each value of `group_ids` a track, and return the sorted `hits` and their `track_indices`."""
    order = np.lexsort((hits.frames, group_ids))
    return hits[order], np.unique(group_ids[order], return_inverse=True)[1]


def _build_track_table(
    trajectories: Trajectories, hits: DetectionHistory, track_indices: np.ndarray, history: TrackingHistory
) -> tuple[TrackTable, dict[int, np.ndarray]]:
    """Number the tracks from 1 in order of first appearance, and return their table and mean embeddings."""
    trajectories = trajectories[trajectories.frames.argsort(kind="stable")]
    reported_tracks, first_rows, row_tracks = np.unique(
        track_indices[trajectories.previous_hits], return_index=True, return_inverse=True
    )
    ids = first_rows.argsort().argsort() + 1
    classes_by_track = vote_track_classes(zip(track_indices.tolist(), hits.detections.classes.tolist(), strict=True))
    class_ids = np.array([classes_by_track[track_index] for track_index in reported_tracks.tolist()], int)
    table = TrackTable(
        frames=trajectories.frames + 1,
        ids=ids[row_tracks],
        boxes=trajectories.boxes,
        scores=hits.detections.scores[trajectories.previous_hits],
        classes=class_ids[row_tracks],
        predicted=~trajectories.is_detected,
    )
    means = history.compute_mean_embeddings(hits, track_indices)[reported_tracks]
    return table.sort_rows(), {track_id: mean for track_id, mean in zip(ids.tolist(), means, strict=True) if mean.any()}
