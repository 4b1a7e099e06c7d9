"""The per-frame event log of motmetrics, computed on the same boxes as the scores."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import batched
from math import isnan
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import import_optional
from ..core.tracks import TrackTable
from ..io.csv_file import escape_formula, format_csv_header, format_csv_rows
from .result_files import ResultFiles
from .rules import MATCH_THRESHOLD, ScoredBoxes
from .scorer import Scorer

EVENT_COLUMNS = ("result", "sequence", "class", "frame", "type", "label_id", "track_id", "iou")
# An accumulator stores Python objects for each box and each overlapping pair, so it is emptied after this many.
_MAX_BUFFERED_EVENTS = 20_000
_ASSOCIATION_STATE = ("m", "res_m", "last_occurrence", "last_match", "hypHistory")  # Attributes of an accumulator.
_CHUNK_ROW_COUNT = 4096


class MatchEvent(NamedTuple):
    """One row of motmetrics' event log.

    Attributes:
        class_name: The class that the boxes are scored as.
        frame: The 1-based frame number.
        type: MATCH, SWITCH, MISS or FP. A MATCH or SWITCH may be preceded by TRANSFER, ASCEND or MIGRATE.
        label_id: The id in the labels; None for FP.
        track_id: The id in the result; None for MISS.
        iou: The IoU of the two boxes; None for MISS and FP.
        row: The row of the track table; None for MISS.
    """

    class_name: str
    frame: int
    type: str
    label_id: int | None
    track_id: int | None
    iou: float | None
    row: int | None


@dataclass(frozen=True)
class Transfer:
    """A track id that passes from one labeled object to another.

    Attributes:
        track_id: The id in the result.
        previous_label_id: The other object that the track matched most recently.
        label_id: The object that it matches now.
        previous_row: The row of the track table that last matched `previous_label_id`.
        row: The row of the track table at the transfer.
    """

    track_id: int
    previous_label_id: int
    label_id: int
    previous_row: int
    row: int


def iterate_events(
    scorer: Scorer, sequence_name: str, tracks: TrackTable, class_names: Mapping[int, str] | None = None
) -> Iterator[MatchEvent]:
    """Return an iterator over the events of one sequence, in frame order. It buffers a bounded number of them.

    Args:
        scorer: Holds the labels and the rules.
        sequence_name: The sequence of `scorer` that `tracks` belong to.
        tracks: The result.
        class_names: The name of each class id of `tracks`, where known.

    Raises:
        MissingExtraError: motmetrics is not installed.
    """
    boxes_by_class, _ = scorer.preprocess_sequence(sequence_name, tracks, class_names)
    iterators = [_iterate_class_events(class_name, boxes) for class_name, boxes in boxes_by_class.items()]
    return heapq.merge(*iterators, key=attrgetter("frame"))


def find_transfers(
    scorer: Scorer, sequence_name: str, tracks: TrackTable, class_names: Mapping[int, str] | None = None
) -> list[Transfer]:
    """Return the TRANSFER events in frame order. The arguments and errors are those of `iterate_events`."""
    transfers = []
    # For each class and track: the last row that matched each label id, with the most recent label id last.
    histories: dict[tuple[str, int], dict[int, int]] = defaultdict(dict)
    for event in iterate_events(scorer, sequence_name, tracks, class_names):
        if event.label_id is None or event.track_id is None or event.row is None:
            continue
        history = histories[event.class_name, event.track_id]
        history.pop(event.label_id, None)
        if event.type == "TRANSFER":
            previous_label_id, previous_row = next(reversed(history.items()))
            transfers.append(Transfer(event.track_id, previous_label_id, event.label_id, previous_row, event.row))
        history[event.label_id] = event.row
    return transfers


def build_accumulators(
    scorer: Scorer, sequence_name: str, tracks: TrackTable, class_names: Mapping[int, str] | None = None
) -> dict[str, Any]:
    """Return a `motmetrics.MOTAccumulator` for each class name, as the input of motmetrics' own metrics.

    The arguments and errors are those of `iterate_events`. An accumulator holds all of its events in memory.
    """
    accumulators = {}
    for class_name, boxes in scorer.preprocess_sequence(sequence_name, tracks, class_names)[0].items():
        accumulators[class_name] = import_optional("motmetrics", "eval").MOTAccumulator()
        for step in range(len(boxes.frames)):
            _update_accumulator(accumulators[class_name], boxes, step)
    return accumulators


def write_event_log(path: Path, files: ResultFiles) -> None:
    """Write the events of every result and sequence of `files` to `path`, as CSV with the columns `EVENT_COLUMNS`."""
    with path.open("wb") as file:
        file.write(format_csv_header(EVENT_COLUMNS))
        for result in files.results:
            for sequence_name, tracks, class_names in files.iterate_tracks(result):
                name_cells = (escape_formula(result), escape_formula(sequence_name))
                events = iterate_events(files.scorer, sequence_name, tracks, class_names)
                for chunk in batched(events, _CHUNK_ROW_COUNT, strict=False):
                    file.write(format_csv_rows((*name_cells, *_format_event_cells(event)) for event in chunk))


def _format_event_cells(event: MatchEvent) -> tuple[object, ...]:
    iou = None if event.iou is None else round(event.iou, 4)
    return escape_formula(event.class_name), event.frame, event.type, event.label_id, event.track_id, iou


def _update_accumulator(accumulator: Any, boxes: ScoredBoxes, step: int) -> int:
    """Add one step, and return an estimate of its event count. motmetrics 1.4's own IoU fails on NumPy 2."""
    label_ids = boxes.labels.ids[boxes.label_rows[step]]
    track_ids = boxes.tracks.ids[boxes.track_rows[step]]
    ious = boxes.ious[step]
    is_candidate = ious >= MATCH_THRESHOLD
    accumulator.update(label_ids, track_ids, np.where(is_candidate, 1 - ious, np.nan), frameid=boxes.frames[step])
    return len(label_ids) + len(track_ids) + int(np.count_nonzero(is_candidate))


def _iterate_class_events(class_name: str, boxes: ScoredBoxes) -> Iterator[MatchEvent]:
    accumulator = import_optional("motmetrics", "eval").MOTAccumulator()
    rows_by_frame: dict[int, dict[int, int]] = {}
    buffered_count = 0
    for step, (frame, rows) in enumerate(zip(boxes.frames, boxes.track_rows, strict=True)):
        rows_by_frame[frame] = dict(zip(boxes.tracks.ids[rows].tolist(), rows.tolist(), strict=True))
        buffered_count += _update_accumulator(accumulator, boxes, step)
        if buffered_count >= _MAX_BUFFERED_EVENTS or frame == boxes.frames[-1]:
            yield from _drain_events(accumulator, class_name, rows_by_frame)
            rows_by_frame = {}
            buffered_count = 0


def _drain_events(accumulator: Any, class_name: str, rows_by_frame: dict[int, dict[int, int]]) -> Iterator[MatchEvent]:
    """Yield the events of `accumulator` and remove them from it. Its associations are kept for later frames."""
    events = accumulator.mot_events
    state = {name: getattr(accumulator, name) for name in _ASSOCIATION_STATE}
    accumulator.reset()
    vars(accumulator).update(state)
    frames = events.index.get_level_values("FrameId").tolist()
    columns = (events[name].tolist() for name in ("Type", "OId", "HId", "D"))
    for frame, event_type, label_id, track_id, distance in zip(frames, *columns, strict=True):
        yield MatchEvent(
            class_name,
            frame,
            event_type,
            label_id=None if isnan(label_id) else int(label_id),
            track_id=None if isnan(track_id) else int(track_id),
            iou=None if isnan(distance) else 1 - distance,
            row=rows_by_frame[frame].get(track_id),
        )
