"""Write a result as a zip that CVAT imports: in a task, choose Upload annotations and the format MOT 1.1.

rtl cvat runs/track/clip.txt
rtl cvat other-tracker.txt --names 0=person,2=car --out clip.zip
"""

import argparse
from pathlib import Path

from ..core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `rtl cvat`."""
    parser.add_argument("result", type=Path, help="MOT text or CSV; MOT text takes its classes from the CSV beside it")
    parser.add_argument("--out", type=Path, help="the zip to write (default: <result>.cvat.zip)")
    parser.add_argument(
        "--names", metavar="OLD=NEW,...", help="the task's labels for the classes, or one label for all tracks"
    )


def run_command(args: argparse.Namespace) -> None:
    """Write the zip, and print the labels that the CVAT task needs."""
    from ..core.output_files import check_output_path, write_output
    from ..io.cvat import UnnamedClassError, write_cvat
    from ..io.results import read_result

    output_path = args.out or args.result.with_suffix(".cvat.zip")
    check_output_path(output_path, "cvat")
    tracks, class_names = read_result(args.result)
    if args.names:
        current_names = {
            class_id: class_names.get(class_id, str(class_id)) for class_id in set(tracks.classes.tolist())
        }
        class_names |= _parse_names_option(args.names, current_names)
    try:
        with write_output(output_path, "cvat") as temporary_path:
            label_names = write_cvat(temporary_path, tracks, class_names)
    except UnnamedClassError as error:
        raise InputError(f"{error}: give them as --names 0=person,2=car") from None
    message = f"Wrote {output_path}. The CVAT task needs these labels: {', '.join(label_names) or 'none'}"
    print(message.encode(errors="replace").decode())


def _parse_names_option(option: str, current_names: dict[int, str]) -> dict[int, str]:
    """Return the new name of each class id that `--names` renames."""
    if "=" not in option and "," not in option:
        return dict.fromkeys(current_names, option)
    class_ids = {name: class_id for class_id, name in current_names.items()}
    new_names = {}
    for pair in option.split(","):
        old_name, _, new_name = (part.strip() for part in pair.partition("="))
        if old_name not in class_ids or not new_name:
            raise InputError(f"--names {pair}: expected OLD=NEW, where OLD is one of {', '.join(sorted(class_ids))}")
        new_names[class_ids[old_name]] = new_name
    return new_names
