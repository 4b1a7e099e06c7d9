"""The tracker of Gonzales Zuniga, Nguyen and Bremond (2018): frame-to-frame tracklets, linked window by window."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from ..core.boxes import compute_centers, compute_heights
from ..core.tracks import Tracks, TrackTable
from ..core.vectors import l2_normalize
from .assignment import link_tracklets, solve_assignment
from .base_tracker import EventDetector, FrameInput
from .neighbors import find_group_overlaps, find_in_ranges
from .preprocessing import CalibratedDetections
from .settings import PaperSettings


@dataclass
class Tracklet:
    """Detections of one object. `embeddings` holds those of the latest `feature_frames` frames."""

    id: int
    class_id: int
    first_frame: int
    first_time: float
    first_box: np.ndarray
    last_frame: int
    last_box: np.ndarray
    embeddings: deque[np.ndarray]

    def compute_mean_embedding(self) -> np.ndarray | None:
        """Return the L2-normalized mean of `embeddings` (Equation 2), or None if there are none."""
        return l2_normalize(np.sum(self.embeddings, axis=0, dtype=float), fill=0) if self.embeddings else None


class PaperTracker:
    """Extends tracklets by IoU in each frame, and links them by appearance every `settings.window` frames.

    `update` reports tracklet ids, which `finish` replaces by track ids. There is no motion model: velocities are NaN.
    """

    def __init__(self, settings: PaperSettings) -> None:
        self._settings = settings
        self._event_detector = EventDetector()
        self._window_tracklets: list[Tracklet] = []  # Those that end in the last two windows, by first frame.
        self._detections = CalibratedDetections.empty()  # Of the latest frame with detections.
        self._active_tracklets: list[Tracklet] = []  # One for each of `_detections`.
        self._active_ids = np.empty(0, int)
        self._parent_ids = [0]  # By tracklet id: the id of the earlier tracklet that it continues, or its own.
        self._ended_ids: list[int] = []  # Removed by the latest linking, and reported with the next detections.
        self._embedding_sums: dict[int, np.ndarray] = {}  # By tracklet id.
        self._track_ids: dict[int, int] = {}  # By tracklet id, after `finish`.
        self._window_times: deque[float] = deque(maxlen=2 * settings.window + 1)
        self._frame_number = 0
        self._time = 0.0

    def update(self, frame: FrameInput) -> Tracks:
        """Track one frame. A frame that the detector skipped repeats the previous boxes."""
        if frame.detections is None:
            self._time += frame.time_step
            return self._report_tracks(np.full(len(self._detections), -1), [])
        detections = frame.detections
        matches = self._match_detections(detections)
        embeddings = self._embed_detections(frame, len(detections), matches)

        self._detections = detections
        self._frame_number += 1
        self._time += frame.time_step
        self._window_times.append(self._time)
        self._active_tracklets = [matches.get(index) or self._start_tracklet(index) for index in range(len(detections))]
        self._active_ids = np.array([tracklet.id for tracklet in self._active_tracklets], int)
        for index, tracklet in enumerate(self._active_tracklets):
            tracklet.last_frame = self._frame_number
            tracklet.last_box = detections.boxes[index]
            if index in embeddings and np.isfinite(embeddings[index]).all():
                tracklet.embeddings.append(embeddings[index])
                self._embedding_sums[tracklet.id] = self._embedding_sums.get(tracklet.id, 0) + embeddings[index]
        tracks = self._report_tracks(detections.input_rows, self._ended_ids)
        self._ended_ids = []
        if self._frame_number % self._settings.window == 0:
            previous_ids = {tracklet.id for tracklet in self._window_tracklets}
            self._link_window()
            self._ended_ids = list(previous_ids - {tracklet.id for tracklet in self._window_tracklets})
        return tracks

    def finish(self, table: TrackTable) -> TrackTable:
        """Link the last window, and return `table` with track ids and without tracks shorter than `min_boxes`."""
        self._link_window()
        root_ids = self._parent_ids.copy()
        for tracklet_id, parent_id in enumerate(root_ids):
            root_ids[tracklet_id] = root_ids[parent_id]
        row_root_ids = np.array(root_ids)[table.ids]
        is_long = np.bincount(row_root_ids)[row_root_ids] >= self._settings.min_boxes
        track_ids = np.unique(row_root_ids[is_long], return_inverse=True)[1] + 1
        self._track_ids = dict(zip(table.ids[is_long].tolist(), track_ids.tolist(), strict=True))
        return replace(table[is_long], ids=track_ids).sort_rows()

    def get_embeddings(self) -> dict[int, np.ndarray]:
        """Return the mean embedding of each track id of the latest `finish` that has one."""
        sums: dict[int, np.ndarray] = {}
        for tracklet_id, track_id in self._track_ids.items():
            if tracklet_id in self._embedding_sums:
                sums[track_id] = sums.get(track_id, 0) + self._embedding_sums[tracklet_id]
        return {track_id: l2_normalize(embedding_sum) for track_id, embedding_sum in sums.items()}

    def _match_detections(self, detections: CalibratedDetections) -> dict[int, Tracklet]:
        """Return the tracklet that each detection index continues, where its IoU leads all others by `iou_lead`."""
        previous = self._detections
        tracklet_indices, detection_indices, iou = find_group_overlaps(
            previous.boxes, previous.classes, detections.boxes, detections.classes
        )
        matched_pairs = solve_assignment(tracklet_indices, detection_indices, iou - self._settings.min_iou)
        other_pairs = np.delete(np.arange(len(iou)), matched_pairs)
        for indices, count in ((tracklet_indices, len(previous)), (detection_indices, len(detections))):
            competing_iou = np.zeros(count)
            np.maximum.at(competing_iou, indices[other_pairs], iou[other_pairs])
            min_iou = competing_iou[indices[matched_pairs]] + self._settings.iou_lead
            matched_pairs = matched_pairs[iou[matched_pairs] > min_iou]
        return {detection_indices[pair]: self._active_tracklets[tracklet_indices[pair]] for pair in matched_pairs}

    def _embed_detections(
        self, frame: FrameInput, detection_count: int, matches: dict[int, Tracklet]
    ) -> dict[int, np.ndarray]:
        """Embed the first detection of a tracklet, and then one in every `feature_step`."""
        indices = [
            index
            for index in range(detection_count)
            if index not in matches
            or (self._frame_number + 1 - matches[index].first_frame) % self._settings.feature_step == 0
        ]
        return dict(zip(indices, frame.embed(np.array(indices)), strict=True)) if frame.embed and indices else {}

    def _start_tracklet(self, detection_index: int) -> Tracklet:
        box = self._detections.boxes[detection_index]
        tracklet = Tracklet(
            id=len(self._parent_ids),
            class_id=self._detections.classes[detection_index],
            first_frame=self._frame_number,
            first_time=self._time,
            first_box=box,
            last_frame=self._frame_number,
            last_box=box,
            embeddings=deque(maxlen=math.ceil(self._settings.feature_frames / self._settings.feature_step)),
        )
        self._parent_ids.append(tracklet.id)
        self._window_tracklets.append(tracklet)
        return tracklet

    def _report_tracks(self, input_rows: np.ndarray, ended_ids: list[int]) -> Tracks:
        order = self._active_ids.argsort()
        ids = self._active_ids[order]
        detections = self._detections[order]
        embedding_size = len(next(iter(self._embedding_sums.values()), ()))
        zeros = np.zeros(embedding_size, np.float32)
        sums = np.array([self._embedding_sums.get(tracklet_id, zeros) for tracklet_id in ids.tolist()], np.float32)
        return Tracks(
            ids=ids,
            boxes=detections.boxes,
            scores=detections.scores,
            classes=detections.classes,
            rows=input_rows[order],
            ages=self._time - np.array([tracklet.first_time for tracklet in self._active_tracklets])[order],
            velocities=np.full((len(ids), 2), np.nan),
            embeddings=l2_normalize(sums.reshape(len(ids), embedding_size)),
            **self._event_detector.compute_events(ids, ended_ids),
        )

    def _link_window(self) -> None:
        """Link the tracklets that end in [t - 2 * window, t] by embedding distance (Section 4.2).

        A pair without embeddings is linked by its relative distance in the image instead.
        """
        min_frame = self._frame_number - len(self._window_times)
        tracklets = [tracklet for tracklet in self._window_tracklets if tracklet.last_frame > min_frame]
        self._window_tracklets = tracklets
        if not tracklets:
            return
        predecessors, successors, relative_distances = self._find_candidate_links()
        max_distance = self._settings.max_distance
        embeddings = [tracklet.compute_mean_embedding() for tracklet in tracklets]
        distances = relative_distances * max_distance
        for index, (predecessor, successor) in enumerate(zip(predecessors, successors, strict=True)):
            if (first := embeddings[predecessor]) is not None and (second := embeddings[successor]) is not None:
                distances[index] = np.linalg.norm(first - second)

        root_indices = link_tracklets(len(tracklets), predecessors, successors, max_distance - distances)
        roots_by_id = {}
        for tracklet, root_index in zip(tracklets, root_indices, strict=True):
            root = roots_by_id[tracklet.id] = tracklets[root_index]
            if root is not tracklet:
                self._parent_ids[tracklet.id] = root.id
                root.last_frame = tracklet.last_frame
                root.last_box = tracklet.last_box
                root.embeddings.extend(tracklet.embeddings)
        self._active_tracklets = [roots_by_id[tracklet.id] for tracklet in self._active_tracklets]
        self._window_tracklets = [tracklets[root_index] for root_index in np.unique(root_indices)]

    def _find_candidate_links(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the predecessors and successors that pass the gate, and their distances over the gate radius."""
        settings = self._settings
        tracklets = self._window_tracklets
        last_frames, first_frames, class_ids = np.array(
            [(tracklet.last_frame, tracklet.first_frame, tracklet.class_id) for tracklet in tracklets]
        ).T
        predecessors, successors = find_in_ranges(first_frames, last_frames + 1, last_frames + settings.window + 1)
        tail_boxes = np.array([tracklet.last_box for tracklet in tracklets])[predecessors]
        head_boxes = np.array([tracklet.first_box for tracklet in tracklets])[successors]
        times = np.array(self._window_times)
        index_offset = self._frame_number + 1  # The current frame has index -1 in `times`.
        gap_durations = times[first_frames[successors] - index_offset] - times[last_frames[predecessors] - index_offset]
        gate_radii = compute_heights(tail_boxes) * np.maximum(settings.reach + settings.speed * gap_durations, 1e-9)
        distances = np.linalg.norm(compute_centers(head_boxes) - compute_centers(tail_boxes), axis=1)
        relative_distances = distances / gate_radii
        log_height_changes = np.abs(np.log(compute_heights(head_boxes) / compute_heights(tail_boxes)))
        is_in_gate = (relative_distances < 1) & (log_height_changes < np.log(settings.size_ratio))
        is_in_gate &= class_ids[predecessors] == class_ids[successors]
        return predecessors[is_in_gate], successors[is_in_gate], relative_distances[is_in_gate]
