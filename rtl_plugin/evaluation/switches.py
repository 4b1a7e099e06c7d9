"""The identity switches behind TrackEval's IDSw. TrackEval only counts them, so its matching is repeated here."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..core.tracks import TrackTable
from .rules import MATCH_THRESHOLD, ScoredBoxes
from .scorer import Scorer

_CONTINUITY_BONUS = 1000  # TrackEval's weight, which ranks the previous frame's pairs above any IoU.


@dataclass(frozen=True)
class Switch:
    """A labeled object whose track id changes.

    Attributes:
        label_id: The id of the object in the labels.
        previous_row: The row of the track table that last matched the object with the old id.
        row: The row that first matches it with the new id.
    """

    label_id: int
    previous_row: int
    row: int


def find_switches(
    scorer: Scorer, sequence_name: str, tracks: TrackTable, class_names: Mapping[int, str] | None = None
) -> list[Switch]:
    """Return the switches that IDSw counts, in frame order.

    Args:
        scorer: Holds the labels and the rules.
        sequence_name: The sequence of `scorer` that `tracks` belong to.
        tracks: The result.
        class_names: The name of each class id of `tracks`, where known.
    """
    switches = []
    for boxes in scorer.preprocess_sequence(sequence_name, tracks, class_names)[0].values():
        last_row_by_label: dict[int, int] = {}
        for label_id, row in _iterate_matches(boxes):
            previous_row = last_row_by_label.get(label_id)
            if previous_row is not None and tracks.ids[previous_row] != tracks.ids[row]:
                switches.append(Switch(label_id, previous_row, row))
            last_row_by_label[label_id] = row
    return sorted(switches, key=lambda switch: tracks.frames[switch.row])


def _iterate_matches(boxes: ScoredBoxes) -> Iterator[tuple[int, int]]:
    """Yield the label id and the track row of each CLEAR match, in frame order."""
    from scipy.optimize import linear_sum_assignment  # TrackEval's solver, so that ties are broken identically.

    track_by_label: dict[int, int] = {}
    for step, (label_rows, track_rows) in enumerate(zip(boxes.label_rows, boxes.track_rows, strict=True)):
        if not len(label_rows) or not len(track_rows):
            continue
        label_ids = boxes.labels.ids[label_rows].tolist()
        track_ids = boxes.tracks.ids[track_rows]
        ious = boxes.ious[step]
        is_continued = np.array([track_by_label.get(label_id, np.nan) for label_id in label_ids])[:, None] == track_ids
        weights = np.where(ious < MATCH_THRESHOLD, 0, _CONTINUITY_BONUS * is_continued + ious)
        track_by_label = {}
        for label_index, track_index in zip(*linear_sum_assignment(-weights), strict=True):
            if weights[label_index, track_index] > 0:
                track_by_label[label_ids[label_index]] = int(track_ids[track_index])
                yield label_ids[label_index], int(track_rows[track_index])
