import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin.core.errors import InputError
from rtl_plugin.core.tracks import TrackTable
from rtl_plugin.io.mot import (
    find_result_file,
    read_detections,
    read_labels,
    read_results,
    write_results,
    write_submission,
)


@pytest.fixture(scope="module")
def write_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("mot") / "rows.txt"

    def write_content(content):
        path.write_text(content)
        return path

    return write_content


@pytest.mark.parametrize(
    ("row", "message"),
    [("1,2,5,5,5,5", "twice"), ("2,-1,5,5,5,5", "detections"), ("2,1,nan,5,5,5", "nan"), ("2,1.5,5,5,5,5", "1.5")],
)
def test_invalid_id_or_box_is_refused_in_results_only(write_file, row, message):
    path = write_file(f"1,2,11,21,30,60\n3,1,13,21,30,60\n{row}")
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        read_results(path)
    assert len(read_detections(path)) == 3


def test_mot16_labels_have_class_and_visibility(write_file):
    labels = read_labels(write_file("1,1,5,5,9,9,1,1,0.5\n1,2,5,5,9,9,0,7,1\n1,3,5,5,9,9,0,1,1"))
    assert labels.classes.tolist() == [1, 7, 1]
    assert labels.visibility.tolist() == [0.5, 1, 1]
    assert labels.select_pedestrians().ids.tolist() == [1]


def test_mot15_world_coordinates_are_not_classes(write_file):
    labels = read_labels(write_file("1,1,5,5,9,9,1,4,7,0"))
    assert labels.classes.tolist() == [1]
    assert labels.visibility.tolist() == [1]


def test_visdrone_labels_have_classes(write_file):
    labels = read_labels(write_file("1,1,5,5,9,9,1,4,0,0\n1,2,5,5,9,9,1,1,1,2"))
    assert labels.classes.tolist() == [4, 1]
    assert labels.visibility.tolist() == [1, 1]


@pytest.mark.parametrize("first_id", [0, 1])
def test_labels_txt_names_classes(tmp_path, first_id):
    (tmp_path / "gt.txt").write_text(f"1,1,5,5,9,9,1,{first_id},1\n1,2,5,5,9,9,1,{first_id + 1},1\n")
    (tmp_path / "labels.txt").write_bytes("\ufeffcar \r\nPerson\r\n\r\n".encode())
    labels = read_labels(tmp_path / "gt.txt")
    assert labels[:1].class_names == {first_id: "car", first_id + 1: "Person"}
    assert labels.select_scored().ids.tolist() == [1, 2]
    assert labels.select_pedestrians().ids.tolist() == [2]
    (tmp_path / "labels.txt").write_text("car")
    with pytest.raises(InputError, match="names only 1"):
        read_labels(tmp_path / "gt.txt")


def test_missing_result_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"lacks clip\.txt.*MOT text"):
        find_result_file(tmp_path, "clip")


def test_detections_have_class_in_column_8(write_file):
    detections = read_detections(write_file("1,-1,5,5,9,9,1,0,-1,-1\n1,-1,5,5,9,9,1,2,-1,-1"))
    assert detections.classes.tolist() == [0, 2]


COORDINATES = st.integers(-(10**6), 10**6).map(lambda value: value / 100)
PIXEL_BOXES = st.tuples(COORDINATES.filter(lambda x1: abs(x1) > 3), COORDINATES, COORDINATES, COORDINATES)


@given(st.dictionaries(st.tuples(st.integers(1, 10**6), st.integers(0, 10**9)), PIXEL_BOXES))
def test_results_round_trip(write_file, box_by_key):
    frames, ids = np.array(list(box_by_key), int).reshape(-1, 2).T
    table = TrackTable(frames, ids, np.reshape(list(box_by_key.values()), (-1, 4)), np.full(len(ids), 0.5), ids * 0)
    path = write_file("")
    write_results(path, table)
    actual = read_results(path)
    for column, expected in vars(table.sort_rows()).items():
        np.testing.assert_allclose(getattr(actual, column), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "member"), [("MOT17-01", "MOT17-01.txt"), ("dancetrack0003", "tracker/dancetrack0003.txt")]
)
def test_submission_has_layout_of_benchmark(write_file, tmp_path, name, member):
    write_submission(tmp_path / "submission.zip", {name: write_file("1,1,5,5,9,9")})
    with zipfile.ZipFile(tmp_path / "submission.zip") as archive:
        assert archive.read(member) == b"1,1,5,5,9,9"
