import shutil

import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.training.datasets import CropSetDataset, DirectoryDataset


@pytest.fixture
def market_directory(crop_root, tmp_path):
    """The images of `crop_root` in Market-1501's layout, with gaps in the person ids and one junk image."""
    directory = tmp_path / "market1501" / "Market-1501-v15.09.15"
    for split, name in {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}.items():
        (directory / name).mkdir(parents=True)
        for path in crop_root.glob(f"mot_crops/{split}/*/*"):
            person_id = 10 * int(path.parent.name[4:]) + 1
            camera_id = int(path.name[1]) + 1
            shutil.copy(path, directory / name / f"{person_id:04d}_c{camera_id}s1_{path.stem[-6:]}_00.jpg")
    shutil.copy(path, directory / "bounding_box_test" / "-1_c1s1_000001_00.jpg")
    return directory


def test_newer_crop_set_is_rejected(crop_root, tmp_path):
    root = shutil.copytree(crop_root, tmp_path / "copy")
    (root / "mot_crops" / "crops.json").write_text('{"version": 99, "margin": 0}')
    with pytest.raises(InputError, match="newer"):
        CropSetDataset(root)


@pytest.mark.parametrize(
    ("file_name", "warning"), [("{}.JPG", "no camera id was read"), ("c1_{}.jpg", "no test person appears in two")]
)
def test_person_directories_train_with_holdout(run_rtl, training_overrides, crop_root, tmp_path, file_name, warning):
    root = tmp_path / "people"
    for index, path in enumerate(sorted(crop_root.glob("mot_crops/train/*/*"))):
        person_directory = root / f"Zoë {path.parent.name}"
        person_directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, person_directory / file_name.format(index))
    (root / ".DS_Store").touch()
    exit_code, _, log = run_rtl("train", "-s", "person_folders", *training_overrides, "data.root", root)
    assert exit_code == 0, log
    assert "of 7 people" in log
    assert "person_folders: mAP" in log
    assert log.count(warning) == 1


@pytest.mark.parametrize("name", ["market_folders", "market1501"])
def test_market_layout_trains_and_evaluates(train_model, market_directory, tmp_path, name):
    assert len(DirectoryDataset(market_directory, verbose=False).gallery) == 9
    engine = train_model("data.sources", name, "data.root", market_directory if name == "market_folders" else tmp_path)
    assert engine.scores[name]["mAP"] > 0.6


def test_combineall_does_not_train_on_distractors(market_directory):
    (market_directory / "bounding_box_test" / "0000_c1s1_000001_00.jpg").touch()
    dataset = DirectoryDataset(market_directory, combineall=True, verbose=False)
    assert len(dataset.gallery) == 10
    assert {item[1] for item in dataset.train} == set(range(12))


def test_test_directory_is_divided_into_query_and_gallery(crop_root, tmp_path):
    shutil.copytree(crop_root / "mot_crops" / "train", tmp_path / "train")
    shutil.copytree(crop_root / "mot_crops" / "gallery", tmp_path / "test")
    dataset = DirectoryDataset(tmp_path, verbose=False)
    assert [len(dataset.train), len(dataset.query), len(dataset.gallery)] == [54, 3, 6]
    assert not {item[0] for item in dataset.query} & {item[0] for item in dataset.gallery}
