"""The record of an online pass over a video, which is the input of the offline refinement."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...core.columns import Columns
from ...core.vectors import l2_normalize
from ..camera_motion import CameraMotion
from ..distance_calibration import DistanceCalibrator
from ..online import StepTrace
from ..online_whitening import WhiteningTransform
from ..preprocessing import CalibratedDetections
from ..reid_classes import ReidClasses
from .camera_path import CameraPath
from .keyframes import NonKeyframeDetections


@dataclass(frozen=True)
class FrameTimeline:
    """Per-frame data of a video of F frames.

    Attributes:
        times: (F,) seconds.
        keyframe_counts: (F,) number of keyframes up to and including each frame.
        frame_bounds: (F, 4) the box of the image.
        camera_motions: The camera motion from the previous frame to each frame.
    """

    times: np.ndarray
    keyframe_counts: np.ndarray
    frame_bounds: np.ndarray
    camera_motions: tuple[CameraMotion, ...]

    @cached_property
    def shot_indices(self) -> np.ndarray:
        """(F,) number of scene cuts up to and including each frame."""
        return np.cumsum([motion.is_scene_cut for motion in self.camera_motions])

    @cached_property
    def camera_path(self) -> CameraPath:
        return CameraPath(np.array([motion.warp for motion in self.camera_motions]))

    @cached_property
    def is_keyframe(self) -> np.ndarray:
        """(F,) mask of the keyframes."""
        return np.diff(self.keyframe_counts, prepend=0) > 0

    @cached_property
    def keyframe_interval(self) -> float:
        """The 90th percentile of the seconds between consecutive keyframes."""
        times = self.times[self.is_keyframe]
        return float(np.quantile(np.diff(times), 0.9, method="lower")) if len(times) > 1 else 0.0


@dataclass
class PassAssignment(Columns):
    """The track to which one online pass assigned each of N detections.

    Attributes:
        keys: (N,) internal key of the track.
        ids: (N,) public id of the track, or 0 if it is tentative.
        classes: (N,) majority class of the track.
        match_logit: (N,) logit of the match, or 0 for the first detection of a track.
        existence_logit: (N,) logit that the track is a real object.
    """

    keys: np.ndarray
    ids: np.ndarray
    classes: np.ndarray
    match_logit: np.ndarray
    existence_logit: np.ndarray

    @classmethod
    def from_trace(cls, trace: StepTrace) -> PassAssignment:
        tracks = trace.tracks
        matches = trace.association.matches
        indices = find_track_indices(trace)
        match_logit = np.zeros(len(indices))
        match_logit[matches.detection_indices] = matches.logits
        return cls(
            tracks.keys[indices],
            tracks.ids[indices],
            tracks.classes[indices],
            match_logit,
            tracks.existence_logit[indices],
        )

    def propagate_final_ids(self) -> PassAssignment:
        """Give each row the last id and class of its track. The rows must be in the order of the pass."""
        _, offsets_from_end, track_indices = np.unique(self.keys[::-1], return_index=True, return_inverse=True)
        last_indices = (len(self) - 1 - offsets_from_end)[track_indices][::-1]
        return replace(self, ids=self.ids[last_indices], classes=self.classes[last_indices])


def find_track_indices(trace: StepTrace) -> np.ndarray:
    """Return the index in `trace.tracks` of each of `trace.detections`."""
    track_indices = trace.tracks.is_detected.nonzero()[0]
    return track_indices[trace.detection_indices[track_indices].argsort()]


@dataclass
class DetectionHistory(Columns):
    """N detections of a video, with what the online passes computed for each.

    Attributes:
        frames: (N,) indices into the `FrameTimeline`.
        detections: Boxes, scores and classes.
        forward: The assignment of the forward pass.
        backward: The assignment of the backward pass. It equals `forward` until that pass has run.
        measurement_precision: (N, 4) precision of the center and size, relative to the Kalman filter's default.
        is_embedded: (N,) mask of the detections that have an embedding.
        embedding_indices: (N,) indices into `TrackingHistory.embeddings`, valid where `is_embedded`.
        crop_quality: (N,) weight of the detection's embedding.
        occlusion: (N,) occluded fraction of the box.
        edge_distance: (N,) distance from the box to the frame border, as in `OcclusionStats`.
    """

    frames: np.ndarray
    detections: CalibratedDetections
    forward: PassAssignment
    backward: PassAssignment
    measurement_precision: np.ndarray
    is_embedded: np.ndarray
    embedding_indices: np.ndarray
    crop_quality: np.ndarray
    occlusion: np.ndarray
    edge_distance: np.ndarray

    @property
    def boxes(self) -> np.ndarray:
        return self.detections.boxes


@dataclass(frozen=True)
class TrackingHistory:
    """Everything that the refinement reads about a video.

    Attributes:
        timeline: Per-frame data.
        hits: The keyframe detections that are not clutter, sorted by forward track and then by frame.
        non_keyframe_detections: The detections of the other frames that are near a track.
        embeddings: (E, D) embeddings of the hits that have one.
        whitening: The embedding transform that the online pass ended with.
        distance_calibrator: The embedding distance statistics that the online pass ended with.
        reid_classes: As in `FrameInput`.
    """

    timeline: FrameTimeline
    hits: DetectionHistory
    non_keyframe_detections: NonKeyframeDetections
    embeddings: np.ndarray
    whitening: WhiteningTransform
    distance_calibrator: DistanceCalibrator
    reid_classes: ReidClasses | None

    def compute_mean_embeddings(
        self, hits: DetectionHistory, group_indices: np.ndarray, weights: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """Return the (groups, D) unit mean embedding of each group of `hits`, or zeros for a group without one.

        Each embedding is weighted by its crop quality times its element of `weights`.
        """
        from scipy.sparse import csr_matrix

        is_embedded = hits.is_embedded
        group_count = group_indices.max(initial=-1) + 1
        if not is_embedded.any():
            return np.zeros((group_count, self.embeddings.shape[-1]), np.float32)
        values = (weights * hits.crop_quality)[is_embedded].astype(np.float32)
        coordinates = (group_indices[is_embedded], hits.embedding_indices[is_embedded])
        weight_matrix = csr_matrix((values, coordinates), (group_count, len(self.embeddings)))
        return l2_normalize(weight_matrix @ self.embeddings, fill=0)
