"""Track the people in videos, image directories, MOT sequences, directories of those, webcams or streams.

  rtl track clip.mp4                      tracks, an annotated video and a report, in runs/track
  rtl track MOT17/train --out runs/mot17  uses each sequence's det/det.txt
  rtl track 0 --duration 30               the first webcam, for 30 seconds

For each source it writes OUT/<name>.txt (MOT text), <name>.csv (one row per box) and <name>.tracks.csv (one row per
track). A rerun skips finished sources. The frames of a live source are stored only on request.
"""

import argparse
import os
import sys
from dataclasses import fields
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from ..pipeline import RunSummary

_SETTING_FLAGS = ("memory", "min_score", "ignore", "strict_classes")
_INTERRUPTED_STATUS = 130


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `rtl track` to `parser`."""
    toggle = argparse.BooleanOptionalAction
    add_argument = parser.add_argument
    add_argument("sources", nargs="+", metavar="SOURCE", help="a file, a directory, a webcam index or a URL")
    add_argument("--fps", type=float, help="override the frame rate of the source")
    add_argument("--duration", type=float, metavar="SECONDS", help="track only the first SECONDS of each source")

    add_argument = parser.add_argument_group("tracking").add_argument
    add_argument("--offline", action="store_true", help="also use later frames, to revise ids, fill gaps and smooth")
    add_argument(
        "--embedder", default="default", metavar="X", help="a name, checkpoint or ONNX file; none for motion only"
    )
    add_argument("--memory", type=float, metavar="SECONDS", help="how long a lost track can be re-identified")
    add_argument("--min-score", type=float, metavar="P", help="discard detections below this probability")
    add_argument(
        "--ignore",
        action="append",
        type=split_commas,
        metavar="X1,Y1,X2,Y2",
        help="discard detections in this box; repeatable",
    )
    add_argument("--strict-classes", action="store_true", default=None, help="never match boxes of different classes")
    add_argument("--config", metavar="YAML", help="tracker settings: a file, or one of default, permissive and paper")

    add_argument = parser.add_argument_group("detection").add_argument
    add_argument(
        "--detector",
        metavar="X",
        help="yolox-nano (default), yolox-tiny, yolox-s, FILE.onnx, a hub model, torchvision:NAME or file.py:function",
    )
    add_argument("--detections", metavar="PATH", help="MOT text to use instead, or a directory of <name>.txt files")
    add_argument("--classes", type=split_commas, metavar="A,B", help="class names or ids, or all (default: people)")
    add_argument(
        "--detect-fps", type=float, metavar="N", help="frames per second to detect on; 0 for all (default: by detector)"
    )
    add_argument(
        "--detector-size", type=int, metavar="PIXELS", help="short side of the detector's input (default: by detector)"
    )

    add_argument = parser.add_argument_group("output").add_argument
    add_argument("--out", default="runs/track", metavar="DIR", help="default: %(default)s")
    add_argument("--video", action=toggle, help="write the annotated <name>.mp4 (on, except with det/det.txt or live)")
    add_argument("--video-size", type=int, default=1280, metavar="PIXELS", help="limit on its long side (%(default)s)")
    add_argument("--report", action=toggle, help="write report.html (on, except with det/det.txt)")
    add_argument("--labels", metavar="PATH", help="ground truth for the report: MOT text, or a directory of <name>.txt")
    add_argument(
        "--blur", action="store_true", help="blur every detection, and remove earlier unblurred images in --out"
    )
    add_argument("--embeddings", action="store_true", help="write each track's mean embedding to <name>.embeddings.npy")
    add_argument("--submission", action="store_true", help="write submission.zip for MOTChallenge or DanceTrack")

    add_argument = parser.add_argument_group("live").add_argument
    add_argument("--jsonl", action="store_true", help="print one JSON line for each frame as it is tracked")
    add_argument("--show", action="store_true", help="show the annotated frames in a window; q stops")
    add_argument("--record", action="store_true", help="store a live source's frames, annotated video and thumbnails")

    add_argument = parser.add_argument_group("execution").add_argument
    add_argument("--device", default="cpu", help="cpu, cuda, cuda:N or mps (default: %(default)s)")
    add_argument("--jobs", type=int, metavar="N", help="sources to track in parallel (default: by CPU count)")
    add_argument("--cluster", metavar="ADDRESS", help="run on the workers of this Dask scheduler")
    add_argument("--cache", metavar="DIR", help="cache detections, embeddings and camera motion for later runs")
    add_argument("--force", action="store_true", help="repeat finished sources, including detection")


def run_command(args: argparse.Namespace) -> int:
    """Run `rtl track`, and return its exit status."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The matrices are small, and idle BLAS threads busy-wait.
    from ..pipeline import Options, run_sources
    from ..tracking.settings import load_settings

    overrides = {name: getattr(args, name) for name in _SETTING_FLAGS if getattr(args, name) is not None}
    args.settings = load_settings(args.config, **overrides)
    options = Options(**{field.name: getattr(args, field.name) for field in fields(Options)})
    summary = run_sources(args.sources, args.out, options, args.jobs, args.cluster)
    if args.jsonl:
        try:
            sys.stdout.flush()
        except OSError:  # The reader closed the pipe, and Python's flush at exit would print an error.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return print_summary(summary, sys.stderr if args.jsonl else sys.stdout)


def print_summary(summary: RunSummary, stream: TextIO) -> int:
    """Print `summary` to `stream` and its errors to standard error, and return the exit status."""
    if any(outcome.paths for outcome in summary.outcomes):
        print(summary, file=stream)
    for message in summary.error_messages:
        print("rtl: error:", message, file=sys.stderr)
    return _INTERRUPTED_STATUS if summary.is_interrupted else int(bool(summary.error_messages))


def split_commas(text: str) -> list[str]:
    """Return the non-empty items of a comma-separated argument."""
    return [item.strip() for item in text.split(",") if item.strip()]
