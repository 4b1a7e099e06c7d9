"""Run an unmodified copy of torchreid's scripts/main.py with the models, losses and stages of this package.

rtl run scripts/main.py --root DATA -s mot_crops -t mot_crops model.name rtl_vgg16 loss.name contrastive
"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", type=Path, help="your main.py, with its default_config.py in the same directory")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the flags and config overrides of the script")


def run_command(args: argparse.Namespace) -> None:
    from ..training.user_script import run_script

    run_script(args.script, args.arguments)
