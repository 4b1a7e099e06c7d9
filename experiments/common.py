"""What the experiments share: command-line arguments, resumable training runs, and Markdown tables."""

import argparse
import logging
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from rtl_plugin.evaluation.comparison import ComparisonConfig
from rtl_plugin.io.crop_sets import CROP_SET_DIRECTORY_NAME
from rtl_plugin.io.sequences import find_sequences
from rtl_plugin.training.checkpoints import LAST_CHECKPOINT_NAME
from rtl_plugin.training.config_schema import TrainingConfig
from rtl_plugin.training.crop_set_writer import CropSetConfig, create_crop_set
from rtl_plugin.training.runner import run_training


def create_parser(description: str | None, default_config: str) -> argparse.ArgumentParser:
    """Return the parser of an experiment that trains `default_config` on MOT17, and enable the training log."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", type=Path, help="MOT17/train; training uses the first half of each video")
    parser.add_argument("test", type=Path, help="labeled sequences that are not used for training")
    parser.add_argument("--out", type=Path, required=True, help="a rerun with the same directory resumes")
    parser.add_argument("--config", default=default_config, help="default: %(default)s")
    parser.add_argument("--set", nargs=2, action="extend", default=[], metavar=("KEY", "VALUE"), help="override a key")
    parser.add_argument("--crop-fps", type=float, default=CropSetConfig().fps, help="--fps of rtl crops")
    parser.add_argument("--device", default="cpu", help="for embedding; training uses a GPU if one is available")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rtl_plugin").setLevel(logging.INFO)
    return parser


def prepare_data_root(args: argparse.Namespace) -> Path:
    """Return the data root under `args.out`, and create its crop set from `args.train` if it is absent."""
    data_root = args.out / "data"
    if not (data_root / CROP_SET_DIRECTORY_NAME).exists():
        sequences = find_sequences(args.train, require_labels=True)
        create_crop_set(sequences, data_root, CropSetConfig(half=True, fps=args.crop_fps))
    return data_root


def train_or_resume(config: TrainingConfig, data_root: Path, run_directory: Path) -> Path:
    """Complete the training run in `run_directory`, unless it is complete, and return its last checkpoint."""
    checkpoint_path = run_directory / "model" / LAST_CHECKPOINT_NAME
    completion_marker = run_directory / "done"
    if not completion_marker.exists():
        config = config.model_copy(deep=True)
        config.data.root = str(data_root)
        config.data.save_dir = str(run_directory)
        config.model.resume = str(checkpoint_path) if checkpoint_path.exists() else ""
        run_training(config)
        completion_marker.touch()
    return checkpoint_path


def create_fine_tuning_config(
    config: TrainingConfig, learning_rate: float, epoch_count: int | None = None
) -> TrainingConfig:
    """Return the baseline of the RTL `config`: no residual units, stage 1 unchanged, then all weights.

    Args:
        config: The RTL config.
        learning_rate: The rate for training all weights.
        epoch_count: The epochs for training all weights. The default is the sum of stages 2 to 4 in `config`.
    """
    baseline = config.model_copy(deep=True)
    baseline.model.units = False
    baseline.rtl.epochs = [config.rtl.epochs[0], 0, 0, epoch_count or sum(config.rtl.epochs[1:])]
    baseline.rtl.lr = [*config.rtl.lr[:3], learning_rate]
    return baseline


def create_retrieval_config(exclude_initial_people: bool) -> ComparisonConfig:
    """Return the protocol of `rtl compare --queries 10000`, without the frames that only the contrastive score uses."""
    return ComparisonConfig(
        max_query_count=10_000, exclude_initial_people=exclude_initial_people, score_consecutive_frames=False
    )


def format_markdown_table(rows: Sequence[Mapping[str, object]]) -> str:
    """Format `rows` under the keys of the first one. Floats get one decimal, and None an empty cell."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *([_format_cell(value) for value in row.values()] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def format_mean_and_deviation(values: Sequence[float]) -> str:
    """Format the mean and the sample standard deviation of `values`."""
    return f"{statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}"


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.1f}" if isinstance(value, float) else str(value)
