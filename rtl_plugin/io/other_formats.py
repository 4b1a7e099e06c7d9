"""Recognizes formats that are mistaken for MOT text, so that the error can name them."""

import re
from itertools import islice
from pathlib import Path

from ..core.errors import InputError

MOT_COLUMNS = "frame, id, left, top, width, height"
_FIRST_LINE_PATTERNS = {
    "KITTI's format (frame, id, type, truncation, occlusion, angle, corners)": (
        r"\d+ +-?\d+ +[A-Za-z_]+( +[-\d.e+]+){7,}"
    ),
    "YOLO's format (one file per frame, with class, center and size normalized to 0..1)": (
        r"\d+ +0?\.\d+( +[01]?\.[\de-]+| +[01]){3,}( +\d+)?"
    ),
    "the format of rtl track's .tracks.csv (one row per track; the .txt and the .csv have the boxes)": (
        r'"?source\W+id\W+class\W+first_frame\W.*'
    ),
}
_MAX_FILES_PER_PATTERN = 20
_MAX_LINE_LENGTH = 2000


def refuse_other_formats(path: Path) -> None:
    """Raise `InputError` if the file `path`, or a text file up to two levels below `path`, is in another format."""
    file_paths = [path] if path.is_file() else [*_sample_files(path, "*.txt"), *_sample_files(path, "*/*.txt")]
    for file_path in file_paths:
        with file_path.open(encoding="utf-8-sig", errors="replace") as file:
            first_line = file.readline(_MAX_LINE_LENGTH).strip()
        for format_name, pattern in _FIRST_LINE_PATTERNS.items():
            if re.fullmatch(pattern, first_line):
                raise InputError(
                    f"{file_path} is in {format_name}. MOT text is required: one file per video, with rows of "
                    f"{MOT_COLUMNS}, score, class, in pixels and with frames from 1"
                )


def _sample_files(directory: Path, pattern: str) -> list[Path]:
    return sorted(islice(filter(Path.is_file, directory.glob(pattern)), _MAX_FILES_PER_PATTERN))
