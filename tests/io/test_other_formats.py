import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.io.csv_file import TRACK_COLUMNS
from rtl_plugin.io.mot import find_result_file, read_detections, read_labels, read_results
from rtl_plugin.io.sequences import find_sequences


@pytest.mark.parametrize("read_table", [read_detections, read_labels, read_results])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0 0 Car 0 0 -2.5 205 100 265 250 1.7 0.6 0.9 6.3 1.6 8.4 -1.9\n", "KITTI.*left, top"),
        ("2 0.5 0.5 0.1 0.3 0.9\n", "YOLO.*MOT text"),
        (",".join(TRACK_COLUMNS), "one row per track"),
    ],
)
def test_other_format_is_named(tmp_path, read_table, content, message):
    (tmp_path / "rows.txt").write_text(content)
    with pytest.raises(InputError, match=f"rows.txt.*{message}"):
        read_table(tmp_path / "rows.txt")


def test_directory_of_yolo_files_is_named(tmp_path):
    (tmp_path / "clip_1.txt").write_text("0 0.5 0.5 0.1 0.3\n")
    with pytest.raises(InputError, match=r"YOLO.*MOT text"):
        find_result_file(tmp_path, "clip")


def test_directory_of_kitti_files_is_named(tmp_path):
    row = "0 -1 DontCare -1 -1 -10.0 219.3 188.4 245.5 218.5 -1000 -1000 -1000 -10 -1 -1 -1\n"
    (tmp_path / "0000.txt").write_text(row)
    with pytest.raises(InputError, match=r"KITTI.*left, top"):
        find_sequences(tmp_path, require_labels=True)
