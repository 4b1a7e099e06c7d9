"""Fit the default tracker's networks to labeled sequences and generated scenes.

  rtl fit my-sequences --out my-tracker.safetensors

Each sequence needs gt/gt.txt, with any classes. Frames and det/det.txt are used if they exist, and are otherwise
simulated. All datasets have equal weight; name one twice to double its weight.
To use the result, put `model: my-tracker.safetensors` in a file for `rtl track --config`.
"""

import argparse
import os
from pathlib import Path

from ..core.errors import InputError
from ..core.output_files import check_output_path, write_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("datasets", nargs="*", metavar="DATASET", help="a MOT sequence, or a directory of them")
    add_argument("--out", required=True, type=Path, metavar="FILE", help="the .safetensors file to write")
    add_argument(
        "--motion-only",
        nargs="+",
        default=[],
        metavar="DATASET",
        help="further datasets, whose crops are not embedded; use it for the embedder's training data",
    )
    add_argument(
        "--generated", type=int, metavar="N", help="generated scenes count as N datasets (default: half the datasets)"
    )
    add_argument("--embedder", default="default", metavar="X", help="as for rtl track")
    add_argument("--leave-out", nargs="+", default=[], metavar="PREFIX", help="skip sequences with this name prefix")
    add_argument("--frames", type=int, default=24_000, metavar="N", help="frames per round (default: %(default)s)")
    add_argument("--seed", type=int, default=0)


def run_command(args: argparse.Namespace) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    dataset_count = len(args.datasets) + len(args.motion_only)
    generated_count = max((dataset_count + 1) // 2, 1) if args.generated is None else args.generated
    if args.frames < 1 or args.seed < 0:
        raise InputError(f"--frames must be above 0 and --seed 0 or more, not {args.frames} and {args.seed}")
    if generated_count < (0 if dataset_count else 1):
        raise InputError(f"--generated {generated_count} leaves nothing to fit to")
    if args.out.suffix != ".safetensors":
        raise InputError(f"--out must be a .safetensors file, not {args.out}")
    check_output_path(args.out, "fit")
    args.out.parent.mkdir(parents=True, exist_ok=True)  # An unwritable location fails before the fit.

    from ..embedders import load_tracker_embedder
    from ..fitting.clips import read_datasets
    from ..fitting.fit import fit_tracker_model

    embedder = load_tracker_embedder(args.embedder) if args.datasets else None
    datasets = [(path, embedder) for path in args.datasets] + [(path, None) for path in args.motion_only]
    model = fit_tracker_model(read_datasets(datasets, tuple(args.leave_out)), generated_count, args.frames, args.seed)
    with write_output(args.out, "fit") as temporary_path:
        model.save(temporary_path)
    print(f"Wrote {args.out}")
