"""Reads a result with its class names and prediction marks, which MOT text lacks and the CSV beside it has."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.classes import vote_track_classes
from ..core.errors import InputError
from ..core.tracks import TrackTable
from .box_table import read_box_table
from .mot import read_class_names, read_named_results

log = logging.getLogger(__name__)


def read_result(path: str | Path, frame_count: int | None = None) -> tuple[TrackTable, dict[int, str]]:
    """Read tracks and the names of their classes.

    Classes come from the file's class column, or else from the CSV of the same name that `rtl track` writes. The rows
    of the two files are paired by their boxes, so ids that were corrected only in `path` keep their classes.

    Args:
        path: A file of MOT text, or a delimited table with a header.
        frame_count: The number of frames of the video, if known. A later frame is an error.

    Returns:
        The tracks sorted by frame and id, and the name of each class id where it is known.

    Raises:
        InputError: `path` is invalid. An invalid CSV beside it only causes a warning.
    """
    path = Path(path)
    csv_path = path.with_suffix(".csv")
    tracks, class_names = read_named_results(path, frame_count)
    if class_names or tracks.classes.any() or csv_path == path or not csv_path.is_file():
        return tracks, class_names or read_class_names(path, tracks.classes)
    try:
        return _merge_csv(tracks, csv_path)
    except InputError as error:
        log.warning("%s is read without classes: %s", path, error)
        return tracks, {}


def _merge_csv(tracks: TrackTable, csv_path: Path) -> tuple[TrackTable, dict[int, str]]:
    """Give each track the majority class of its boxes in the CSV or, if it has none of them, the class of its id."""
    table = read_box_table(csv_path, "results")
    if len(tracks) and "class" not in table.columns:
        raise InputError(f"{csv_path} has no classes")
    csv_classes = table.get_column("class", 0).astype(int)
    csv_keys = _list_box_keys(table.columns["frame"], table.compute_boxes())
    csv_row_by_key = {key: row for row, key in enumerate(csv_keys)}
    csv_rows = np.array([csv_row_by_key.get(key, -1) for key in _list_box_keys(tracks.frames, tracks.boxes)], int)
    is_paired = csv_rows >= 0
    paired_rows = csv_rows[is_paired]
    if len(tracks) and not len(paired_rows):
        raise InputError(f"{csv_path} holds other boxes")

    class_by_track = dict(zip(table.columns["id"].tolist(), csv_classes.tolist(), strict=True))
    class_by_track |= vote_track_classes(
        zip(tracks.ids[is_paired].tolist(), csv_classes[paired_rows].tolist(), strict=True)
    )
    if missing_ids := set(tracks.ids.tolist()) - class_by_track.keys():
        raise InputError(f"{csv_path} lacks track {min(missing_ids)}")
    classes = np.array([class_by_track[track_id] for track_id in tracks.ids.tolist()], int)
    predicted = np.zeros(len(tracks), bool)
    predicted[is_paired] = table.get_column("predicted", 0)[paired_rows] != 0
    if not table.class_names:
        return replace(tracks, classes=classes, predicted=predicted), {}
    row_names = np.array([table.class_names[class_id] for class_id in classes.tolist()], object)
    names, classes = np.unique(row_names, return_inverse=True)
    return replace(tracks, classes=classes, predicted=predicted), dict(enumerate(names.tolist()))


def _list_box_keys(frames: np.ndarray, boxes: np.ndarray) -> list[tuple[float, ...]]:
    """Identify each box by its frame and its top left corner, at the precision of the files."""
    return list(zip(frames.tolist(), *boxes[:, :2].round(2).T.tolist(), strict=True))
