"""Adapt the embedder to your camera, without labels.

  rtl adapt lobby.mp4 --out lobby.onnx
  rtl track lobby-tomorrow.mp4 --embedder lobby.onnx

The sources are tracked, and the embedder's head is trained on their unoccluded tracklets. If the mAP on held-out
tracklets falls, the original model is written instead.
"""

import argparse
import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..core.tracks import TrackTable
from ..embedders import Embedder
from ..io.frames import Source
from ..io.sources import open_sources
from ..pipeline import Options, track_source

logger = logging.getLogger(__name__)

_TRACK_OPTION_NAMES = ("detector", "detections", "device", "detect_fps", "fps", "duration")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `rtl adapt` to `parser`."""
    parser.add_argument("sources", nargs="+", metavar="source", help="videos, image directories or MOT sequences")
    parser.add_argument("--out", type=Path, required=True, help="the .onnx file to write")
    parser.add_argument("--embedder", default="bundled", help="the initial model: a checkpoint, or an rtl export file")
    for flag in ("--detector", "--detections", "--device"):
        parser.add_argument(flag, help="as in rtl track")
    for flag in ("--detect-fps", "--fps", "--duration"):
        parser.add_argument(flag, type=float, help="as in rtl track")
    parser.add_argument(
        "--set", nargs=2, action="extend", default=[], metavar=("KEY", "VALUE"), help="a key of configs/adapt.yaml"
    )


def run_command(args: argparse.Namespace) -> None:
    """Adapt the embedder, and print the validation mAP and which model was written."""
    from ..training.adaptation import adapt_embedder  # Imports torch, which `--help` does not need.

    options = Options(**{name: value for name in _TRACK_OPTION_NAMES if (value := getattr(args, name)) is not None})
    sources = open_sources(args.sources, args.fps)
    track_function = partial(track_with_embedder, options)
    result = adapt_embedder(sources, args.out, track_function, args.embedder, options.device, args.set)
    print(f"{result.tracklet_count} tracklets; held-out mAP {result.original_map:.1f} -> {result.adapted_map:.1f}")
    if result.is_original_better:
        print(f"The mAP fell, so the original model was written to {args.out}")
    else:
        print(f"The adapted model was written to {args.out}")


def track_with_embedder(options: Options, source: Source, embedder: Embedder) -> tuple[TrackTable, np.ndarray]:
    """Return the tracks of `source` and each frame's timestamp in seconds. An incomplete source logs a warning."""
    result = track_source(source, replace(options, embedder=embedder))
    if result.problem:
        logger.warning("%s: %s; using the frames that were read", source.name, result.problem)
    return result.tracks, result.times
