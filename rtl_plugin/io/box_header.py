"""Maps the header of a table of boxes to the fields that its columns hold."""

import re
from dataclasses import dataclass
from typing import Literal

from ..core.errors import InputError
from .text import TextTable, is_number

type TableKind = Literal["detections", "labels", "results"]

# Names are compared in lower case, without punctuation, units, or a prefix such as "bbox".
_ALIASES = {
    "frame": "frame frames frameid frameno framenr framenum framenumber frameindex frameidx fr fn",
    "id": "id trackid trackerid track objectid objid targetid personid identity identitynumber tid pid",
    "left": "left xmin minx xleft leftx xtl tlx topleftx",
    "top": "top ymin miny ytop topy ytl tly toplefty",
    "right": "right xmax maxx xright rightx xbr brx bottomrightx",
    "bottom": "bottom ymax maxy ybottom bottomy ybr bry bottomrighty",
    "center_x": "cx xc xcenter centerx xcentre centrex",
    "center_y": "cy yc ycenter centery ycentre centrey",
    "width": "width w",
    "height": "height h",
    "score": "score scores conf confidence confidencescore detectionscore detscore detconf prob probability",
    "flag": "flag consider considered mark active valid notignored",
    "ignored": "ignore ignored",
    "class": "class classes cls classid clsid classname category categoryid categoryname objectcategory objectclass "
    "label labelid type",
    "visibility": "visibility vis visibilityratio",
    "unused": "z wx wy wz worldx worldy worldz xworld yworld zworld time timestamp seconds index unnamed0 "
    "truncation truncated occlusion occluded area",
    "source": "source video sequence",
    **{name: name for name in ("x", "y", "x1", "y1", "x2", "y2", "predicted")},
}
_FIELD_BY_ALIAS = {alias: field for field, aliases in _ALIASES.items() for alias in aliases.split()}
_UNIT = re.compile(r"\(.*\)|\[.*\]|[\W_](px|pixels)$")
_BOX_PREFIX = re.compile(r"^(boundingbox|bbox|box|bb)")

MOT_BOX_FIELDS = ("left", "top", "width", "height")
CSV_BOX_FIELDS = ("x1", "y1", "x2", "y2")
_SIZE_FIELDS = ("width", "height")
_CORNER_PAIRS = (("left", "top"), ("x1", "y1"))
_OPPOSITE_CORNER_PAIRS = (("right", "bottom"), ("x2", "y2"))
# In order of preference. Beside two corners, width and height may be the size of the image. Beside another position,
# x and y may be world coordinates.
_BOX_LAYOUTS = (
    *((*corner, *opposite) for corner in _CORNER_PAIRS for opposite in _OPPOSITE_CORNER_PAIRS),
    *((*position, *_SIZE_FIELDS) for position in (*_CORNER_PAIRS, ("center_x", "center_y"), ("x", "y"))),
    *(("x", "y", *opposite) for opposite in _OPPOSITE_CORNER_PAIRS),
)
_OPTIONAL_FIELDS = {
    "detections": ("score",),
    "labels": ("flag", "ignored", "score", "visibility"),
    "results": ("score", "predicted"),
}
_MOT_CLASS_INDEX = 7


@dataclass(frozen=True)
class ColumnLayout:
    """The columns to read from a table with a header.

    Attributes:
        field_indices: The column index of each numeric field.
        box_fields: The four of those fields that define a box: a position, then a size or the opposite corner.
        class_indices: The columns that hold a class number or a class name.
        source_indices: The columns that name the video.
    """

    field_indices: dict[str, int]
    box_fields: tuple[str, ...]
    class_indices: list[int]
    source_indices: list[int]


def get_field(column_name: str) -> str | None:
    """Return the field that `column_name` stands for, or None if the name is unknown."""
    alias = re.sub(r"[\W_]", "", _UNIT.sub("", column_name.strip().lower()))
    return _FIELD_BY_ALIAS.get(_BOX_PREFIX.sub("", alias))


def resolve_layout(table: TextTable, kind: TableKind) -> ColumnLayout | None:
    """Find the columns of `table` by the names in its header.

    Returns:
        The layout, or None if the columns are read by position: there is no header, or it is MOTChallenge's own.

    Raises:
        InputError: A required column is missing, a field is named twice, or an unknown column may hold a field.
    """
    fields = [get_field(name) for name in table.header]
    if not fields or _is_mot_header(fields, len(table.first_row)):
        return None
    if fields[-3:] == ["x", "y", "unused"] and fields.count("x") > 1:  # World coordinates x, y, z.
        fields[-3:] = ["unused"] * 3
    required_fields = ["frame"] if kind == "detections" else ["frame", "id"]
    for field in required_fields:
        if field not in fields:
            raise _create_error(table, f"has no {field} column")
    box_fields = _select_box_fields(table, fields)
    field_indices = {}
    for field in (*required_fields, *box_fields, *_OPTIONAL_FIELDS[kind]):
        indices = _find_indices(fields, field)
        if len(indices) > 1:
            names = " and ".join(repr(table.header[index]) for index in indices)
            raise _create_error(table, f"is ambiguous: {names} both name the {field}. Rename or remove one")
        if indices:
            field_indices[field] = indices[0]
    _check_unread_columns(table, fields, kind)
    return ColumnLayout(field_indices, box_fields, _find_indices(fields, "class"), _find_indices(fields, "source"))


def _is_mot_header(fields: list[str | None], value_count: int) -> bool:
    """Return whether `fields` are MOTChallenge's ten columns, or only the first of them over longer rows."""
    if fields[:2] != ["frame", "id"] or tuple(fields[2:4]) not in (*_CORNER_PAIRS, ("x", "y")):
        return False
    # MOTChallenge documents columns 8 to 10 as x, y, z for all files, although labels hold a class there.
    if fields[4:] == [*_SIZE_FIELDS, "score", "x", "y", "unused"]:
        return True
    return fields[4:] in ([*_SIZE_FIELDS], [*_SIZE_FIELDS, "score"]) and value_count > len(fields) + 1


def _find_indices(fields: list[str | None], field: str) -> list[int]:
    return [index for index, candidate in enumerate(fields) if candidate == field]


def _select_box_fields(table: TextTable, fields: list[str | None]) -> tuple[str, ...]:
    for layout in _BOX_LAYOUTS:
        if set(layout) <= set(fields):
            return layout
    raise _create_error(
        table, "names no box: expected left, top, width, height; or x1, y1, x2, y2; or cx, cy, width, height"
    )


def _check_unread_columns(table: TextTable, fields: list[str | None], kind: TableKind) -> None:
    """Refuse a header that would drop a score, a flag or a class, judging by the first row. -1 is a placeholder."""
    values = {index: float(cell.replace(",", ".")) for index, cell in enumerate(table.first_row) if is_number(cell)}
    unnamed_values = [value for index, value in values.items() if index >= len(fields)]
    # With one name too few, the unnamed column may be the first: R writes its row names so.
    if len(unnamed_values) == 1 or set(unnamed_values) - {-1}:
        raise _create_error(table, f"has {len(fields)} names, but the rows have {len(table.first_row)} values")
    for index, field in enumerate(fields):
        value = values.get(index, -1)
        if field or value == -1 or not table.header[index].strip():
            continue
        if kind != "results" and not {"score", "flag", "ignored"} & set(fields):
            missing_field = "score" if kind == "detections" else "flag"
        elif index == _MOT_CLASS_INDEX and "class" not in fields and float(value).is_integer():
            missing_field = "class"
        else:
            continue
        remedy = f"rename it if it is the {missing_field}, or else remove it"
        raise _create_error(table, f"has no {missing_field}, and an unknown column {table.header[index]!r}: {remedy}")


def _create_error(table: TextTable, message: str) -> InputError:
    header = ", ".join(name.strip() for name in table.header)
    return InputError(f"{table.path}: the header {header[:200]!r} {message}")
