"""Builds a `TrackingHistory` while the online tracker runs."""

import numpy as np

from ..appearance import AppearanceModel
from ..base_tracker import FrameInput
from ..camera_motion import CameraMotion
from ..online import OnlineTracker, StepTrace
from ..online_whitening import WhiteningTransform
from ..preprocessing import CalibratedDetections
from ..reid_classes import ReidClasses
from ..tracker_config import OfflineConfig
from .history import DetectionHistory, FrameTimeline, PassAssignment, TrackingHistory, find_track_indices
from .keyframes import NonKeyframeDetections, select_near_tracks

_PRUNE_INTERVAL = 64  # Keyframes.


class HistoryRecorder:
    """Records the online pass, and prunes clutter periodically, so that memory grows only with the real objects.

    A track is accepted once its existence logit exceeds `config.max_clutter_logit`. All other tracks are clutter.
    """

    def __init__(self, config: OfflineConfig) -> None:
        self._config = config
        self._time = 0.0
        self._reid_classes: ReidClasses | None = None
        self._frames: list[tuple[float, bool, np.ndarray, CameraMotion]] = []  # Time, is keyframe, bounds, motion.
        self._accepted_hits: list[DetectionHistory] = []
        self._pending_hits: list[DetectionHistory] = []  # Recorded since the last pruning.
        self._non_keyframe_detections = [NonKeyframeDetections(np.empty(0, int), CalibratedDetections.empty())]
        self._accepted_keys: set[int] = set()
        self._embeddings: dict[int, np.ndarray] = {}  # By `DetectionHistory.embedding_indices`.
        self._next_embedding_index = 0

    def record_frame(
        self,
        frame: FrameInput,
        tracker: OnlineTracker,
        trace: StepTrace | None,
        deferred_detections: CalibratedDetections | None,
    ) -> None:
        """Record a frame that `tracker` has just processed.

        Args:
            frame: The tracker's input.
            tracker: The online tracker.
            trace: The trace of its update step if the frame is a keyframe, otherwise None.
            deferred_detections: The detections that were withheld from the tracker, if any.
        """
        if deferred_detections is not None:
            detections = select_near_tracks(deferred_detections, tracker.tracks, self._config)
            if len(detections):
                frames = np.full(len(detections), len(self._frames))
                self._non_keyframe_detections.append(NonKeyframeDetections(frames, detections))
        if trace is not None:
            hits = self._extract_hits(trace)
            self._pending_hits.append(hits)
            is_accepted = hits.forward.existence_logit > self._config.max_clutter_logit
            self._accepted_keys.update(hits.forward.keys[is_accepted].tolist())
            if len(self._pending_hits) >= _PRUNE_INTERVAL:
                self._prune_clutter(tracker.tracks.keys)
        self._time += max(frame.time_step, 1 / self._config.max_frame_rate)
        if frame.reid_classes is not None:
            self._reid_classes = frame.reid_classes
        self._frames.append((self._time, trace is not None, tracker.frame_bounds, frame.camera_motion))

    def build_history(self, appearance: AppearanceModel) -> TrackingHistory | None:
        """Return the history so far with the online tracker's `appearance` model, or None if no track is accepted."""
        if not self._accepted_keys:
            return None
        hits = DetectionHistory.concatenate(self._accepted_hits + self._pending_hits)
        hits = hits[self._is_accepted(hits).nonzero()[0]]
        hits = hits[np.lexsort((hits.frames, hits.forward.keys))]
        hits.forward = hits.forward.propagate_final_ids()
        embedding_indices = hits.embedding_indices[hits.is_embedded].tolist()
        embeddings = np.array([self._embeddings[index] for index in embedding_indices], np.float32)
        hits.embedding_indices = hits.is_embedded.cumsum() - 1
        times, is_keyframe, frame_bounds, camera_motions = zip(*self._frames, strict=True)
        return TrackingHistory(
            timeline=FrameTimeline(np.array(times), np.cumsum(is_keyframe), np.array(frame_bounds), camera_motions),
            hits=hits,
            non_keyframe_detections=NonKeyframeDetections.concatenate(self._non_keyframe_detections),
            embeddings=embeddings,
            whitening=appearance.whitening if len(embeddings) else WhiteningTransform(),
            distance_calibrator=appearance.distance_calibrator,
            reid_classes=self._reid_classes,
        )

    def _is_accepted(self, hits: DetectionHistory) -> np.ndarray:
        return np.array([key in self._accepted_keys for key in hits.forward.keys.tolist()], bool)

    def _prune_clutter(self, active_keys: np.ndarray) -> None:
        """Drop the pending hits of unaccepted tracks, but for recent hits of active ones, which may yet be accepted."""
        hits = DetectionHistory.concatenate(self._pending_hits)
        is_accepted = self._is_accepted(hits)
        is_recent = hits.frames > len(self._frames) - 2 * _PRUNE_INTERVAL
        is_pending = ~is_accepted & np.isin(hits.forward.keys, active_keys) & is_recent
        for index in hits.embedding_indices[hits.is_embedded & ~is_accepted & ~is_pending].tolist():
            del self._embeddings[index]
        self._accepted_hits.append(hits[is_accepted])
        self._pending_hits = [hits[is_pending]]

    def _extract_hits(self, trace: StepTrace) -> DetectionHistory:
        """Convert the detections of `trace` to hits, and store their embeddings in half precision."""
        tracks = trace.tracks
        track_indices = find_track_indices(trace)
        detection_count = len(track_indices)
        assignment = PassAssignment.from_trace(trace)
        precision = np.ones((detection_count, 4))
        precision[trace.association.matches.detection_indices] = trace.gain.measurement_precision
        is_embedded = np.zeros(detection_count, bool) if trace.embeddings is None else trace.embeddings.is_embedded
        embedding_indices = self._next_embedding_index + is_embedded.cumsum() - 1
        if trace.embeddings is not None:
            embeddings = trace.embeddings[is_embedded.nonzero()[0]].astype(np.float16)
            self._embeddings.update(zip(embedding_indices[is_embedded].tolist(), embeddings, strict=True))
            self._next_embedding_index += len(embeddings)
        return DetectionHistory(
            frames=np.full(detection_count, len(self._frames)),
            detections=trace.detections,
            forward=assignment,
            backward=assignment,
            measurement_precision=precision,
            is_embedded=is_embedded,
            embedding_indices=embedding_indices,
            crop_quality=tracks.crop_quality[track_indices],
            occlusion=tracks.occlusion_stats.occlusion[track_indices],
            edge_distance=tracks.occlusion_stats.edge_distance[track_indices],
        )
