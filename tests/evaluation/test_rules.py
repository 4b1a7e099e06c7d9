import tracemalloc

import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.evaluation import Scorer


@pytest.mark.parametrize(
    ("name", "class_id", "false_positive_count"), [("a", 7, 0), ("a", 3, 4), ("a", 6, 4), ("MOT20-01", 6, 0)]
)
def test_box_on_distractor_is_not_false_positive(make_labels, make_tracks, name, class_id, false_positive_count):
    labels = make_labels([1, class_id])
    assert Scorer({name: labels})({name: make_tracks(labels)}).pooled["FP"] == false_positive_count


def test_duplicate_id_in_frame_is_refused(make_labels, make_tracks):
    labels = make_labels([1, 1])
    with pytest.raises(InputError, match="one id twice"):
        Scorer({"a": labels})({"a": make_tracks(labels, ids=labels.ids * 0)})


def test_too_many_ids_are_refused(make_labels, make_tracks):
    labels = make_labels([1] * 5000)
    with pytest.raises(InputError, match="5,000 label ids and 5,000 track ids, past the limit"):
        Scorer({"a": labels})({"a": make_tracks(labels)})


def test_crowd_needs_less_memory_than_dense_iou_matrices(make_labels, make_tracks):
    object_count = 200
    frame_count = 60
    labels = make_labels([1] * object_count, last_frame=frame_count + 2)
    scorer = Scorer({"a": labels})
    tracemalloc.start()
    try:
        assert scorer({"a": make_tracks(labels)}).pooled["HOTA"] == pytest.approx(100)
        assert tracemalloc.get_traced_memory()[1] < frame_count * object_count**2 * 8
    finally:
        tracemalloc.stop()
