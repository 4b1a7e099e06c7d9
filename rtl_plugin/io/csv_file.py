"""Writes CSV for spreadsheets and data frames: one row per box, or one row per track."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Mapping, Sequence
from io import StringIO
from pathlib import Path

import numpy as np

from ..core.files import write_atomically
from ..core.tracks import TrackTable

BOX_COLUMNS = ("source", "frame", "time", "id", "class", "x1", "y1", "x2", "y2", "score", "predicted")
TRACK_COLUMNS = ("source", "id", "class", "first_frame", "last_frame", "first_time", "last_time", "frames", "thumbnail")
_CHUNK_ROW_COUNT = 4096  # Bounds the rows that are Python objects at once.
_FORMULA_START = re.compile(r"\s*[-=+@]")


def write_csv(
    path: Path, source_name: str, tracks: TrackTable, frame_times: np.ndarray, class_names: Mapping[int, str]
) -> None:
    """Atomically write `tracks` with the columns `BOX_COLUMNS`.

    Args:
        path: The output file.
        source_name: The value of the `source` column.
        tracks: The rows to write.
        frame_times: Seconds since the first frame; frame n is at index n - 1.
        class_names: The name of each class id. A class without a name is written as its id.
    """
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(format_csv_header(BOX_COLUMNS))
        for start in range(0, len(tracks), _CHUNK_ROW_COUNT):
            chunk = tracks[start : start + _CHUNK_ROW_COUNT]
            file.write(format_box_rows(source_name, chunk, frame_times[chunk.frames - 1], class_names))


def format_box_rows(
    source_name: str, tracks: TrackTable, row_times: np.ndarray, class_names: Mapping[int, str]
) -> bytes:
    """Return the rows that `write_csv` writes. `row_times` is the (N,) time of each row in seconds."""
    columns = (
        [escape_formula(source_name)] * len(tracks),
        tracks.frames.tolist(),
        row_times.round(4).tolist(),
        tracks.ids.tolist(),
        [
            escape_formula(class_names[class_id]) if class_id in class_names else class_id
            for class_id in tracks.classes.tolist()
        ],
        *tracks.boxes.astype(float).round(2).T.tolist(),
        tracks.scores.astype(float).round(4).tolist(),
        tracks.predicted.astype(int).tolist(),
    )
    return format_csv_rows(zip(*columns, strict=True))


def format_csv_header(column_names: Sequence[str]) -> bytes:
    """Return the header row, after a byte-order mark that makes spreadsheets decode the file as UTF-8."""
    return BOM_UTF8 + format_csv_rows([column_names])


def format_csv_rows(rows: Iterable[Iterable[object]]) -> bytes:
    """Return `rows` as UTF-8 CSV. None becomes an empty cell."""
    buffer = StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue().encode(errors="replace")


def escape_formula(cell: str) -> str:
    """Prefix `cell` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if _FORMULA_START.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `escape_formula` adds."""
    return cell[1:] if cell.startswith("'") and _FORMULA_START.match(cell, 1) else cell
