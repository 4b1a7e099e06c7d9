import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.io.box_table import read_box_table, read_mot_values


@pytest.fixture
def write_file(tmp_path):
    def write_content(content):
        path = tmp_path / "rows.txt"
        path.write_text(content)
        return path

    return write_content


@pytest.mark.parametrize("kind", ["detections", "labels", "results"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1,1,5,5,9,9\n0,1,5,5,9,9", "line 2: frame 0, but MOT frames count from 1"),
        ("Title\n1,1,5,5,9,9\n\n0,1,5,5,9,9\n\n", "line 4: frame 0"),
        ("Title\n\n1,1,5,5,9,9\n0,1,5,5,9,9\n\n", "line 4: frame 0"),
        ("6,1,5,5,9,9\n9,1,5,5,9,9", "line 1: frame 6 is past the end .* has 5 frames.*seqLength.*at least 9"),
        ("1,1,5,5,9,9\n2.5,1,5,5,9,9", "line 2: frame 2.5 is not an integer"),
        ("1,1,0.1,0.2,0.05,0.3\n2,1,0.9,-0.01,0.2,1.02", "normalized to 0..1, but must be in pixels"),
        ("frame,id,cx,cy,w,h\n1,1,0.5,0.5,0.1,0.3", "normalized to 0..1, but must be in pixels"),
        ("frame,id,x,y,w,h,class\n1,1,5,5,9,9,0.9", "line 2: class 0.9 is not a non-negative integer"),
        ("frame,id,class,x,y,w,h\n1,1,car,5,5,9,9\n2,1,,5,5,9,9", "line 3: the class is empty"),
        ("source,frame,id,x,y,w,h\na,1,1,5,5,9,9\nb,2,1,5,5,9,9", "several videos, 'a' and 'b'"),
    ],
)
def test_invalid_value_error_names_file_and_cause(write_file, kind, content, message):
    with pytest.raises(InputError, match=f"rows.txt.*{message}"):
        read_box_table(write_file(content), kind, 5)


def test_frame_number_has_limit(write_file):
    with pytest.raises(InputError, match="past the limit"):
        read_box_table(write_file("99999999999,1,5,5,5,5"), "results")


def test_subpixel_boxes_at_pixel_positions_are_accepted(write_file):
    table = read_box_table(write_file("1,1,301,201,0.5,0.5"), "labels")
    assert table.compute_boxes().tolist() == [[300, 200, 300.5, 200.5]]


def test_named_person_class_gets_id_zero(write_file):
    table = read_box_table(write_file("frame,x,y,w,h,class\n1,5,5,9,9,car\n1,5,5,9,9,person"), "detections")
    assert table.class_names == {0: "person", 1: "car"}
    assert table.columns["class"].tolist() == [1, 0]


def test_class_column_of_placeholders_is_absent(write_file):
    assert "class" not in read_box_table(write_file("frame,x,y,w,h,class\n1,5,5,9,9,-1"), "detections").columns


def test_mot_values_are_not_validated(write_file):
    assert read_mot_values(write_file("0,-1,5,5,9,9,0.5")).tolist() == [[0, -1, 5, 5, 9, 9, 0.5]]
