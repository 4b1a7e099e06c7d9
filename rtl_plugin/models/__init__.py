"""Re-identification networks and their weight files. Only `torchreid_imports` imports torchreid."""

from typing import Any

__all__ = ["ResidualUnit", "add_residual_units"]


def __getattr__(name: str) -> Any:
    """Import the public names on first use, so that ONNX embedders can import `info` without torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import residual

    return getattr(residual, name)
