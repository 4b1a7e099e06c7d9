"""Temporary patching of another library, for behavior that it offers no option for."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def patch_attribute(owner: object, name: str, value: object) -> Iterator[None]:
    """Set the attribute `name` of `owner` to `value` inside the block, and restore it afterwards."""
    original_value = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original_value)
