"""Object detectors: YOLOX, YOLO ONNX files, Hugging Face hub models, torchvision models and Python functions."""

from .detector import ClassSelection, Detector
from .detector_digest import compute_detector_digest
from .detector_loader import load_detector, resolve_detector
from .detector_spec import (
    DEFAULT_DETECTOR,
    DetectorSpec,
    describe_no_detection_causes,
    get_default_detection_fps,
    get_detector_kind,
    is_lightweight_detector,
)

__all__ = [
    "DEFAULT_DETECTOR",
    "ClassSelection",
    "Detector",
    "DetectorSpec",
    "compute_detector_digest",
    "describe_no_detection_causes",
    "get_default_detection_fps",
    "get_detector_kind",
    "is_lightweight_detector",
    "load_detector",
    "resolve_detector",
]
