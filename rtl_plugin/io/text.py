"""Delimited text tables, as editors, scripts and spreadsheets save them."""

import csv
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO, TextIOWrapper
from itertools import batched, chain, islice
from json import detect_encoding
from operator import itemgetter
from pathlib import Path

import numpy as np

from ..core.errors import InputError

_DELIMITERS = ";,\t|"
_BATCH_ROW_COUNT = 256  # Converting a batch in one call is faster than converting each row.
_MIN_COLUMN_COUNT = 5  # A frame number and four coordinates.
_COMMENT_PREFIX = re.compile(r"^#\s*(\w+:)?")  # "# " or "# columns:" before a header.
_SPREADSHEET_ERROR = re.compile(r"#[^\sa-z\d#][^\sa-z]*|##+")  # "#REF!" or "#N/A" in any locale, or "###".
_THOUSANDS_COMMA = re.compile(r"(?<!\d)[1-9]\d{0,2},\d{3}(?!\d)")
_THOUSANDS_POINT = re.compile(r"(?<![^\s;,|\"])-?[1-9]\d{0,2}\.\d{3}(?![^\s;,|\"])")
_DECIMAL_POINT = re.compile(r"(?<![^\s;,|\"])-?\d+\.\d+(?![^\s;,|\"])")


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 or UTF-16 file, with "\\n" line endings. Raise `InputError` for other encodings."""
    content = path.read_bytes()
    try:
        return TextIOWrapper(BytesIO(content), detect_encoding(content)).read()
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number with a decimal point or a decimal comma."""
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


@dataclass(frozen=True)
class ParsedColumns:
    """The selected columns of the N data rows of a table.

    Attributes:
        numbers: (N, C) values of the numeric columns.
        texts: N cells for each text column.
        line_numbers: (N,) 1-based line of each row.
    """

    numbers: np.ndarray
    texts: list[list[str]]
    line_numbers: np.ndarray


class TextTable:
    """A delimited text file: optional titles, comments and a header, followed by data rows.

    Args:
        path: The file.
        is_column_name: Whether a cell is a known column name. It distinguishes a header from a title.

    Attributes:
        header: The cells of the header, or an empty list.
        first_row: The cells of the first data row, or an empty list.
        has_title: Whether text other than comments precedes the data rows.

    Raises:
        InputError: The file cannot be decoded or tokenized.
    """

    def __init__(self, path: Path, is_column_name: Callable[[str], bool]) -> None:
        self.path = path
        self.header: list[str] = []
        self.first_row: list[str] = []
        self.has_title = False
        self._is_column_name = is_column_name
        self._lines = read_text(path).rstrip().split("\n")
        self._start_index = len(self._lines)
        self._delimiter = ","
        self._has_decimal_comma = False
        self._thousands_comma_line = 0  # The first line with a value such as 1,104.
        self._locate_data()
        self.first_row = next((cells for _, cells in self._iterate_rows()), [])

    def parse_columns(
        self, number_indices: Sequence[int], text_indices: Sequence[int], max_cell_count: int | None
    ) -> ParsedColumns:
        """Parse some columns of every data row.

        Args:
            number_indices: Indices of the numeric columns, at least two.
            text_indices: Indices of the text columns.
            max_cell_count: A number after this many cells is an error. None ignores all further cells.

        Raises:
            InputError: A row is too short or too long, or a numeric cell is invalid or ambiguous.
        """
        min_cell_count = max([*number_indices, *text_indices]) + 1
        values = None if text_indices else self._load_numeric_rows()
        if values is not None and min_cell_count <= values.shape[1] <= (max_cell_count or values.shape[1]):
            return ParsedColumns(values[:, number_indices], [], np.arange(len(values)) + self._start_index + 1)
        select_numeric_cells = itemgetter(*number_indices)
        numbers = array("d")
        line_numbers = array("q")
        texts: list[list[str]] = [[] for _ in text_indices]
        for batch in batched(self._iterate_rows(), _BATCH_ROW_COUNT, strict=False):
            batch_line_numbers, rows = zip(*batch, strict=True)
            cell_counts = set(map(len, rows))
            if min(cell_counts) < min_cell_count or (max_cell_count and max(cell_counts) > max_cell_count):
                rows = tuple(self._check_cell_count(*row, min_cell_count, max_cell_count) for row in batch)
            numbers.fromlist(self._parse_numbers(list(map(select_numeric_cells, rows)), batch_line_numbers))
            line_numbers.extend(batch_line_numbers)
            for column, index in zip(texts, text_indices, strict=True):
                column += [cells[index].strip() for cells in rows]
        if self._has_decimal_comma:
            self._check_decimal_separators()
        return ParsedColumns(np.asarray(numbers).reshape(-1, len(number_indices)), texts, np.asarray(line_numbers))

    def _locate_data(self) -> None:
        """Find the header, the first data line and its delimiter."""
        candidates: list[tuple[list[str], str, bool]] = []
        for index in range(len(self._lines)):
            cells, delimiter = self._split_line(index)
            if not cells:
                continue
            self._check_spreadsheet_errors(cells, index + 1)
            is_comment = cells[0].startswith("#") and not self._has_source_column
            number_count = sum(map(is_number, cells))
            if not is_comment and (self.header or number_count >= min(_MIN_COLUMN_COUNT, len(cells) // 2 + 1)):
                self._start_index = index
                self._delimiter = delimiter if number_count > 1 or not self.header else self._delimiter
                self.header = self.header or self._select_header(candidates, len(cells))
                return
            self.has_title |= not is_comment
            if is_comment:
                cells, delimiter = self._split_line(index, _COMMENT_PREFIX)
            if len(cells) >= _MIN_COLUMN_COUNT and not all(map(is_number, cells)):
                candidates.append((cells, delimiter, is_comment))
                if not is_comment and self._has_known_names(cells):
                    self.header = cells
                    self._delimiter = delimiter

    def _select_header(self, candidates: list[tuple[list[str], str, bool]], column_count: int) -> list[str]:
        """Return the last line above the data that is a header, even with unknown names, and not a sentence."""
        for cells, delimiter, is_comment in reversed(candidates):
            # A header has two of these three properties. Titles and comments in prose have at most one.
            is_aligned = delimiter == self._delimiter and len(cells) == column_count
            evidence_count = is_aligned + (delimiter != " ") + (not is_comment)
            if evidence_count >= 2 or self._has_known_names(cells):
                return cells
        return []

    def _has_known_names(self, cells: list[str]) -> bool:
        return 2 * sum(map(self._is_column_name, cells)) > len(cells)

    @property
    def _has_source_column(self) -> bool:
        """Whether rows start with the name of a source, in which "#" does not start a comment."""
        return bool(self.header) and self.header[0].strip().lower() == "source"

    def _split_line(self, index: int, prefix: re.Pattern[str] | None = None) -> tuple[list[str], str]:
        """Return the cells of one line and its delimiter, which is the one that yields the most numbers."""
        line = prefix.sub("", self._lines[index].lstrip()) if prefix else self._lines[index]
        line = line.rstrip()
        delimiters = [delimiter for delimiter in _DELIMITERS if delimiter in line.lstrip()] or [" "]
        try:
            rows = {
                delimiter: next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                for delimiter in delimiters
            }
        except csv.Error as error:
            raise self._create_error(index + 1, str(error)) from error
        delimiter = max(rows, key=lambda delimiter: (sum(map(is_number, rows[delimiter])), len(rows[delimiter])))
        cells = rows[delimiter]
        while cells and not cells[-1].strip():
            cells.pop()
        return cells, delimiter

    def _iterate_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and the cells of each data row, without its trailing empty cells."""
        start_index = self._start_index
        lines = islice(self._lines, start_index, None)
        keeps_indentation = self.header and self._delimiter == "\t"  # A leading tab is an empty cell there.
        reader = csv.reader(
            lines if keeps_indentation else map(str.strip, lines),
            delimiter=self._delimiter,
            skipinitialspace=True,
            strict=True,
        )
        try:
            for cells in reader:
                while cells and not cells[-1].strip():
                    cells.pop()
                if not cells:
                    continue
                line_number = start_index + reader.line_num
                if cells[0].startswith("#") and not (self._has_source_column and len(cells) >= _MIN_COLUMN_COUNT):
                    self._check_spreadsheet_errors(cells, line_number)
                else:
                    yield line_number, cells
        except csv.Error as error:
            raise self._create_error(start_index + reader.line_num, f"invalid quoting: {error}") from error

    def _load_numeric_rows(self) -> np.ndarray | None:
        """Return all cells if every data line holds only plain numbers. NumPy reads those faster than `csv`."""
        if not self.first_row:
            return None
        lines = self._lines[self._start_index :]
        delimiter = None if self._delimiter == " " else self._delimiter
        try:
            values = np.loadtxt(lines, delimiter=delimiter, comments=None, ndmin=2)
        except ValueError:
            return None
        return values if len(values) == len(lines) else None  # A skipped blank line would shift the line numbers.

    def _check_cell_count(self, line_number: int, cells: list[str], min_count: int, max_count: int | None) -> list[str]:
        """Return the cells of a row of valid length. A short row is split again, as it may have another delimiter."""
        if len(cells) < min_count:
            cells = self._split_line(line_number - 1)[0]
        if len(cells) < min_count:
            raise self._create_error(line_number, f"expected {min_count} values, found {len(cells)}")
        if max_count and any(map(is_number, cells[max_count:])):
            raise self._create_error(line_number, f"expected {max_count} values, found {len(cells)}")
        return cells

    def _parse_numbers(self, rows: list[Sequence[str]], line_numbers: Sequence[int]) -> list[float]:
        """Return the values of `rows` in row-major order."""
        with suppress(ValueError):
            return list(map(float, chain.from_iterable(rows)))
        try:
            numbers = [float(cell.replace(",", ".")) for cells in rows for cell in cells]
        except ValueError:
            index, cell = next((index, cell) for index, row in enumerate(rows) for cell in row if not is_number(cell))
            self._check_spreadsheet_errors(rows[index], line_numbers[index])
            raise self._create_error(line_numbers[index], f"{cell[:40]!r} is not a number") from None
        self._has_decimal_comma = True
        if not self._thousands_comma_line:
            text = "\n".join(map(";".join, rows))
            if match := _THOUSANDS_COMMA.search(text):
                self._thousands_comma_line = line_numbers[text.count("\n", 0, match.start())]
        return numbers

    def _check_decimal_separators(self) -> None:
        """In a table with decimal commas, refuse a value in which a point or a comma could separate thousands."""
        text = "\n".join(self._lines[self._start_index :])
        if "." not in text:
            return
        if match := _THOUSANDS_POINT.search(text):
            line_number = self._start_index + text.count("\n", 0, match.start()) + 1
            message = f"the table has decimal commas, so the point in {match[0]} may mark thousands: remove it"
            raise self._create_error(line_number, message)
        if self._thousands_comma_line and _DECIMAL_POINT.search(text):
            message = "the table has decimal points, so the comma in a value may mark thousands: remove it"
            raise self._create_error(self._thousands_comma_line, message)

    def _check_spreadsheet_errors(self, cells: Sequence[str], line_number: int) -> None:
        """Refuse a row of numbers and error values, which would otherwise be skipped as a comment or a title."""
        words = [cell.strip() for cell in cells if cell.strip() and not is_number(cell)]
        if len(cells) >= _MIN_COLUMN_COUNT and words and all(map(_SPREADSHEET_ERROR.fullmatch, words)):
            raise self._create_error(line_number, f"{words[0]!r} is a spreadsheet's error value, not a number")

    def _create_error(self, line_number: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {line_number}: {message}")
