"""Measure re-identification after an absence that leaves appearance as the only cue.

  python -m benchmarks.accuracy.returns SUITE... [--embedder X] [--folds DIRECTORY]

A trial tracks 5 s, skips 3 s while the clock advances by a further 30 s, and tracks 3 s more. One starts every 6 s.
"""

import argparse
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rtl_plugin import Detections, Tracker, load_embedder
from rtl_plugin.core.boxes import compute_iou_matrix
from rtl_plugin.io.sequences import MotSequence, find_sequences

from .folds import get_fold_path

SECONDS_BEFORE_GAP = 5
GAP_SECONDS = 3
SECONDS_AFTER_GAP = 3
TRIAL_INTERVAL_SECONDS = 6
CLOCK_JUMP_SECONDS = 30
MEMORY_SECONDS = 60
TRACKING_FPS = 10
MIN_TRACKED_SECONDS = 1.0  # A person counts on one side of the gap if a single id covers them for this long.


@dataclass(frozen=True)
class ReturnOutcome:
    """The result for one person who is tracked after the gap."""

    was_tracked_before: bool
    has_own_id: bool
    has_other_id: bool


def compute_rates(outcomes: Iterable[ReturnOutcome]) -> dict[str, float]:
    """Return `recall`, in percent of the `person_count` on both sides of the gap, and `error_rate`, of all after it."""
    outcomes = list(outcomes)
    is_recalled = [outcome.has_own_id for outcome in outcomes if outcome.was_tracked_before]
    return {
        "recall": 100 * sum(is_recalled) / max(len(is_recalled), 1),
        "error_rate": 100 * sum(outcome.has_other_id for outcome in outcomes) / max(len(outcomes), 1),
        "person_count": len(is_recalled),
    }


class ReturnTrials:
    """The trials of one labeled sequence."""

    def __init__(self, sequence: MotSequence) -> None:
        self._sequence = sequence
        self._detections = sequence.read_detections()
        self._labels = sequence.read_labels().select_scored()
        self._fps = round(sequence.fps)
        self._stride = max(round(self._fps / TRACKING_FPS), 1)

    def run_trials(self, embedder: Any, model_path: Path | None = None) -> Iterator[ReturnOutcome]:
        fps = self._fps
        trial_frame_count = (SECONDS_BEFORE_GAP + GAP_SECONDS + SECONDS_AFTER_GAP) * fps
        for first_frame in range(1, self._sequence.frame_count + 2 - trial_frame_count, TRIAL_INTERVAL_SECONDS * fps):
            tracker = Tracker(fps / self._stride, embedder, memory=MEMORY_SECONDS, model=model_path)
            resume_frame = first_frame + (SECONDS_BEFORE_GAP + GAP_SECONDS) * fps
            ids_before = self._track_interval(tracker, first_frame, SECONDS_BEFORE_GAP, time_offset=0)
            ids_after = self._track_interval(tracker, resume_frame, SECONDS_AFTER_GAP, time_offset=CLOCK_JUMP_SECONDS)
            for person_id, track_id in ids_after.items():
                owner_ids = [owner_id for owner_id, id_before in ids_before.items() if id_before == track_id]
                has_own_id = person_id in owner_ids
                yield ReturnOutcome(person_id in ids_before, has_own_id, bool(owner_ids) and not has_own_id)

    def _track_interval(self, tracker: Tracker, first_frame: int, seconds: int, time_offset: float) -> dict[int, int]:
        """Track `seconds` from `first_frame`, and return the track id that covered each person id the longest."""
        frame_counts: Counter[tuple[int, int]] = Counter()
        for frame_number in range(first_frame, first_frame + seconds * self._fps, self._stride):
            rows = self._detections[self._detections.frames == frame_number]
            labels = self._labels[self._labels.frames == frame_number]
            detections = Detections(rows.boxes, rows.scores, rows.classes)
            timestamp = frame_number / self._fps + time_offset
            tracks = tracker.update(detections, self._sequence.read_image(frame_number), timestamp)
            if len(tracks):
                iou = compute_iou_matrix(labels.boxes, tracks.boxes)
                id_pairs = np.column_stack([labels.ids, tracks.ids[iou.argmax(1)]])[iou.max(1) > 0.5]
                frame_counts.update(map(tuple, id_pairs.tolist()))
        min_count = MIN_TRACKED_SECONDS * self._fps / self._stride
        return dict(id_pair for id_pair, count in reversed(frame_counts.most_common()) if count >= min_count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="+", type=Path)
    parser.add_argument("--embedder", default="bundled")
    parser.add_argument("--folds", type=Path, help="a fits-* directory of benchmarks.accuracy, for the MOT17 videos")
    args = parser.parse_args()
    embedder = load_embedder(args.embedder)
    for suite in args.suites:
        outcomes: list[ReturnOutcome] = []
        for sequence in find_sequences(suite, require_labels=True):
            model_path = args.folds and get_fold_path(sequence.name, args.folds)
            outcomes += ReturnTrials(sequence).run_trials(
                embedder, model_path if model_path and model_path.exists() else None
            )
        template = "{}: recall {recall:.1f}% of {person_count} people, wrong ids {error_rate:.1f}%"
        print(template.format(suite.name, **compute_rates(outcomes)))


if __name__ == "__main__":
    main()
