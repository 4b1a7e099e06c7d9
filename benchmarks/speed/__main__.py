"""Measure speed and memory beside other open trackers, and write speed.json and hota-time.png.

  python -m benchmarks.speed SUITE --osnet osnet_x0_25_msmt17.onnx

SUITE is a directory of labeled MOT sequences with detections. docs/benchmarks.md has the command that installs the
peers. Use an idle machine, and compare only figures from the same run.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # For all trackers alike. It must be set before NumPy loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import argparse
import json
import platform
import tempfile
from dataclasses import asdict
from pathlib import Path

from rtl_plugin.core.files import write_atomically
from rtl_plugin.io.sequences import find_sequences

from ..trackers import BOXMOT_TRACKER_NAMES, PEER_FACTORIES
from . import commands, comparison, day_stream, updates
from .context import BenchmarkContext, write_looped_sequence

BENCHMARKS = {
    "race": comparison.compare_trackers,
    "boxes": updates.measure_box_count_scaling,
    "offline": updates.measure_offline_scaling,
    "process": commands.measure_suite_run,
    "default": commands.measure_default_run,
    "day": day_stream.measure_day_memory,
    "start": commands.measure_startup,
    "memory": commands.measure_video_memory,
    "tools": commands.measure_other_commands,
    "train": commands.measure_training,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_argument = parser.add_argument
    add_argument("suite", type=Path)
    add_argument("--rows", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    add_argument("--peers", nargs="*", choices=PEER_FACTORIES, default=["occluboost", "rf-botsort", "rf-bytetrack"])
    add_argument("--osnet", type=Path, help="the ONNX embedder of boxmot's trackers")
    add_argument("--folds", type=Path, help="a fits-* directory of benchmarks.accuracy, for the row `race`")
    add_argument("--videos", type=Path, nargs="+", default=[], help="1080p files for the row `default`")
    add_argument("--quick", action="store_true", help="use tiny inputs, as a smoke test")
    add_argument("--out", type=Path, default=Path("runs/speed"), help="default: %(default)s")
    args = parser.parse_args()
    if "race" in args.rows and not args.osnet and set(args.peers) & set(BOXMOT_TRACKER_NAMES):
        parser.error("boxmot's trackers need --osnet")
    return args


def create_context(args: argparse.Namespace, temporary_directory: Path) -> BenchmarkContext:
    suite = args.suite
    sequences = find_sequences(suite, require_labels=True)
    if args.quick:
        suite = temporary_directory / "suite"
        sequences = [write_looped_sequence(sequence, 20, suite / sequence.name) for sequence in sequences[:2]]
    return BenchmarkContext(
        suite=suite.absolute(),
        sequences=sequences,
        temporary_directory=temporary_directory,
        output_directory=args.out,
        peer_names=args.peers,
        osnet_path=args.osnet,
        fold_directory=args.folds,
        video_paths=args.videos,
        is_quick=args.quick,
    )


def main() -> None:
    args = parse_arguments()
    machine = f"{platform.platform()}, {os.process_cpu_count()} cores"
    results = {"version": 1, "machine": machine, "quick": args.quick, "rows": {}}
    with tempfile.TemporaryDirectory() as temporary_directory:
        context = create_context(args, Path(temporary_directory))
        for name in args.rows:
            measurements = list(BENCHMARKS[name](context))
            print(f"\n{name}", *measurements, sep="\n  ", flush=True)
            results["rows"][name] = [asdict(item) | {"met": item.meets_target} for item in measurements]
            # Written after each row, so that an interruption loses only the current one.
            with write_atomically(args.out / "speed.json") as temporary_path:
                temporary_path.write_text(json.dumps(results, indent=2))
    print(f"\nResults are in {args.out}")


if __name__ == "__main__":
    main()
