"""Parsing of embedder specs: the strings and paths with which users name an embedder."""

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.hub import HubError, download_hub_file
from ..models.info import UNITS_FILE_NAME
from .base import Embedder
from .classic import TextureEmbedder
from .colour import ColorEmbedder

BUNDLED_PATH = Path(__file__).with_name("bundled.onnx")
UNTRAINED_EMBEDDERS: dict[str, Callable[[], Embedder]] = {
    "lbp": partial(TextureEmbedder, "lbp"),
    "hog": partial(TextureEmbedder, "hog"),
    "colour": ColorEmbedder,
}

_MODEL_NAME_PATTERN = r"(?:timm:[\w.-]+|\w+)"
_REPOSITORY_PATTERN = r"\w[\w-]*/\w[\w.-]*"
_WEIGHT_SUFFIX_PATTERN = r"\.(onnx|safetensors|pth?|tar|ckpt|bin|pkl)\b"


class SpecKind(Enum):
    """What the source of a spec denotes."""

    NONE = auto()  # No embedder: tracking by motion only.
    BUNDLED = auto()
    UNTRAINED = auto()  # A key of UNTRAINED_EMBEDDERS.
    FILE = auto()  # An ONNX file or a weight file.
    HUB = auto()  # A Hugging Face repository that holds a units file.
    MODEL = auto()  # A network with its ImageNet weights.


_KINDS_BY_KEYWORD = {
    "none": SpecKind.NONE,
    "default": SpecKind.BUNDLED,
    "bundled": SpecKind.BUNDLED,
    **dict.fromkeys(UNTRAINED_EMBEDDERS, SpecKind.UNTRAINED),
}


@dataclass(frozen=True)
class EmbedderSpec:
    """A parsed spec of the form `[MODEL=]SOURCE[@TAP]`. `model` and `tap` are "" if they are absent."""

    kind: SpecKind
    source: str
    model: str = ""
    tap: str = ""

    @classmethod
    def parse(cls, spec: str | Path) -> EmbedderSpec:
        """Parse `spec`. A Path is always a file. In a string, `=` and `@` are part of the name of an existing file."""
        if isinstance(spec, Path):
            return cls(SpecKind.FILE, str(spec))
        source = spec
        model = ""
        tap = ""
        if not _is_file(source) and (match := re.fullmatch(r"(.+)@(\w+)", source)):
            source, tap = match.groups()
        if not _is_file(source) and (match := re.fullmatch(f"({_MODEL_NAME_PATTERN})=(.+)", source)):
            model, source = match.groups()
        if source.lower() in _KINDS_BY_KEYWORD:
            return cls(_KINDS_BY_KEYWORD[source.lower()], source.lower(), model, tap)
        if _is_repository(source):
            return cls(SpecKind.HUB, source, model, tap)
        is_model_name = re.fullmatch(_MODEL_NAME_PATTERN, source) and not _is_file(source)
        return cls(SpecKind.MODEL if is_model_name else SpecKind.FILE, source, model, tap)

    def __str__(self) -> str:
        prefix = f"{self.model}=" if self.model else ""
        suffix = f"@{self.tap}" if self.tap else ""
        return prefix + self.source + suffix

    def fetch_file(self) -> Path | None:
        """Return the model's file, or None if the source is a name. A repository's file is downloaded if necessary.

        Raises:
            InputError: The download failed.
        """
        match self.kind:
            case SpecKind.HUB:
                return _download_units(self.source)
            case SpecKind.BUNDLED:
                return BUNDLED_PATH
            case SpecKind.FILE:
                return Path(self.source).expanduser()
        return None


def resolve_spec(
    spec: Any,
    *,
    model: str = "",
    tap: str = "",
    size: Sequence[int] | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
) -> tuple[Any, dict[str, Any]]:
    """Resolve the arguments of `load_embedder`.

    Returns:
        The source, which is a file (Path), a name (str) or a module, and the `ModelInfo` fields that were specified.

    Raises:
        InputError: `spec` is "none", or its download failed.
    """
    source = spec
    if isinstance(spec, str | Path | None):
        parsed_spec = EmbedderSpec.parse("bundled" if spec is None else spec)
        if parsed_spec.kind is SpecKind.NONE:
            raise InputError("'none' means tracking by motion alone, with no embedder: the packaged one is 'bundled'")
        source = parsed_spec.fetch_file() or parsed_spec.source
        model = model or parsed_spec.model
        tap = tap or parsed_spec.tap
    overrides: dict[str, Any] = {"name": model, "tap": tap}
    if mean is not None:
        overrides["mean"] = tuple(map(float, mean))
    if std is not None:
        overrides["std"] = tuple(map(float, std))
    overrides.update(zip(("height", "width"), map(int, size or ()), strict=False))
    return source, {name: value for name, value in overrides.items() if value}


def is_onnx_file(source: Any) -> bool:
    """Return whether a source from `resolve_spec` is an ONNX file."""
    return isinstance(source, Path) and source.suffix.lower() == ".onnx"


def is_motion_only(spec: Any) -> bool:
    """Return whether a tracker's `embedder` argument requests no embedder: it is None or "none"."""
    return spec is None or (isinstance(spec, str) and EmbedderSpec.parse(spec) == EmbedderSpec(SpecKind.NONE, "none"))


def compute_spec_digest(spec: Any) -> str | None:
    """Return a cache key for a tracker's `embedder` argument, without loading the model. Files count by content.

    Returns:
        The digest, or None for a function or a module in memory, whose behavior cannot be identified.
    """
    if isinstance(spec, Embedder):
        return spec.fingerprint
    if not isinstance(spec, str | Path | None):
        return None
    parsed_spec = EmbedderSpec.parse("none" if spec is None else spec)
    path = parsed_spec.fetch_file()
    content = path.read_bytes() if path and path.is_file() else parsed_spec.source.encode(errors="surrogateescape")
    return hashlib.sha256(content + f"={parsed_spec.model}@{parsed_spec.tap}".encode()).hexdigest()[:20]


def make_spec_absolute(spec: Any) -> Any:
    """Return `spec` with its file path made absolute, for a process with another working directory."""
    if not isinstance(spec, str | Path) or (parsed_spec := EmbedderSpec.parse(spec)).kind is not SpecKind.FILE:
        return spec
    return str(replace(parsed_spec, source=str(Path(parsed_spec.source).expanduser().absolute())))


def _is_repository(text: str) -> bool:
    """Accept OWNER/NAME unless it resembles a path, so that a mistyped path is never sent to the hub."""
    is_path = os.path.exists(text.partition("/")[0]) or re.search(_WEIGHT_SUFFIX_PATTERN, text, re.IGNORECASE)
    return bool(re.fullmatch(_REPOSITORY_PATTERN, text)) and not is_path


def _download_units(repository: str) -> Path:
    try:
        return download_hub_file(repository, UNITS_FILE_NAME)
    except Exception as error:  # The errors of the hub client and its HTTP client share no base class.
        cause = error if isinstance(error, HubError) else type(error).__name__
        raise InputError(
            f"{repository} is not a file, and no {UNITS_FILE_NAME} could be downloaded from the hub: {cause}"
        ) from error


def _is_file(text: str) -> bool:
    return os.path.isfile(os.path.expanduser(text))
