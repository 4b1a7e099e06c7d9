import csv
import json
from pathlib import Path

import pytest

from rtl_plugin.evaluation import COLUMNS

pytest.importorskip("trackeval")


def write_rows(path, frames=range(1, 11), suffix="1,1,1"):
    """Write one stationary object. The default `suffix` is a scored pedestrian."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{frame},1,101,101,60,150,{suffix}\n" for frame in frames))


def read_csv_rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture(autouse=True)
def _create_dataset(tmp_path, monkeypatch):
    """Work in a directory with the labels `data/clip` and the perfect result `good/clip.txt`."""
    monkeypatch.chdir(tmp_path)
    write_rows("data/clip/gt/gt.txt")
    write_rows("good/clip.txt")


def test_table_has_header_and_sequence_row(run_rtl):
    status, stdout, _ = run_rtl("eval", "data", "good")
    assert status == 0
    assert stdout.split()[: len(COLUMNS) + 3] == ["sequence", *COLUMNS, "clip", "100.00"]


def test_json_has_version_and_metrics(run_rtl):
    scores = json.loads(run_rtl("eval", "data/clip", "good/clip.txt", "--json")[1])
    assert list(scores) == ["version", "sequences", "pooled", "classes", "rules"]
    assert scores["pooled"] == scores["sequences"]["clip"]
    assert scores["pooled"]["FN"] == 0


def test_several_results_are_grouped_by_sequence(run_rtl):
    write_rows("data/other/gt/gt.txt")
    write_rows("good/other.txt")
    write_rows("empty/clip.txt", frames=[])
    write_rows("empty/other.txt", frames=[])
    status, stdout, stderr = run_rtl("eval", "data", "good", "empty")
    assert status == 0
    assert stderr.count("rules of MOTChallenge") == 1
    assert [line.split()[:3] for line in stdout.splitlines()[1:]] == [
        [name, *cells] for name in ("clip", "other", "pooled") for cells in (["good", "100.00"], ["empty", "0.00"])
    ]
    results = json.loads(run_rtl("eval", "data", "good", "empty", "--json")[1])["results"]
    assert {"version": 1, **results["empty"]} == json.loads(run_rtl("eval", "data", "empty", "--json")[1])


def test_classes_option_selects_class(run_rtl):
    Path("gt.txt").write_text("frame,id,class,x,y,w,h\n1,1,person,101,101,60,150\n1,2,car,301,101,60,150\n")
    write_rows("result.txt", frames=[1])
    _, stdout, stderr = run_rtl("eval", "gt.txt", "result.txt", "--json", "--classes", "person")
    assert json.loads(stdout)["pooled"]["HOTA"] == pytest.approx(100)
    assert "own classes: person" in stderr


def test_late_result_is_reported_with_frames_option(run_rtl):
    write_rows("late.txt", frames=range(6, 11))
    stderr = run_rtl("eval", "data", "late.txt")[2]
    assert "starts at frame 6 of 10" in stderr
    assert "--frames 6:10" in stderr


@pytest.mark.parametrize(("frame_range", "miss_count"), [("6:10", 0), ("6-10", 0), ("4:", 2), (":7", 5)])
def test_frames_option_selects_inclusive_range(run_rtl, frame_range, miss_count):
    write_rows("late.txt", frames=range(6, 11))
    pooled = json.loads(run_rtl("eval", "data", "late.txt", "--frames", frame_range, "--json")[1])["pooled"]
    assert pooled["FN"] == miss_count
    assert pooled["FP"] == 0


@pytest.mark.parametrize(
    ("frame_range", "message"),
    [("6", "expected FIRST:LAST"), ("7:3", "is invalid"), ("0:5", "is invalid"), ("20:", "no box in the frame range")],
)
def test_invalid_frame_range_is_refused(run_rtl, frame_range, message):
    status, _, stderr = run_rtl("eval", "data", "good", "--frames", frame_range)
    assert status != 0
    assert message in stderr


def test_event_log_has_row_per_event_with_escaped_names(run_rtl):
    Path("=gt.txt").write_text("frame,id,class,x,y,w,h\n1,5,@fish,11,11,40,40\n2,5,@fish,11,11,40,40\n")
    Path("+result.txt").write_text("1,9,11,11,40,30\n3,9,11,11,40,40\n")
    status, stdout, _ = run_rtl("eval", "=gt.txt", "+result.txt", "--events", "events.csv", "--json")
    assert status == 0
    assert json.loads(stdout)["pooled"]["FP"] == 1
    assert read_csv_rows("events.csv") == [
        ["result", "sequence", "class", "frame", "type", "label_id", "track_id", "iou"],
        ["'+result.txt", "'=gt", "'@fish", "1", "MATCH", "5", "9", "0.75"],
        ["'+result.txt", "'=gt", "'@fish", "2", "MISS", "5", "", ""],
        ["'+result.txt", "'=gt", "'@fish", "3", "FP", "", "9", ""],
    ]


def test_unchanged_event_log_is_replaced(run_rtl):
    run_rtl("eval", "data", "good", "--events", "events.csv")
    run_rtl("eval", "data", "good", "good/clip.txt", "--events", "events.csv", "--frames", "3:3")
    assert [row[0] for row in read_csv_rows("events.csv")] == ["result", "good", "good/clip.txt"]


def test_event_log_does_not_replace_user_file(run_rtl):
    content = Path("good/clip.txt").read_text()
    status, stdout, stderr = run_rtl("eval", "data", "good", "--events", "good/clip.txt")
    assert status == 1
    assert not stdout
    assert "choose another --events" in stderr
    assert Path("good/clip.txt").read_text() == content


def test_failed_write_of_event_log_names_cause_and_preserves_previous_log(run_rtl, limit_file_size):
    run_rtl("eval", "data", "good", "--events", "events.csv", "--frames", "3:3")
    expected_rows = read_csv_rows("events.csv")
    with limit_file_size(200):
        status, _, stderr = run_rtl("eval", "data", "good", "--events", "events.csv")
    assert status == 1
    assert "a file reached the size limit" in stderr
    assert read_csv_rows("events.csv") == expected_rows
