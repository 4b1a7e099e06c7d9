import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rtl_plugin.core.tracks import TrackTable
from rtl_plugin.io.csv_file import escape_formula, write_csv
from rtl_plugin.io.mot import read_detections, read_labels, read_named_results

TRACKS = TrackTable(
    frames=np.array([1, 1, 2]),
    ids=np.array([1, 2, 1]),
    boxes=np.array([[10.25, 20, 40, 80], [100, 0, 120, 50.5], [12, 20, 42, 80]]),
    scores=np.array([0.9, 0.8, 0.7]),
    classes=np.array([0, 2, 0]),
    predicted=np.array([False, False, True]),
)
FRAME_TIMES = np.array([0, 0.04])
NAME_CHARACTERS = "ab1 ,;\t|\"'#=é街"


@given(source_name=st.text(NAME_CHARACTERS), class_name=st.text(NAME_CHARACTERS).map("={}x".format))
@example(source_name="1;2;3;4;5;6", class_name="=car")
@example(source_name="#1 door", class_name="=car")
@example(source_name="north\ndoor", class_name="=car")
def test_csv_round_trip(tmp_path_factory, source_name, class_name):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    write_csv(path, source_name, TRACKS, FRAME_TIMES, {0: "person", 2: class_name})
    tracks, class_names = read_named_results(path)
    assert [class_names[class_id] for class_id in tracks.classes] == ["person", class_name, "person"]
    for column in ("frames", "ids", "boxes", "scores", "predicted"):
        np.testing.assert_array_equal(getattr(tracks, column), getattr(TRACKS, column))


@pytest.mark.parametrize("read_table", [read_detections, read_labels])
def test_csv_is_readable_as_detections_and_labels(tmp_path, read_table):
    write_csv(tmp_path / "clip.csv", "clip", TRACKS, FRAME_TIMES, {})
    table = read_table(tmp_path / "clip.csv")
    assert table.boxes.tolist() == TRACKS.boxes.tolist()
    assert table.classes.tolist() == [0, 2, 0]


@pytest.mark.parametrize(("cell", "expected"), [("=1+1", "'=1+1"), (" @a", "' @a"), ("-a", "'-a"), ("a=b", "a=b")])
def test_formula_is_escaped(cell, expected):
    assert escape_formula(cell) == expected
