"""Score results against labels with TrackEval: by MOTChallenge's rules, or by the labels' own classes.

rtl eval MOT17/train runs/mot17
rtl eval MOT17/train runs/online runs/offline
rtl eval gt.txt result.txt --frames 301:600 --events events.csv
rtl eval cvat-export runs/track/clip.txt --classes person
"""

import argparse
import json
import logging
import re
from dataclasses import asdict
from pathlib import Path

from ..core.errors import InputError, import_optional

log = logging.getLogger(__name__)

_JSON_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `rtl eval`."""
    parser.add_argument("dataset", help="a MOT sequence with gt/gt.txt, a directory of them, or one label file")
    parser.add_argument(
        "results", nargs="+", help="a directory of <sequence>.txt files, or one result file; several are compared"
    )
    parser.add_argument("--classes", metavar="A,B", help="score only these of the labels' classes, by name or number")
    parser.add_argument(
        "--frames",
        type=_parse_frame_range,
        metavar="FIRST:LAST",
        help="score only these frames of each sequence, inclusive and counted from 1; either end may be omitted",
    )
    parser.add_argument("--events", type=Path, metavar="FILE.csv", help="write motmetrics' per-frame event log")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--mot20", action="store_true", help="use MOT20's distractors, as sequences named MOT20-* do")


def run_command(args: argparse.Namespace) -> None:
    """Print the scores to standard output and the applied rules to standard error, and write the event log."""
    from ..core.output_files import check_output_path, write_output
    from ..evaluation import side_by_side
    from ..evaluation.events import write_event_log
    from ..evaluation.result_files import ResultFiles

    if args.events:
        if str(args.events) == "-":
            raise InputError("--events takes a path, not -")
        check_output_path(args.events, "eval", "--events")
        import_optional("motmetrics", "eval")
    files = ResultFiles(args.dataset, args.results, args.mot20, args.classes, args.frames)
    scores_by_result = files.compute_scores()
    if args.events:
        with write_output(args.events, "eval", "--events") as temporary_path:
            write_event_log(temporary_path, files)
        log.info("Wrote %s.", args.events)

    if len(args.results) > 1:
        content = {"results": {result: asdict(scores) for result, scores in scores_by_result.items()}}
        table = side_by_side(scores_by_result)
    else:
        (scores,) = scores_by_result.values()
        content = asdict(scores)
        table = str(scores)
    print(json.dumps({"version": _JSON_VERSION, **content}, indent=2) if args.json else table, flush=True)
    for rule in dict.fromkeys(rule for scores in scores_by_result.values() for rule in scores.rules):
        results = [result for result, scores in scores_by_result.items() if rule in scores.rules]
        log.info("%s%s", f"{', '.join(results)}: " if len(results) < len(scores_by_result) else "", rule)


def _parse_frame_range(text: str) -> tuple[int, int | None]:
    match = re.fullmatch(r"(\d*)(?::|-|\.\.)(\d*)", text.replace(" ", ""))
    if not match:
        raise argparse.ArgumentTypeError(f"expected FIRST:LAST, such as 301:600 or 301:, got {text!r}")
    return int(match[1] or 1), int(match[2]) if match[2] else None
