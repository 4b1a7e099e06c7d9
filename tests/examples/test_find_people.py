import re
import runpy
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import rtl_plugin
from rtl_plugin.io.embeddings import EmbeddingFile
from rtl_plugin.io.sources import open_sources


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run_example(*paths):
        monkeypatch.setattr(sys, "argv", ["find_people.py", *map(str, paths)])
        runpy.run_path(str(Path(__file__).parents[2] / "examples/find_people.py"), run_name="__main__")
        return capsys.readouterr()

    return run_example


def write_embeddings(path, fingerprint):
    with closing(EmbeddingFile(path, path.stem, fingerprint)) as file:
        file.append({1: np.array([1.0, 0])})
    return path


def write_legacy_embeddings(path, vector):
    np.save(path, np.array([(2, vector)], [("id", "<i8"), ("embedding", "<f4", (len(vector),))]))
    return path


def test_people_are_matched_in_mirrored_video_except_missing_person(scene, tmp_path, make_video, run_example):
    output_directory = tmp_path / "out"
    (source,) = open_sources([scene])
    images = (frame.load_image()[:, ::-1].copy() for frame in source.read_frames())
    mirrored_video = make_video(tmp_path / "mirrored.mp4", images)
    rtl_plugin.track(scene, output_directory, embeddings=True)
    query_rows = np.loadtxt(output_directory / "scene.txt", delimiter=",")
    missing_id = int(query_rows[0, 1])
    query_rows = query_rows[query_rows[:, 1] != missing_id]
    query_rows[:, 2] = 962 - query_rows[:, 2] - query_rows[:, 4]
    np.savetxt(tmp_path / "boxes.txt", query_rows, delimiter=",")
    rtl_plugin.track(mirrored_video, output_directory, detections=tmp_path / "boxes.txt", embeddings=True, video=False)
    gallery_rows = np.loadtxt(output_directory / "mirrored.txt", delimiter=",")

    stdout, _ = run_example(*(output_directory / f"{name}.embeddings.npy" for name in ("scene", "mirrored")))
    matches = re.findall(r"(\d+) is (\d+)", stdout)
    assert len(matches) >= 4
    assert f"{missing_id} was not found" in stdout.splitlines()
    for query_id, gallery_id in matches:
        query_corner = query_rows[query_rows[:, 1] == int(query_id)][-1, 2:4]
        gallery_corner = gallery_rows[gallery_rows[:, 1] == int(gallery_id)][-1, 2:4]
        assert np.abs(query_corner - gallery_corner).max() < 20


def test_different_embedders_are_rejected(tmp_path, run_example, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_example(write_embeddings(tmp_path / "a.npy", "01"), write_embeddings(tmp_path / "b.npy", "02"))
    assert "different embedders, a (01) and b (02)" in capsys.readouterr().err


def test_legacy_file_is_matched_with_warning(tmp_path, run_example):
    legacy_path = write_legacy_embeddings(tmp_path / "b.npy", [1, 0])
    stdout, stderr = run_example(write_embeddings(tmp_path / "a.npy", "01"), legacy_path)
    assert stdout == "1 is 2 (similarity 1.00)\n"
    assert "no `embedder` field" in stderr


def test_legacy_file_of_other_dimension_is_rejected(tmp_path, run_example, capsys):
    legacy_path = write_legacy_embeddings(tmp_path / "b.npy", [1, 0, 0])
    with pytest.raises(SystemExit, match="2"):
        run_example(write_embeddings(tmp_path / "a.npy", "01"), legacy_path)
    assert "differ in dimension" in capsys.readouterr().err
