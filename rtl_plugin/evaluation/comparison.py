"""Comparing embedders on labeled sequences: the Siamese paper's contrastive score, and retrieval within each video."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.stats import mannwhitneyu
from tqdm import tqdm

from ..core.boxes import compute_heights
from ..core.errors import InputError
from ..io.mot import Labels
from ..io.sequences import MotSequence, deduplicate_videos
from .compared_embedders import ComparedEmbedder
from .ranking import DistanceFunction, RankingScores, rank_matches

MIN_BOX_HEIGHT = 40  # Pixels.
MIN_VISIBILITY = 0.4


@dataclass(frozen=True)
class ComparisonConfig:
    """The sampling protocol of a comparison.

    Attributes:
        fps: Frames sampled per second, or 0 for all frames.
        min_gap_seconds: The minimum time between a query and its gallery images.
        max_query_count: The maximum number of queries in each sequence.
        exclude_initial_people: Take no queries from the people who are present in frame 1.
        score_consecutive_frames: Also embed the frame after each sampled one, which the contrastive score needs.
    """

    fps: float = 2.5
    min_gap_seconds: float = 2.0
    max_query_count: int = 300
    exclude_initial_people: bool = False
    score_consecutive_frames: bool = True


@dataclass
class EmbedderMeasurements:
    """The measurements of one embedder, accumulated over sequences. Positive pairs show one person.

    Attributes:
        name: The name of the embedder.
        consecutive_positive_means: The mean positive distance of each pair of consecutive frames.
        consecutive_negative_means: The mean negative distance of each pair of consecutive frames.
        positive_distances: The positive query-to-gallery distances of each sequence.
        negative_distances: The negative query-to-gallery distances of each sequence.
        rankings: The retrieval scores of each sequence.
        crop_count: The number of embedded crops.
        embedding_seconds: The time for cropping and embedding, without decoding.
    """

    name: str
    consecutive_positive_means: list[float] = field(default_factory=list)
    consecutive_negative_means: list[float] = field(default_factory=list)
    positive_distances: list[np.ndarray] = field(default_factory=list)
    negative_distances: list[np.ndarray] = field(default_factory=list)
    rankings: list[RankingScores] = field(default_factory=list)
    crop_count: int = 0
    embedding_seconds: float = 0.0

    def compute_metrics(self) -> dict[str, float | None]:
        """Return the columns of `rtl compare`. AUC, rank-1 and mAP are in percent; a metric without pairs is None."""
        ranking = RankingScores.concatenate(self.rankings)
        return {
            "score": _compute_mean(self.consecutive_negative_means),
            "same person": _compute_mean(self.consecutive_positive_means),
            "AUC": _compute_auc(np.concatenate(self.positive_distances), np.concatenate(self.negative_distances)),
            "rank-1": 100 * ranking.compute_rank_accuracy(1) if ranking.query_count else None,
            "mAP": 100 * ranking.mean_average_precision if ranking.query_count else None,
            "crops/s": self.crop_count / self.embedding_seconds,
        }


@dataclass(frozen=True)
class _SequenceSample:
    """The boxes of one sequence that are embedded. The indices are rows of `labels`."""

    labels: Labels
    query_indices: np.ndarray
    gallery_indices: np.ndarray
    paired_frame_numbers: np.ndarray  # Sampled frames with as many people as the next frame, and at least two.
    min_gap_frames: float


def compare_embedders(
    sequences: Iterable[MotSequence], embedders: Sequence[ComparedEmbedder], config: ComparisonConfig | None = None
) -> list[EmbedderMeasurements]:
    """Measure each embedder on the same crops. People are compared only within one video.

    Returns:
        The measurements, in the order of `embedders`.

    Raises:
        InputError: No sampled box meets `MIN_BOX_HEIGHT` and `MIN_VISIBILITY`.
    """
    results = [EmbedderMeasurements(embedder.name) for embedder in embedders]
    for sequence in deduplicate_videos(sequences):
        sample = _sample_sequence(sequence, config or ComparisonConfig())
        if not len(sample.labels):
            continue
        features_by_embedder = _embed_boxes(sequence, sample.labels, embedders, results)
        for embedder, features, result in zip(embedders, features_by_embedder, results, strict=True):
            _measure_consecutive_frames(sample, features, embedder.compute_distances, result)
            _measure_retrieval(sample, features, embedder.compute_distances, result)
    if not results[0].crop_count:
        raise InputError(f"no labeled person is {MIN_BOX_HEIGHT} pixels tall and {MIN_VISIBILITY:.0%} visible")
    return results


def _sample_sequence(sequence: MotSequence, config: ComparisonConfig) -> _SequenceSample:
    labels = sequence.read_labels().select_pedestrians()
    excluded_ids = labels.ids[labels.frames == 1] if config.exclude_initial_people else []
    labels = labels[(labels.visibility >= MIN_VISIBILITY) & (compute_heights(labels.boxes) >= MIN_BOX_HEIGHT)]

    frame_stride = max(round(sequence.fps / config.fps), 1) if config.fps else 1
    sampled_frames = np.unique(labels.frames[labels.frames % frame_stride == 0])
    person_counts = np.bincount(labels.frames, minlength=labels.frames.max(initial=0) + 2)
    is_paired = (person_counts[sampled_frames] == person_counts[sampled_frames + 1]) & (
        person_counts[sampled_frames] > 1
    )
    paired_frames = sampled_frames[is_paired & config.score_consecutive_frames]
    labels = labels[np.isin(labels.frames, np.union1d(sampled_frames, paired_frames + 1))]

    is_gallery = np.isin(labels.frames, sampled_frames)
    query_indices = np.flatnonzero(is_gallery & ~np.isin(labels.ids, excluded_ids))
    query_stride = max(math.ceil(len(query_indices) / config.max_query_count), 1)
    min_gap_frames = max(config.min_gap_seconds * sequence.fps, 1)
    return _SequenceSample(
        labels, query_indices[::query_stride], np.flatnonzero(is_gallery), paired_frames, min_gap_frames
    )


def _embed_boxes(
    sequence: MotSequence, labels: Labels, embedders: Sequence[ComparedEmbedder], results: list[EmbedderMeasurements]
) -> list[np.ndarray]:
    """Return each embedder's features of all rows of `labels`, and add its time and crop count to `results`."""
    feature_parts: list[list[np.ndarray]] = [[] for _ in embedders]
    for frame_number in tqdm(np.unique(labels.frames).tolist(), sequence.name, unit="frame", leave=False, disable=None):
        frame = sequence.read_image(frame_number)
        boxes = labels.boxes[labels.frames == frame_number]
        for compared_embedder, result, parts in zip(embedders, results, feature_parts, strict=True):
            start_time = time.perf_counter()
            parts.append(compared_embedder.embedder(frame, boxes))
            result.embedding_seconds += time.perf_counter() - start_time
            result.crop_count += len(boxes)
    return [np.concatenate(parts) for parts in feature_parts]


def _measure_consecutive_frames(
    sample: _SequenceSample, features: np.ndarray, compute_distances: DistanceFunction, result: EmbedderMeasurements
) -> None:
    """Add the terms of the accumulative contrastive score: each person against every other one in the next frame."""
    labels = sample.labels
    for frame_number in sample.paired_frame_numbers:
        is_current = labels.frames == frame_number
        is_next = labels.frames == frame_number + 1
        distances = compute_distances(features[is_current], features[is_next])
        is_match = labels.ids[is_current, None] == labels.ids[is_next]
        result.consecutive_negative_means.append(distances[~is_match].mean())
        if is_match.any():
            result.consecutive_positive_means.append(distances[is_match].mean())


def _measure_retrieval(
    sample: _SequenceSample, features: np.ndarray, compute_distances: DistanceFunction, result: EmbedderMeasurements
) -> None:
    labels = sample.labels
    distances = compute_distances(features[sample.query_indices], features[sample.gallery_indices])
    is_match = labels.ids[sample.query_indices, None] == labels.ids[sample.gallery_indices]
    frame_gaps = abs(labels.frames[sample.query_indices, None] - labels.frames[sample.gallery_indices])
    is_valid = frame_gaps >= sample.min_gap_frames
    result.rankings.append(rank_matches(distances, is_match, is_valid))
    result.positive_distances.append(distances[is_match & is_valid])
    result.negative_distances.append(distances[~is_match & is_valid])


def _compute_auc(positive_distances: np.ndarray, negative_distances: np.ndarray) -> float | None:
    pair_count = len(positive_distances) * len(negative_distances)
    if not pair_count:
        return None
    return float(100 * mannwhitneyu(negative_distances, positive_distances, method="asymptotic").statistic / pair_count)


def _compute_mean(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None
