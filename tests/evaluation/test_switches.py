import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin.evaluation import Scorer
from rtl_plugin.evaluation.switches import find_switches


@given(st.integers(0, 10**6), st.booleans())
def test_switch_count_equals_trackeval(make_random_sequence, seed, has_custom_classes):
    labels, tracks = make_random_sequence(seed, has_custom_classes)
    scorer = Scorer({"a": labels})
    switches = find_switches(scorer, "a", tracks)
    assert len(switches) == scorer({"a": tracks}).pooled["IDSw"]
    for switch in switches:
        assert tracks.frames[switch.previous_row] < tracks.frames[switch.row]
        assert tracks.ids[switch.previous_row] != tracks.ids[switch.row]


def test_switch_has_label_id_and_both_rows(make_labels, make_tracks):
    labels = make_labels([7, 1, 1])
    tracks = make_tracks(labels, ids=np.where((labels.ids != 20) & (labels.frames > 4), labels.ids + 1, labels.ids))
    tracks = tracks[tracks.frames != 5][::-1]
    (switch,) = find_switches(Scorer({"a": labels}), "a", tracks)
    rows = [switch.previous_row, switch.row]
    assert switch.label_id == 30
    assert tracks.ids[rows].tolist() == [30, 31]
    assert tracks.frames[rows].tolist() == [4, 6]
