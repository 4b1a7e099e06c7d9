"""Evaluation of a model on query and gallery loaders, with the ranking code of `rtl compare`."""

import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader

from ..core.output_files import check_output_path, record_output
from ..evaluation.ranking import rank_distance_matrix, rank_gallery
from ..models import torchreid_imports
from .run_directory import COMMAND_NAME, SAVE_DIRECTORY_OPTION, append_score_log, check_visrank_directories
from .splits import VALIDATION_NAME

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvaluationOptions:
    """The evaluation keywords of torchreid's `Engine.run`, with their defaults.

    `rerank`, `use_metric_cuhk03` and `visrank` need the complete distance matrix. Without them, it is ranked in chunks.
    """

    dist_metric: str = "euclidean"
    normalize_feature: bool = False
    ranks: Sequence[int] = (1, 5, 10, 20)
    rerank: bool = False
    use_metric_cuhk03: bool = False
    visrank: bool = False
    visrank_topk: int = 10


class _SplitFeatures(NamedTuple):
    features: Tensor  # (N, D)
    labels: np.ndarray  # (N, 2) person id and camera id


def evaluate_datasets(
    datamanager: Any,
    loaders_by_dataset: Mapping[str, Mapping[str, DataLoader]],
    compute_features: Callable[[Tensor], Tensor],
    options: EvaluationOptions,
    save_directory: str | Path,
    title: str,
) -> dict[str, dict[str, float]]:
    """Evaluate each dataset, log its scores, and print them in torchreid's format.

    Args:
        datamanager: The torchreid data manager of the datasets.
        loaders_by_dataset: The "query" and "gallery" loaders of each dataset name.
        compute_features: Returns the (N, D) float32 CPU features of (N, 3, H, W) images.
        options: The distance metric and the protocol.
        save_directory: Receives the score log, unless it is empty, and the images of `options.visrank`.
        title: The first line of the printed report.

    Returns:
        The "mAP" and "rank1" of each dataset, as fractions.

    Raises:
        InputError: `options.visrank` would replace a directory that the overwrite rule protects.
    """
    visrank_directories = check_visrank_directories(Path(save_directory), loaders_by_dataset if options.visrank else ())
    scores_by_dataset = {}
    report_lines = [title]
    for name, loaders in loaders_by_dataset.items():
        query = _extract_features(loaders["query"], compute_features, options.normalize_feature)
        gallery = _extract_features(loaders["gallery"], compute_features, options.normalize_feature)
        distances = None
        if name != VALIDATION_NAME and (options.rerank or options.use_metric_cuhk03 or options.visrank):
            distances = _compute_distance_matrix(query.features, gallery.features, options)
        mean_ap, accuracy_by_rank = _compute_scores(query, gallery, distances, options)
        if options.visrank:
            _write_ranked_images(datamanager, name, distances, visrank_directories[name], options.visrank_topk)

        scores_by_dataset[name] = {"mAP": mean_ap, "rank1": accuracy_by_rank[1]}
        rank_text = ", ".join(f"rank-{rank} {accuracy:.1%}" for rank, accuracy in accuracy_by_rank.items())
        summary = f"{name}: mAP {mean_ap:.1%}, {rank_text}"
        logger.info("%s", summary)
        if name == VALIDATION_NAME:
            report_lines.append(summary)  # In a format that `parse_test_res.py` does not take for a test score.
        else:
            domain = "source" if name in datamanager.sources else "target"
            report_lines += [f"##### Evaluating {name} ({domain}) #####", f"mAP: {mean_ap:.1%}", "CMC curve"]
            report_lines += [f"Rank-{rank:<3}: {accuracy:.1%}" for rank, accuracy in accuracy_by_rank.items()]
    report = "\n".join(report_lines)
    print(report)  # torchreid's scripts copy standard output to their own log file.
    if save_directory:
        append_score_log(Path(save_directory), f"{report}\n\n")
    return scores_by_dataset


@torch.no_grad()
def _extract_features(
    loader: DataLoader, compute_features: Callable[[Tensor], Tensor], normalize: bool
) -> _SplitFeatures:
    features = []
    labels = []
    for batch in loader:
        batch_features = compute_features(batch["img"])
        features.append(F.normalize(batch_features) if normalize else batch_features)
        labels.append(np.column_stack([batch["pid"], batch["camid"]]))
    return _SplitFeatures(torch.cat(features), np.concatenate(labels))


def _compute_distance_matrix(query: Tensor, gallery: Tensor, options: EvaluationOptions) -> np.ndarray:
    def compute_distances(rows: Tensor, columns: Tensor) -> np.ndarray:
        return torchreid_imports.metrics.compute_distance_matrix(rows, columns, options.dist_metric).numpy()

    distances = compute_distances(query, gallery)
    if not options.rerank:
        return distances
    return torchreid_imports.utils.re_ranking(
        distances, compute_distances(query, query), compute_distances(gallery, gallery)
    )


def _compute_scores(
    query: _SplitFeatures, gallery: _SplitFeatures, distances: np.ndarray | None, options: EvaluationOptions
) -> tuple[float, dict[int, float]]:
    """Return the mAP, and the CMC accuracy at rank 1 and at `options.ranks`."""
    ranks = (1, *options.ranks)
    if distances is None:
        scores = rank_gallery(
            query.features.numpy(), gallery.features.numpy(), query.labels, gallery.labels, options.dist_metric
        )
    elif options.use_metric_cuhk03:
        person_ids, camera_ids = zip(query.labels.T, gallery.labels.T, strict=True)
        cmc, mean_ap = torchreid_imports.metrics.evaluate_rank(
            distances, *person_ids, *camera_ids, use_metric_cuhk03=True
        )
        return float(mean_ap), {rank: float(cmc[min(rank, len(cmc)) - 1]) for rank in ranks}
    else:
        scores = rank_distance_matrix(distances, query.labels, gallery.labels)
    return float(scores.mean_average_precision), {rank: float(scores.compute_rank_accuracy(rank)) for rank in ranks}


def _write_ranked_images(datamanager: Any, dataset_name: str, distances: Any, directory: Path, top_count: int) -> None:
    check_output_path(directory, COMMAND_NAME, SAVE_DIRECTORY_OPTION)  # Again, because the evaluation can take hours.
    if directory.exists():
        shutil.rmtree(directory)
    items = datamanager.fetch_test_loaders(dataset_name)
    try:
        torchreid_imports.utils.visualize_ranked_results(
            distances, items, "image", datamanager.width, datamanager.height, str(directory), top_count
        )
    finally:
        if directory.exists():  # A partial directory is also an output that the next run may replace.
            record_output(directory, COMMAND_NAME)
