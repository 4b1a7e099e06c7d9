"""The gain of each stage, and RTL against fine-tuning with 10%, 30% and 100% of the people, on ResNet-18.

    python experiments/stages.py MOT17/train SECOND_HALVES --out runs/stages

Prints the mean and standard deviation of the mAP over three seeds, and writes `stages.png` to the output directory.
"""

import math
import shutil
from collections import defaultdict
from itertools import accumulate, product
from pathlib import Path

import numpy as np
from common import (
    create_fine_tuning_config,
    create_parser,
    create_retrieval_config,
    format_markdown_table,
    format_mean_and_deviation,
    prepare_data_root,
    train_or_resume,
)
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rtl_plugin.evaluation.compared_embedders import load_compared_embedder
from rtl_plugin.evaluation.comparison import compare_embedders
from rtl_plugin.io.crop_sets import CROP_SET_DIRECTORY_NAME
from rtl_plugin.io.sequences import find_sequences
from rtl_plugin.training.config import load_config
from rtl_plugin.training.config_schema import TrainingConfig

PERCENTAGES = (10, 30, 100)  # Of the training people.
SEEDS = (1, 2, 3)
STAGE_NAMES = ("stage 1", "stage 2", "stage 3", "stage 4")
METHOD_NAMES = (*STAGE_NAMES, "fine-tuning")


def create_data_subset(data_root: Path, percentage: int, seed: int, subset_root: Path) -> Path:
    """Return a data root with a random `percentage` of the training people: `subset_root`, or `data_root` for all."""
    identities = sorted(path.name for path in (data_root / CROP_SET_DIRECTORY_NAME / "train").iterdir())
    excluded = set(np.random.default_rng(seed).permutation(identities)[round(len(identities) * percentage / 100) :])
    if not excluded:
        return data_root
    shutil.copytree(data_root, subset_root, ignore=lambda _, names: excluded.intersection(names), dirs_exist_ok=True)
    return subset_root


def train_methods(config: TrainingConfig, data_root: Path, run_directory: Path) -> dict[str, Path]:
    """Train RTL and its baseline, and return the checkpoint for each of `METHOD_NAMES`."""
    last_checkpoint = train_or_resume(config, data_root, run_directory / "rtl")
    checkpoints = {
        stage_name: last_checkpoint.with_name(f"model.pth.tar-{end_epoch}")
        for stage_name, end_epoch in zip(STAGE_NAMES, accumulate(config.rtl.epochs), strict=True)
    }
    baseline = create_fine_tuning_config(config, config.rtl.lr[3])
    return checkpoints | {"fine-tuning": train_or_resume(baseline, data_root, run_directory / "plain")}


def plot_series(axes: Axes, label: str, scores_by_tick: dict[str, list[float]]) -> None:
    """Draw the mean and standard deviation over seeds at each x tick."""
    scores = np.array(list(scores_by_tick.values()))
    axes.errorbar(list(scores_by_tick), scores.mean(1), scores.std(1, ddof=1), marker="o", capsize=3, label=label)
    axes.legend(frameon=False)


def plot_scores(scores: dict[tuple[int, str], list[float]], path: Path) -> None:
    """Plot `scores[percentage, method name]`, the mAP of each seed, by stage and by percentage."""
    figure = Figure((9, 3.4), layout="constrained")
    stage_axes, percentage_axes = figure.subplots(1, 2, sharey=True)
    for percentage in PERCENTAGES:
        plot_series(stage_axes, f"{percentage}% of people", {name: scores[percentage, name] for name in STAGE_NAMES})
    for name in METHOD_NAMES[2:]:
        plot_series(percentage_axes, name, {f"{percentage}%": scores[percentage, name] for percentage in PERCENTAGES})
    stage_axes.set(ylabel="mAP on unseen people", title="What each stage adds")
    percentage_axes.set(xlabel="people trained on", title="RTL against plain fine-tuning")
    figure.savefig(path, dpi=100)


def main() -> None:
    args = create_parser(__doc__, "rtl_resnet18").parse_args()
    config = load_config(args.config, args.set)
    config.train.save_freq = math.gcd(*config.rtl.epochs)  # Saves a checkpoint at the end of each stage.
    data_root = prepare_data_root(args)
    checkpoints = {}
    for percentage, seed in product(PERCENTAGES, SEEDS):
        config.train.seed = seed
        run_directory = args.out / f"{percentage}-percent-seed-{seed}"
        subset_root = create_data_subset(data_root, percentage, seed, run_directory / "data")
        for method_name, path in train_methods(config, subset_root, run_directory).items():
            checkpoints[percentage, method_name, seed] = path

    embedders = [load_compared_embedder(str(path), device=args.device) for path in checkpoints.values()]
    input_size = (config.data.height, config.data.width)
    embedders.append(load_compared_embedder("rtl_resnet18", size=input_size, device=args.device))
    sequences = find_sequences(args.test, require_labels=True)
    results = compare_embedders(sequences, embedders, create_retrieval_config(exclude_initial_people=True))
    *trained_maps, untrained_map = (result.compute_metrics()["mAP"] for result in results)

    scores = defaultdict(list)
    for (percentage, method_name, _), trained_map in zip(checkpoints, trained_maps, strict=True):
        scores[percentage, method_name].append(trained_map)
    rows = [
        {"People": f"{percentage}%"}
        | {name: format_mean_and_deviation(scores[percentage, name]) for name in METHOD_NAMES}
        for percentage in PERCENTAGES
    ]
    print(format_markdown_table(rows))
    print(f"ImageNet features, untrained: {untrained_map:.1f}")
    plot_scores(scores, args.out / "stages.png")


if __name__ == "__main__":
    main()
