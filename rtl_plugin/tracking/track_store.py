"""The table of tracks, with one array per column."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ..core.columns import Columns
from .kalman import KalmanState
from .motion_stats import MotionStats
from .occlusion import OcclusionStats
from .preprocessing import CalibratedDetections


class TrackState(IntEnum):
    """The life cycle state of a track.

    `CONFIRMED` and `LOST` follow from the existence logit, not from the match: a confirmed track may have no detection
    in this frame, and a lost one may have one.
    """

    TENTATIVE = 0  # Has no id yet.
    CONFIRMED = 1  # Has an id and is reported.
    LOST = 2  # Has an id and is not reported, but may return.


@dataclass
class ClassVotes(Columns):
    """Class counts of the detections of N tracks, in four slots each. A fifth class takes over the rarest slot.

    Attributes:
        classes: (N, 4) class id of each slot.
        counts: (N, 4) number of votes in each slot.
    """

    classes: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_classes(cls, classes: np.ndarray) -> ClassVotes:
        """Return one vote for each of the (N,) `classes`."""
        return cls(classes[:, None].repeat(4, 1), np.array([[1, 0, 0, 0]]).repeat(len(classes), 0))

    def add_votes(self, track_indices: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Add one vote for `classes` to each of `track_indices`, and return the majority classes of those tracks."""
        slots = np.where(self.classes[track_indices] == classes[:, None], -1, self.counts[track_indices]).argmin(1)
        self.classes[track_indices, slots] = classes
        self.counts[track_indices, slots] += 1
        return self.classes[track_indices, self.counts[track_indices].argmax(1)]

    def compute_fractions(self, classes: np.ndarray) -> np.ndarray:
        """Return the (N,) fraction of each track's votes that are for its entry in `classes`."""
        return (self.counts * (self.classes == classes[:, None])).sum(1) / self.counts.sum(1)


@dataclass
class MatchStats(Columns):
    """The quality of N matches.

    Attributes:
        calibrated_score: (N,) calibrated score of the detection.
        score_quantile: (N,) quantile of that score in the video.
        match_confidence: (N,) the match's logit, mapped to -1..1.
        iou_distance: (N,) 1 - IoU of the detection and the predicted box.
    """

    calibrated_score: np.ndarray
    score_quantile: np.ndarray
    match_confidence: np.ndarray
    iou_distance: np.ndarray


@dataclass
class TrackStore(Columns):
    """One row per track, by ascending key. Times are in seconds. Each group of columns has exactly one writer."""

    keys: np.ndarray  # Constant, and unique to the track from its first detection.

    # Written by the methods of this class.
    classes: np.ndarray  # The majority of `class_votes`.
    class_votes: ClassVotes
    scores: np.ndarray  # The last detection's score, in the detector's unit.
    hit_count: np.ndarray  # The number of detections.
    hit_rate: np.ndarray  # The running fraction of frames with a detection.
    age: np.ndarray  # The time since the first detection.
    time_since_update: np.ndarray  # The time since the last detection.
    last_match: MatchStats
    mean_match: MatchStats  # Running means of `last_match`.
    occlusion_stats: OcclusionStats
    last_inside_fraction: np.ndarray  # `OcclusionStats.inside_fraction` at the last detection.
    first_edge_distance: np.ndarray  # `OcclusionStats.edge_distance` at the first detection.
    last_edge_distance: np.ndarray  # `OcclusionStats.edge_distance` at the last detection.

    # Written by `MotionModel`.
    motion: KalmanState
    motion_stats: MotionStats
    boxes: np.ndarray  # (N, 4) `motion.mean` as corners.
    last_boxes: np.ndarray  # (N, 4) the last detection, warped by the camera motion since then.

    # Written by `AppearanceModel`.
    embedding_weight: np.ndarray  # The number of unoccluded crops that the embedding amounts to, or 0 without one.
    embedding_age: np.ndarray  # The time since the last crop.

    # Written by `OnlineTracker`.
    existence_logit: np.ndarray  # The output of the `report` network: log-odds that the box is correct.

    # Written by `TrackLifecycle`.
    states: np.ndarray  # `TrackState` values.
    ids: np.ndarray  # The ids that users see, or 0 for a tentative track.
    start_time: np.ndarray  # The tracker's time at the first detection of the id.
    time_since_confirmation: np.ndarray  # The time since the track got an id.
    is_reidentified: np.ndarray  # Whether the track took the id of a lost track.

    @classmethod
    def from_detections(
        cls,
        detections: CalibratedDetections,
        score_quantiles: np.ndarray,
        motion: KalmanState,
        motion_stats: MotionStats,
        first_key: int,
        time: float,
    ) -> TrackStore:
        """Return a tentative track for each of `detections`, with keys from `first_key`. Columns may share arrays."""
        count = len(detections)
        zeros = np.zeros(count)
        # Every track is new in the first frame, so a missing match is no evidence against it there.
        match_confidence = zeros + 0.5 * (first_key == 0)
        match_stats = MatchStats(detections.calibrated_score, score_quantiles, match_confidence, zeros)
        return cls(
            keys=first_key + np.arange(count),
            classes=detections.classes,
            class_votes=ClassVotes.from_classes(detections.classes),
            scores=detections.scores,
            hit_count=np.ones(count, int),
            hit_rate=zeros + 1,
            age=zeros,
            time_since_update=zeros,
            last_match=match_stats,
            mean_match=match_stats,
            occlusion_stats=OcclusionStats(zeros, zeros, zeros, zeros, zeros, zeros),
            last_inside_fraction=zeros,
            first_edge_distance=zeros,
            last_edge_distance=zeros,
            motion=motion,
            motion_stats=motion_stats,
            boxes=detections.boxes,
            last_boxes=detections.boxes,
            embedding_weight=zeros,
            embedding_age=zeros,
            existence_logit=zeros,
            states=np.full(count, TrackState.TENTATIVE.value),
            ids=np.zeros(count, int),
            start_time=zeros + time,
            time_since_confirmation=zeros,
            is_reidentified=np.zeros(count, bool),
        )

    @property
    def has_id(self) -> np.ndarray:
        """(N,) mask of the confirmed and the lost tracks."""
        return self.states != TrackState.TENTATIVE.value

    @property
    def is_detected(self) -> np.ndarray:
        """(N,) mask of the tracks that have a detection in the current frame."""
        return self.time_since_update == 0

    @property
    def crop_quality(self) -> np.ndarray:
        """(N,) estimate, from 0 to 1, of how much of a detected track's crop shows its object."""
        visible_fraction = np.maximum(1 - 1.1 * self.occlusion_stats.occlusion, 0.02)
        return visible_fraction**2 * self.last_inside_fraction * self.last_match.calibrated_score**0.5

    def advance_time(self, time_step: float) -> None:
        """Add `time_step` to `age` and `time_since_update`, without modifying the previous arrays."""
        self.age = self.age + time_step
        self.time_since_update = self.time_since_update + time_step

    def compute_averaging_weights(self, track_indices: np.ndarray, averaging_rate: float) -> np.ndarray:
        """Return the weight of the next match in running means: that of a plain mean, or at least `averaging_rate`."""
        return np.maximum(1 / (self.hit_count[track_indices] + 1), averaging_rate)

    def record_matches(
        self, track_indices: np.ndarray, detections: CalibratedDetections, stats: MatchStats, averaging_rate: float
    ) -> None:
        """Record one frame in place: `track_indices` matched `detections` with `stats`, and the others were missed."""
        weights = self.compute_averaging_weights(track_indices, averaging_rate)
        self.hit_count[track_indices] += 1
        self.classes[track_indices] = self.class_votes.add_votes(track_indices, detections.classes)
        self.scores[track_indices] = detections.scores
        self.time_since_update[track_indices] = 0
        self.hit_rate += averaging_rate * (self.is_detected - self.hit_rate)
        self.last_match[track_indices] = stats
        for name, means in vars(self.mean_match).items():
            means[track_indices] += weights * (getattr(stats, name) - means[track_indices])

    def update_occlusion_stats(self, frame_bounds: np.ndarray) -> None:
        """Measure the overlaps of the corrected boxes with each other and with the (4,) `frame_bounds`."""
        is_detected = self.is_detected
        scores = self.last_match.calibrated_score * is_detected
        stats = OcclusionStats.from_boxes(self.boxes, self.classes, scores, self.hit_count, frame_bounds)
        self.occlusion_stats = stats
        self.first_edge_distance = np.where(self.age == 0, stats.edge_distance, self.first_edge_distance)
        self.last_edge_distance = np.where(is_detected, stats.edge_distance, self.last_edge_distance)
        self.last_inside_fraction = np.where(is_detected, stats.inside_fraction, self.last_inside_fraction)
