"""Write an embedder as an ONNX file that includes its input size, normalization and tap.

  rtl export log/rtl_vgg16/model/model-best.pth.tar --out rtl_vgg16.onnx --tap pool4 --int8 --crops DATA
  rtl export log/rtl_vgg16/model/units.safetensors --out units.safetensors

The second form writes only the residual units and the head, in float16. The output is verified against PyTorch, and
is not written if they disagree. An existing file is replaced only if rtl export wrote it and it is unchanged.
"""

import argparse
from pathlib import Path

from ..core.errors import InputError
from ..core.output_files import check_output_path, write_output

COMMAND_NAME = "export"
MIN_INPUT_SIDE = 16  # Pixels.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `rtl export` to `parser`."""
    parser.add_argument(
        "weights",
        nargs="+",
        help="a checkpoint, a units.safetensors or a model name; several checkpoints of one run are averaged",
    )
    parser.add_argument("--out", type=Path, required=True, help="the .onnx or .safetensors file to write")
    parser.add_argument("--model", help="the architecture, if the weights do not record it")
    parser.add_argument("--tap", help="the layer whose output is the embedding, such as pool4; the graph ends there")
    parser.add_argument(
        "--size", nargs=2, type=int, metavar=("HEIGHT", "WIDTH"), help="the input size; default: the recorded size"
    )
    parser.add_argument("--int8", action="store_true", help="quantize: smaller, and faster on a CPU; needs --crops")
    parser.add_argument("--whiten", action="store_true", help="refit the last layer on --crops, unless mAP decreases")
    parser.add_argument("--no-check", action="store_true", help="whiten on all of --crops, without measuring mAP")
    parser.add_argument(
        "--crops", type=Path, help="a re-ID dataset or a directory of person images, for calibration and verification"
    )


def run_command(args: argparse.Namespace) -> None:
    """Export the model, and print the result of its verification."""
    _check_arguments(args)
    check_output_path(args.out, COMMAND_NAME)

    from ..embedders.model_export import export_units
    from ..training.exporting import export_embedder

    options = {"model": args.model, "tap": args.tap, "size": args.size}
    whitening_check = None
    with write_output(args.out, COMMAND_NAME) as temporary_path:
        if args.out.suffix == ".safetensors":
            cosine = export_units(args.weights[0], temporary_path, final_path=args.out, **options)
        else:
            cosine, whitening_check = export_embedder(
                args.weights,
                temporary_path,
                args.crops,
                int8=args.int8,
                whiten=args.whiten,
                check_whitening=not args.no_check,
                **options,
            )
    if whitening_check:
        print(
            f"Whitening, on {whitening_check.identity_count} held-out identities: "
            f"mAP {whitening_check.map_before:.1f} -> {whitening_check.map_after:.1f}"
        )
        if not whitening_check.is_passed:
            print("mAP decreased, so the model is written without whitening")
    print(f"Wrote {args.out}: {args.out.stat().st_size / 1e6:.1f} MB, minimum cosine to PyTorch {cosine:.4f}")


def _check_arguments(args: argparse.Namespace) -> None:
    from ..embedders.spec import EmbedderSpec

    if args.out.suffix not in (".onnx", ".safetensors"):
        raise InputError(f"--out must end in .onnx or .safetensors, not {args.out.name!r}")
    if args.out.resolve() in {Path(EmbedderSpec.parse(spec).source).expanduser().resolve() for spec in args.weights}:
        raise InputError(f"--out {args.out} is also an input: choose another --out")
    if args.out.suffix == ".safetensors" and (args.int8 or args.whiten or args.crops or len(args.weights) > 1):
        raise InputError("--int8, --whiten, --crops and averaging are for .onnx files")
    if (args.int8 or args.whiten) and not args.crops:
        raise InputError("--int8 and --whiten need --crops: a directory of person images, such as rtl crops writes")
    if args.no_check and not args.whiten:
        raise InputError("--no-check would have no effect without --whiten")
    if args.size and min(args.size) < MIN_INPUT_SIDE:
        raise InputError(f"--size must be {MIN_INPUT_SIDE} pixels or more, not {args.size}")
