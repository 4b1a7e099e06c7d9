"""Convert a MOTChallenge dataset into a re-identification dataset, registered in torchreid as `mot_crops`."""

import argparse
from pathlib import Path

from ..core.errors import InputError
from ..io.crop_sets import CROP_SET_DIRECTORY_NAME
from ..io.reid_datasets import ReidSplits
from ..io.sequences import find_sequences
from ..training.crop_set_writer import CropSetConfig, create_crop_set

# The maximum and the help text of each numeric field of `CropSetConfig`. The minimum is 0.
_NUMERIC_FIELDS = {
    "fps": (1000, "crops of one person per second; 0 for every frame"),
    "min_visibility": (1, "minimum visible fraction of a person"),
    "min_height": (10_000, "minimum box height in pixels"),
    "margin": (1, "context stored on each side, in box sizes"),
    "holdout": (1, "fraction of people excluded from training, as query and gallery"),
}
_FIELDS_REPLACED_BY_LITERAL = ("fps", "min_visibility", "min_height")
_DEFAULT_CONFIG = CropSetConfig()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `rtl crops` to `parser`."""
    parser.add_argument("dataset", type=Path, help="a labeled sequence, or a directory of them such as MOT17/train")
    parser.add_argument("--out", type=Path, required=True, help="the data root, for `rtl train --root`")
    parser.add_argument("--half", action="store_true", help="use only the first half of each video")
    for name, (_, help_text) in _NUMERIC_FIELDS.items():
        default = getattr(_DEFAULT_CONFIG, name)
        parser.add_argument(_format_flag(name), type=float, default=default, help=f"{help_text} (default: {default})")
    parser.add_argument("--literal", action="store_true", help="the paper's rule: every fully visible box of any class")


def run_command(args: argparse.Namespace) -> None:
    """Write the crop set and print the size of each split."""
    for name, (maximum, _) in _NUMERIC_FIELDS.items():
        if not 0 <= getattr(args, name) <= maximum:
            raise InputError(f"{_format_flag(name)} must be from 0 to {maximum}, not {getattr(args, name)}")
    for name in _FIELDS_REPLACED_BY_LITERAL:
        if args.literal and getattr(args, name) != getattr(_DEFAULT_CONFIG, name):
            raise InputError(f"{_format_flag(name)} would have no effect: --literal selects the boxes")
    config = CropSetConfig(**{name: getattr(args, name) for name in vars(_DEFAULT_CONFIG)})
    manifest = create_crop_set(find_sequences(args.dataset, require_labels=True), args.out, config)
    print(f"Wrote the crops of {len(manifest['videos'])} videos to {args.out / CROP_SET_DIRECTORY_NAME}")
    for split_name in ReidSplits._fields:
        print(f"  {split_name:8}{manifest[split_name]['crops']:7} crops of {manifest[split_name]['people']} people")


def _format_flag(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")
