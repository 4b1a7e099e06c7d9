"""Reads a pickle as plain data, without importing or calling anything that it names."""

import pickle
from collections.abc import Callable, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any, ClassVar

import numpy as np


class PickledObject:
    """A record of an object that a pickle would have constructed.

    Attributes:
        type_name: The name of the class or function that the pickle called, without its module.
        args: The arguments of that call.
        state: The state that the pickle would have passed to `__setstate__`, usually a dict of attributes.
    """

    type_name: ClassVar[str]
    args: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *args: Any, **_: Any) -> PickledObject:
        record = super().__new__(cls)
        record.args = args
        return record

    def __setstate__(self, state: Any) -> None:
        self.state = state

    # A pickle fills a dict or list subclass through these. They let it be skipped, as in a PyTorch module.
    def __setitem__(self, key: Any, value: Any) -> None: ...

    def extend(self, values: Any) -> None: ...


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[PickledObject]:
        # Each lookup returns a new class, so a pickle that sets attributes on it changes nothing outside this read.
        return type("PickledObject", (PickledObject,), {"type_name": name})


def read_inert_pickle(path: str | Path) -> Any:
    """Return the pickle at `path`, with a `PickledObject` for each object that is not a built-in literal."""
    with open(path, "rb") as file:
        return _InertUnpickler(file).load()


def restore_value(value: Any, constructors: Mapping[str, Callable[..., Any]]) -> Any:
    """Return `value` with each `PickledObject` in it constructed.

    Args:
        value: Any part of the result of `read_inert_pickle`.
        constructors: Functions by type name, in addition to those for numeric arrays, paths, sets and fractions. Each
            receives the object's restored arguments, followed by its restored attribute values in order.

    Raises:
        ValueError: `value` contains an object of any other type.
    """
    if isinstance(value, dict):
        return {key: restore_value(item, constructors) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(restore_value(item, constructors) for item in value)
    if not isinstance(value, PickledObject):
        return value
    constructor = constructors.get(value.type_name) or _DATA_CONSTRUCTORS.get(value.type_name)
    if constructor is None:
        raise ValueError(f"it contains an object of the unsupported type {value.type_name!r}")
    state = value.state.values() if isinstance(value.state, dict) else value.state or ()
    return constructor(*restore_value((*value.args, *state), constructors))


def _restore_dtype(code: str, _align: bool, _copy: bool, _version: int, byte_order: str, *_: Any) -> np.dtype:
    dtype = np.dtype(byte_order + code)
    if dtype.kind not in "biuf":
        raise ValueError(f"it contains an array of the non-numeric type {dtype}")
    return dtype


def _restore_array(data: bytes, dtype: np.dtype, shape: tuple[int, ...], order: Any) -> np.ndarray:
    return np.frombuffer(data, dtype).reshape(shape, order=order).copy("K")


def _restore_array_from_state(*arguments: Any) -> np.ndarray:
    *_, shape, dtype, is_fortran_order, data = arguments
    return _restore_array(data, dtype, shape, "F" if is_fortran_order else "C")


_DATA_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "dtype": _restore_dtype,
    "_frombuffer": _restore_array,  # An array in protocol 5.
    "_reconstruct": _restore_array_from_state,  # An array in earlier protocols, or one that is not contiguous.
    "scalar": lambda dtype, data: np.frombuffer(data, dtype)[0],
    "PosixPath": Path,
    "WindowsPath": Path,
    "Fraction": lambda numerator, denominator: Fraction(numerator, denominator),
    # Protocol 3 has no opcodes for sets, and protocol 2 none for bytes either.
    "set": set,
    "frozenset": frozenset,
    "bytes": lambda: b"",
    "encode": lambda text, _encoding: text.encode("latin1"),
}
