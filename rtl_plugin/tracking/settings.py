"""The user-facing settings of the tracking methods, and the YAML files that hold them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import fields
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    InstanceOf,
    Tag,
    ValidationError,
)
from pydantic.dataclasses import dataclass

from ..core.configs import find_config, parse_yaml
from ..core.errors import InputError, format_suggestion
from .networks import PACKAGED_MODEL_PATHS, TrackerModel
from .tracker_config import TrackerConfig

MAX_NORMALIZED_COORDINATE = 1.5  # If no coordinate exceeds this, they are fractions of the frame and not pixels.


def _reject_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("input should be a number")
    return value


def _check_box_area(box: tuple[float, ...]) -> tuple[float, ...]:
    x1, y1, x2, y2 = box
    if x2 <= x1 or y2 <= y1:
        raise ValueError("a box is x1, y1, x2, y2, not a corner and a size")
    return box


def _check_pixel_unit(region: Any) -> Any:
    if np.abs(region).max() <= MAX_NORMALIZED_COORDINATE:
        raise ValueError(
            "the region lies within 0..1, but must be in pixels: multiply x by the frame's width and y by its height"
        )
    return region


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _is_point(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray) and len(value) == 2 and not any(map(_is_collection, value))


def _get_region_type(region: Any) -> str:
    return "polygon" if _is_collection(region) and any(map(_is_collection, region)) else "box"


def _wrap_single_region(value: Any) -> Any:
    """Accept None (an empty YAML value), and one box or one polygon without the enclosing list."""
    if not _is_collection(value):
        return () if value is None else value
    items = list(value)
    is_box = not any(map(_is_collection, items))
    return [items] if items and (is_box or all(map(_is_point, items))) else items


def _wrap_single_class(value: Any) -> Any:
    return value if value is None or _is_collection(value) else [value]


Coordinate = Annotated[float, Field(allow_inf_nan=False)]
NonNegativeNumber = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_reject_bool)]
Proportion = Annotated[float, Field(ge=0, le=1), BeforeValidator(_reject_bool)]
PositiveCount = Annotated[int, Field(ge=1), BeforeValidator(_reject_bool)]
Box = Annotated[tuple[Coordinate, Coordinate, Coordinate, Coordinate], AfterValidator(_check_box_area), Tag("box")]
Polygon = Annotated[tuple[tuple[Coordinate, Coordinate], ...], Field(min_length=3), Tag("polygon")]
Region = Annotated[Box | Polygon, Discriminator(_get_region_type), AfterValidator(_check_pixel_unit)]
ClassIdOrName = Annotated[int | str, Field(union_mode="left_to_right")]
_PYDANTIC_CONFIG = ConfigDict(extra="forbid", defer_build=True)


class _SettingsMetaclass(type):
    """Makes the constructor, and so `dataclasses.replace`, raise `InputError` instead of `ValidationError`."""

    def __call__(cls, *args: Any, **values: Any) -> Any:
        try:
            return super().__call__(*args, **values)
        except ValidationError as error:
            details = error.errors()[0]
            name = details["loc"][0]
            if details["type"] == "unexpected_keyword_argument":
                raise InputError(_describe_unknown_setting(cls, str(name))) from None
            reason = details["msg"].removeprefix("Value error, ")
            value = values.get(str(name), details["input"])
            raise InputError(f"{name} is {value!r}: {reason[0].lower()}{reason[1:]}") from None


class _BaseSettings(metaclass=_SettingsMetaclass):
    method: ClassVar[str]

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Return the settings in `values`, which may also have the key `method`.

        Raises:
            InputError: A value is invalid, or a key is unknown or belongs to another method.
        """
        keywords = {str(key): value for key, value in values.items()}
        method = keywords.pop("method", cls.method)
        if method == PaperSettings.method != cls.method:
            raise InputError("the paper's tracker revises its ids later, so it needs VideoTracker")
        if method != cls.method:
            raise InputError(f"method is {method!r}, but these settings are for `method: {cls.method}`")
        return cls(**keywords)


@dataclass(frozen=True, config=_PYDANTIC_CONFIG)
class TrackSettings(_BaseSettings):
    """The settings of the default tracker. The constructor raises `InputError` for an invalid value.

    Attributes:
        memory: The seconds for which an undetected object can get its id back.
        camera_motion: Whether to compensate for camera motion and to detect scene cuts.
        embed_all: Whether to embed every detection, instead of only those with an uncertain match.
        min_score: Detections with a lower calibrated score are dropped.
        ignore: Detections whose center is in one of these regions are dropped. A region is x1, y1, x2, y2 or a polygon
            of (x, y) points, in pixels.
        strict_classes: Whether to reject every match between different classes.
        reid_classes: The ids or names of the classes that can be re-identified by appearance alone. None means people
            for an embedder from `load_embedder`, and every class for any other.
        model: "permissive", a file from `rtl fit`, or None for the default model.
        config: The internal parameters, for experiments.
    """

    method: ClassVar[str] = "default"

    memory: NonNegativeNumber = 10.0
    camera_motion: bool = True
    embed_all: bool = False
    min_score: Proportion = 0.0
    ignore: Annotated[tuple[Region, ...], BeforeValidator(_wrap_single_region)] = ()
    strict_classes: bool = False
    reid_classes: Annotated[tuple[ClassIdOrName, ...] | None, BeforeValidator(_wrap_single_class)] = None
    model: str | Path | InstanceOf[TrackerModel] | None = None
    config: InstanceOf[TrackerConfig] = TrackerConfig()

    @property
    def model_file(self) -> Path | None:
        """The path of `model`, or None if it is packaged or already loaded."""
        is_file = isinstance(self.model, str | Path) and self.model not in PACKAGED_MODEL_PATHS
        return Path(str(self.model)) if is_file else None


@dataclass(frozen=True, config=_PYDANTIC_CONFIG)
class PaperSettings(_BaseSettings):
    """The settings of the paper's tracker. The paper does not specify the last six; they are this implementation's.

    Attributes:
        window: Tracklets are linked every `window` frames, over the last two windows.
        feature_frames: A tracklet's feature is the mean over this many frames.
        feature_step: A tracklet is embedded in its first frame, and then once in this many frames.
        max_distance: Tracklets whose unit features have a larger Euclidean distance are not linked.
        min_score: Detections with a lower calibrated score are dropped.
        min_iou: A detection continues a tracklet only above this IoU.
        iou_lead: That IoU must exceed every competing IoU by this margin, or the tracklet ends.
        reach: A candidate tracklet must start within `reach + speed * gap_seconds` box heights.
        speed: The growth of that radius, in box heights per second.
        size_ratio: The heights of two linked tracklets must be within this ratio.
        min_boxes: Tracks with fewer boxes are dropped.
    """

    method: ClassVar[str] = "paper"
    camera_motion: ClassVar[bool] = False
    model_file: ClassVar[None] = None

    window: PositiveCount = 50
    feature_frames: PositiveCount = 50
    feature_step: PositiveCount = 1
    max_distance: NonNegativeNumber = 0.8
    min_score: Proportion = 0.5
    min_iou: Proportion = 0.4
    iou_lead: Proportion = 0.15
    reach: NonNegativeNumber = 0.3
    speed: NonNegativeNumber = 1.0
    size_ratio: Annotated[NonNegativeNumber, Field(ge=1)] = 1.4
    min_boxes: PositiveCount = 3


Settings = TrackSettings | PaperSettings
SETTINGS_BY_METHOD: dict[str, type[Settings]] = {
    TrackSettings.method: TrackSettings,
    PaperSettings.method: PaperSettings,
}


def load_settings(config: str | Path | None, **overrides: Any) -> Settings:
    """Load the settings of the method that a YAML file names.

    Args:
        config: A YAML file, the name of a packaged one, or None for the defaults. A relative `model` path in the file
            is resolved against the file's directory.
        **overrides: Values that replace those of the file.

    Raises:
        InputError: The file is missing or malformed, or a setting is unknown or invalid.
    """
    if config is None:
        return TrackSettings.from_dict(overrides)
    path = find_config(config, "track")
    values = parse_yaml(path.read_bytes(), path) or {}
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold `key: value` lines")
    if isinstance(values.get("model"), str) and values["model"] not in PACKAGED_MODEL_PATHS:
        values["model"] = str(path.parent / Path(values["model"]).expanduser())
    method = str(values.get("method", TrackSettings.method))
    if method not in SETTINGS_BY_METHOD:
        raise InputError(f"{path}: unknown method {method!r}: {format_suggestion(method, SETTINGS_BY_METHOD)}")
    settings_class = SETTINGS_BY_METHOD[method]
    try:
        settings_class.from_dict(values)  # Without `overrides`, so that only the file's own errors name the file.
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return settings_class.from_dict(values | overrides)


def select_embedder(settings: Settings, embedder: Any) -> Any:
    """Return `embedder`, but "colour" for "default" with the permissive model, so that no dataset's license applies."""
    is_permissive = isinstance(settings, TrackSettings) and settings.model == "permissive"
    return "colour" if is_permissive and isinstance(embedder, str) and embedder == "default" else embedder


def is_number(value: object) -> bool:
    """Whether `value` is a finite real number other than a bool."""
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _describe_unknown_setting(settings_class: Any, name: str) -> str:
    for method, other_class in SETTINGS_BY_METHOD.items():
        if name in [field.name for field in fields(other_class)]:
            return f"{name} is a setting of `method: {method}`, not of `method: {settings_class.method}`"
    return f"unknown setting {name!r}: {format_suggestion(name, [field.name for field in fields(settings_class)])}"
