"""The metadata that Ultralytics' exporters write into an ONNX file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ..core.configs import parse_yaml

_DEFAULT_NMS_SCORE_THRESHOLD = 0.25  # The `conf` that Ultralytics uses for `nms=True` if none is passed.
_VALID_MAX_STRIDES = (16, 32, 64, 128)


@dataclass(frozen=True)
class ExportMetadata:
    """The parsed metadata of an ONNX detector. A missing entry gives None, False or no names.

    Attributes:
        class_names: Class name by class id.
        task: `detect`, `segment`, `pose`, `obb` or another Ultralytics task.
        head: Class name of the model's last layer.
        is_ultralytics: Whether the `ultralytics` package wrote the file. Its models have no objectness column.
        is_end_to_end: Whether the output has one row for each object, from an NMS-free head or from built-in NMS.
        max_stride: Stride in pixels of the coarsest feature map.
        short_side: Short side in pixels of the `imgsz` that the model was exported with.
    """

    class_names: dict[int, str]
    task: str | None
    head: str | None
    is_ultralytics: bool
    is_end_to_end: bool
    max_stride: int | None
    short_side: int | None

    @classmethod
    def parse(cls, properties: Mapping[str, str]) -> ExportMetadata:
        """Parse the `metadata_props` of a model, whose values are Python literals.

        Raises:
            ValueError: The `names` entry is malformed.
        """
        has_nms = parse_nms_score_threshold(properties.get("args", "")) is not None
        max_stride = max(_parse_integers(properties.get("stride", "")), default=None)
        return cls(
            class_names=_parse_class_names(properties.get("names", "")),
            task=properties.get("task"),
            head=properties.get("head"),
            is_ultralytics=properties.get("author") == "Ultralytics",
            is_end_to_end=has_nms or properties.get("end2end", "").lower() == "true",
            max_stride=max_stride if max_stride in _VALID_MAX_STRIDES else None,
            short_side=min(_parse_integers(properties.get("imgsz", ""))[-2:], default=None),
        )


def parse_nms_score_threshold(export_arguments: str) -> float | None:
    """Return the `conf` in the `args` metadata of an export with `nms=True`, or its default. None without NMS."""
    if not re.search(r"""['"]nms['"]: *[Tt]rue""", export_arguments):
        return None
    conf_match = re.search(r"""['"]conf['"]: *(\d*\.\d+)""", export_arguments)
    return float(conf_match[1]) if conf_match else _DEFAULT_NMS_SCORE_THRESHOLD


def _parse_integers(text: str) -> list[int]:
    return [int(float(number)) for number in re.findall(r"\d+(?:\.\d*)?", text)]


def _parse_class_names(text: str) -> dict[int, str]:
    """Parse a dictionary of names or, as early YOLOv5 wrote it, a list."""
    try:
        names = parse_yaml(text, "names")
        if isinstance(names, list):
            names = dict(enumerate(names))
        return {int(class_id): str(name) for class_id, name in names.items()} if isinstance(names, dict) else {}
    except (TypeError, ValueError) as error:
        raise ValueError(f"its `names` metadata is malformed: {text!r:.60}") from error
