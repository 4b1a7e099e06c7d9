"""Train an embedder. The config file, the flags and the overrides are those of torchreid's scripts/main.py.

rtl train --config-file rtl_resnet18 --root DATA train.seed 2
rtl train --config-file rtl_resnet18 --root DATA model=rtl_resnet50 train.lr=0.001
torchrun --nproc-per-node 4 --no-python rtl train --config-file rtl_vgg16_paper --root DATA
"""

import argparse
from pathlib import Path
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config-file", help="a YAML file, or the name of a packaged config such as rtl_vgg16")
    parser.add_argument("--root", help="the directory that contains the datasets")
    parser.add_argument("-s", "--sources", nargs="+", help="datasets to train on")
    parser.add_argument("-t", "--targets", nargs="+", help="datasets to evaluate on")
    parser.add_argument("--transforms", nargs="+", help="data augmentations")
    parser.add_argument(
        "overrides", nargs=argparse.REMAINDER, metavar="KEY VALUE", help="config values: train.lr 0.01 or train.lr=0.01"
    )
    parser.set_defaults(parser=parser)


def run_command(args: argparse.Namespace) -> None:
    from ..training.config import load_config, parse_overrides

    overrides = _collect_overrides(args)
    config = load_config(args.config_file, overrides)

    from ..training.run_directory import MODEL_DIRECTORY_NAME  # Imports PyTorch, so the config is validated first.
    from ..training.runner import run_training

    engine = run_training(config, typed_keys=parse_overrides(overrides))
    if not config.test.evaluate and engine.scores:
        print(f"Checkpoints are in {Path(config.data.save_dir, MODEL_DIRECTORY_NAME)}")


def _collect_overrides(args: argparse.Namespace) -> list[Any]:
    """Return the flags and overrides as override words. Flags that follow an override are parsed into `args`."""
    from ..training.config import split_overrides

    list_flags = ("sources", "targets", "transforms")
    override_words: list[str] = []
    while True:
        for name in list_flags:
            values, trailing_words = split_overrides(getattr(args, name) or [])
            setattr(args, name, values)
            override_words += trailing_words
        flag_words, trailing_words = split_overrides(
            [word for word in args.overrides if word != "--"], starts_with_override=True
        )
        override_words += trailing_words
        if not flag_words:
            break
        args.parser.parse_args(flag_words, args)
        if args.overrides == flag_words:
            args.parser.error(f"expected a flag or a config key, got {flag_words[0]!r}")
    flag_values = {f"data.{name}": getattr(args, name) for name in ("root", *list_flags) if getattr(args, name)}
    return [word for item in flag_values.items() for word in item] + override_words
