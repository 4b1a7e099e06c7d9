import tracemalloc
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from rtl_plugin.evaluation import Scorer, events
from rtl_plugin.evaluation.events import build_accumulators, find_transfers, iterate_events
from rtl_plugin.evaluation.switches import find_switches

pytest.importorskip("motmetrics")


def test_transfer_without_switch_is_found(make_labels, make_tracks):
    labels = make_labels([1, 1])
    labels = labels[(labels.ids == 10) == (labels.frames <= 4)]  # Object 10 leaves, then object 20 enters.
    tracks = make_tracks(labels, ids=np.full(len(labels), 7))[::-1]
    scorer = Scorer({"a": labels})
    (transfer,) = find_transfers(scorer, "a", tracks)
    assert transfer.track_id == 7
    assert transfer.previous_label_id == 10
    assert transfer.label_id == 20
    assert tracks.frames[[transfer.previous_row, transfer.row]].tolist() == [4, 5]
    assert not find_switches(scorer, "a", tracks)


def test_swap_is_two_transfers_and_two_switches(make_labels, make_tracks):
    labels = make_labels([1, 1])
    tracks = make_tracks(labels, ids=np.where(labels.frames > 4, 30 - labels.ids, labels.ids))
    counts = Counter(event.type for event in iterate_events(Scorer({"a": labels}), "a", tracks))
    assert counts == {"MATCH": 6, "SWITCH": 2, "TRANSFER": 2}


def test_box_on_distractor_has_no_event(make_labels, make_tracks):
    labels = make_labels([1, 7, 3])
    event_log = iterate_events(Scorer({"a": labels}), "a", make_tracks(labels))
    assert Counter((event.type, event.track_id) for event in event_log) == {("MATCH", 10): 4, ("FP", 30): 4}


@pytest.mark.parametrize("has_custom_classes", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_batched_events_equal_one_accumulator(make_random_sequence, monkeypatch, seed, has_custom_classes):
    monkeypatch.setattr(events, "_MAX_BUFFERED_EVENTS", 20)
    labels, tracks = make_random_sequence(seed, has_custom_classes)
    scorer = Scorer({"a": labels})
    expected = [
        (frame, event_type, label_id, track_id)
        for accumulator in build_accumulators(scorer, "a", tracks).values()
        for (frame, _), event_type, label_id, track_id in (
            accumulator.mot_events[["Type", "OId", "HId"]].fillna({"OId": -1, "HId": -1}).itertuples()
        )
    ]
    actual = [
        (event.frame, event.type, *(-1 if value is None else value for value in (event.label_id, event.track_id)))
        for event in iterate_events(scorer, "a", tracks)
    ]
    assert actual == sorted(expected, key=lambda event: event[0])
    assert len(find_transfers(scorer, "a", tracks)) == sum(event[1] == "TRANSFER" for event in expected)


def test_dense_crowd_events_are_not_all_buffered(make_labels, make_tracks, monkeypatch):
    monkeypatch.setattr(events, "_MAX_BUFFERED_EVENTS", 1000)
    labels = make_labels([1] * 30, last_frame=32)
    labels = replace(labels, boxes=np.tile(labels.boxes[0], (len(labels), 1)))
    pair_count = 30 * len(labels)  # Every label overlaps every track of its frame.
    event_log = iterate_events(Scorer({"a": labels}), "a", make_tracks(labels))
    next(event_log)  # Imports and caches are not measured.
    tracemalloc.start()
    try:
        assert sum(1 for _ in event_log) == len(labels) - 1
        assert tracemalloc.get_traced_memory()[1] < 40 * pair_count  # One accumulator needs over 150 bytes per pair.
    finally:
        tracemalloc.stop()
