"""The detector and the embedder of a run."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from ..core.files import compute_digest
from ..detectors import (
    DetectorSpec,
    compute_detector_digest,
    get_default_detection_fps,
    load_detector,
    resolve_detector,
)
from ..detectors.saved import FileDetections, SavedDetections, VideoDetections
from ..embedders import load_tracker_embedder
from ..io.frames import Source
from .options import Options

_thread_cache = threading.local()  # The models of the latest run that used this thread.


@dataclass(frozen=True)
class ModelProvider:
    """Loads each model once in each worker, regardless of the number of sources.

    Attributes:
        options: The options of the run.
        detector: None if every source has a detections file, or to resolve the default on first use.
        detector_digest: Identifies the detector's output; None if that cannot be determined.
        thread_count: Threads for each model; None for all CPUs.
        run_id: The key of the loaded models.
    """

    options: Options
    detector: DetectorSpec = None
    detector_digest: str | None = None
    thread_count: int | None = None
    run_id: str = field(default_factory=lambda: uuid4().hex)

    @classmethod
    def from_sources(cls, sources: list[Source], options: Options) -> ModelProvider:
        """Resolve the detector, which may download it, unless all `sources` have a detections file."""
        if all(map(options.find_detections_file, sources)):
            return cls(options)
        detector = resolve_detector(options.detector, options.device)
        return cls(options, detector, compute_detector_digest(detector))

    def get_detection_fps(self, source: Source) -> float:
        """Return the frames per second to detect on, or 0 for every frame. A live source drops frames by itself."""
        options = self.options
        if options.detect_fps is not None:
            return options.detect_fps
        if options.blur or source.is_live or options.find_detections_file(source):
            return 0
        return get_default_detection_fps(self.detector, options.device)

    def get_embedder(self) -> Any:
        """Return the embedder, or None for tracking on motion only."""
        return self._load_once(load_tracker_embedder, self.options.embedder, self.options.device, self.thread_count)

    def get_detections_directory(self, source: Source, parent_directory: Path) -> Path | None:
        """Return the directory for the detector's saved output on `source`, or None if it cannot be reused."""
        if self.options.find_detections_file(source) or not self.detector_digest:
            return None
        if not (source_digest := source.compute_digest()):
            return None
        digest = compute_digest(source_digest, self.detector_digest, *self._detector_settings)
        return parent_directory / f"{digest}.detections"

    def open_detections(self, source: Source, directory: Path | None = None) -> VideoDetections:
        """Open the detections file of `source`, or else the detector, whose output is saved in `directory`."""
        if path := self.options.find_detections_file(source):
            return FileDetections(path, self.options.classes, source.exact_frame_count)
        if directory and self.options.force:
            for block_path in directory.glob("*.npz"):
                block_path.unlink()
        arguments = (self.detector, *self._detector_settings, self.thread_count)
        return SavedDetections(partial(self._load_once, load_detector, *arguments), directory)

    @property
    def _detector_settings(self) -> tuple[Any, ...]:
        return self.options.classes, self.options.detector_size, self.options.device

    def _load_once(self, load_model: Callable[..., Any], *args: Any) -> Any:
        if getattr(_thread_cache, "run_id", None) != self.run_id:
            _thread_cache.run_id = self.run_id
            _thread_cache.models = {}
        if load_model not in _thread_cache.models:
            _thread_cache.models[load_model] = load_model(*args)
        return _thread_cache.models[load_model]


def get_display_name(spec: Any) -> str:
    """Return a name for a model or file. It omits absolute directories, because outputs are shared with others."""
    if isinstance(spec, str | Path):
        return Path(spec).name if Path(spec).is_absolute() else str(spec)
    return getattr(spec, "__name__", type(spec).__name__)
