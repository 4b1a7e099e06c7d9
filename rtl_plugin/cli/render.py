"""Write the annotated video, the track table and the report for a MOT result: corrected, or another tracker's.

  rtl render clip.mp4 corrected.txt
  rtl render clip.mp4 runs/track/clip.txt --blur
  rtl render MOT17/train bytetrack-results        a directory with <name>.txt for each source

--blur hides the result's boxes, the detections that `rtl track` saved beside it, and those of --detections,
det/det.txt or --detector. The default detector runs on each frame that has no other source of detections.
"""

import argparse
import sys
from pathlib import Path

from ..core.errors import InputError
from .track import print_summary, split_commas

_DETECTION_OPTIONS = ("detections", "detector", "classes", "device")
_OUTPUT_OPTIONS = ("fps", "video", "video_size", "report", "labels", "blur")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `rtl render` to `parser`."""
    toggle = argparse.BooleanOptionalAction
    add_argument = parser.add_argument
    add_argument(
        "source", metavar="SOURCE", help="a video, an image directory, a MOT sequence, or a directory of those"
    )
    add_argument("result", type=Path, metavar="RESULT", help="MOT text, or a directory of <name>.txt files")
    add_argument("--out", default="runs/render", metavar="DIR", help="default: %(default)s")
    add_argument("--fps", type=float, help="override the frame rate of the source")
    add_argument("--video", action=toggle, default=True, help="write the annotated <name>.mp4")
    add_argument("--video-size", type=int, default=1920, metavar="PIXELS", help="limit on its long side (%(default)s)")
    add_argument("--report", action=toggle, default=True, help="write report.html")
    add_argument("--labels", metavar="PATH", help="ground truth for the report: MOT text, or a directory of <name>.txt")
    add_argument("--jobs", type=int, metavar="N", help="sources to render in parallel (default: by CPU count)")

    add_argument = parser.add_argument_group("blurring").add_argument
    add_argument(
        "--blur", action="store_true", help="blur every detection, and remove earlier unblurred images in --out"
    )
    add_argument("--detections", metavar="PATH", help="detections to blur (default: a sequence's det/det.txt)")
    add_argument("--detector", metavar="X", help="a detector to run on every frame, as in rtl track")
    add_argument("--classes", type=split_commas, metavar="A,B", help="class names or ids, or all (default: people)")
    add_argument("--device", help="for the detector: cpu (default), cuda, cuda:N or mps")


def run_command(args: argparse.Namespace) -> int:
    """Run `rtl render`, and return its exit status."""
    from ..pipeline import Options, run_sources

    detection_options = {name: getattr(args, name) for name in _DETECTION_OPTIONS if getattr(args, name)}
    if detection_options and not args.blur:
        raise InputError(f"--{next(iter(detection_options))} has no effect without --blur")
    options = Options(**{name: getattr(args, name) for name in _OUTPUT_OPTIONS}, **detection_options)
    summary = run_sources([args.source], args.out, options, args.jobs, result_path=args.result)
    return print_summary(summary, sys.stdout)
