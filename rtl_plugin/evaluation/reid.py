"""Scoring an embedder on a re-identification dataset with the standard single-query protocol."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..core.errors import InputError
from ..io.crop_sets import read_crops
from ..io.reid_datasets import DISTRACTOR_PERSON_ID, PersonImage, has_cross_camera_identity, read_reid_dataset
from ..io.reid_images import EXAMPLE_FILE_NAME
from .compared_embedders import ComparedEmbedder
from .ranking import check_matches, rank_gallery

CMC_RANKS = (1, 5, 10, 20)
DECODE_BATCH_SIZE = 256


def read_test_images(directory: Path) -> tuple[list[PersonImage], list[PersonImage]]:
    """Return the query and gallery of a dataset. If it defines no queries, each gallery image is one (leave-one-out).

    Raises:
        InputError: `directory` is not a dataset of two or more people.
    """
    splits = read_reid_dataset(directory)
    if not splits.query and len(splits.gallery) < 2:
        raise InputError(
            f"{directory} contains neither MOTChallenge sequences with gt/gt.txt, nor one directory per person, nor "
            f"images named like {EXAMPLE_FILE_NAME}"
        )
    _, query, gallery = splits.build_items()
    if splits.query:
        check_matches(_stack_labels(query), _stack_labels(gallery))
    else:
        if not has_cross_camera_identity(gallery):  # With a camera id for each image, only the query itself is ignored.
            gallery = [image._replace(camera_id=index) for index, image in enumerate(gallery)]
        query = [image for image in gallery if image.person_id != DISTRACTOR_PERSON_ID]
    splits.warn_if_not_cross_camera()
    return query, gallery


def score_reid(
    query: Sequence[PersonImage], gallery: Sequence[PersonImage], compared_embedder: ComparedEmbedder
) -> dict[str, float]:
    """Embed each distinct image once and rank `gallery` for each image of `query`.

    Returns:
        "mAP" and "rank-N" for each of `CMC_RANKS` in percent, and "crops/s" without decoding.

    Raises:
        InputError: No query has a match from another camera, or an image cannot be decoded.
    """
    query_labels = _stack_labels(query)
    gallery_labels = _stack_labels(gallery)
    check_matches(query_labels, gallery_labels)
    gallery_paths = [image.path for image in gallery]
    paths = gallery_paths + sorted({image.path for image in query}.difference(gallery_paths))
    features, embedding_seconds = _embed_images(paths, compared_embedder)
    row_indices = {path: index for index, path in enumerate(paths)}
    query_features = features[[row_indices[image.path] for image in query]]
    scores = rank_gallery(
        query_features, features[: len(gallery)], query_labels, gallery_labels, compared_embedder.compute_distances
    )
    return {
        "mAP": 100 * scores.mean_average_precision,
        **{f"rank-{rank}": 100 * scores.compute_rank_accuracy(rank) for rank in CMC_RANKS},
        "crops/s": len(paths) / embedding_seconds,
    }


def _stack_labels(images: Sequence[PersonImage]) -> np.ndarray:
    return np.array([(image.person_id, image.camera_id) for image in images])


def _embed_images(paths: list[str], compared_embedder: ComparedEmbedder) -> tuple[np.ndarray, float]:
    """Return the (N, D) features of `paths`, and the time in seconds without decoding."""
    embedder = compared_embedder.embedder
    features = np.empty((len(paths), embedder.dimension), np.float32)
    embedding_seconds = 0.0
    for start in tqdm(range(0, len(paths), DECODE_BATCH_SIZE), compared_embedder.name, leave=False, disable=None):
        rows = slice(start, start + DECODE_BATCH_SIZE)
        crops = read_crops(paths[rows], embedder.info.size)
        start_time = time.perf_counter()
        features[rows] = embedder.embed_crops(crops)
        embedding_seconds += time.perf_counter() - start_time
    return features, embedding_seconds
