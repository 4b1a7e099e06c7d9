"""Loading of a detector from its spec. PyTorch is imported only for the backends that need it."""

import logging
import multiprocessing
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError, format_suggestion
from ..core.onnx_session import check_device
from .detector import ClassSelection, Detector
from .detector_spec import DEFAULT_DETECTOR, FALLBACK_DETECTOR, TORCHVISION_PREFIX, DetectorSpec, get_detector_kind
from .onnx_detector import OnnxDetector, warn_about_score_threshold
from .yolox import YoloxDetector
from .yolox_weights import fetch_yolox_weights

logger = logging.getLogger(__name__)


def load_detector(
    spec: DetectorSpec = None,
    classes: ClassSelection = None,
    size: int | None = None,
    device: str = "cpu",
    threads: int | None = None,
) -> Detector:
    """Load a detector.

    Args:
        spec: A YOLOX name, an `.onnx` file, a hub model or its directory, `torchvision:NAME`, `FILE.py:FUNCTION`,
            `MODULE:FUNCTION` or a callable. None selects the default detector.
        classes: Names or ids of the classes to return, or `all`. None selects people if the classes have names.
        size: Short side in pixels to which frames are scaled, for a model with a dynamic input size.
        device: `cpu`, `cuda`, `cuda:N` or `mps`.
        threads: Maximum thread count. None allows every core.

    Returns:
        A callable from an (H, W, 3) BGR uint8 frame to `Detections`.

    Raises:
        InputError: The model cannot be loaded, or it does not support `classes`, `size` or `device`.
        MissingExtraError: `spec` is a hub model and transformers is not installed.
    """
    if size and get_detector_kind(spec) == "function":
        raise InputError("--detector-size has no effect on a function, which receives unscaled frames")
    if callable(spec):
        return Detector(spec, getattr(spec, "names", {}), classes)
    name = str(spec or resolve_detector(None, device))
    model: Any
    match get_detector_kind(name):
        case "function":
            return load_detector(_import_function(name), classes)
        case "yolox":
            model = YoloxDetector(name, size, device, threads)
        case "onnx":
            model = OnnxDetector(name, size, device, threads)
            if multiprocessing.parent_process() is None:  # For a worker, `resolve_detector` has warned already.
                warn_about_score_threshold(Path(name))
            if not (model.names or classes or model.class_count == 1):
                logger.warning("%s does not name its classes, so all are tracked. --classes selects by id.", name)
        case "torchvision":
            from .torch_detectors import TorchvisionDetector

            model = TorchvisionDetector(name.removeprefix(TORCHVISION_PREFIX), size, device, threads)
        case "hub":
            from .torch_detectors import HubDetector

            model = HubDetector(name, size, device, threads)
    return Detector(model, model.names, classes)


def resolve_detector(spec: DetectorSpec, device: str = "cpu") -> DetectorSpec:
    """Return the spec of the detector that will run, and download its weights if it is a named YOLOX model.

    A run calls this once, before it starts its workers, so each download and warning occurs once.

    Args:
        spec: As for `load_detector`. None resolves to `DEFAULT_DETECTOR`, or with a warning to `FALLBACK_DETECTOR`
            if the default cannot be downloaded or cannot run on `device`. Any other value is returned unchanged.
        device: The device on which the detector will run.

    Raises:
        InputError: A named YOLOX model or an ONNX file is unavailable, or both the default and the fallback are.
    """
    if spec:
        match get_detector_kind(spec):
            case "yolox":
                fetch_yolox_weights(str(spec))
            case "onnx":
                warn_about_score_threshold(Path(str(spec)))
        return spec
    try:
        _check_default_device(device)
        return resolve_detector(DEFAULT_DETECTOR)
    except InputError as error:
        if not find_spec("transformers"):
            raise InputError(f'{error}. Or, to use {FALLBACK_DETECTOR} instead, pip install ".[detect]"') from error
        logger.warning("using %s, which is many times slower, because %s", FALLBACK_DETECTOR, error)
        return FALLBACK_DETECTOR


def _check_default_device(device: str) -> None:
    try:
        check_device(device)
    except InputError as error:
        raise InputError(f"{DEFAULT_DETECTOR} cannot run on {device}: {error}") from error


def _import_function(spec: str) -> Callable[[np.ndarray], Any]:
    """Import the function that `FILE.py:FUNCTION` or `MODULE:FUNCTION` names."""
    location, _, function_name = spec.rpartition(":")
    if location.endswith(".py"):
        script_path = Path(location)
        if not script_path.is_file():
            raise InputError(f"cannot import the detector {spec}: no file {location}")
        module_spec = spec_from_file_location(f"_rtl_detector_{script_path.stem}", script_path)
        assert module_spec and module_spec.loader
        module = module_from_spec(module_spec)
        sys.modules[module_spec.name] = module
        sys.path.append(str(script_path.absolute().parent))  # The script may import sibling modules.
        module_spec.loader.exec_module(module)
    else:
        try:
            module = import_module(location)
        except ImportError as error:
            raise InputError(f"cannot import the detector {spec}: {error}") from error
    function = getattr(module, function_name, None)
    if not callable(function):
        public_names = [name for name, value in vars(module).items() if callable(value) and not name.startswith("_")]
        suggestion = format_suggestion(function_name, public_names)
        raise InputError(f"{location} has no function {function_name!r}: {suggestion}")
    return function
