"""MOTChallenge's rules: runs TrackEval's distractor preprocessing on tables in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.boxes import compute_iou_matrix
from ..core.errors import InputError, import_optional
from ..core.tracks import TrackTable
from ..io.mot import MOT_CLASSES, PEDESTRIAN, Labels

MIN_IOU = 0.5  # The least IoU of a match.
MATCH_THRESHOLD = MIN_IOU - np.finfo(float).eps  # With TrackEval's allowance for rounding.
# TrackEval holds about 25 matrices of label ids by track ids, then three of all ids by all ids: 4 GB at these limits.
MAX_ID_PAIRS = 20_000_000
MAX_IDS = 12_000
_DISTRACTOR = 8


class SparseIouMatrices:
    """A list of IoU matrices that stores only their nonzero entries, since those of a crowd are mostly zero."""

    def __init__(self) -> None:
        self._matrices: list[tuple[tuple[int, ...], np.ndarray, np.ndarray]] = []

    def append(self, matrix: np.ndarray) -> None:
        """Add the matrix of the next time step."""
        flat_indices = np.flatnonzero(matrix)
        self._matrices.append((matrix.shape, flat_indices, matrix.flat[flat_indices]))

    def __getitem__(self, step: int) -> np.ndarray:
        shape, flat_indices, values = self._matrices[step]
        matrix = np.zeros(shape)
        matrix.flat[flat_indices] = values
        return matrix


@dataclass(frozen=True)
class ScoredBoxes:
    """The boxes of one class of one sequence that remain after preprocessing.

    There is one time step for each frame with a box. Other frames change no score.

    Attributes:
        frames: The frame number of each step.
        label_rows: The rows of `labels` in each step.
        track_rows: The rows of `tracks` in each step.
        ious: The (labels, tracks) IoU matrix of each step.
        labels: The table that `label_rows` index.
        tracks: The table that `track_rows` index.
    """

    frames: list[int]
    label_rows: list[np.ndarray]
    track_rows: list[np.ndarray]
    ious: SparseIouMatrices
    labels: Labels
    tracks: TrackTable

    def to_trackeval(self) -> dict[str, Any]:
        """Return the input of TrackEval's metrics, in which ids are consecutive from 0."""
        data: dict[str, Any] = {"num_timesteps": len(self.frames), "similarity_scores": self.ious}
        for prefix, ids, rows_by_step in (
            ("gt", self.labels.ids, self.label_rows),
            ("tracker", self.tracks.ids, self.track_rows),
        ):
            scored_ids = ids[np.concatenate([np.empty(0, int), *rows_by_step])]
            unique_ids = np.unique(scored_ids)
            data[f"{prefix}_ids"] = [np.searchsorted(unique_ids, ids[rows]) for rows in rows_by_step]
            data[f"num_{prefix}_ids"] = len(unique_ids)
            data[f"num_{prefix}_dets"] = len(scored_ids)
        return data


def apply_rules(
    sequence_name: str, labels: Labels, tracks: TrackTable, selected_rows: np.ndarray, mot20: bool = False
) -> ScoredBoxes:
    """Remove the track boxes that match distractors, then all labels but flagged pedestrians.

    Labels without classes are all pedestrians, so these are the rules of MOT15 too.

    Args:
        sequence_name: The name for error messages.
        labels: Labels with MOTChallenge's classes.
        tracks: The result. The returned `track_rows` index this table.
        selected_rows: The indices of the rows of `tracks` to score.
        mot20: Also treat non-motorized vehicles as distractors.

    Raises:
        InputError: A class is unknown, an id repeats in a frame, or there are too many ids.
    """
    selected_tracks = tracks[selected_rows]
    _check_id_counts(sequence_name, labels, selected_tracks)
    if len(unknown_classes := np.setdiff1d(labels.classes, list(MOT_CLASSES))):
        raise InputError(
            f"{sequence_name}: label class {unknown_classes[0]} is not one of MOTChallenge's, where 1 is a pedestrian"
        )
    for table_name, table in (("labels", labels), ("tracks", selected_tracks)):
        if len(np.unique(np.column_stack([table.frames, table.ids]), axis=0)) < len(table):
            raise InputError(f"{sequence_name}: the {table_name} have one id twice in a frame")

    dataset = _create_trackeval_dataset(mot20)
    frames = np.union1d(labels.frames, selected_tracks.frames).tolist()
    boxes = ScoredBoxes(frames, [], [], SparseIouMatrices(), labels, tracks)
    # One frame per call, because TrackEval copies every dense matrix that it receives.
    for label_rows, track_rows, ious in iterate_frame_ious(labels, selected_tracks):
        frame_data = {
            "gt_ids": np.arange(len(label_rows)),
            "gt_dets": label_rows[:, None],  # No rule reads boxes or confidences, so they carry the row indices.
            "gt_classes": labels.classes[label_rows],
            "gt_extras": {"zero_marked": labels.flags[label_rows]},
            "tracker_ids": np.arange(len(track_rows)),
            "tracker_dets": track_rows[:, None],
            "tracker_classes": [],
            "tracker_confidences": selected_rows[track_rows],
            "similarity_scores": ious,
        }
        raw_data = {"seq": sequence_name, "num_timesteps": 1} | {key: [value] for key, value in frame_data.items()}
        preprocessed = dataset.get_preprocessed_seq_data(raw_data, "pedestrian")
        boxes.label_rows.append(preprocessed["gt_dets"][0][:, 0])
        boxes.track_rows.append(preprocessed["tracker_confidences"][0])
        boxes.ious.append(preprocessed["similarity_scores"][0])
    return boxes


def relabel_as_pedestrians(labels: Labels, is_selected: np.ndarray) -> Labels:
    """Return the rows in the (N,) mask `is_selected` as pedestrians, and the unflagged rows as distractors."""
    labels = labels[is_selected | ~labels.flags]
    return replace(labels, classes=np.where(labels.flags, PEDESTRIAN, _DISTRACTOR), class_names={})


def iterate_frame_ious(labels: Labels, tracks: TrackTable) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the label rows, the track rows and their IoU matrix for each frame that has a box, in frame order."""
    frames = np.union1d(labels.frames, tracks.frames)
    for label_rows, track_rows in zip(_group_rows(labels, frames), _group_rows(tracks, frames), strict=True):
        yield label_rows, track_rows, compute_iou_matrix(labels.boxes[label_rows], tracks.boxes[track_rows])


def _group_rows(table: Labels | TrackTable, frames: np.ndarray) -> list[np.ndarray]:
    order = np.lexsort((table.ids, table.frames))
    return np.split(order, np.searchsorted(table.frames[order], frames))[1:]


def _create_trackeval_dataset(mot20: bool) -> Any:
    """Set the attributes that preprocessing reads. The constructor would require TrackEval's directory layout."""
    dataset = object.__new__(import_optional("trackeval", "eval").datasets.MotChallenge2DBox)
    dataset.benchmark = "MOT20" if mot20 else "MOT17"
    dataset.do_preproc = True
    dataset.class_name_to_class_id = {name: class_id for class_id, name in MOT_CLASSES.items()}
    dataset.valid_class_numbers = list(MOT_CLASSES)
    return dataset


def _check_id_counts(sequence_name: str, labels: Labels, tracks: TrackTable) -> None:
    label_id_count = len(np.unique(labels.select_scored().ids))
    track_id_count = len(np.unique(tracks.ids))
    pair_count = label_id_count * track_id_count
    if pair_count and (pair_count > MAX_ID_PAIRS or label_id_count + track_id_count > MAX_IDS):
        raise InputError(
            f"{sequence_name} has {label_id_count:,} label ids and {track_id_count:,} track ids, past the limit of "
            f"{MAX_IDS:,} ids or {MAX_ID_PAIRS:,} pairs in one class: score it in parts with rtl eval --frames"
        )
