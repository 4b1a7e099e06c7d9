import zipfile

import numpy as np
import pytest

from rtl_plugin.core.tracks import TrackTable
from rtl_plugin.evaluation import evaluate
from rtl_plugin.io.cvat import write_cvat
from rtl_plugin.io.results import read_result


@pytest.fixture
def export_directory(tmp_path):
    """The extracted export of `clip.csv`, which lies beside it."""
    rows = ["frame,id,class,x,y,w,h", "1,0,person,11.5,21,30,60", "1,7,'=car,101,1,20,50", "3,0,person,13,21,30,60"]
    (tmp_path / "clip.csv").write_text("\n".join(rows))
    write_cvat(tmp_path / "clip.zip", *read_result(tmp_path / "clip.csv"))
    with zipfile.ZipFile(tmp_path / "clip.zip") as archive:
        archive.extractall(tmp_path / "clip")
    return tmp_path / "clip"


def test_result_scores_100_against_its_export(export_directory):
    pytest.importorskip("trackeval")
    scores = evaluate(export_directory, export_directory.with_suffix(".csv"))
    assert scores.pooled["HOTA"] == pytest.approx(100)
    assert set(scores.classes) == {"=car", "person"}


def test_export_is_read_back_with_class_names(export_directory):
    tracks, class_names = read_result(export_directory / "gt" / "gt.txt")
    assert [class_names[class_id] for class_id in tracks.classes] == ["person", "=car", "person"]


def test_track_has_most_frequent_class(tmp_path):
    boxes = np.tile([0, 0, 9, 9], (3, 1))
    tracks = TrackTable(np.arange(3) + 1, np.ones(3, int), boxes, np.ones(3), np.array([7, 2, 2]))
    assert write_cvat(tmp_path / "a.zip", tracks, {2: "car", 7: "truck"}) == ["car"]
    assert write_cvat(tmp_path / "a.zip", tracks[1:]) == ["person"]
    assert write_cvat(tmp_path / "a.zip", tracks[:0]) == []
