"""Parsing of the `--detector` value, and the properties of a detector that are known without loading it."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..core.errors import InputError, format_suggestion
from .detector import ClassSelection
from .yolox_weights import SHA256_BY_NAME

DEFAULT_DETECTOR = "yolox-nano"
FALLBACK_DETECTOR = "facebook/detr-resnet-50"
TORCHVISION_PREFIX = "torchvision:"
_CPU_DETECTION_FPS = 5

DetectorSpec = str | Path | Callable[[np.ndarray], Any] | None
DetectorKind = Literal["yolox", "onnx", "torchvision", "hub", "function"]


def get_detector_kind(spec: DetectorSpec) -> DetectorKind:
    """Return the backend that loads `spec`. None stands for `DEFAULT_DETECTOR`.

    Raises:
        InputError: `spec` is a detection file, a PyTorch pickle or an unknown YOLO name.
    """
    if callable(spec):
        return "function"
    name = str(spec or DEFAULT_DETECTOR)
    if name in SHA256_BY_NAME:
        return "yolox"
    if name.lower().endswith(".onnx"):
        return "onnx"
    if name.startswith(TORCHVISION_PREFIX):
        return "torchvision"
    if name.lower().endswith((".txt", ".csv")):
        raise InputError(f"{name} is not a model: pass a detection file with --detections")
    if name.lower().endswith((".pt", ".pth")):
        raise InputError(f"{name} is a pickle, which can contain code: export the model to ONNX")
    if re.fullmatch(r"(.+\.py|[\w.]+):\w+", name):
        return "function"
    if re.fullmatch(r"yolo[\w-]*", name, re.IGNORECASE) and not Path(name).is_dir():
        raise InputError(f"no detector {name!r}: {format_suggestion(name.lower(), SHA256_BY_NAME)}")
    return "hub"


def get_default_detection_fps(spec: DetectorSpec, device: str = "cpu") -> float:
    """Return how many frames per second of a recording the detector processes by default; 0 means every frame."""
    is_subsampled = device == "cpu" and get_detector_kind(spec) in ("yolox", "hub", "torchvision")
    return _CPU_DETECTION_FPS if is_subsampled else 0


def is_lightweight_detector(spec: DetectorSpec) -> bool:
    """Return whether one CPU core is enough for a worker that runs this detector."""
    return get_detector_kind(spec) in ("yolox", "onnx")


def describe_no_detection_causes(spec: DetectorSpec, classes: ClassSelection = None) -> str:
    """Return a sentence that lists the likely reasons why the detector returned no box for an entire source."""
    kind = get_detector_kind(spec)
    causes = []
    if classes and "all" not in classes:
        causes.append("the source has no object of the selected classes (--classes all selects every class)")
    elif not classes and kind != "function":
        causes.append("the source shows no people (--classes selects other classes)")
    if kind == "function":
        causes.append("the function expects RGB but receives BGR, or its score threshold is too high")
    elif kind == "onnx":
        causes.append("the objects are too small (export the model with a larger input size)")
        causes.append("the model expects other pixel values than its exporter's default (run it from FILE.py:FUNCTION)")
    else:
        causes.append("the objects are too small (raise --detector-size)")
    return f"Possible causes: {'; '.join(causes)}."
