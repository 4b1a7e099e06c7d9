"""Splitting online tracks into tracklets that each follow one object, and finding candidate links between them."""

from dataclasses import dataclass

import numpy as np

from ...core.boxes import compute_box_scales, compute_centers, compute_sizes, cxcywh_to_xyxy, xyxy_to_cxcywh
from ..feature_table import FeatureTable
from ..features import compress_magnitude, compute_log_aspect_ratio
from ..neighbors import find_in_ranges
from ..tracker_config import OfflineConfig
from .history import DetectionHistory, TrackingHistory

_CHUNK_SIZE = 512  # Tracklets per candidate search.


def split_tracks(history: TrackingHistory, config: OfflineConfig) -> np.ndarray:
    """Return a tracklet index for each of `history.hits`.

    A tracklet starts where either pass changes track, after an occlusion or a missed keyframe, and at a match whose
    logit in either pass is below `config.split_logit`.
    """
    hits = history.hits
    is_occluded = hits.occlusion >= config.split_occlusion
    is_start = np.ones(len(hits), bool)
    is_start[1:] = (np.diff(hits.forward.keys) != 0) | (np.diff(hits.backward.keys) != 0)
    is_start[1:] |= is_occluded[:-1] & ~is_occluded[1:]
    is_start[1:] |= np.diff(history.timeline.keyframe_counts[hits.frames]) > 1
    is_start[1:] |= np.minimum(hits.forward.match_logit[1:], hits.backward.match_logit[:-1]) < config.split_logit
    return is_start.cumsum() - 1


@dataclass(frozen=True)
class Endpoints:
    """The heads (first hits) or the tails (last hits) of T tracklets.

    Attributes:
        hits: The hit at each endpoint.
        boxes: (T, 4) boxes, smoothed by a linear fit to the nearby hits.
        velocities: (T, 2) velocities of that fit in pixels per second, with camera motion removed.
        features: The inputs of the `link` network that depend on one endpoint.
        embeddings: (T, D) whitened mean embeddings, weighted toward the endpoint.
    """

    hits: DetectionHistory
    boxes: np.ndarray
    velocities: np.ndarray
    features: FeatureTable
    embeddings: np.ndarray


class Tracklets:
    """T tracklets. A link is a pair of tracklet indices: a predecessor, and a successor that continues it.

    Args:
        history: The recorded video.
        hits: Sorted by tracklet and then by frame.
        tracklet_indices: The tracklet of each hit, from 0 without gaps.
        config: Limits of the candidate search.

    Attributes:
        embedding_weights: (T,) total crop quality of each tracklet's embeddings.
        embeddings: (T, D) whitened mean embeddings.
        heads: The first hit of each tracklet.
        tails: The last hit of each tracklet.
    """

    def __init__(
        self, history: TrackingHistory, hits: DetectionHistory, tracklet_indices: np.ndarray, config: OfflineConfig
    ) -> None:
        self.history = history
        self.hits = hits
        self.tracklet_indices = tracklet_indices
        self._config = config
        self._hit_counts = np.bincount(tracklet_indices)
        self._times = history.timeline.times[hits.frames]
        has_predecessor = np.diff(tracklet_indices, prepend=-1) == 0
        self._camera_offsets = history.timeline.camera_path.accumulate_offsets(hits.boxes, hits.frames, has_predecessor)
        last_hits = self._hit_counts.cumsum() - 1
        first_hits = last_hits - self._hit_counts + 1
        self._durations = self._times[last_hits] - self._times[first_hits]
        self.embedding_weights = self._sum_by_tracklet(hits.crop_quality * hits.is_embedded)
        self.embeddings = self._compute_mean_embeddings(1.0)
        self.heads = self._fit_endpoints(first_hits)
        self.tails = self._fit_endpoints(last_hits)

    def __len__(self) -> int:
        return len(self._hit_counts)

    def find_candidate_links(self, max_gap: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the predecessors and successors of the plausible links over at most `max_gap` seconds."""
        end_times = self.history.timeline.times[self.tails.hits.frames]
        start_times = self.history.timeline.times[self.heads.hits.frames]
        links = []
        for chunk in np.array_split(np.arange(len(self)), len(self) // _CHUNK_SIZE + 1):
            min_times = np.nextafter(end_times[chunk], np.inf)
            chunk_indices, successors = find_in_ranges(start_times, min_times, end_times[chunk] + max_gap + 1e-9)
            links.append(self._gate_links(chunk[chunk_indices], successors))
        predecessors, successors = np.concatenate(links, axis=1)
        return predecessors, successors

    def find_online_links(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the predecessors and successors that share an id in the forward pass, and a mask of those links.

        The mask marks the links that rest on appearance alone: across a large distance, a long gap or a scene cut.
        """
        timeline = self.history.timeline
        tails = self.tails.hits
        heads = self.heads.hits
        # Among the tails and heads of one id in time order, a link is a tail followed by a head.
        ids = np.concatenate([tails.forward.ids, heads.forward.ids])
        order = np.lexsort((np.concatenate([tails.frames + 0.5, heads.frames]), ids))
        is_tail = order < len(self)
        is_link = is_tail[:-1] & ~is_tail[1:] & (ids[order[:-1]] == ids[order[1:]]) & (ids[order[:-1]] > 0)
        predecessors = order[:-1][is_link]
        successors = order[1:][is_link] - len(self)

        tail_frames = tails.frames[predecessors]
        head_frames = heads.frames[successors]
        tail_boxes = tails.boxes[predecessors]
        distances = np.abs(compute_centers(tail_boxes) - compute_centers(heads.boxes[successors])).sum(1)
        is_new_track = tails.forward.keys[predecessors] != heads.forward.keys[successors]
        is_distant = is_new_track & (distances > compute_box_scales(tail_boxes))
        is_long_gap = timeline.times[head_frames] - timeline.times[tail_frames] > max(self._config.link_gap_schedule)
        is_across_cut = timeline.shot_indices[tail_frames] != timeline.shot_indices[head_frames]
        return predecessors, successors, is_distant | is_long_gap | is_across_cut

    def _gate_links(self, predecessors: np.ndarray, successors: np.ndarray) -> np.ndarray:
        """Return the (2, L) links within one shot that pass the motion gate, or that were one track in either pass.

        A predecessor keeps its `max_link_candidates` nearest successors.
        """
        timeline = self.history.timeline
        tails = self.tails.hits
        heads = self.heads.hits
        tail_frames = tails.frames[predecessors]
        head_frames = heads.frames[successors]
        tail_boxes = timeline.camera_path.warp_forward(self.tails.boxes[predecessors], tail_frames, head_frames)
        head_boxes = self.heads.boxes[successors]
        scales = compute_box_scales(head_boxes)
        gap_durations = timeline.times[head_frames] - timeline.times[tail_frames]
        speeds = np.abs(self.tails.velocities).sum(1)[predecessors]
        gate_radii = scales * (0.7 + 1.2 * gap_durations) + speeds * gap_durations
        relative_distances = np.abs(compute_centers(head_boxes) - compute_centers(tail_boxes)).sum(1) / gate_radii
        log_scale_changes = np.abs(np.log(np.abs(compute_box_scales(tail_boxes)) / scales))
        is_in_gate = (relative_distances < 1) & (log_scale_changes < 0.8)
        is_in_gate &= tails.forward.classes[predecessors] == heads.forward.classes[successors]
        is_same_track = tails.forward.keys[predecessors] == heads.forward.keys[successors]
        is_same_track |= tails.backward.keys[predecessors] == heads.backward.keys[successors]
        is_same_shot = timeline.shot_indices[tail_frames] == timeline.shot_indices[head_frames]

        indices = ((is_in_gate | is_same_track) & is_same_shot).nonzero()[0]
        costs = np.where(is_same_track, -2, relative_distances) + gap_durations
        indices = indices[np.lexsort((costs[indices], predecessors[indices]))]
        predecessors = predecessors[indices]
        ranks = np.arange(len(predecessors)) - predecessors.searchsorted(predecessors)
        return np.array([predecessors, successors[indices]])[:, ranks < self._config.max_link_candidates]

    def _fit_endpoints(self, hit_indices: np.ndarray) -> Endpoints:
        """Fit a line to the boxes of each tracklet by least squares, weighted toward its hit in `hit_indices`."""
        hits = self.hits
        tracklet_indices = self.tracklet_indices
        sum_by_tracklet = self._sum_by_tracklet
        time_offsets = self._times - self._times[hit_indices][tracklet_indices]
        time_weights = np.exp(-np.abs(time_offsets) / self._config.endpoint_time_constant)
        weights = time_weights * (0.05 + hits.detections.calibrated_score) ** 2 * (1.1 - hits.occlusion)
        total_weights = sum_by_tracklet(weights)
        stabilized_boxes = hits.boxes - (self._camera_offsets - self._camera_offsets[hit_indices][tracklet_indices])

        mean_times = sum_by_tracklet(weights * time_offsets) / total_weights
        mean_boxes = sum_by_tracklet(weights[:, None] * stabilized_boxes) / total_weights[:, None]
        centered_times = time_offsets - mean_times[tracklet_indices]
        weighted_times = weights * centered_times
        covariances = sum_by_tracklet(weighted_times[:, None] * compute_centers(stabilized_boxes))
        velocities = covariances / (sum_by_tracklet(weighted_times * time_offsets) + 0.005)[:, None]
        centers = compute_centers(mean_boxes) - velocities * mean_times[:, None]
        sizes = np.maximum(compute_sizes(mean_boxes), 0.3 * compute_sizes(hits.boxes[hit_indices]))
        boxes = 0.7 * cxcywh_to_xyxy(np.hstack([centers, sizes])) + 0.3 * hits.boxes[hit_indices]
        scales = compute_box_scales(boxes)
        residuals = xyxy_to_cxcywh(stabilized_boxes - mean_boxes[tracklet_indices])
        residuals[:, :2] -= velocities[tracklet_indices] * centered_times[:, None]
        mean_residuals = sum_by_tracklet(weights[:, None] * np.abs(residuals)) / (total_weights * scales)[:, None]

        def average_existence(logits: np.ndarray) -> np.ndarray:
            return sum_by_tracklet(time_weights * np.tanh(logits / 2)) / sum_by_tracklet(time_weights)

        features = FeatureTable.from_columns(
            len(hit_indices),
            hit_count=np.log(np.minimum(self._hit_counts, 100)),
            duration=np.log1p(np.minimum(self._durations, 10) * 5),
            existence=average_existence(hits.forward.existence_logit),
            calibrated_score=hits.detections.calibrated_score[hit_indices],
            occlusion=hits.occlusion[hit_indices],
            edge_distance=hits.edge_distance[hit_indices],
            speed=compress_magnitude(velocities[:, 0] / scales, 0.2),
            backward_existence=average_existence(hits.backward.existence_logit),
            fit_residual=np.log(mean_residuals + 0.003),
            aspect_ratio=compute_log_aspect_ratio(boxes),
        )
        embeddings = self._compute_mean_embeddings(1 / (0.2 + np.abs(time_offsets)))
        return Endpoints(hits[hit_indices], boxes, velocities, features, embeddings)

    def _compute_mean_embeddings(self, weights: np.ndarray | float) -> np.ndarray:
        means = self.history.compute_mean_embeddings(self.hits, self.tracklet_indices, weights)
        return self.history.whitening.transform(means)

    def _sum_by_tracklet(self, values: np.ndarray) -> np.ndarray:
        """Sum (hits,) or (hits, C) `values` over the hits of each tracklet."""
        if values.ndim == 2:
            return np.column_stack([self._sum_by_tracklet(column) for column in values.T])
        return np.bincount(self.tracklet_indices, values)
