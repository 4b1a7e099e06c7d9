"""MOTChallenge text: frame, id, left, top, width, height, score or flag, class, visibility.

Boxes are 1-based in these files, and 0-based corners everywhere else in the package. The readers also accept tables
whose header names another layout.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from ..core.classes import PERSON_CLASS_NAMES
from ..core.errors import InputError
from ..core.files import write_atomically
from ..core.tracks import TrackTable
from .box_table import BoxTable, is_integral, read_box_table
from .other_formats import refuse_other_formats
from .text import read_text

PEDESTRIAN = 1
MOT_CLASSES = dict(enumerate([
    "pedestrian", "person_on_vehicle", "car", "bicycle", "motorbike", "non_mot_vehicle", "static_person",
    "distractor", "occluder", "occluder_on_ground", "occluder_full", "reflection", "crowd",
], 1))  # fmt: skip
_DISTINCTIVE_CLASS_IDS = (1, 2, 7, 8)  # Their names identify MOTChallenge's class list; tools spell others variously.
_CHUNK_ROW_COUNT = 4096  # Bounds the rows that are Python objects at once.
_MAX_COORDINATE = 1e9


@dataclass(frozen=True)
class Labels:
    """Ground truth with one row per box, sorted by frame and id. Index it with a mask, indices or a slice.

    Attributes:
        frames: (N,) 1-based frame numbers.
        ids: (N,) object ids.
        boxes: (N, 4) 0-based x1, y1, x2, y2 in pixels.
        flags: (N,) bool; False for a box that is not scored.
        classes: (N,) class ids; `PEDESTRIAN` if the file has none, as in MOT15.
        visibility: (N,) visible fraction of each box; 1 if the file has none.
        class_names: The name of each class id, if known.
    """

    frames: np.ndarray
    ids: np.ndarray
    boxes: np.ndarray
    flags: np.ndarray
    classes: np.ndarray
    visibility: np.ndarray
    class_names: Mapping[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: np.ndarray | slice) -> Labels:
        return Labels(
            self.frames[rows],
            self.ids[rows],
            self.boxes[rows],
            self.flags[rows],
            self.classes[rows],
            self.visibility[rows],
            self.class_names,
        )

    @property
    def has_custom_classes(self) -> bool:
        """Whether the classes differ from MOTChallenge's thirteen, of which only the first is scored."""
        if self.class_names:
            return any(
                re.sub(r"\W", "_", self.class_names.get(class_id, "").casefold()) != MOT_CLASSES[class_id]
                for class_id in _DISTINCTIVE_CLASS_IDS
            )
        return bool((self.classes[self.flags] != PEDESTRIAN).any() or not np.isin(self.classes, [*MOT_CLASSES]).all())

    def select_scored(self) -> Labels:
        """Return the boxes that a tracker is scored on."""
        return self[self.flags if self.has_custom_classes else self.flags & (self.classes == PEDESTRIAN)]

    def select_pedestrians(self) -> Labels:
        """Return the scored boxes of the classes that are named as people, or all scored boxes if none is."""
        scored = self.select_scored()
        person_ids = [class_id for class_id, name in self.class_names.items() if name.casefold() in PERSON_CLASS_NAMES]
        return scored[np.isin(scored.classes, person_ids)] if person_ids else scored


def read_detections(path: str | Path, frame_count: int | None = None) -> TrackTable:
    """Read detections, as `read_named_detections` does, without the class names."""
    return read_named_detections(path, frame_count)[0]


def read_named_detections(path: str | Path, frame_count: int | None = None) -> tuple[TrackTable, dict[int, str]]:
    """Read detections.

    Args:
        path: A file of MOT text, or a delimited table with a header.
        frame_count: The number of frames of the video, if known. A later frame is an error.

    Returns:
        The detections sorted by frame, with raw scores and ids of -1, and the class names that the file holds.

    Raises:
        InputError: The header or a row is invalid.
    """
    table = read_box_table(Path(path), "detections", frame_count)
    return _build_track_table(table, np.full(len(table.line_numbers), -1)).sort_rows(), table.class_names


def read_results(path: str | Path, frame_count: int | None = None) -> TrackTable:
    """Read a tracker's output, as `read_named_results` does, without the class names."""
    return read_named_results(path, frame_count)[0]


def read_named_results(path: str | Path, frame_count: int | None = None) -> tuple[TrackTable, dict[int, str]]:
    """Read a tracker's output. The arguments are those of `read_named_detections`.

    Returns:
        The tracks sorted by frame and id, and the class names that the file holds.

    Raises:
        InputError: The header or a row is invalid, a box is not finite, or an id is negative or repeats in a frame.
    """
    table = read_box_table(Path(path), "results", frame_count)
    order = _validate_and_argsort(table)
    return _build_track_table(table, table.columns["id"].astype(int))[order], table.class_names


def read_labels(path: str | Path, frame_count: int | None = None) -> Labels:
    """Read ground truth. The arguments and errors are those of `read_named_results`.

    A `labels.txt` beside a `gt.txt` names the classes.
    """
    table = read_box_table(Path(path), "labels", frame_count)
    order = _validate_and_argsort(table)
    classes = table.get_column("class", PEDESTRIAN).astype(int)
    flags = table.get_column("flag" if "flag" in table.columns else "score", 1) != 0
    visibility = table.get_column("visibility", 1)
    return Labels(
        table.columns["frame"].astype(int),
        table.columns["id"].astype(int),
        table.compute_boxes(),
        flags & (table.get_column("ignored", 0) == 0),
        classes,
        np.where(visibility < 0, 1, visibility),
        table.class_names or (read_class_names(Path(path), classes) if "class" in table.columns else {}),
    )[order]


def read_class_names(labels_path: Path, classes: np.ndarray) -> dict[int, str]:
    """Read CVAT's `labels.txt` beside `labels_path`, if that is a `gt.txt`.

    The file has one name per line. The first is class 1, or class 0 if `classes` contains 0.

    Raises:
        InputError: A class in `classes` has no name.
    """
    path = labels_path.with_name("labels.txt")
    if labels_path.name.lower() != "gt.txt" or not path.is_file():
        return {}
    lines = filter(None, (line.strip() for line in read_text(path).split("\n")))
    names = dict(enumerate(lines, int(classes.min(initial=1))))
    if names and classes.max(initial=0) > max(names):
        raise InputError(f"{labels_path} has class {classes.max():.0f}, but {path} names only {len(names)} classes")
    return names


def find_result_file(directory: str | Path, source_name: str) -> Path:
    """Return `<source_name>.txt` in a directory of results or detections. Raise `InputError` if it is missing."""
    path = Path(directory, f"{source_name}.txt")
    if not path.is_file():
        refuse_other_formats(Path(directory))
        raise InputError(f"{directory} lacks {path.name}: each source needs one file of MOT text, even if empty")
    return path


def find_frame_rows(frames: np.ndarray, frame_number: int) -> slice:
    """Return the rows of `frame_number` in the sorted (N,) array `frames`."""
    return slice(*np.searchsorted(frames, [frame_number, frame_number + 1]))


def write_results(path: str | Path, table: TrackTable) -> None:
    """Atomically write tracks, or detections with ids of -1, in MOTChallenge's ten columns. The last three are -1."""
    _write_rows(path, table, format_result_rows)


def format_result_rows(table: TrackTable) -> bytes:
    """Return the rows that `write_results` writes, for appending to a file."""
    return _format_rows(table, [table.scores], "%.4g,-1,-1,-1")


def write_labels(path: str | Path, labels: Labels) -> None:
    """Atomically write ground truth in the nine columns of MOT16 and later."""
    _write_rows(path, labels, format_label_rows)


def format_label_rows(labels: Labels) -> bytes:
    """Return the rows that `write_labels` writes."""
    return _format_rows(labels, [labels.flags, labels.classes, labels.visibility], "%d,%d,%.5g")


def write_submission(path: str | Path, result_paths: Mapping[str, Path]) -> None:
    """Zip the result file of each sequence name: at the root for MOTChallenge, and in `tracker/` for DanceTrack."""
    prefix = "tracker/" if all(name.startswith("dancetrack") for name in result_paths) else ""
    with write_atomically(path) as temporary_path, ZipFile(temporary_path, "w", ZIP_DEFLATED) as archive:
        for name, result_path in result_paths.items():
            archive.write(result_path, f"{prefix}{name}.txt".encode(errors="replace").decode())


def _build_track_table(table: BoxTable, ids: np.ndarray) -> TrackTable:
    return TrackTable(
        table.columns["frame"].astype(int),
        ids,
        table.compute_boxes(),
        table.get_column("score", 1),
        table.get_column("class", 0).astype(int),
        table.get_column("predicted", 0) != 0,
    )


def _validate_and_argsort(table: BoxTable) -> np.ndarray:
    """Validate the ids and boxes of labels or results, and return the row order by frame and id."""
    frames = table.columns["frame"]
    ids = table.columns["id"]
    table.check_rows(~is_integral(ids), "id", "id {} is not an integer below 2**53")
    table.check_rows(ids < 0, "id", "id {} is negative: is this a file of detections?")
    for name in table.box_fields:
        is_valid = np.abs(table.columns[name]) < _MAX_COORDINATE
        table.check_rows(~is_valid, name, "{} is not a position or size in pixels")
    order = np.lexsort((ids, frames))
    is_duplicate = np.zeros(len(ids), bool)
    is_duplicate[order[1:]] = (np.diff(frames[order]) == 0) & (np.diff(ids[order]) == 0)
    table.check_rows(is_duplicate, "id", "id {} appears twice in one frame")
    return order


def _format_rows(table: TrackTable | Labels, extra_columns: list[np.ndarray], extra_format: str) -> bytes:
    boxes = table.boxes
    row_format = f"%d,%d,%.2f,%.2f,%.2f,%.2f,{extra_format}\n"
    rows = np.column_stack([table.frames, table.ids, boxes[:, :2] + 1, boxes[:, 2:] - boxes[:, :2], *extra_columns])
    return "".join(row_format % tuple(row) for row in rows.tolist()).encode()


def _write_rows[Table: (TrackTable, Labels)](
    path: str | Path, table: Table, format_rows: Callable[[Table], bytes]
) -> None:
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        for start in range(0, len(table), _CHUNK_ROW_COUNT):
            file.write(format_rows(table[start : start + _CHUNK_ROW_COUNT]))
