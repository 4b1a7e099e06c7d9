"""Compare embedders on labeled MOT sequences, or on a re-identification dataset.

  rtl compare MOT15/train bundled lbp hog deep random my-model.onnx
  rtl compare market1501 bundled my-model.onnx --root reid-data

Columns for sequences:
score        the Siamese paper's accumulative contrastive score: the mean distance, 0 to 1, between different
             people in consecutive frames. Random vectors score 0.71, so read it with the other columns
same person  the mean distance between one person's crops in consecutive frames
AUC, rank-1, mAP   retrieval within one video, among images at least --gap seconds from the query
crops/s      throughput with cropping, without decoding

Columns for a re-identification dataset: the standard single-query mAP and CMC.
"""

import argparse
import json
import logging
from collections.abc import Mapping
from pathlib import Path

from ..core.errors import InputError, import_optional
from ..core.output_files import check_output_path
from ..evaluation.compared_embedders import ComparedEmbedder, load_compared_embedder
from ..evaluation.comparison import ComparisonConfig, compare_embedders
from ..evaluation.comparison_output import format_metrics_table, plot_distances
from ..evaluation.reid import read_test_images, score_reid
from ..io.sequences import find_sequence_directories, find_sequences

logger = logging.getLogger(__name__)

DEFAULT_PLOT_PATH = Path("distances.png")
DEFAULT_DATA_ROOT = Path("reid-data")
_CONFIG_FIELDS_BY_FLAG = {
    "fps": "fps",
    "gap": "min_gap_seconds",
    "queries": "max_query_count",
    "newcomers": "exclude_initial_people",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `rtl compare` to `parser`."""
    defaults = ComparisonConfig()
    parser.add_argument(
        "dataset", help="labeled sequences, a directory of person images, or a torchreid dataset such as market1501"
    )
    parser.add_argument(
        "embedders", nargs="+", metavar="embedder", help="bundled, a model file, lbp, hog, deep, deep:MODEL or random"
    )
    parser.add_argument("--root", type=Path, help=f"the data root of a named dataset (default: {DEFAULT_DATA_ROOT})")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N (default: cpu)")
    group = parser.add_argument_group("for sequences")
    group.add_argument("--plot", type=Path, help=f"a .png, .svg or .pdf file (default: {DEFAULT_PLOT_PATH})")
    group.add_argument("--fps", type=float, help=f"frames sampled per second; 0 for all (default: {defaults.fps})")
    group.add_argument(
        "--gap", type=float, help=f"minimum seconds between query and gallery (default: {defaults.min_gap_seconds})"
    )
    group.add_argument(
        "--queries", type=int, help=f"maximum queries per sequence (default: {defaults.max_query_count})"
    )
    group.add_argument("--newcomers", action="store_true", default=None, help="query only people absent from frame 1")


def run_command(args: argparse.Namespace) -> None:
    """Print the metrics of each embedder, and plot the distances if the dataset consists of sequences."""
    directory = Path(args.dataset)
    is_dataset_name = args.root is not None or (args.dataset.isidentifier() and not directory.is_dir())
    if not is_dataset_name and (not directory.is_dir() or find_sequence_directories(directory)):
        _compare_on_sequences(args)
    else:
        _compare_on_reid_dataset(args, is_dataset_name)


def _compare_on_sequences(args: argparse.Namespace) -> None:
    values = {field: getattr(args, flag) for flag, field in _CONFIG_FIELDS_BY_FLAG.items()}
    config = ComparisonConfig(**{field: value for field, value in values.items() if value is not None})
    if not (config.fps >= 0 and config.min_gap_seconds >= 0 and config.max_query_count >= 1):
        raise InputError("--fps and --gap must be 0 or more, and --queries 1 or more")
    plot_path = args.plot or DEFAULT_PLOT_PATH
    if plot_path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot must end in .png, .svg or .pdf, not {plot_path.name!r}")
    check_output_path(plot_path, "compare", "--plot")
    import_optional("matplotlib", "compare")
    results = compare_embedders(find_sequences(args.dataset, require_labels=True), _load_embedders(args), config)
    _print_metrics({result.name: result.compute_metrics() for result in results}, args.json)
    plot_distances(results, plot_path)
    if not args.json:
        print(f"Distances are plotted in {plot_path}")


def _compare_on_reid_dataset(args: argparse.Namespace, is_dataset_name: bool) -> None:
    if is_dataset_name:
        from ..training.datasets import load_test_images  # Imports torch, which a directory does not need.

        query, gallery = load_test_images(args.dataset, args.root or DEFAULT_DATA_ROOT)
    else:
        query, gallery = read_test_images(Path(args.dataset))
    for flag in ("plot", *_CONFIG_FIELDS_BY_FLAG):
        if getattr(args, flag) is not None:
            raise InputError(f"--{flag} is for sequences, and {args.dataset} is a re-identification dataset")
    person_count = len({image.person_id for image in query})
    logger.info("%d queries of %d people, in a gallery of %d images", len(query), person_count, len(gallery))
    _print_metrics(
        {embedder.name: score_reid(query, gallery, embedder) for embedder in _load_embedders(args)}, args.json
    )


def _load_embedders(args: argparse.Namespace) -> list[ComparedEmbedder]:
    return [load_compared_embedder(name, device=args.device) for name in args.embedders]


def _print_metrics(metrics: Mapping[str, Mapping[str, float | None]], as_json: bool) -> None:
    print(json.dumps(metrics, indent=2) if as_json else format_metrics_table(metrics))
