"""The path of one frame from the caller's input to a tracking method, shared by `Tracker` and `VideoTracker`."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .core.detections import Detections, get_class_names
from .core.errors import InputError, InvalidBoxWarning
from .core.tracks import Tracks
from .frame_analyzer import FrameAnalyzer, LazyFrame, convert_to_embeddings
from .tracking.base_tracker import BaseTracker, FrameInput
from .tracking.camera_motion import CameraMotion
from .tracking.frame_timer import FrameTimer
from .tracking.preprocessing import CalibratedDetections, DetectionPreprocessor
from .tracking.reid_classes import ReidClassResolver
from .tracking.settings import MAX_NORMALIZED_COORDINATE, TrackSettings, is_number


@dataclass
class EmbeddingSource:
    """The `EmbedFunction` of one frame: it serves a tracker's requests from the caller's features or from the pixels.

    Attributes:
        analyzer: Runs the embedder.
        frame: The frame, or None.
        detections: The N detections that requests index.
        precomputed_embeddings: (M, D) embedding of each input row, or None to use the embedder.
        dimension: D of the embeddings so far, or None before the first.
    """

    analyzer: FrameAnalyzer
    frame: LazyFrame | None
    detections: CalibratedDetections
    precomputed_embeddings: np.ndarray | None
    dimension: int | None

    def __post_init__(self) -> None:
        if self.precomputed_embeddings is not None:
            self._check_dimension(self.precomputed_embeddings)

    @property
    def uses_embedder(self) -> bool:
        return self.precomputed_embeddings is None and self.frame is not None and self.analyzer.embedder is not None

    def __call__(self, detection_indices: np.ndarray) -> np.ndarray:
        """Return the unit embeddings of `detection_indices`, or rows of NaN if the frame cannot be decoded."""
        if self.precomputed_embeddings is not None:
            return self.precomputed_embeddings[self.detections.input_rows[detection_indices]]
        boxes = self.detections.boxes[detection_indices]
        embeddings = None if self.frame is None else self.analyzer.embed_boxes(self.frame, boxes)
        if embeddings is None:
            return np.full((len(boxes), 1), np.nan)
        self._check_dimension(embeddings)
        return embeddings

    def _check_dimension(self, embeddings: np.ndarray) -> None:
        self.dimension = self.dimension or embeddings.shape[1]
        if embeddings.shape[1] != self.dimension:
            raise InputError(f"features of length {embeddings.shape[1]} cannot follow those of length {self.dimension}")


class FrameProcessor:
    """Validates and preprocesses the input of each frame, and passes it to `tracker`.

    Args:
        tracker: The tracking method.
        settings: The settings for preprocessing.
        fps: The frame rate, which times the frames that have no timestamp.
        analyzer: Computes camera motion and embeddings.
        is_person_embedder: Whether the analyzer's embedder was trained on people only.
        check_times: Whether to reject timestamps that do not look like seconds.

    Attributes:
        skipped_count: The number of invalid boxes so far.

    Raises:
        InputError: `fps` is not a positive number.
    """

    def __init__(
        self,
        tracker: BaseTracker,
        settings: TrackSettings,
        fps: float,
        analyzer: FrameAnalyzer,
        is_person_embedder: bool,
        check_times: bool = True,
    ) -> None:
        if not is_number(fps) or fps <= 0:
            raise InputError(f"fps must be a number above 0, not {fps!r}")
        self.tracker = tracker
        self.skipped_count = 0
        self._analyzer = analyzer
        self._is_person_embedder = is_person_embedder
        self._camera_config = settings.config.camera
        self._timer = FrameTimer(1 / float(fps), suspect_step_count=0 if check_times else None)
        self._preprocessor = DetectionPreprocessor(settings)
        self._class_resolver = ReidClassResolver(settings.reid_classes)
        self._has_seen_boxes = False
        self._camera_state: Any = None
        self._foreground_boxes = np.empty((0, 4))  # Those of the last frame that had pixels and detector output.
        self._embedding_dimension: int | None = None

    @property
    def frame_number(self) -> int:
        """The number of the latest frame, or 0 before the first."""
        return self._timer.frame_number

    def process_frame(
        self,
        frame_number: int,
        timestamp: float | None,
        detector_output: Any,
        image: Any,
        features: Any = None,
        class_names: Mapping[int, str] | None = None,
    ) -> Tracks:
        """Track one frame. If it raises, no state has changed.

        Args:
            frame_number: The frame number, which must increase from 1.
            timestamp: The frame's time in seconds, or None.
            detector_output: Anything that `Detections.parse` accepts, or None if the detector did not run.
            image: An image, a function that decodes one, or None.
            features: A feature vector for each row of `detector_output`, which replaces the embedder.
            class_names: The detector's class names by id. By default, those in `detector_output`.

        Raises:
            InputError: An argument is invalid.
        """
        timer = self._timer.advance(frame_number, timestamp)
        frame = None if image is None else LazyFrame(frame_number, image)
        raw_detections = Detections.parse(detector_output)
        detections, invalid_count, preprocessor = self._preprocessor.preprocess(raw_detections)
        self._check_boxes(detections.boxes, invalid_count)
        class_resolver = self._class_resolver.add_frame(
            detections.classes, class_names or get_class_names(detector_output), lists_all_classes=bool(class_names)
        )

        camera_motion = CameraMotion()
        camera_state = None
        foreground_boxes = self._foreground_boxes
        if frame is not None:
            if detector_output is not None:
                foreground_boxes = detections.select_foreground_boxes(self._camera_config)
            camera_motion, camera_state = self._analyzer.estimate_camera_motion(
                self._camera_state, frame, foreground_boxes
            )

        has_features = features is not None and len(raw_detections) > 0
        embeddings = convert_to_embeddings(features, len(raw_detections), "`features`") if has_features else None
        source = EmbeddingSource(self._analyzer, frame, detections, embeddings, self._embedding_dimension)
        frame_input = FrameInput(
            time_step=timer.time_step,
            camera_motion=camera_motion.suppress_unreliable_cut(timer.time_step, self._camera_config),
            detections=None if detector_output is None else detections,
            embed=source if has_features or source.uses_embedder else None,
            embed_all=has_features,
            reid_classes=class_resolver.resolve_classes(source.uses_embedder and self._is_person_embedder),
        )
        tracks = self.tracker.update(frame_input)

        # The state is committed only now, when nothing can raise.
        self.skipped_count += invalid_count
        self._timer = timer
        self._preprocessor = preprocessor
        self._class_resolver = class_resolver
        self._has_seen_boxes |= len(detections) > 0
        self._camera_state = camera_state
        self._foreground_boxes = foreground_boxes
        self._embedding_dimension = source.dimension
        return tracks

    def _check_boxes(self, boxes: np.ndarray, invalid_count: int) -> None:
        """Reject a video whose first boxes are normalized, and warn of the first invalid boxes."""
        if not self._has_seen_boxes and len(boxes) and np.abs(boxes).max() <= MAX_NORMALIZED_COORDINATE:
            raise InputError(
                "the boxes lie within 0..1, but must be in pixels: multiply x by the frame's width and y by its height"
            )
        if invalid_count and not self.skipped_count:
            message = "skipping boxes that have no area or are not finite; they must be x1, y1, x2, y2"
            warnings.warn(message, InvalidBoxWarning, stacklevel=4)
