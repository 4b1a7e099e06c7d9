"""Reads detections, labels or results into columns: by the names in the header, or else in MOTChallenge's order."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..core.classes import PERSON_CLASS_NAMES
from ..core.errors import InputError
from .box_header import CSV_BOX_FIELDS, MOT_BOX_FIELDS, ColumnLayout, TableKind, get_field, resolve_layout
from .csv_file import unescape_formula
from .other_formats import MOT_COLUMNS, refuse_other_formats
from .text import ParsedColumns, TextTable, is_number

MAX_FRAMES = 10_000_000  # Almost four days at 30 frames per second.
_MOT_FIELDS = ("frame", "id", *MOT_BOX_FIELDS, "score")
_MIN_MOT_COLUMN_COUNT = 6
_MAX_MOT_COLUMN_COUNT = 10
_MAX_NORMALIZED_COORDINATE = 2  # A normalized box may extend beyond the frame, or have a 1-based position.


@dataclass(frozen=True)
class BoxTable:
    """The N rows of a file, in file order.

    Attributes:
        path: The file.
        line_numbers: (N,) 1-based line of each row.
        columns: (N,) float values of each field that the file has, by the names in `box_header`.
        box_fields: The four fields that define a box.
        class_names: The name of each number in `columns["class"]`, if the file has names.
    """

    path: Path
    line_numbers: np.ndarray
    columns: dict[str, np.ndarray]
    box_fields: tuple[str, ...] = MOT_BOX_FIELDS
    class_names: dict[int, str] = field(default_factory=dict)

    def get_column(self, name: str, default: float) -> np.ndarray:
        """Return the (N,) values of the field `name`, or `default` in every row if the file lacks it."""
        return self.columns[name] if name in self.columns else np.full(len(self.line_numbers), float(default))

    def compute_boxes(self) -> np.ndarray:
        """Return (N, 4) 0-based corners. The columns x1, y1, x2, y2 are 0-based; all other layouts are 1-based."""
        coordinates = np.column_stack([self.columns[name] for name in self.box_fields])
        if self.box_fields == CSV_BOX_FIELDS:
            return coordinates
        if "width" not in self.box_fields:
            return coordinates - 1
        top_left = coordinates[:, :2] - 1
        size = coordinates[:, 2:]
        with np.errstate(invalid="ignore", over="ignore"):  # The tracker skips and counts non-finite detections.
            if "center_x" in self.box_fields:
                top_left -= size / 2
            return np.hstack([top_left, top_left + size])

    def check_rows(self, is_invalid: np.ndarray, name: str, message: str) -> None:
        """Raise `InputError` for the first invalid row. `{}` in `message` becomes its value of the field `name`."""
        if is_invalid.any():
            row = int(is_invalid.argmax())
            value = f"{self.columns[name][row]:.12g}"
            raise InputError(f"{self.path}, line {self.line_numbers[row]}: {message.format(value)}")


def read_box_table(path: Path, kind: TableKind, frame_count: int | None = None) -> BoxTable:
    """Read a table of boxes and validate its frame numbers and units.

    Args:
        path: A file of MOT text, or a delimited table with a header.
        kind: What the file holds. It selects the fields that are read.
        frame_count: The number of frames of the video, if known.

    Raises:
        InputError: The header or a row is invalid. The message names the file.
    """
    text_table = _open_table(path)
    layout = resolve_layout(text_table, kind)
    table = _read_by_name(text_table, layout) if layout else _read_by_position(text_table, kind)
    _check_frames(table, frame_count)
    _check_pixel_units(table)
    return table


def read_mot_values(path: Path) -> np.ndarray:
    """Return the (N, 6 to 10) values of a MOT text file by position, without interpreting or validating them."""
    return _parse_mot_columns(_open_table(path)).numbers


def is_integral(values: np.ndarray) -> np.ndarray:
    """Return a mask of the `values` that are integers which float64 holds exactly."""
    return (np.abs(values) < 2**53) & (values == np.floor(values))


def _open_table(path: Path) -> TextTable:
    if path.is_file():
        refuse_other_formats(path)
    table = TextTable(path, lambda name: get_field(name) is not None)
    if table.has_title and not table.header and not table.first_row:
        raise InputError(f"{path} holds no rows of {MOT_COLUMNS}")
    return table


def _parse_mot_columns(table: TextTable) -> ParsedColumns:
    column_count = min(max(len(table.first_row), _MIN_MOT_COLUMN_COUNT), _MAX_MOT_COLUMN_COUNT)
    return table.parse_columns(range(column_count), [], column_count if column_count < _MAX_MOT_COLUMN_COUNT else None)


def _read_by_position(table: TextTable, kind: TableKind) -> BoxTable:
    parsed = _parse_mot_columns(table)
    columns = dict(zip(_MOT_FIELDS, parsed.numbers.T, strict=False))
    optional_values = parsed.numbers[:, len(_MOT_FIELDS) :]
    if optional_values.shape[1] and _is_class_column(optional_values[:, 0]):
        # Column 10 is in use for MOT15's world coordinates, which have no class, and for VisDrone's occlusion grade.
        if (optional_values[:, 2:] == -1).all():
            columns.update(zip(("class", "visibility"), optional_values.T, strict=False))
        elif kind == "labels" and np.isin(optional_values[:, 1:], (0, 1, 2)).all() and optional_values[:, 0].any():
            columns["class"] = optional_values[:, 0]
    return BoxTable(table.path, parsed.line_numbers, columns)


def _is_class_column(values: np.ndarray) -> bool:
    return bool((is_integral(values) & (values >= 0)).all())


def _read_by_name(text_table: TextTable, layout: ColumnLayout) -> BoxTable:
    parsed = text_table.parse_columns(
        list(layout.field_indices.values()),
        [*layout.class_indices, *layout.source_indices],
        max(len(text_table.header), len(text_table.first_row)),
    )
    columns = dict(zip(layout.field_indices, parsed.numbers.T, strict=True))
    table = BoxTable(text_table.path, parsed.line_numbers, columns, layout.box_fields)
    class_column_count = len(layout.class_indices)
    for cells in parsed.texts[class_column_count:]:
        if len(sources := list(dict.fromkeys(cells))) > 1:
            raise InputError(
                f"{table.path} has rows of several videos, {sources[0]!r} and {sources[1]!r}: use one file per video"
            )
    return _add_classes(table, parsed.texts[:class_column_count])


def _add_classes(table: BoxTable, class_columns: list[list[str]]) -> BoxTable:
    """Return `table` with the classes in one column of numbers, one column of names, or one of each."""
    number_columns = []
    name_columns = []
    for cells in class_columns:
        distinct_cells = set(cells)
        if "" in distinct_cells:
            raise InputError(f"{table.path}, line {table.line_numbers[cells.index('')]}: the class is empty")
        if not all(map(is_number, distinct_cells)):
            unescaped = {cell: unescape_formula(cell) for cell in distinct_cells}
            name_columns.append([unescaped[cell] for cell in cells])
        elif ((numbers := np.array([float(cell.replace(",", ".")) for cell in cells])) != -1).any():
            number_columns.append(numbers)
    if len(number_columns) > 1 or len(name_columns) > 1:
        raise InputError(f"{table.path}: the header is ambiguous: several columns name the class. Remove all but one")
    if not number_columns and not name_columns:
        return table
    classes = number_columns[0] if number_columns else _number_classes(name_columns[0])
    table = replace(table, columns=table.columns | {"class": classes})
    table.check_rows(~is_integral(classes) | (classes < 0), "class", "class {} is not a non-negative integer")
    if name_columns:
        return replace(table, class_names=dict(zip(classes.astype(int).tolist(), name_columns[0], strict=True)))
    return table


def _number_classes(names: list[str]) -> np.ndarray:
    """Number class names alphabetically, with people first: without names, the tracker takes class 0 for people."""
    ordered_names = sorted(set(names), key=lambda name: (name.casefold() not in PERSON_CLASS_NAMES, name))
    class_ids = {name: class_id for class_id, name in enumerate(ordered_names)}
    return np.array([class_ids[name] for name in names], float)


def _check_frames(table: BoxTable, frame_count: int | None) -> None:
    frames = table.columns["frame"]
    table.check_rows(~is_integral(frames), "frame", "frame {} is not an integer; the columns are " + MOT_COLUMNS)
    table.check_rows(
        frames < 1, "frame", "frame {}, but MOT frames count from 1: if this file counts from 0, add 1 to each"
    )
    if frame_count is not None:
        message = (
            f"frame {{}} is past the end of the video, which has {frame_count} frames. If that count is seqLength in "
            f"seqinfo.ini, raise it to at least {frames.max(initial=0):.0f}; otherwise check that the file belongs to "
            "this video"
        )
        table.check_rows(frames > frame_count, "frame", message)
    table.check_rows(frames > MAX_FRAMES, "frame", f"frame {{}} is past the limit of {MAX_FRAMES:,} frames")


def _check_pixel_units(table: BoxTable) -> None:
    columns = [table.columns[name] for name in table.box_fields]
    if any((np.abs(column) > _MAX_NORMALIZED_COORDINATE).any() for column in columns):
        return
    if any((column % 1 > 0).any() for column in columns):
        raise InputError(
            f"{table.path}: the boxes are normalized to 0..1, but must be in pixels: "
            "multiply them by the frame's width and height"
        )
