"""Generate a scene with crossings and occlusions, track it, score it, and write an annotated video.

It needs no dataset and no network. The frames and the detections are synthetic, so the scores show that the
installation works, and are no measure of accuracy on real footage.
"""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from ..core.errors import InputError, import_optional
from ..core.output_files import check_output_path, record_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `rtl demo` to `parser`."""
    parser.add_argument("--out", default="runs/demo", metavar="DIR", help="output directory (default: %(default)s)")


def run_command(args: argparse.Namespace) -> None:
    """Write the scene and its tracking results under `args.out`."""
    from ..pipeline import track

    import_optional("trackeval", "eval")
    output_directory = Path(args.out)
    if output_directory.is_file():
        raise InputError(f"--out {output_directory} is a file, not a directory")
    scene_directory = output_directory / "generated-scene"
    check_output_path(scene_directory, "demo")
    print(f"Generating {scene_directory}. It is not real footage, and its detections are synthetic.\n", flush=True)
    _replace_scene(scene_directory)
    print(track(scene_directory, output_directory, video=True, report=True))
    print(f"\nWatch {scene_directory}.mp4, then try your own footage: rtl track clip.mp4")


def _replace_scene(scene_directory: Path) -> None:
    """Generate the scene under a temporary name, so that an interruption leaves no unrecorded `scene_directory`."""
    from .demo_scene import write_scene

    scene_directory.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".rtl-demo-", dir=scene_directory.parent) as temporary_directory:
        new_directory = Path(temporary_directory, scene_directory.name)
        write_scene(new_directory)
        check_output_path(scene_directory, "demo")
        if scene_directory.exists():
            shutil.rmtree(scene_directory)
        new_directory.rename(scene_directory)
        record_output(scene_directory, "demo")
