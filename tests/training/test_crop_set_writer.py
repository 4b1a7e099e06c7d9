import json
import shutil
from pathlib import Path

import pytest

from rtl_plugin.core.output_files import compute_checksum
from rtl_plugin.io.mot import read_labels
from rtl_plugin.training.crop_set_writer import CropSetConfig
from rtl_plugin.training.datasets import CropSetDataset


def test_literal_rule_reproduces_track_count_of_paper(shared_data):
    """The paper reports 519 tracks and about 65,000 boxes. These label files have 520 such tracks."""
    paths = sorted(shared_data.glob("labels/MOT17-*/gt.txt"))
    selections = [CropSetConfig(literal=True).select_labels(read_labels(path), 0, 30) for path in paths]
    assert [len(set(labels.ids)) for labels in selections] == [43, 77, 76, 54, 60, 61, 149]
    assert sum(map(len, selections)) == 66_652


def test_video_is_read_once_and_test_people_are_held_out(run_rtl, scene, tmp_path):
    for detector in ("DPM", "FRCNN", "SDP"):
        shutil.copytree(scene, tmp_path / "train" / f"MOT17-01-{detector}")
    assert run_rtl("crops", tmp_path / "train", "--out", tmp_path / "out", "--half", "--fps", 0)[0] == 0
    directory = tmp_path / "out" / "mot_crops"
    assert json.loads((directory / "crops.json").read_text())["videos"] == ["MOT17-01-DPM"]
    train, query, gallery = (
        {path.name for path in (directory / split).iterdir()} for split in ("train", "query", "gallery")
    )
    assert query == gallery
    assert train
    assert not train & query
    assert max(int(path.stem[-6:]) for path in directory.rglob("*.jpg")) == 16
    dataset = CropSetDataset(tmp_path / "out", verbose=False)
    assert {item[1] for item in dataset.train} == set(range(len(train)))
    assert not {item[2] for item in dataset.query} & {item[2] for item in dataset.gallery}


def test_unchanged_set_is_replaced_only_by_successful_run(run_rtl, scene, tmp_path):
    root = tmp_path / "out"
    run_rtl("crops", scene, "--out", root)
    checksum = compute_checksum(root)
    assert "found 0 people" in run_rtl("crops", scene, "--out", root, "--min-height", 5000)[2]
    assert compute_checksum(root) == checksum
    assert run_rtl("crops", scene, "--out", root, "--margin", 0.25)[0] == 0
    assert json.loads((root / "mot_crops" / "crops.json").read_text())["margin"] == 0.25


@pytest.mark.parametrize("change", ["add", "edit", "delete"])
def test_set_modified_by_user_is_not_replaced(run_rtl, scene, tmp_path, change):
    root = tmp_path / "out"
    run_rtl("crops", scene, "--out", root)
    image_path = min(root.glob("mot_crops/train/*/*.jpg"))
    if change == "delete":
        image_path.unlink()
    else:
        (image_path if change == "edit" else image_path.with_name("added.jpg")).write_bytes(b"user data")
    checksum = compute_checksum(root)
    assert "was modified" in run_rtl("crops", scene, "--out", root)[2]
    assert compute_checksum(root) == checksum


def test_set_of_earlier_release_is_readable_and_not_replaced(run_rtl, scene, tmp_path):
    shutil.copytree(Path(__file__).parent / "stored" / "mot_crops", tmp_path / "mot_crops")
    assert "is not a recorded output" in run_rtl("crops", scene, "--out", tmp_path)[2]
    assert len(CropSetDataset(tmp_path, verbose=False).train) == 4


def test_user_directory_is_not_replaced(run_rtl, scene, tmp_path):
    (tmp_path / "mot_crops").mkdir()
    assert "is not a recorded output" in run_rtl("crops", scene, "--out", tmp_path)[2]


def test_literal_rejects_flag_without_effect(run_rtl, scene, tmp_path):
    log = run_rtl("crops", scene, "--out", tmp_path, "--literal", "--min-height", 9)[2]
    assert "--min-height would have no effect" in log
