"""Embedders in ONNX files: this package's exports, and third-party re-identification models."""

import hashlib
import json
import logging
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.onnx_session import open_session
from ..models.info import METADATA_KEY, ModelInfo
from .base import FINGERPRINT_LENGTH, Embedder

logger = logging.getLogger(__name__)

ONNX_FORMAT_VERSION = 1
_INT8_PRODUCER_NAME = "onnx.quantize"
_INPUT_DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}


class OnnxEmbedder(Embedder):
    """Runs an ONNX file with ONNX Runtime.

    Our exports take BGR uint8 crops and record their `ModelInfo`. For a third-party model, the graph determines the
    input's size, layout and type, and whether it takes raw pixels. The default is torchreid's normalized RGB.

    Args:
        path: The ONNX file.
        device: "cpu", "cuda", "cuda:N" or "mps". int8 models, and all models under "mps", run on the CPU.
        threads: Maximum number of CPU threads. None uses every core.
        **overrides: `ModelInfo` fields. Giving `mean` or `std` disables the detection of embedded normalization.

    Raises:
        InputError: The file is not a re-identification model, or an override contradicts it.
    """

    def __init__(self, path: Path, device: str = "cpu", threads: int | None = None, **overrides: Any) -> None:
        if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", device):
            raise InputError(f"the device must be 'cpu', 'cuda', 'cuda:N' or 'mps', not {device!r}")
        self.path = path.absolute()
        self.threads = threads
        self.overrides = overrides
        self.device = "cpu"
        self.session = open_session(path, self.device, threads)
        # ONNX Runtime has no kernels for mps, and its int8 kernels run on the CPU only.
        if device.startswith("cuda") and self.session.get_modelmeta().producer_name != _INT8_PRODUCER_NAME:
            self.device = device
            self.session = open_session(path, device, threads)
        image_input = self.session.get_inputs()[0]
        self._input_name = image_input.name
        self._output_name = self.session.get_outputs()[0].name
        self._has_fixed_batch = bool(image_input.shape) and isinstance(image_input.shape[0], int)
        if self._has_fixed_batch:
            self.batch_size = image_input.shape[0]
        # The input format of our exports. `_inspect_third_party_model` replaces it.
        self._input_dtype: type = np.uint8
        self._channel_axis = 3
        self._is_bgr = True
        self._external_paths: list[Path] = []
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.is_rtl_export = METADATA_KEY in metadata
        self.info = self._read_info(metadata[METADATA_KEY]) if self.is_rtl_export else self._inspect_third_party_model()

    def _read_info(self, text: str) -> ModelInfo:
        metadata = json.loads(text)
        if (version := metadata["version"]) > ONNX_FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer rtl-plugin (format {version}): upgrade rtl-plugin")
        info = ModelInfo.from_dict(metadata)
        if replace(info, **self.overrides) != info:
            raise InputError(
                f"{self.path} has its size, normalization and tap built in: export it again to change them"
            )
        return info

    def _inspect_third_party_model(self) -> ModelInfo:
        """Set the input format from the graph, and return the model's size and the normalization that it requires."""
        from . import onnx_graph  # Importing onnx would slow the start of every run with the bundled embedder.

        self._check_signature()
        image_input = self.session.get_inputs()[0]
        self._input_dtype = _INPUT_DTYPES[image_input.type]
        self._channel_axis = 1 if image_input.shape[1] == 3 else 3
        self._is_bgr = False
        info = ModelInfo.from_dict(self.overrides | self._read_fixed_size())
        model = onnx_graph.read_graph(self.path)
        self._external_paths = onnx_graph.list_external_files(model, self.path.parent)
        if self.overrides.keys() & {"mean", "std"}:
            return info
        batch_shape = (self.batch_size if self._has_fixed_batch else 1, *info.size, 3)
        blank_batch: np.ndarray = np.moveaxis(np.zeros(batch_shape, self._input_dtype), 3, self._channel_axis)
        pixel_format = onnx_graph.detect_pixel_format(
            model, self.path.parent, self._input_name, blank_batch, self._channel_axis
        )
        if self._input_dtype is np.uint8:
            pixel_format = onnx_graph.PixelFormat(255, is_bgr=bool(pixel_format and pixel_format.is_bgr))
        if pixel_format is None:
            return info
        self._is_bgr = pixel_format.is_bgr
        channel_order = "BGR" if self._is_bgr else "RGB"
        logger.info(
            "%s normalizes its own input: it gets %s in 0..%d", self.path, channel_order, pixel_format.max_value
        )
        return replace(info, mean=(0.0,) * 3, std=(1 / pixel_format.max_value,) * 3)

    def _check_signature(self) -> None:
        image_input, *other_inputs = self.session.get_inputs()
        shape = image_input.shape
        output_shape = self.session.get_outputs()[0].shape
        takes_images = len(shape) == 4 and 3 in (shape[1], shape[3]) and image_input.type in _INPUT_DTYPES
        returns_vectors = all(length == 1 for length in output_shape[2:])
        if other_inputs or not takes_images or not returns_vectors:
            raise InputError(
                f"{self.path} is not a re-identification model that takes (N, 3, H, W) or (N, H, W, 3) images and "
                f"returns (N, D): it takes {shape} {image_input.type} and returns {output_shape}"
            )
        if "tap" in self.overrides:
            raise InputError(f"{self.path} is a third-party model, which has no tap {self.overrides['tap']!r}")

    def _read_fixed_size(self) -> dict[str, int]:
        """Return the "height" and "width" that the graph fixes."""
        shape = self.session.get_inputs()[0].shape
        height, width = shape[2:] if self._channel_axis == 1 else shape[1:3]
        fixed_size = {name: side for name, side in (("height", height), ("width", width)) if isinstance(side, int)}
        if any(self.overrides.get(name, side) != side for name, side in fixed_size.items()):
            raise InputError(f"{self.path} takes crops of {height}x{width}, and no other size")
        return fixed_size

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for path in (self.path, *self._external_paths):
            digest.update(path.read_bytes())
        digest.update(repr(self.info).encode())
        if self._is_bgr and not self.is_rtl_export:
            digest.update(b"BGR")
        return digest.hexdigest()[:FINGERPRINT_LENGTH]

    def compute_features(self, crops: np.ndarray) -> np.ndarray:
        batch = crops if self.is_rtl_export else self._preprocess_crops(crops)
        if self._has_fixed_batch:
            batch = np.resize(batch, (self.batch_size, *batch.shape[1:]))
        return self.session.run([self._output_name], {self._input_name: batch})[0][: len(crops)]

    def _preprocess_crops(self, crops: np.ndarray) -> np.ndarray:
        batch = (crops if self._is_bgr else crops[..., ::-1]).transpose(0, 3, 1, 2).astype(np.float32, order="C")
        mean, std = 255 * np.array([self.info.mean, self.info.std], np.float32)[..., None, None]
        batch = np.moveaxis((batch - mean) / std, 1, self._channel_axis)
        return np.ascontiguousarray(batch, self._input_dtype)

    def __getstate__(self) -> dict[str, Any]:
        """Store the constructor's arguments, because a session cannot be pickled."""
        return {name: getattr(self, name) for name in ("path", "device", "threads", "overrides", "fingerprint")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "overrides" in state:
            overrides = state["overrides"]
        else:  # The first pickle format stored the resulting ModelInfo.
            overrides = {name: value for name, value in state["info"].to_dict().items() if value}
        OnnxEmbedder.__init__(self, state["path"], state["device"], state["threads"], **overrides)
        if self.fingerprint != state["fingerprint"]:
            raise InputError(f"{self.path} has changed since this embedder was pickled")
