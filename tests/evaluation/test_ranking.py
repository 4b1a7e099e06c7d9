import tracemalloc

import numpy as np
import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.evaluation import ranking
from rtl_plugin.evaluation.ranking import rank_distance_matrix, rank_gallery


def generate_split(image_count, person_count, seed):
    generator = np.random.default_rng(seed)
    labels = np.column_stack([generator.integers(0, person_count, image_count), generator.integers(0, 3, image_count)])
    centers = np.random.default_rng(0).normal(size=(20, 8))
    return centers[labels[:, 0]] + generator.normal(size=(image_count, 8)), labels


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_chunked_scores_equal_torchreid(metric, monkeypatch):
    import torch

    from rtl_plugin.models.torchreid_imports import metrics

    monkeypatch.setattr(ranking, "MAX_CHUNK_DISTANCE_COUNT", 700)
    monkeypatch.setattr(ranking, "GALLERY_BLOCK_SIZE", 33)
    query, query_labels = generate_split(40, person_count=15, seed=1)  # Three people have no gallery image.
    gallery, gallery_labels = generate_split(100, person_count=12, seed=2)
    distances = metrics.compute_distance_matrix(torch.from_numpy(query), torch.from_numpy(gallery), metric).numpy()
    expected_cmc, expected_map = metrics.evaluate_rank(
        distances, query_labels[:, 0], gallery_labels[:, 0], query_labels[:, 1], gallery_labels[:, 1], max_rank=20
    )
    scores = rank_gallery(query, gallery, query_labels, gallery_labels, metric)
    assert scores.query_count < 40
    assert scores.mean_average_precision == pytest.approx(expected_map)
    assert scores.compute_cmc(20) == pytest.approx(expected_cmc)


def test_ties_rank_in_gallery_order_and_cmc_extends_beyond_gallery():
    gallery_labels = np.array([[1, 0], [2, 1], [1, 1], [2, 1]])
    scores = rank_distance_matrix(np.zeros((1, 4)), np.array([[1, 0]]), gallery_labels)
    assert scores.mean_average_precision == 0.5
    assert scores.compute_cmc(5).tolist() == [0, 1, 1, 1, 1]


def test_memory_is_bounded_by_chunk_size(monkeypatch):
    monkeypatch.setattr(ranking, "MAX_CHUNK_DISTANCE_COUNT", 10_000)
    query, query_labels = generate_split(300, person_count=20, seed=1)
    gallery, gallery_labels = generate_split(2000, person_count=20, seed=2)
    rank_gallery(query[:1], gallery, query_labels[:1], gallery_labels)  # Triggers the lazy imports.
    tracemalloc.start()
    try:
        rank_gallery(query, gallery, query_labels, gallery_labels)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < len(query) * len(gallery) * query.itemsize / 4


@pytest.mark.parametrize(("metric", "message"), [("cosine", "another camera"), ("cosin", "did you mean 'cosine'")])
def test_unscorable_input_is_rejected(metric, message):
    labels = np.array([[1, 0]])
    with pytest.raises(InputError, match=message):
        rank_gallery(np.ones((1, 2)), np.ones((1, 2)), labels, labels, metric)
