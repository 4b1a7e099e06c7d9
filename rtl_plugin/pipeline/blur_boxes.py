"""The detections that `--blur` hides when a finished result is replayed."""

from pathlib import Path

import numpy as np

from ..core.errors import InputError, RtlError
from ..detectors import load_detector
from ..detectors.saved import FileDetections, SavedDetections, VideoDetections
from ..io.frames import Frame
from ..report.frame_result import NO_BOXES, FrameResult
from .jobs import Job


class DetectionRecorder:
    """A `FrameWriter` that retains the detections of the tracking pass for the replay pass."""

    def __init__(self) -> None:
        self._boxes_by_frame: dict[int, np.ndarray] = {}

    def write(self, result: FrameResult) -> None:
        self._boxes_by_frame[result.frame.number] = result.detection_boxes

    def close(self) -> None:
        pass

    def get_boxes(self, frame: Frame) -> np.ndarray:
        """Return the (N, 4) detections of `frame`."""
        return self._boxes_by_frame.get(frame.number, NO_BOXES)


class RenderDetections:
    """The detections of a rendering job.

    They are those of the run that tracked the source, plus those of `--detections`, `det/det.txt` or `--detector`.
    The default detector runs on each frame that none of these covers.
    """

    def __init__(self, job: Job) -> None:
        self._detect = job.models.open_detections(job.source)
        self._is_default_detector = not (job.options.detector or job.options.find_detections_file(job.source))
        self._read_tracked = _open_read_only(job.tracked_detections_path) if job.tracked_detections_path else None

    def get_boxes(self, frame: Frame) -> np.ndarray:
        """Return the (N, 4) detections of `frame`. Frames must be passed in order.

        Raises:
            InputError: The default detector is needed and cannot run.
        """
        # `SavedDetections` does not run its detector on a frame without an image.
        tracked = self._read_tracked(Frame(frame.number, frame.time, lambda: None)) if self._read_tracked else None
        if tracked is not None and self._is_default_detector:
            return tracked.boxes
        try:
            requested = self._detect(frame)
        except RtlError as error:
            if not self._is_default_detector:
                raise
            raise InputError(
                f"--blur has no saved detections for frame {frame.number}, and the default detector failed: "
                f"pass --detections or --detector. {error}"
            ) from error
        return np.vstack([NO_BOXES, *(item.boxes for item in (tracked, requested) if item is not None)])


def _open_read_only(path: Path) -> VideoDetections:
    return SavedDetections(load_detector, path) if path.is_dir() else FileDetections(path, ["all"], None)
