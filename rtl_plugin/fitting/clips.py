"""Labeled sequences with their pixels reduced to camera motion and embeddings, for fast replay."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..core.boxes import compute_sizes
from ..core.detections import Detections
from ..core.errors import InputError, format_suggestion
from ..core.tracks import TrackTable
from ..frame_analyzer import BoxEmbedder, FrameAnalyzer, LazyFrame
from ..io.mot import find_frame_rows
from ..io.sequences import MotSequence, find_sequences
from ..tracking.camera_motion import CameraMotion, estimate_camera_motion
from ..tracking.preprocessing import CalibratedDetections, DetectionPreprocessor, LowScoreFilter
from ..tracking.settings import TrackSettings

# The MOTChallenge classes that a person detector should find: pedestrians, and the distractors that scoring ignores.
MOT_PERSON_CLASS_IDS = (1, 2, 7, 8, 12)
MAX_CLIP_FRAME_COUNT = 1500  # A longer sequence is split into several clips.


@dataclass(frozen=True)
class Clip:
    """Ground truth and tracker inputs of consecutive frames. Object indices start at 1; index 0 means no object.

    Attributes:
        camera_motions: The camera motion of each frame.
        true_boxes: (frames, 1 + objects, 4) boxes, NaN where an object is absent.
        is_scored: (1 + objects,) mask of the objects that count in an evaluation.
        class_ids: (1 + objects,) classes, from 0.
        detections: The detections of each frame, or None if they must be simulated.
        embeddings: For each frame, one row per detection, or None if they must be simulated.
    """

    name: str
    fps: float
    camera_motions: list[CameraMotion]
    true_boxes: np.ndarray
    is_scored: np.ndarray
    class_ids: np.ndarray
    detections: list[CalibratedDetections] | None = None
    embeddings: list[np.ndarray] | None = None


def read_datasets(
    datasets: Collection[tuple[str | Path, BoxEmbedder | None]], excluded_prefixes: tuple[str, ...] = ()
) -> list[list[Clip]]:
    """Return the clips of each dataset that has any.

    Args:
        datasets: The path of each dataset, with the embedder for its crops or None. A repeated one is read once.
        excluded_prefixes: Sequences whose names start with one of these are skipped.

    Raises:
        InputError: A prefix matches no sequence, no sequence remains, or one has no labels. No frame is decoded first.
    """
    sequences_by_dataset = {dataset: find_sequences(dataset[0], require_labels=True) for dataset in datasets}
    names = [sequence.name for sequences in sequences_by_dataset.values() for sequence in sequences]
    for prefix in excluded_prefixes:
        if not any(name.startswith(prefix) for name in names):
            raise InputError(
                f"no sequence to leave out starts with {prefix!r}: {format_suggestion(prefix, set(names))}"
            )
    if names and all(name.startswith(excluded_prefixes) for name in names):
        raise InputError("every sequence is left out")
    readers_by_dataset = {
        dataset: [_ClipReader(sequence) for sequence in sequences if not sequence.name.startswith(excluded_prefixes)]
        for dataset, sequences in sequences_by_dataset.items()
    }
    clips_by_dataset = {}
    for (path, embedder), readers in readers_by_dataset.items():
        progress = tqdm(readers, f"reading {Path(path).name}", unit="sequence", disable=None)
        clips_by_dataset[path, embedder] = [clip for reader in progress for clip in reader.read_clips(embedder)]
    return [clips_by_dataset[dataset] for dataset in datasets if clips_by_dataset[dataset]]


class _ClipReader:
    """Reads the clips of a labeled sequence. Its images and detections are optional."""

    def __init__(self, sequence: MotSequence) -> None:
        labels = sequence.read_labels()
        self._scored_ids = labels.select_scored().ids
        if not len(self._scored_ids):
            raise InputError(f"{sequence.folder} has no labeled objects to fit to")
        self._sequence = sequence
        self._has_custom_classes = labels.has_custom_classes
        self._labels = labels if labels.has_custom_classes else labels[np.isin(labels.classes, MOT_PERSON_CLASS_IDS)]
        self._detections = sequence.read_detections() if sequence.detections_path else TrackTable.empty()
        self._frame_count = sequence.frame_count or max(labels.frames.max(), self._detections.frames.max(initial=0))

    def read_clips(self, embedder: BoxEmbedder | None) -> list[Clip]:
        clip_count = -(-self._frame_count // MAX_CLIP_FRAME_COUNT)
        frame_ranges = np.array_split(np.arange(1, self._frame_count + 1), clip_count)
        return [self._read_clip(frame_numbers, embedder) for frame_numbers in frame_ranges]

    def _read_clip(self, frame_numbers: np.ndarray, embedder: BoxEmbedder | None) -> Clip:
        sequence = self._sequence
        settings = TrackSettings()
        has_detections = len(self._detections) > 0
        true_boxes, is_scored, class_ids = self._read_ground_truth(frame_numbers)
        preprocessor = DetectionPreprocessor(settings)
        low_score_filter = LowScoreFilter(settings.config.detection)
        reference_frame = None
        camera_motions = []
        detections_by_frame = []
        embeddings_by_frame = []
        for frame_number, frame_true_boxes in zip(frame_numbers.tolist(), true_boxes, strict=True):
            rows = self._detections[find_frame_rows(self._detections.frames, frame_number)]
            raw_detections = Detections.parse(Detections(rows.boxes, rows.scores, rows.classes))
            detections, _, preprocessor = preprocessor.preprocess(raw_detections)
            detections, low_score_filter = low_score_filter.filter_detections(detections)
            camera_motion = CameraMotion()
            embeddings = None
            if frame_number in sequence.image_paths:
                image = sequence.read_image(frame_number)
                if has_detections:
                    foreground_boxes = detections.select_foreground_boxes(settings.config.camera)
                else:
                    foreground_boxes = frame_true_boxes[np.isfinite(frame_true_boxes).all(1)]
                camera_motion, reference_frame = estimate_camera_motion(reference_frame, image, foreground_boxes)
                if embedder and len(detections):
                    embeddings = FrameAnalyzer(embedder).embed_boxes(LazyFrame(frame_number, image), detections.boxes)
            camera_motions.append(camera_motion)
            detections_by_frame.append(replace(detections, input_rows=np.arange(len(detections))))
            embeddings_by_frame.append(np.empty((0, 0)) if embeddings is None else embeddings.astype(np.float16))
        return Clip(
            name=sequence.name,
            fps=sequence.fps,
            camera_motions=camera_motions,
            true_boxes=true_boxes,
            is_scored=is_scored,
            class_ids=class_ids,
            detections=detections_by_frame if has_detections else None,
            embeddings=embeddings_by_frame if any(map(len, embeddings_by_frame)) else None,
        )

    def _read_ground_truth(self, frame_numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `true_boxes`, `is_scored` and `class_ids` of the clip with `frame_numbers`."""
        labels = self._labels
        is_in_clip = (labels.frames >= frame_numbers[0]) & (labels.frames <= frame_numbers[-1])
        labels = labels[is_in_clip & (compute_sizes(labels.boxes) > 0).all(1)]
        ids, first_rows, object_indices = np.unique(labels.ids, return_index=True, return_inverse=True)
        true_boxes = np.full((len(frame_numbers), 1 + len(ids), 4), np.nan, np.float32)
        true_boxes[labels.frames - frame_numbers[0], object_indices + 1] = labels.boxes
        class_ids = np.unique(labels.classes[first_rows] * self._has_custom_classes, return_inverse=True)[1]
        return true_boxes, np.r_[True, np.isin(ids, self._scored_ids)], np.r_[0, class_ids]
