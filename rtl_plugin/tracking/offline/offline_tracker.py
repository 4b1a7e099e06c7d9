"""The tracker behind `--offline`."""

import math
from dataclasses import replace

import numpy as np

from ...core.tracks import Tracks, TrackTable
from ..base_tracker import FrameInput
from ..online import OnlineTracker
from ..settings import TrackSettings
from .history import TrackingHistory
from .history_recorder import HistoryRecorder
from .keyframes import is_keyframe
from .refinement import refine_tracks


class OfflineTracker:
    """Runs the online tracker on keyframes and records it. `finish` computes the final tracks from that history."""

    def __init__(self, settings: TrackSettings) -> None:
        # No frame has a deadline offline, so the online pass may embed more crops.
        config = settings.config.replace_fields(embedding_budget_scale=settings.config.offline.offline_budget_scale)
        self._online_tracker = OnlineTracker(replace(settings, config=config))
        self.settings = replace(settings, model=self._online_tracker.model)
        self._recorder = HistoryRecorder(settings.config.offline)
        self._time_since_keyframe = math.inf
        self._embeddings: dict[int, np.ndarray] = {}

    def update(self, frame: FrameInput) -> Tracks:
        """Record `frame`, and return the online result. Between keyframes its boxes are predictions."""
        config = self.settings.config
        time_since_keyframe = self._time_since_keyframe + max(frame.time_step, 1 / config.offline.max_frame_rate)
        deferred_detections = None
        if (
            frame.detections is not None
            and not frame.camera_motion.is_scene_cut
            and not is_keyframe(self._online_tracker.tracks, frame.detections, time_since_keyframe, config)
        ):
            deferred_detections = frame.detections
            frame = replace(frame, detections=None)
        tracks, trace = self._online_tracker.update_with_trace(frame)
        self._recorder.record_frame(frame, self._online_tracker, trace, deferred_detections)
        self._time_since_keyframe = time_since_keyframe if trace is None else 0
        return tracks

    def build_history(self) -> TrackingHistory | None:
        """Return the history of all frames so far, or None if it holds only clutter."""
        return self._recorder.build_history(self._online_tracker.appearance)

    def finish(self, table: TrackTable) -> TrackTable:
        """Return the refined tracks. The online result `table` is not needed."""
        if (history := self.build_history()) is None:
            return TrackTable.empty()
        table, self._embeddings = refine_tracks(history, self.settings)
        return table

    def get_embeddings(self) -> dict[int, np.ndarray]:
        """Return the mean embedding of each id of the latest `finish` that has one."""
        return self._embeddings
