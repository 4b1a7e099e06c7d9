"""This tracker and its peers behind one interface. Each peer comes from its PyPI package, with its own defaults."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

import rtl_plugin
from rtl_plugin.core.tracks import TrackTable
from rtl_plugin.io.mot import find_frame_rows
from rtl_plugin.io.sequences import MotSequence

MIN_DETECTION_SCORE = 0.1

# Takes (N, 5) boxes with scores and a frame, and returns (M,) ids and (M, 4) boxes.
UpdateFunction = Callable[[np.ndarray, np.ndarray | None], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class TrackerSetup:
    """The properties of a sequence that a tracker is built for.

    Attributes:
        fps: The frame rate.
        has_frames: Without frames, the peers' camera motion compensation and appearance are disabled.
        osnet_path: The ONNX embedder of boxmot's trackers.
    """

    fps: float
    has_frames: bool = True
    osnet_path: Path | None = None


def create_rtl_tracker(setup: TrackerSetup, **settings: Any) -> UpdateFunction:
    tracker = rtl_plugin.Tracker(fps=setup.fps, **settings)

    def update(rows: np.ndarray, frame: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        tracks = tracker.update(rows, frame)
        return tracks.ids, tracks.boxes

    return update


def _create_boxmot_tracker(name: str, setup: TrackerSetup) -> UpdateFunction:
    from boxmot import create_tracker
    from boxmot.trackers.specs import TrackerSpec

    logging.disable(logging.INFO)
    options: dict[str, Any] = {"frame_rate": round(setup.fps)} if name == "botsort" else {}
    if not setup.has_frames:
        options |= {"use_cmc": False, "use_embeddings": False}
    tracker = create_tracker(TrackerSpec(name, options=tuple(sorted(options.items()))))
    if setup.has_frames:
        # The factory takes no model. OSNet is several times as fast on ONNX Runtime as on boxmot's default, PyTorch.
        embedder = rtl_plugin.load_embedder(setup.osnet_path)
        tracker._reid_model = SimpleNamespace(get_features=partial(_embed_like_boxmot, embedder))

    def update(rows: np.ndarray, frame: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        tracks = np.asarray(tracker.update(_append_class_column(rows), frame))
        return tracks[:, 4].astype(int), tracks[:, :4]

    return update


def _embed_like_boxmot(embedder: Any, boxes: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Crop as boxmot does: clip each box to the frame instead of padding it, and resize bilinearly."""
    height, width = image.shape[:2]
    starts = np.rint(boxes[:, :2]).clip(0, [width - 1, height - 1]).astype(int)
    stops = np.maximum(np.rint(boxes[:, 2:4]).astype(int), starts + 1)
    patches = [image[top:bottom, left:right] for left, top, right, bottom in np.hstack([starts, stops])]
    crops = np.array([cv2.resize(patch, embedder.info.size[::-1]) for patch in patches], np.uint8)
    return embedder.embed_crops(crops.reshape(-1, *embedder.info.size, 3))


def _create_roboflow_tracker(class_name: str, setup: TrackerSetup, uses_frames: bool = False) -> UpdateFunction:
    import supervision
    import trackers

    tracker = getattr(trackers, class_name)(frame_rate=setup.fps)

    def update(rows: np.ndarray, frame: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        detections = supervision.Detections(rows[:, :4].copy(), confidence=rows[:, 4])
        tracks = tracker.update(detections, frame if uses_frames else None)
        ids = np.empty(0, int) if tracks.tracker_id is None else tracks.tracker_id
        return ids[ids >= 0], tracks.xyxy[ids >= 0]

    return update


def _create_arcsort_tracker(preset: str, setup: TrackerSetup) -> UpdateFunction:
    """ARC-SORT runs without appearance, since its embedder needs a GPU."""
    from arcsort import ARCTracker

    tracker = ARCTracker.from_preset(preset, use_cmc=setup.has_frames)

    def update(rows: np.ndarray, frame: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        tracks = tracker.update(_append_class_column(rows), frame)
        return tracks[:, 4].astype(int), tracks[:, :4]

    return update


def _append_class_column(rows: np.ndarray) -> np.ndarray:
    return np.hstack([rows, np.zeros((len(rows), 1), rows.dtype)])


BOXMOT_TRACKER_NAMES = ("occluboost", "botsort", "boosttrack", "deepocsort", "strongsort")
PEER_FACTORIES: dict[str, Callable[[TrackerSetup], UpdateFunction]] = {
    **{name: partial(_create_boxmot_tracker, name) for name in BOXMOT_TRACKER_NAMES},
    "rf-botsort": partial(_create_roboflow_tracker, "BoTSORTTracker", uses_frames=True),
    "rf-bytetrack": partial(_create_roboflow_tracker, "ByteTrackTracker"),
    "rf-ocsort": partial(_create_roboflow_tracker, "OCSORTTracker"),
    "arcsort": partial(_create_arcsort_tracker, "sportsmot"),  # Its default preset.
    "arcsort-dance": partial(_create_arcsort_tracker, "dancetrack"),
}


def read_detection_rows(sequence: MotSequence) -> list[np.ndarray]:
    """Return the (N, 5) boxes and scores of each frame, without those below `MIN_DETECTION_SCORE`."""
    table = sequence.read_detections()
    table = table[table.scores >= MIN_DETECTION_SCORE]
    rows = np.column_stack([table.boxes, table.scores]).astype(np.float32)
    return [rows[find_frame_rows(table.frames, number)] for number in range(1, sequence.frame_count + 1)]


def run_interleaved(
    sequence: MotSequence, updates: Mapping[str, UpdateFunction]
) -> tuple[dict[str, TrackTable], dict[str, list[float]]]:
    """Give each decoded frame to every tracker in turn, so that a change in CPU speed affects all of them alike.

    Returns:
        By the names of `updates`: the tracks, and the seconds of each update.
    """
    tables: dict[str, list[TrackTable]] = {name: [] for name in updates}
    durations: dict[str, list[float]] = {name: [] for name in updates}
    progress = tqdm(read_detection_rows(sequence), sequence.name, leave=False, disable=None)
    for frame_number, rows in enumerate(progress, 1):
        frame = sequence.read_image(frame_number) if sequence.image_paths else None
        for name, update in updates.items():
            start_time = perf_counter()
            ids, boxes = update(rows, frame)
            durations[name].append(perf_counter() - start_time)
            count = len(ids)
            tables[name].append(
                TrackTable(np.full(count, frame_number), ids, boxes, np.ones(count), np.zeros_like(ids))
            )
    return {name: TrackTable.concatenate(tables[name]) for name in updates}, durations
