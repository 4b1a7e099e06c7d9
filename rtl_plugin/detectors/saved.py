"""The detections of an entire source: read from a file, or computed by a detector and saved for the next run."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np

from ..core.detections import Detections
from ..core.errors import InputError
from ..io.archive import load_archive, save_archive
from ..io.frames import Frame
from ..io.mot import find_frame_rows, read_named_detections
from .detector import ClassSelection, Detector, select_class_ids

logger = logging.getLogger(__name__)

_BLOCK_FRAMES = 2000
_SAVE_INTERVAL_SECONDS = 60.0  # Bounds the detector time that a killed run loses.


class VideoDetections(Protocol):
    """Provides the detections of one source, frame by frame.

    Attributes:
        names: Class name by class id. It may be empty until the first call.
    """

    names: dict[int, str]

    def __call__(self, frame: Frame) -> Detections | None:
        """Return the detections of `frame`, or None if they require its image and it has none."""

    def close(self) -> None:
        """Write any unsaved detections."""

    def check_length(self, frame_count: int) -> None:
        """Raise `InputError` if there are detections after `frame_count`, the length of the fully read source."""


class FileDetections:
    """The `VideoDetections` of a MOT text file.

    Args:
        path: The detection file.
        classes: Ids of the classes to return, or names if the file has them. None selects all.
        frame_count: The exact number of frames in the source, or None if it is unknown.

    Raises:
        InputError: The file is invalid, or a class is unknown.
    """

    def __init__(self, path: Path, classes: ClassSelection, frame_count: int | None) -> None:
        self._path = path
        table, self.names = read_named_detections(path, frame_count)
        self._last_frame_number = table.frames.max(initial=0)
        class_ids = select_class_ids(classes or "all", self.names)
        self._table = table if class_ids is None else table[np.isin(table.classes, class_ids)]

    def __call__(self, frame: Frame) -> Detections:
        rows = self._table[find_frame_rows(self._table.frames, frame.number)]
        return Detections(rows.boxes, rows.scores, rows.classes)

    def close(self) -> None:
        pass

    def check_length(self, frame_count: int) -> None:
        if self._last_frame_number > frame_count:
            raise InputError(
                f"{self._path}: frame {self._last_frame_number} is past the end of the video, "
                f"which has {frame_count} frames"
            )


class SavedDetections:
    """The `VideoDetections` of a detector, cached on disk in blocks of consecutive frames.

    Frames must be requested in ascending order, because only one block is in memory.

    Args:
        load_detector: Returns the detector. It is called on the first cache miss.
        directory: The cache directory of this source and detector, or None to save nothing.
    """

    def __init__(self, load_detector: Callable[[], Detector], directory: Path | None) -> None:
        self.names: dict[int, str] = {}
        self._load_detector = load_detector
        self._directory = directory
        self._detector: Detector | None = None
        self._block_path: Path | None = None
        self._rows_by_frame: dict[int, np.ndarray] = {}
        self._first_unsaved_time: float | None = None

    def __call__(self, frame: Frame) -> Detections | None:
        if self._directory:
            block_path = self._directory / f"{frame.number // _BLOCK_FRAMES}.npz"
            if block_path != self._block_path:
                self._save_block()
                self._load_block(block_path)
        if frame.number in self._rows_by_frame:
            return Detections.parse(self._rows_by_frame[frame.number])
        image = frame.load_image()
        if image is None:
            return None
        self._detector = self._detector or self._load_detector()
        self.names = self._detector.names
        detections = self._detector(image)
        if self._directory:
            self._add_to_block(frame.number, detections)
        return detections

    def close(self) -> None:
        self._save_block()

    def check_length(self, frame_count: int) -> None:
        pass

    def _add_to_block(self, frame_number: int, detections: Detections) -> None:
        rows = np.column_stack([detections.boxes, detections.scores, detections.classes])
        self._rows_by_frame[frame_number] = rows.astype(np.float32)
        self._first_unsaved_time = self._first_unsaved_time or time.monotonic()
        if time.monotonic() - self._first_unsaved_time > _SAVE_INTERVAL_SECONDS:
            self._save_block()

    def _load_block(self, block_path: Path) -> None:
        self._block_path = block_path
        self._rows_by_frame = {}
        if archive := load_archive(block_path, "numbers", "counts", "rows"):
            metadata, arrays = archive
            self.names = {int(class_id): name for class_id, name in metadata["names"].items()}
            frame_rows = np.split(arrays["rows"], arrays["counts"].cumsum()[:-1])
            self._rows_by_frame = dict(zip(arrays["numbers"].tolist(), frame_rows, strict=True))

    def _save_block(self) -> None:
        if not (self._block_path and self._first_unsaved_time):
            return
        self._first_unsaved_time = None
        frame_rows = list(self._rows_by_frame.values())
        try:
            save_archive(
                self._block_path,
                {"names": self.names},
                numbers=list(self._rows_by_frame),
                counts=[len(rows) for rows in frame_rows],
                rows=np.concatenate(frame_rows),
            )
        except OSError as error:
            logger.warning("cannot save detections in %s, so a rerun will recompute them: %s", self._directory, error)
            self._directory = None
