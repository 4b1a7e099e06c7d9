import pytest

from rtl_plugin.io.results import read_result

MOT_TEXT = "1,0,11.5,21,30,60,0.2,-1,-1,-1\n1,7,101,1,20,50,0.8,-1,-1,-1\n3,0,13,21,30,60,0,-1,-1,-1\n"
CSV_TEXT = """source,frame,time,id,class,x1,y1,x2,y2,score,predicted
#1 door,1,0.0,0,person,10.5,20.0,40.5,80.0,0.2,0
#1 door,1,0.0,7,'=car,100.0,0.0,120.0,50.0,0.8,0
#1 door,3,0.1,0,person,12.0,20.0,42.0,80.0,0.0,1
"""


@pytest.fixture
def result_path(tmp_path):
    (tmp_path / "clip.csv").write_text(CSV_TEXT, encoding="utf-8-sig")
    (tmp_path / "clip.txt").write_text(MOT_TEXT)
    return tmp_path / "clip.txt"


def read_row_class_names(path):
    tracks, class_names = read_result(path)
    return [class_names.get(class_id) for class_id in tracks.classes.tolist()]


@pytest.mark.parametrize(
    "csv_text",
    [
        CSV_TEXT,
        "Tracks\n\n" + CSV_TEXT.replace(",", ";").replace(".", ",") + ";;;\n",
        "\n".join(line.rpartition(",")[0] for line in CSV_TEXT.splitlines()),
    ],
    ids=["as written", "from a spreadsheet", "without predicted"],
)
def test_classes_come_from_csv(result_path, csv_text):
    result_path.with_suffix(".csv").write_text(csv_text)
    assert read_row_class_names(result_path) == ["person", "=car", "person"]


@pytest.mark.parametrize("suffix", [".txt", ".csv"])
def test_either_file_gives_classes_and_predictions(result_path, suffix):
    path = result_path.with_suffix(suffix)
    assert read_row_class_names(path) == ["person", "=car", "person"]
    assert read_result(path)[0].predicted.tolist() == [False, False, True]


def test_classes_follow_boxes_when_ids_are_corrected(result_path):
    result_path.write_text(MOT_TEXT.replace("1,0,", "1,9,").replace("1,7,", "1,0,").replace("3,0,", "3,9,"))
    assert read_row_class_names(result_path) == ["=car", "person", "person"]


def test_track_with_moved_boxes_has_class_of_its_id(result_path):
    result_path.write_text(MOT_TEXT.replace("101", "105"))
    assert read_row_class_names(result_path) == ["person", "=car", "person"]


@pytest.mark.parametrize(
    "csv_text",
    ["notes", CSV_TEXT.replace("person", ""), CSV_TEXT.replace("0.0,", "5.0,"), CSV_TEXT.replace("12.0", "#REF!")],
    ids=["no table", "empty class", "other boxes", "error value"],
)
def test_unrelated_csv_gives_warning_and_no_classes(result_path, csv_text, caplog):
    result_path.with_suffix(".csv").write_text(csv_text)
    assert read_row_class_names(result_path) == [None] * 3
    assert "clip.csv" in caplog.text
