"""`Tracker`: the public online tracker."""

from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np

from .core.errors import InputError
from .core.tracks import Tracks
from .embedders import Embedder, load_tracker_embedder
from .frame_analyzer import FrameAnalyzer
from .frame_processor import FrameProcessor
from .pickle_migration import PICKLED_EMBEDDER, migrate_pickled_tracker
from .tracking.online import OnlineTracker
from .tracking.settings import TrackSettings, select_embedder


class Tracker:
    """Assigns persistent ids to detections, frame by frame. No result depends on a later frame.

    >>> tracker = Tracker(fps=30, embedder=None)
    >>> for x in range(100, 120, 4):
    ...     tracks = tracker.update([[x, 50, x + 40, 150, 0.9]])
    >>> tracks.ids.tolist(), tracks.rows.tolist()
    ([1], [0])

    Args:
        fps: The frame rate, which times the frames that have no timestamp.
        embedder: "default", None to track by motion alone, anything that `load_embedder` accepts, or a function from
            a frame and (N, 4) boxes to (N, D) features.
        **settings: The fields of `TrackSettings`.

    Attributes:
        tracks: The `Tracks` of the last call of `update_with_detections`, or None.

    Raises:
        InputError: An argument is invalid, or the model or the embedder cannot be loaded.
    """

    def __init__(self, fps: float = 30, embedder: Any = "default", **settings: Any) -> None:
        self.settings = TrackSettings.from_dict(settings)
        self.fps = fps
        self.embedder = load_tracker_embedder(select_embedder(self.settings, embedder))
        self.reset()

    @classmethod
    def load(cls, path: str | Path, embedder: Any = PICKLED_EMBEDDER) -> Self:
        """Open a `Tracker` that an earlier version pickled, and that `pickle.load` no longer opens.

        The file is read as data: none of the code that it names is imported or run.

        Args:
            path: The file that `pickle.dump` wrote.
            embedder: The tracker's embedder, as for the constructor. It is required unless the pickled one is the
                bundled embedder, "colour" or None.

        Returns:
            A tracker that continues where the pickled one stopped.

        Raises:
            InputError: The file is unreadable or is not such a pickle, or `embedder` is required.
        """
        tracker = cls.__new__(cls)
        vars(tracker).update(migrate_pickled_tracker(path, embedder))
        return tracker

    def reset(self) -> None:
        """Discard all state, to start another video. Ids start from 1 again."""
        self.tracks: Tracks | None = None
        self._processor = FrameProcessor(
            OnlineTracker(self.settings),
            self.settings,
            self.fps,
            FrameAnalyzer(self.embedder, self.settings.camera_motion),
            is_person_embedder=isinstance(self.embedder, Embedder),
        )

    @property
    def skipped(self) -> int:
        """The number of boxes that were skipped for having no area or a non-finite value."""
        return self._processor.skipped_count

    def update(
        self, detections: Any, frame: np.ndarray | None = None, timestamp: float | None = None, features: Any = None
    ) -> Tracks:
        """Track one frame.

        Args:
            detections: N rows of x1, y1, x2, y2 in pixels, an optional score and an optional class id, or any other
                form that `Detections.parse` accepts. None means that nothing was detected.
            frame: A grayscale, BGR or BGRA uint8 image. Without it, there is no camera motion and no embedder is run.
            timestamp: The frame's time in seconds. By default, 1 / `fps` after the previous frame.
            features: (N, D) appearance features, which replace the embedder.

        Returns:
            The tracks that are reported in this frame, and the events since the previous one.

        Raises:
            InputError: An argument is invalid. The tracker's state is then unchanged.
        """
        detector_output = () if detections is None else detections
        frame_number = self._processor.frame_number + 1
        return self._processor.process_frame(frame_number, timestamp, detector_output, frame, features)

    def predict(self, frame: np.ndarray | None = None, timestamp: float | None = None) -> Tracks:
        """Return the predicted tracks for a frame on which the detector did not run. Arguments are as in `update`."""
        return self._processor.process_frame(self._processor.frame_number + 1, timestamp, None, frame)

    def update_with_detections(
        self, detections: Any, frame: np.ndarray | None = None, timestamp: float | None = None, features: Any = None
    ) -> Any:
        """Call `update` with `supervision.Detections`, and store its result in `self.tracks`.

        Returns:
            A copy of the detections that belong to a track, with `tracker_id` set. Their order, boxes, masks and data
            are unchanged.

        Raises:
            InputError: `detections` is not a `supervision.Detections`, or `update` rejects an argument.
        """
        if not hasattr(detections, "tracker_id"):
            raise InputError(f"detections must be supervision.Detections, not {type(detections).__name__}: use update")
        tracks = self.tracks = self.update(detections, frame, timestamp, features)
        track_indices = (~tracks.predicted).nonzero()[0]
        track_indices = track_indices[tracks.rows[track_indices].argsort()]
        # Indexing an empty `supervision.Detections` returns the same object, so it is copied.
        tracked_detections = copy(detections[tracks.rows[track_indices]])
        tracked_detections.tracker_id = tracks.ids[track_indices]
        return tracked_detections
