"""Tables stored as one array per column."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np


class Columns:
    """Base class of a dataclass whose fields all have the same row count. A field is an array or a nested `Columns`."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        """Return the rows selected by an index array, a mask or a slice."""
        if isinstance(rows, np.ndarray) and rows.dtype.kind == "i":
            return self.take(rows)
        return type(self)(*[column[rows] for column in vars(self).values()])

    def take(self, indices: np.ndarray, axis: int = 0) -> Self:
        """Apply `ndarray.take` to each column. It is several times as fast as indexing with `indices`."""
        return type(self)(*[column.take(indices, axis) for column in vars(self).values()])

    def __setitem__(self, rows: np.ndarray, other: Self) -> None:
        for column, values in zip(vars(self).values(), vars(other).values(), strict=True):
            column[rows] = values

    def copy(self) -> Self:
        return type(self)(*[column.copy() for column in vars(self).values()])

    @classmethod
    def concatenate(cls, tables: Iterable[Self]) -> Self:
        """Return the rows of one or more `tables`, in order."""
        parts_by_column: Any = zip(*[vars(table).values() for table in tables], strict=True)
        columns = [
            parts[0].concatenate(parts) if isinstance(parts[0], Columns) else np.concatenate(parts)
            for parts in parts_by_column
        ]
        return cls(*columns)
