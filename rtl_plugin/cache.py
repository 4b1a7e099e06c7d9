"""A disk cache of the camera motion and embeddings of one video, so that a later run need not decode its frames."""

import hashlib
import logging
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from .core.errors import InputError
from .core.files import write_atomically
from .frame_analyzer import FrameAnalyzer, LazyFrame
from .tracking.camera_motion import CameraMotion, ReferenceFrame

_FORMAT_METADATA = {"format": "rtl-cache", "version": "4"}
_MOTION_TABLE = "camera_motion"
logger = logging.getLogger(__name__)


class CachedFrameAnalyzer(FrameAnalyzer):
    """A `FrameAnalyzer` that computes only what the safetensors file at `path` lacks.

    An embedding is keyed by its embedder, frame number and box. A camera motion is keyed by a hash chain over the frame
    numbers and foreground boxes up to its frame, since the estimate depends on all of them.

    Raises:
        InputError: `embedder` has no `fingerprint` attribute.
    """

    def __init__(self, path: Path, embedder: Any, has_moving_camera: bool) -> None:
        if embedder is not None and not hasattr(embedder, "fingerprint"):
            raise InputError("only an embedder with a `fingerprint` attribute can be cached")
        super().__init__(embedder, has_moving_camera)
        self._path = path
        self._tensors = _read_tensors(path)
        self._is_dirty = False
        self._embedding_table = f"embeddings.{getattr(embedder, 'fingerprint', '')}"
        self._motions = self._load_table(_MOTION_TABLE)
        self._embeddings = self._load_table(self._embedding_table)

    def estimate_camera_motion(
        self, state: Any, frame: LazyFrame, foreground_boxes: np.ndarray
    ) -> tuple[CameraMotion, Any]:
        """As in `FrameAnalyzer`. The state is the previous key, and the reference frame unless that key was a hit."""
        previous_key, reference = state or (int(self.has_moving_camera), None)
        key = _compute_key(previous_key, frame.number, foreground_boxes)
        if key in self._motions:
            return _decode_motion(self._motions[key]), (key, None)
        motion, reference = super().estimate_camera_motion(
            reference or self._load_reference(previous_key), frame, foreground_boxes
        )
        if motion.frame_size is not None:
            flags = (motion.is_known, motion.is_scene_cut, motion.is_blank)
            self._motions[key] = np.array([*motion.frame_size, *flags, *motion.warp.ravel()])
            self._is_dirty = True
        if reference is not None:
            values = vars(reference) | {"key": np.uint64(key)}
            self._tensors |= {f"reference.{name}": np.atleast_1d(value) for name, value in values.items()}
        return motion, (key, reference)

    def embed_boxes(self, frame: LazyFrame, boxes: np.ndarray) -> np.ndarray | None:
        """As in `FrameAnalyzer`."""
        keys = [_compute_key(0, frame.number, box) for box in boxes]
        if missing_indices := [index for index, key in enumerate(keys) if key not in self._embeddings]:
            embeddings = super().embed_boxes(frame, boxes[missing_indices])
            if embeddings is None:
                return None
            self._embeddings.update(zip((keys[index] for index in missing_indices), embeddings, strict=True))
            self._is_dirty = True
        return np.array([self._embeddings[key] for key in keys])

    def save(self) -> None:
        """Write the file if it has new entries. A failure is only logged, since it loses no result."""
        if not self._is_dirty:
            return
        for name, table in ((_MOTION_TABLE, self._motions), (self._embedding_table, self._embeddings)):
            if table:
                self._tensors[name] = np.array(list(table.values()))
                self._tensors[f"{name}.keys"] = np.array(list(table), np.uint64)
        tensors = {name: np.ascontiguousarray(tensor) for name, tensor in self._tensors.items()}
        try:
            with write_atomically(self._path) as temporary_path:
                temporary_path.write_bytes(save(tensors, _compute_metadata(tensors)))
            self._is_dirty = False
        except OSError as error:
            logger.warning("cannot write the cache %s: %s", self._path, error.strerror or error)

    def _load_table(self, name: str) -> dict[int, np.ndarray]:
        if name not in self._tensors:
            return {}
        return dict(zip(self._tensors[f"{name}.keys"].tolist(), self._tensors[name], strict=True))

    def _load_reference(self, key: int) -> ReferenceFrame | None:
        """Return the stored reference frame if an earlier run stopped at `key`."""
        if self._tensors.get("reference.key") != key:
            return None
        values = {field.name: self._tensors[f"reference.{field.name}"] for field in fields(ReferenceFrame)}
        return ReferenceFrame(corrupt_frame_count=values.pop("corrupt_frame_count").item(), **values)


def _decode_motion(row: np.ndarray) -> CameraMotion:
    width, height, is_known, is_scene_cut, is_blank, *warp = row.tolist()
    frame_size = (int(width), int(height))
    return CameraMotion(frame_size, np.reshape(warp, (2, 3)), bool(is_known), bool(is_scene_cut), bool(is_blank))


def _compute_key(previous_key: int, frame_number: int, boxes: np.ndarray) -> int:
    digest = hashlib.blake2b(f"{previous_key} {frame_number} ".encode() + boxes.tobytes(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def _compute_metadata(tensors: dict[str, np.ndarray]) -> dict[str, str]:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode() + tensor.tobytes())
    return _FORMAT_METADATA | {"checksum": digest.hexdigest()}


def _read_tensors(path: Path) -> dict[str, np.ndarray]:
    """Return the tensors of a valid cache file, and otherwise an empty dict."""
    if not path.exists():
        return {}
    try:
        with safe_open(path, "np") as file:
            tensors = {name: file.get_tensor(name) for name in list(file.keys())}
            if file.metadata() == _compute_metadata(tensors):
                return tensors
    except OSError, SafetensorError, TypeError:
        pass
    logger.warning("%s is not a cache that this version can use; rebuilding it", path)
    return {}
