"""A matrix of network inputs or outputs that is indexed by feature name."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..core.errors import InputError

AXES = ("x", "y", "width", "height")


@dataclass(frozen=True)
class FeatureTable:
    """F named features of N examples. `first | second` has the features of both tables.

    Attributes:
        names: The F feature names.
        values: (F, N) float32 values.
    """

    names: tuple[str, ...]
    values: np.ndarray

    @classmethod
    def from_columns(cls, example_count: int, **columns: np.ndarray | float) -> FeatureTable:
        """Build a table from keyword arguments.

        Args:
            example_count: N.
            **columns: A scalar, an (N,) array, or an array that broadcasts to (N, 2) or (N, 4). The last two become
                the features `NAME_x`, `NAME_y`, `NAME_width` and `NAME_height`.
        """
        trailing_shapes = tuple([getattr(column, "shape", ())[1:] for column in columns.values()])
        names, slices = _compute_layout(tuple(columns), trailing_shapes)
        values = np.empty((len(names), example_count), np.float32)
        values_by_example = values.T
        for column_slice, column in zip(slices, columns.values(), strict=True):
            values_by_example[column_slice] = column
        return cls(names, values)

    def __len__(self) -> int:
        return self.values.shape[1]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[self.names.index(name)]

    def __or__(self, other: FeatureTable) -> FeatureTable:
        return FeatureTable(self.names + other.names, np.concatenate([self.values, other.values]))

    def get_axes(self, name: str) -> np.ndarray:
        """Return the features `NAME_x`, `NAME_y`, `NAME_width` and `NAME_height` as an (N, 4) array."""
        start = self.names.index(f"{name}_{AXES[0]}")
        return self.values[start : start + len(AXES)].T

    def take(self, example_indices: np.ndarray) -> FeatureTable:
        """Return the examples at `example_indices`."""
        return FeatureTable(self.names, self.values.take(example_indices, 1))

    def select(self, names: tuple[str, ...]) -> FeatureTable:
        """Return the features `names`, in that order. Raises `InputError` if the table lacks one."""
        if names == self.names:
            return self
        return FeatureTable(names, self.values.take(_find_name_indices(self.names, names), 0))

    def add_prefix(self, prefix: str) -> FeatureTable:
        """Return the same values under the names `PREFIX_NAME`."""
        return FeatureTable(_prefix_names(prefix, self.names), self.values)

    def scatter(self, example_indices: np.ndarray, example_count: int) -> FeatureTable:
        """Return a table of `example_count` examples that has these at `example_indices`, and zeros elsewhere."""
        values = np.zeros((len(self.names), example_count), np.float32)
        values[:, example_indices] = self.values
        return FeatureTable(self.names, values)


def get_axis_names(name: str) -> tuple[str, ...]:
    """Return the four feature names of an (N, 4) column."""
    return _prefix_names(name, AXES)


@cache
def _find_name_indices(names: tuple[str, ...], requested_names: tuple[str, ...]) -> np.ndarray:
    if unknown_names := [name for name in requested_names if name not in names]:
        raise InputError(
            f"the tracker model reads the feature {unknown_names[0]!r}, which this version lacks: upgrade rtl-plugin"
        )
    return np.array([names.index(name) for name in requested_names], int)


@cache
def _prefix_names(prefix: str, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{prefix}_{name}" for name in names)


@cache
def _compute_layout(
    column_names: tuple[str, ...], trailing_shapes: tuple[tuple[int, ...], ...]
) -> tuple[tuple[str, ...], list[Any]]:
    """Return the feature names, and the slice of an (N, F) array that each column fills."""
    names: list[str] = []
    slices: list[Any] = []
    for column_name, shape in zip(column_names, trailing_shapes, strict=True):
        slices.append(np.s_[:, len(names) : len(names) + shape[0]] if shape else np.s_[:, len(names)])
        names += get_axis_names(column_name)[: shape[0]] if shape else [column_name]
    return tuple(names), slices
