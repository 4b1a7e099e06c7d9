"""The metadata that is stored with a model's weights. This module does not import torch."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from ..core.images import IMAGENET_MEAN, IMAGENET_STD

UNITS_FILE_NAME = "units.safetensors"  # In a run's model directory and in a hub repository.
METADATA_KEY = "rtl_plugin"  # In checkpoints, safetensors files and ONNX files.


@dataclass(frozen=True)
class ModelInfo:
    """The name, input format and tap of a model. The defaults are torchreid's.

    Attributes:
        name: The name in torchreid's model factory, or "" if it is unknown.
        height: Input height in pixels.
        width: Input width in pixels.
        mean: Per-channel mean that is subtracted from RGB values in 0..1.
        std: Per-channel standard deviation by which the result is divided.
        tap: The layer whose output is the embedding, or "" for the model's default.
    """

    name: str = ""
    height: int = 256
    width: int = 128
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    tap: str = ""

    @property
    def size(self) -> tuple[int, int]:
        """The input size as (height, width)."""
        return self.height, self.width

    def to_dict(self) -> dict[str, Any]:
        """Return the fields by name."""
        return asdict(self)

    @classmethod
    def from_dict(cls, metadata: Mapping[str, Any]) -> ModelInfo:
        """Build an instance from the keys of `metadata` that are fields. Lists become tuples."""
        values: dict[str, Any] = {field.name: metadata[field.name] for field in fields(cls) if field.name in metadata}
        for name, value in values.items():
            if isinstance(value, list):
                values[name] = tuple(value)
        return cls(**values)
