from dataclasses import replace

import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.core.tracks import TrackTable
from rtl_plugin.evaluation import Scorer


def test_empty_result_misses_all_labels(make_labels):
    assert Scorer({"a": make_labels([1, 1])})({"a": TrackTable.empty()}).pooled["FN"] == 8


def test_large_ids_are_scored(make_labels, make_tracks):
    labels = make_labels([1, 1])
    scores = Scorer({"a": labels})({"a": make_tracks(labels, ids=labels.ids + 10**15)})
    assert scores.pooled["HOTA"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("rows", "message"), [(slice(4), "ends at frame 4 of 6"), (slice(4, 8), "starts at frame 5 of 6")]
)
def test_partial_result_is_reported(make_labels, make_tracks, rows, message):
    labels = make_labels([1, 1])
    assert message in Scorer({"a": labels})({"a": make_tracks(labels)[rows]}).rules[-1]


def test_result_that_misses_few_frames_is_not_reported(make_labels, make_tracks):
    labels = make_labels([1], last_frame=22)
    assert len(Scorer({"a": labels})({"a": make_tracks(labels)[1:-1]}).rules) == 1


@pytest.mark.parametrize("has_custom_classes", [False, True])
def test_frame_range_equals_cut_tables(make_random_sequence, has_custom_classes):
    labels, tracks = make_random_sequence(0, has_custom_classes)
    cut_labels, cut_tracks = (table[(table.frames >= 4) & (table.frames <= 11)] for table in (labels, tracks))
    scores = Scorer({"a": labels}, frame_range=(4, 11))({"a": tracks})
    assert scores.pooled == Scorer({"a": cut_labels})({"a": cut_tracks}).pooled
    assert "Scored on the frame range 4:11." in scores.rules


@pytest.mark.parametrize(
    ("classes", "flag", "message"),
    [([], True, "are empty"), ([1], False, "are all ignored"), ([3], True, "pedestrian")],
)
def test_labels_without_scored_box_are_refused(make_labels, classes, flag, message):
    labels = make_labels(classes)
    with pytest.raises(InputError, match=f"nothing to score: the labels of MOT17-02 .*{message}"):
        Scorer({"MOT17-02": replace(labels, flags=(labels.ids > 0) == flag)})


def test_empty_sequence_beside_others_counts_false_positives(make_labels, make_tracks, caplog):
    labels = make_labels([1])
    scores = Scorer({"a": labels, "b": labels[:0]})({"a": make_tracks(labels), "b": make_tracks(labels)})
    assert scores.pooled["FP"] == 4
    assert "the labels of b are empty" in caplog.text
