"""The options of a run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..detectors import ClassSelection, DetectorSpec, get_detector_kind
from ..embedders import is_motion_only
from ..io.frames import Source
from ..io.mot import find_result_file
from ..tracking.settings import Settings, TrackSettings, is_number, select_embedder

_MINIMUM_VALUES = {"fps": 1e-3, "duration": 1e-3, "detect_fps": 0, "detector_size": 32, "video_size": 160}
_MAX_DETECTOR_SIZE = 4096


@dataclass(frozen=True)
class Options:
    """The flags of `rtl track`, under the same names.

    Attributes:
        offline: Revise ids, fill gaps and smooth boxes after the last frame.
        embedder: Anything that `load_embedder` accepts, or None or "none" to track on motion only.
        settings: The tracker's settings.
        detector: A detector name, file or callable. The default is a sequence's `det/det.txt`, else the default model.
        detections: A MOT text file, or a directory with `<name>.txt` for each source, to use instead of a detector.
        classes: The class names or ids to track. The default is people.
        detector_size: The short side of the detector's input, in pixels.
        detect_fps: Frames per second to run the detector on; 0 for every frame. The default depends on the detector.
        fps: Overrides the frame rate of recorded sources.
        duration: Seconds to track from the start of each source.
        labels: Ground truth for the report, in the form of `detections`.
        device: "cpu", "cuda", "cuda:N" or "mps".
        cache: A directory for detections, embeddings and camera motion.
        video: Write the annotated video. By default true, except for live sources and when `det/det.txt` is used.
        video_size: Limit on the video's long side, in pixels. Encoding 1080p would take a quarter of a default run.
        report: Write the report. By default true, except when `det/det.txt` is used without `labels`.
        blur: Blur every track and detection in all videos and thumbnails of the sources.
        record: Store the frames of a live source.
        embeddings: Write the mean embedding of each track.
        jsonl: Print one JSON line for each frame.
        show: Show the annotated frames in a window.
        submission: Write `submission.zip`.
        force: Repeat finished sources, including detection.

    Raises:
        InputError: A value is out of range, or two options conflict.
    """

    offline: bool = False
    embedder: Any = "default"
    settings: Settings = field(default_factory=TrackSettings)

    detector: DetectorSpec = None
    detections: str | Path | None = None
    classes: ClassSelection = None
    detector_size: int | None = None
    detect_fps: float | None = None

    fps: float | None = None
    duration: float | None = None
    labels: str | Path | None = None
    device: str = "cpu"
    cache: str | Path | None = None

    video: bool | None = None
    video_size: int = 1280
    report: bool | None = None
    blur: bool = False
    record: bool = False
    embeddings: bool = False
    jsonl: bool = False
    show: bool = False
    submission: bool = False
    force: bool = False

    def __post_init__(self) -> None:
        for name, minimum in _MINIMUM_VALUES.items():
            value = getattr(self, name)
            if value is not None and not (is_number(value) and value >= minimum):
                raise InputError(f"--{name.replace('_', '-')} must be a number, at least {minimum:g}, not {value!r}")
        if (self.detector_size or 0) > _MAX_DETECTOR_SIZE:
            raise InputError(f"--detector-size {self.detector_size} exceeds the limit of {_MAX_DETECTOR_SIZE} pixels")
        if self.detector is not None and self.detections is not None:
            raise InputError("pass --detector or --detections, not both")
        get_detector_kind(self.detector)  # Raises for an invalid name.
        object.__setattr__(self, "embedder", select_embedder(self.settings, self.embedder))
        if self.submission and self.duration:
            raise InputError("--submission requires complete sequences: omit --duration")
        if self.embeddings and is_motion_only(self.embedder):
            raise InputError("--embeddings requires an embedder, but --embedder is none")
        if self.is_revising and (self.jsonl or self.show):
            raise InputError("--jsonl and --show require online tracking: omit --offline and --config paper")

    @property
    def is_revising(self) -> bool:
        """Whether later frames change the tracks of earlier frames."""
        return self.offline or self.settings.method == "paper"

    def find_detections_file(self, source: Source) -> Path | None:
        """Return the detections file of `source`, or None if a detector runs on it."""
        if self.detections is None:
            return source.detections_path if self.detector is None else None
        path = Path(self.detections)
        return find_result_file(path, source.name) if path.is_dir() else path

    def find_labels_file(self, source: Source) -> Path | None:
        """Return the ground-truth file of `source`, or None. A `labels` directory may cover only some sources."""
        if self.labels is None:
            return source.labels_path
        path = Path(self.labels)
        if path.is_dir():
            path /= f"{source.name}.txt"
        return path if path.exists() else None

    def has_video(self, source: Source) -> bool:
        """Return whether `source` gets an annotated video."""
        if self.video is not None:
            return self.video
        return self.record if source.is_live else not self._is_benchmark_run(source)

    def has_report(self, source: Source) -> bool:
        """Return whether `source` gets a section in the report."""
        if self.report is not None:
            return self.report
        return self.labels is not None or not self._is_benchmark_run(source)

    def has_thumbnails(self, source: Source) -> bool:
        """Return whether `source` gets thumbnails. A live source gets them only if an option requests images."""
        if source.is_live and not (self.record or self.video or self.report):
            return False
        return self.has_video(source) or self.has_report(source)

    def _is_benchmark_run(self, source: Source) -> bool:
        return source.detections_path is not None and self.detector is None
