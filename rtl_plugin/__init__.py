"""Person embedders for torchreid, and a multi-object tracker that uses them."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Public names are imported on first use, so that tracking does not import torch.
_MODULES_BY_NAME = {
    "Detections": "core.detections",
    "RtlError": "core.errors",
    "Tracker": "tracker",
    "Tracks": "core.tracks",
    "VideoTracker": "video_tracker",
    "load_embedder": "embedders",
    "register": "training",
    "track": "pipeline",
}
__all__ = list(_MODULES_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_MODULES_BY_NAME])
