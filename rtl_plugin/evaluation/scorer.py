"""Scores tracks against labels with TrackEval: per sequence, per class, and pooled."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..core.errors import InputError, format_suggestion, import_optional
from ..core.tracks import TrackTable
from ..io.mot import MOT_CLASSES, PEDESTRIAN, Labels
from ..io.sequences import MotSequence
from .class_mapping import NO_CLASS, get_row_class_names, map_classes, normalize_class_name
from .rules import ScoredBoxes, apply_rules, relabel_as_pedestrians
from .scores import PERCENTAGE_COLUMNS, TRACKEVAL_COUNT_FIELDS, Metrics, Scores

log = logging.getLogger(__name__)

# With a larger fraction of the labels before its first or after its last frame, a result is reported as partial.
_MAX_UNCOVERED_FRACTION = 0.1

type ClassFilter = Iterable[str | int] | str | None
type FrameRange = tuple[int, int | None]


class Scorer:
    """Holds the labels of some sequences, and scores any number of results against them.

    Labels with MOTChallenge's classes are scored by its rules. Other labels are scored class by class.

    Args:
        labels: The labels of each sequence name.
        mot20: Treat non-motorized vehicles as distractors. Sequences named `MOT20-*` always do.
        classes: Names or ids of the label classes to score, as a list or comma-separated. None selects all.
        frame_range: The first and last frame to score, 1-based and inclusive. A last frame of None is unbounded.

    Attributes:
        labels: The labels of each sequence name, within `frame_range`.
        custom_class_sequences: The names of the sequences that are scored class by class.

    Raises:
        InputError: No sequence has a label to score, or `classes` or `frame_range` is invalid.
        MissingExtraError: TrackEval is not installed.
    """

    def __init__(
        self,
        labels: Mapping[str, Labels],
        mot20: bool = False,
        classes: ClassFilter = None,
        frame_range: FrameRange | None = None,
    ) -> None:
        metrics = import_optional("trackeval", "eval").metrics
        config = {"PRINT_CONFIG": False}
        self._metrics = [metrics.HOTA(), metrics.CLEAR(config), metrics.Identity(config)]
        self._mot20 = mot20
        self._frame_range = frame_range
        if frame_range and not 1 <= frame_range[0] <= (frame_range[0] if frame_range[1] is None else frame_range[1]):
            raise InputError(f"the frame range {self._format_frame_range()} is invalid: expected 1 <= first <= last")
        self.custom_class_sequences = _find_custom_class_sequences(labels)
        self.labels = {name: table[self._is_in_range(table.frames)] for name, table in labels.items()}
        self._check_labels(labels)
        self._class_ids_by_name = self._collect_classes(labels)
        self._selected_classes = self._select_classes(classes)

    @classmethod
    def of(
        cls,
        sequences: Iterable[MotSequence],
        mot20: bool = False,
        classes: ClassFilter = None,
        frame_range: FrameRange | None = None,
    ) -> Scorer:
        """Read the labels of `sequences`, whose names must be unique. The other arguments are the constructor's."""
        sequences = list(sequences)
        for name, count in Counter(sequence.name for sequence in sequences).items():
            if count > 1:
                raise InputError(f"{count} sequences are named {name}: score their directories one at a time")
        return cls({sequence.name: sequence.read_labels() for sequence in sequences}, mot20, classes, frame_range)

    def __call__(self, results: Mapping[str, TrackTable], class_names: Mapping[int, str] | None = None) -> Scores:
        """Score results.

        Args:
            results: The tracks of each sequence name, for any subset of the sequences.
            class_names: The name of each class id of the tracks, where known.

        Raises:
            InputError: A sequence has no labels, an id repeats in a frame, or there are too many ids.
        """
        return self.pool_measurements(
            {name: self.measure_sequence(name, tracks, class_names) for name, tracks in results.items()}
        )

    def preprocess_sequence(
        self, name: str, tracks: TrackTable, class_names: Mapping[int, str] | None = None
    ) -> tuple[dict[str, ScoredBoxes], list[str]]:
        """Apply the rules to the tracks of the sequence `name`.

        Returns:
            The scored boxes of each class name, whose `track_rows` index `tracks`, and sentences that state the rules.
        """
        if name not in self.labels:
            raise InputError(f"no labels for {name!r}: {format_suggestion(name, self.labels)}")
        labels = self.labels[name]
        rows = np.flatnonzero(self._is_in_range(tracks.frames))
        if name not in self.custom_class_sequences:
            mot20 = self._mot20 or name.startswith("MOT20")
            rule = f"Scored by the rules of {'MOT20' if mot20 else 'MOTChallenge'}: pedestrians, without distractors."
            return {MOT_CLASSES[PEDESTRIAN]: apply_rules(name, labels, tracks, rows, mot20)}, [rule]

        label_classes = get_row_class_names(labels)
        track_classes, notes = map_classes(labels, self._class_ids_by_name, tracks[rows], class_names or {})
        if len(self._selected_classes) == 1:
            track_classes[track_classes == NO_CLASS] = self._selected_classes[0]
        boxes_by_class = {}
        for class_name in [*self._selected_classes, NO_CLASS]:
            class_rows = rows[track_classes == class_name]
            is_selected = labels.flags & (label_classes == class_name)
            if len(class_rows) or is_selected.any():
                class_labels = relabel_as_pedestrians(labels, is_selected)
                boxes_by_class[class_name] = apply_rules(name, class_labels, tracks, class_rows)
        if not boxes_by_class:
            class_name = next(iter(self._selected_classes), NO_CLASS)
            boxes_by_class[class_name] = apply_rules(name, labels[:0], tracks, rows[:0])
        return boxes_by_class, [f"Scored by the labels' own classes: {', '.join(self._selected_classes)}.", *notes]

    def measure_sequence(
        self, name: str, tracks: TrackTable, class_names: Mapping[int, str] | None = None
    ) -> dict[str, Any]:
        """Return the JSON-serializable input of `pool_measurements` for the sequence `name`.

        It holds "classes", "rules", and each raw field of TrackEval as a list with one entry per class.
        """
        boxes_by_class, rules = self.preprocess_sequence(name, tracks, class_names)
        fields = defaultdict(list)
        for boxes in boxes_by_class.values():
            data = boxes.to_trackeval()
            for metric in self._metrics:
                for key, value in metric.eval_sequence(data).items():
                    fields[key].append(np.asarray(value).tolist())
        return {"classes": list(boxes_by_class), "rules": [*rules, *self._describe_coverage(name, tracks)], **fields}

    def pool_measurements(self, measurements: Mapping[str, Mapping[str, Any]]) -> Scores:
        """Combine the outputs of `measure_sequence`, by sequence name. Raise `InputError` if there is none."""
        if not measurements:
            raise InputError("there are no results to score")
        by_sequence = defaultdict(list)
        by_class = defaultdict(list)
        for name, measurement in measurements.items():
            field_names = measurement.keys() - {"classes", "rules"}
            for index, class_name in enumerate(measurement["classes"]):
                fields = {key: np.asarray(measurement[key][index]) for key in field_names}
                by_sequence[name].append(fields)
                by_class[str(class_name)].append(fields)
        rules = [*dict.fromkeys(str(rule) for measurement in measurements.values() for rule in measurement["rules"])]
        untracked_classes = [
            name for name, parts in by_class.items() if not any(fields["IDTP"] + fields["IDFP"] for fields in parts)
        ]
        tracked_classes = [name for name in by_class if name not in [*untracked_classes, NO_CLASS]]
        if untracked_classes and tracked_classes:
            rules.append(
                f"No track is of class {', '.join(untracked_classes)}, so those labels count as missed: "
                f"--classes {','.join(tracked_classes)} scores only the rest."
            )
        return Scores(
            {name: self._combine_fields(parts) for name, parts in by_sequence.items()},
            self._combine_fields([fields for parts in by_sequence.values() for fields in parts]),
            {name: self._combine_fields(parts) for name, parts in by_class.items()},
            rules,
        )

    def _combine_fields(self, parts: list[dict[str, Any]]) -> Metrics:
        """TrackEval pools classes over their boxes with the same formulas as sequences."""
        fields = parts[0]
        if len(parts) > 1:
            combined = (metric.combine_sequences(dict(enumerate(parts))) for metric in self._metrics)
            fields = {key: value for metric_fields in combined for key, value in metric_fields.items()}
        # HOTA, DetA and AssA have one value per IoU threshold.
        percentages = {name: 100 * float(np.mean(fields[name])) for name in PERCENTAGE_COLUMNS}
        return percentages | {name: int(fields[key]) for name, key in TRACKEVAL_COUNT_FIELDS.items()}

    def _is_in_range(self, frames: np.ndarray) -> np.ndarray:
        if self._frame_range is None:
            return np.ones(len(frames), bool)
        first_frame, last_frame = self._frame_range
        return (frames >= first_frame) & (frames <= (last_frame or np.inf))

    def _format_frame_range(self) -> str:
        return ":".join("" if frame is None else str(frame) for frame in self._frame_range or ())

    def _describe_coverage(self, name: str, tracks: TrackTable) -> list[str]:
        """Return sentences on the frame range, and on a result that covers only a part of the labels."""
        notes = [f"Scored on the frame range {self._format_frame_range()}."] if self._frame_range else []
        label_frames = self.labels[name].select_scored().frames
        if not len(tracks):
            return notes
        first_frame = tracks.frames.min()
        last_frame = tracks.frames.max()
        max_uncovered_count = _MAX_UNCOVERED_FRACTION * len(label_frames)
        if np.count_nonzero(label_frames < first_frame) > max_uncovered_count:
            notes.append(
                f"The result for {name} starts at frame {first_frame} of {label_frames.max()}: earlier labels count "
                f"as missed. rtl eval --frames {first_frame}:{last_frame} scores only the result's frames."
            )
        if np.count_nonzero(label_frames > last_frame) > max_uncovered_count:
            notes.append(
                f"The result for {name} ends at frame {last_frame} of {label_frames.max()}: "
                "later labels count as missed."
            )
        return notes

    def _check_labels(self, all_labels: Mapping[str, Labels]) -> None:
        """Raise if no sequence has a label to score. Beside others, such a sequence is valid and causes a warning."""
        messages = []
        for name, labels in all_labels.items():
            if not len(labels):
                messages.append(f"the labels of {name} are empty")
            elif not labels.flags.any():
                messages.append(f"the labels of {name} are all ignored: the flag in column 7 is 0, and must be 1")
            elif name not in self.custom_class_sequences and not (labels.classes[labels.flags] == PEDESTRIAN).any():
                messages.append(f"the labels of {name} have no pedestrian (class 1), which MOTChallenge's rules score")
            elif not self.labels[name].flags.any():
                messages.append(f"the labels of {name} have no box in the frame range {self._format_frame_range()}")
        if messages and len(messages) == len(all_labels):
            raise InputError(f"there is nothing to score: {messages[0]}")
        for message in messages:
            log.warning("%s; only its false positives are counted", message)

    def _collect_classes(self, all_labels: Mapping[str, Labels]) -> dict[str, set[str]]:
        """Return the ids, as text, that each scorable class name has in any sequence."""
        class_ids_by_name = defaultdict(set)
        for name, labels in all_labels.items():
            class_names: Mapping[int, str] = {PEDESTRIAN: MOT_CLASSES[PEDESTRIAN]}
            if name in self.custom_class_sequences:
                class_ids = np.unique(labels.classes[labels.flags]).tolist()
                class_names = labels.class_names or {class_id: str(class_id) for class_id in class_ids}
            for class_id, class_name in class_names.items():
                class_ids_by_name[class_name].add(str(class_id))
        return dict(class_ids_by_name)

    def _select_classes(self, classes: ClassFilter) -> list[str]:
        """Return the scorable class names that the names or ids in `classes` refer to."""
        known_classes = self._class_ids_by_name
        queries = [str(query).strip() for query in (classes.split(",") if isinstance(classes, str) else classes or [])]
        if not queries or "all" in queries:
            return list(known_classes)
        selected_classes = []
        for query in queries:
            matches = [name for name in known_classes if normalize_class_name(name) == normalize_class_name(query)]
            matches = matches or [name for name, class_ids in known_classes.items() if class_ids == {query}]
            if not matches:
                raise InputError(f"the labels score no class {query!r}: {format_suggestion(query, known_classes)}")
            selected_classes += matches
        return list(dict.fromkeys(selected_classes))


def _find_custom_class_sequences(all_labels: Mapping[str, Labels]) -> set[str]:
    """A sequence with only class 1 is ambiguous. It follows the other sequences that have no class names."""
    candidates = {
        name: labels
        for name, labels in all_labels.items()
        if labels.class_names or not re.match("MOT(16|17|20)-", name)
    }
    custom_names = {name for name, labels in candidates.items() if labels.has_custom_classes}
    if any(not candidates[name].class_names for name in custom_names):
        custom_names |= {name for name, labels in candidates.items() if not labels.class_names}
    return custom_names
