"""The default online tracker. `OnlineTracker._update_tracks` is its update step.

`FrameProcessor` has already calibrated the scores, applied non-maximum suppression and estimated the camera motion.
Each frame then runs `_predict_tracks`, `_update_tracks` if the detector ran, and `_build_output`.

The names `geometry`, `appearance`, `context`, `gain`, `report`, `reidentify` and `retrieve` on `model` are the MLPs of
`TrackerModel`. A track has an internal key from its first detection, and a public id only once it is confirmed.
"""

import math
from copy import copy
from dataclasses import dataclass
from statistics import median_low

import numpy as np

from ..core.tracks import Tracks, TrackTable
from .appearance import AppearanceModel
from .association import Association, Associator
from .base_tracker import EventDetector, FrameInput
from .camera_motion import CameraMotion
from .embedding_scheduler import EmbeddingBudget, LazyEmbeddings
from .feature_table import FeatureTable
from .features import FrameContext, compute_track_features
from .kalman import GainAdjustment, KalmanFilter
from .lifecycle import TrackLifecycle
from .motion_model import MotionModel
from .motion_stats import MotionStats
from .networks import load_tracker_model
from .preprocessing import CalibratedDetections, LowScoreFilter
from .reidentification import ReidCandidates
from .scored_pairs import ScoredPairs
from .settings import TrackSettings
from .track_store import MatchStats, TrackState, TrackStore

_EMPTY_BOUNDS = np.array([np.inf, np.inf, -np.inf, -np.inf])


@dataclass(frozen=True)
class StepTrace:
    """The intermediate results of one update step, for the offline tracker and for `rtl fit`.

    Attributes:
        detections: The leading rows of the frame's detections, which passed `LowScoreFilter`.
        embeddings: Their embeddings, or None if the frame had none.
        predicted_tracks: The tracks before correction.
        association: The scored pairs and the matches. Its track indices apply to `predicted_tracks` and to `tracks`.
        gain: The adjustment of the Kalman filter for each match.
        tracks: The N tracks after the step: `predicted_tracks` corrected, followed by the new tracks.
        detection_indices: (N,) detection of each of `tracks`. It is valid only where `tracks.is_detected`.
        report_features: The inputs of the `report` network for each of `tracks`.
        reid_candidates: The re-identification pairs that were scored, or None.
    """

    detections: CalibratedDetections
    embeddings: LazyEmbeddings | None
    predicted_tracks: TrackStore
    association: Association
    gain: GainAdjustment
    tracks: TrackStore
    detection_indices: np.ndarray
    report_features: FeatureTable
    reid_candidates: ReidCandidates | None


class OnlineTracker:
    """Implements `BaseTracker` without using any later frame.

    Args:
        settings: The settings, which include the model and the config.
        keep_embeddings: Whether `get_embeddings` also returns those of ended tracks.

    Attributes:
        tracks: The tracks that are being predicted.
        appearance: The embeddings of the tracks, and the distance between embeddings.
        frame_bounds: (4,) box of the frame. Without frames, it is the bounding box of all detections so far.
    """

    def __init__(self, settings: TrackSettings, keep_embeddings: bool = False) -> None:
        self.settings = settings
        self.config = settings.config
        self.model = load_tracker_model(settings.model)
        self.appearance = AppearanceModel(self.config)
        self.frame_bounds = _EMPTY_BOUNDS
        self._motion = MotionModel(self.model.gain, self.config)
        self.tracks = self._create_empty_tracks()
        self._lifecycle = TrackLifecycle(self.model, settings, self.tracks, keep_embeddings)
        self._score_filter = LowScoreFilter(self.config.detection)
        self._embedding_budget = EmbeddingBudget(self.config.embedding, settings.embed_all)
        self._event_detector = EventDetector()
        self._next_key = 0
        self._peak_score = 0.0
        self._time = 0.0
        self._time_since_detection = 0.0  # Seconds since the last frame that had detector output.
        self._detection_intervals: tuple[float, ...] = ()  # The last four intervals between such frames.

    def update(self, frame: FrameInput) -> Tracks:
        """Track one frame. If it raises, the tracker's state is unchanged."""
        return self.update_with_trace(frame)[0]

    def update_with_trace(self, frame: FrameInput) -> tuple[Tracks, StepTrace | None]:
        """Return the result of `update`, and its trace. The trace is None if `frame.detections` is None."""
        previous_state = vars(self).copy()
        try:
            self._copy_mutable_state()
            self._predict_tracks(frame)
            trace = None if frame.detections is None else self._update_tracks(frame, frame.detections)
        except BaseException:
            vars(self).update(previous_state)
            raise
        return self._build_output(trace), trace

    def finish(self, table: TrackTable) -> TrackTable:
        """Return `table` unchanged, since online results are final."""
        return table

    def get_embeddings(self) -> dict[int, np.ndarray]:
        """Return the (D,) unit mean embedding of each id that has one."""
        return self._lifecycle.get_embeddings(self.tracks, self.appearance)

    def _predict_tracks(self, frame: FrameInput) -> None:
        """Advance every track to the time of `frame`, and remove those that expire."""
        self._time += frame.time_step
        self._time_since_detection += frame.time_step
        self._motion.predict(self.tracks, frame.time_step, frame.camera_motion)
        self.tracks.advance_time(frame.time_step)
        self.appearance.advance_time(self.tracks, frame.time_step)
        self._lifecycle.advance_time(self.tracks, frame.time_step)
        # The median keeps a single long pause from extending the timeouts.
        typical_interval = median_low((*self._detection_intervals[-3:], self._time_since_detection))
        self.tracks = self._lifecycle.remove_expired_tracks(
            self.tracks, typical_interval, frame.camera_motion.is_scene_cut, self.appearance
        )

    def _update_tracks(self, frame: FrameInput, detections: CalibratedDetections) -> StepTrace:
        """The update step, for a frame that has detector output.

        Unlike in ByteTrack, there is one assignment for the detections of all scores and the tracks of all states.
        """
        # 1. Drop low-score detections, and allocate this frame's embedding budget. Steps 2 and 5 spend it.
        detections, self._score_filter = self._score_filter.filter_detections(detections)
        context = self._update_context(detections, frame.camera_motion)
        embeddings = self._embedding_budget.allocate(frame, detections.boxes, context, self._time)

        # 2. Match detections to the predicted tracks.
        predicted = self.tracks
        associator = Associator(self.model, self.config, self.settings.strict_classes, predicted, detections, context)
        association = associator.match_detections(self.appearance, embeddings)

        # 3. Start a tentative track for each unmatched detection, and correct the matched tracks.
        tracks, detection_indices = self._add_new_tracks(predicted, detections, association.matches, context)
        gain = self._correct_tracks(tracks, detections, association.matches, context)

        # 4. Estimate the log-odds that each track's box is correct.
        tracks.update_occlusion_stats(context.frame_bounds)
        report_features = compute_track_features(tracks, context)
        tracks.existence_logit = self.model.report.compute_logits(report_features).astype(float)
        is_confirmable = self._lifecycle.select_confirmable_tracks(tracks)

        # 5. Add this frame's embeddings to their tracks.
        has_new_embedding = np.zeros(len(tracks), bool)
        if embeddings is not None:
            has_new_embedding = self.appearance.update_embeddings(tracks, detection_indices, embeddings, is_confirmable)
            self._embedding_budget = self._embedding_budget.deduct_usage(embeddings, self._time)

        # 6. Re-identify lost tracks, assign new ids, and decide which tracks are reported. `self.tracks` omits the
        # lost tracks whose id was transferred. `tracks` keeps them, so that the indices of the trace stay valid.
        self.tracks, candidates = self._lifecycle.assign_ids(
            tracks, is_confirmable, has_new_embedding, context, self.appearance, frame.reid_classes
        )
        return StepTrace(
            detections, embeddings, predicted, association, gain, tracks, detection_indices, report_features, candidates
        )

    def _update_context(self, detections: CalibratedDetections, camera_motion: CameraMotion) -> FrameContext:
        """Update the detection intervals, the peak score and `frame_bounds`, and return the video-level features."""
        interval = self._time_since_detection
        self._time_since_detection = 0.0
        self._detection_intervals = (*self._detection_intervals[-3:], interval)
        if len(detections):
            top_score = float(detections.calibrated_score[0])
            decay = math.exp(-interval / self.config.detection.peak_score_time_constant)
            self._peak_score = top_score + decay * max(self._peak_score - top_score, 0)
        if camera_motion.frame_size is not None:
            self.frame_bounds = np.array([0.0, 0.0, *camera_motion.frame_size])
        elif len(detections):
            boxes = np.vstack([self.frame_bounds, detections.boxes])
            self.frame_bounds = np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])
        quantiles = self._score_filter.quantiles
        return FrameContext(
            detection_interval=interval,
            score_quantiles=quantiles.compute_quantiles(detections.calibrated_score),
            median_score=quantiles.median_score,
            peak_score=self._peak_score,
            is_camera_motion_known=camera_motion.is_known,
            frame_bounds=self.frame_bounds,
            video_motion_stats=self._motion.video_stats,
        )

    def _add_new_tracks(
        self, predicted: TrackStore, detections: CalibratedDetections, matches: ScoredPairs, context: FrameContext
    ) -> tuple[TrackStore, np.ndarray]:
        """Return a deep copy of `predicted` plus a track for each unmatched detection, and each track's detection."""
        unmatched = (np.bincount(matches.detection_indices, minlength=len(detections)) == 0).nonzero()[0]
        detection_indices = np.concatenate([np.zeros(len(predicted), int), unmatched])
        detection_indices[matches.track_indices] = matches.detection_indices
        if not len(unmatched):
            return predicted.copy(), detection_indices
        new_detections = detections[unmatched]
        motion, motion_stats = self._motion.initiate(new_detections.boxes, predicted, matches.track_indices)
        new_tracks = TrackStore.from_detections(
            new_detections, context.score_quantiles[unmatched], motion, motion_stats, self._next_key, self._time
        )
        self._next_key += len(new_tracks)
        return TrackStore.concatenate([predicted, new_tracks]), detection_indices

    def _correct_tracks(
        self, tracks: TrackStore, detections: CalibratedDetections, matches: ScoredPairs, context: FrameContext
    ) -> GainAdjustment:
        matched = detections[matches.detection_indices]
        averaging_rate = 1 - math.exp(-min(context.detection_interval / self.config.lifecycle.averaging_seconds, 0.5))
        gain = self._motion.correct(tracks, matches, matched.boxes, averaging_rate)
        stats = MatchStats(
            calibrated_score=matched.calibrated_score,
            score_quantile=context.score_quantiles[matches.detection_indices],
            match_confidence=np.tanh(matches.logits / 6),
            iou_distance=1 - matches.features["iou"],
        )
        tracks.record_matches(matches.track_indices, matched, stats, averaging_rate)
        return gain

    def _build_output(self, trace: StepTrace | None) -> Tracks:
        """Return the `CONFIRMED` tracks by ascending id. One without a detection in this frame has the row -1."""
        tracks = self.tracks
        reported = (tracks.states == TrackState.CONFIRMED.value).nonzero()[0]
        reported = reported[tracks.ids[reported].argsort()]
        ids = tracks.ids[reported]
        keys = tracks.keys[reported]
        input_rows = np.full(len(reported), -1)
        if trace is not None:
            is_detected = tracks.is_detected[reported]
            # `trace.tracks` may have more rows than `tracks`, so rows are looked up by key.
            detection_indices = trace.detection_indices[trace.tracks.keys.searchsorted(keys[is_detected])]
            input_rows[is_detected] = trace.detections.input_rows[detection_indices]
        return Tracks(
            ids=ids,
            boxes=tracks.boxes[reported],
            scores=tracks.scores[reported],
            classes=tracks.classes[reported],
            rows=input_rows,
            ages=self._time - tracks.start_time[reported],
            velocities=tracks.motion.velocity[reported, :2],
            embeddings=self.appearance.get_mean_embeddings(keys),
            **self._event_detector.compute_events(ids, self._lifecycle.ended_ids),
        )

    def _copy_mutable_state(self) -> None:
        """Let a frame work on shallow copies, so that restoring this object's attributes undoes a failed frame."""
        self.tracks = copy(self.tracks)
        self.appearance = self.appearance.copy()
        self._motion = copy(self._motion)
        self._lifecycle = copy(self._lifecycle)

    def _create_empty_tracks(self) -> TrackStore:
        detections = CalibratedDetections.empty()
        motion = KalmanFilter(self.config.kalman).initiate(detections.boxes, np.empty((0, 2)))
        motion_stats = MotionStats.from_video_stats(0, self._motion.video_stats)
        return TrackStore.from_detections(detections, np.empty(0), motion, motion_stats, first_key=0, time=0.0)
