from itertools import product
from pathlib import Path

import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.io.reid_datasets import (
    DISTRACTOR_PERSON_ID,
    create_holdout_splits,
    read_identities,
    read_reid_dataset,
)

MARKET_DIRECTORIES = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}
MARKET_NAME = "{person:04d}_c{camera}s1_{index:06d}_00.jpg"
MSMT_NAME = "{person:04d}_{index:03d}_{camera:02d}_0303noon_{index:04d}_0.jpg"
IMAGE_INDICES = {"train": (0, 1), "val": (2,), "query": (3,), "gallery": (4, 5)}


def create_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    return directory


def format_names(split, template, person_ids=(1, 2, 3)):
    keys = product(person_ids, (1, 2), IMAGE_INDICES[split])
    return [template.format(person=person, camera=camera, index=index) for person, camera, index in keys]


def create_market(root, template=MARKET_NAME, directories=MARKET_DIRECTORIES):
    for split, name in directories.items():
        create_files(root / name, format_names(split, template, (7, 20, 31) if split == "train" else (1, 2, 3)))
    return root


def create_msmt(root, train_name="train", test_name="test"):
    for split in IMAGE_INDICES:
        names = format_names(split, "{person:04d}/" + MSMT_NAME, (0, 1, 2))
        create_files(root / (train_name if split in ("train", "val") else test_name), names)
        (root / f"list_{split}.txt").write_text("".join(f"{name} {int(name[:4])}\n" for name in names))
    return root


def group_images(items, camera_offset=0):
    """Return the (file name, camera id) pairs of each person, independent of the numbering of people."""
    groups = {}
    for path, person_id, camera_id, *_ in items:
        groups.setdefault(person_id, set()).add((Path(path).name, camera_id + camera_offset))
    return {frozenset(group) for group in groups.values()}


def assert_equal_to_torchreid(directory, dataset_name, data_root):
    from rtl_plugin.models import torchreid_imports

    expected = torchreid_imports.DATASET_REGISTRY[dataset_name](root=str(data_root), verbose=False)
    train, query, gallery = read_reid_dataset(directory).build_items()
    assert group_images(train) == group_images(expected.train, camera_offset=1)
    assert group_images(query) == group_images(expected.query, camera_offset=1)
    assert group_images(query + gallery) == group_images(expected.query + expected.gallery, camera_offset=1)


def test_market_layout_equals_torchreid(tmp_path):
    root = create_market(tmp_path / "market1501" / "Market-1501-v15.09.15")
    create_files(root, ["bounding_box_test/-1_c1s1_000001_00.jpg", "bounding_box_test/0000_c1s1_000001_00.jpg"])
    create_files(root, ["gt_bbox/0001_c1s1_000009_00.jpg", "query/Thumbs.db"])
    assert_equal_to_torchreid(root, "market1501", tmp_path)
    assert_equal_to_torchreid(tmp_path, "market1501", tmp_path)


def test_duke_layout_equals_torchreid(tmp_path):
    root = create_market(tmp_path / "dukemtmc-reid" / "DukeMTMC-reID", "{person:04d}_c{camera}_f{index:07d}.jpg")
    assert_equal_to_torchreid(root, "dukemtmcreid", tmp_path)


@pytest.mark.parametrize("names", [("MSMT17_V1", "train", "test"), ("MSMT17_V2", "mask_train_v2", "mask_test_v2")])
def test_msmt_layout_equals_torchreid(tmp_path, names):
    assert_equal_to_torchreid(create_msmt(tmp_path / "msmt17" / names[0], *names[1:]), "msmt17", tmp_path)


def test_prepared_market_equals_torchreid_on_original(tmp_path):
    original = create_market(tmp_path / "market1501" / "Market-1501-v15.09.15")
    create_files(original, ["bounding_box_test/-1_c1s1_000001_00.jpg", "bounding_box_test/0000_c1s1_000001_00.jpg"])
    for split, name in MARKET_DIRECTORIES.items():
        names = [f"{path.name.split('_')[0]}/{path.name}" for path in sorted((original / name).iterdir())]
        create_files(tmp_path / "pytorch" / split.replace("train", "train_all"), names)
        if split == "train":
            create_files(tmp_path / "pytorch" / "val", names[:1])
            create_files(tmp_path / "pytorch" / "train", names[1:])
    assert_equal_to_torchreid(tmp_path / "pytorch", "market1501", tmp_path)


def test_prepared_msmt_equals_torchreid_on_original(tmp_path):
    create_msmt(tmp_path / "msmt17" / "MSMT17_V1")
    for split in IMAGE_INDICES:
        names = format_names(split, "{person:04d}/" + MSMT_NAME, (0, 1, 2))
        create_files(tmp_path / "pytorch" / split, names)
        if split in ("train", "val"):
            create_files(tmp_path / "pytorch" / "train_all", names)
    assert_equal_to_torchreid(tmp_path / "pytorch", "msmt17", tmp_path)


def test_veri_layout_keeps_splits_and_cameras(tmp_path):
    directories = {"train": "image_train", "query": "image_query", "gallery": "image_test"}
    create_market(tmp_path, "{person:04d}_c01{camera}_{index:08d}_0.jpg", directories)
    train, query, gallery = read_reid_dataset(tmp_path).build_items()
    assert [len(train), len(query), len(gallery)] == [12, 6, 12]
    assert {image.camera_id for image in query} == {11, 12}
    assert {image.person_id for image in train} == {0, 1, 2}


def test_market_person_zero_is_distractor(tmp_path):
    create_files(create_market(tmp_path), ["bounding_box_test/0000_c1s1_000001_00.jpg"])
    gallery = read_reid_dataset(tmp_path).build_items()[2]
    distractor_names = [Path(image.path).name for image in gallery if image.person_id == DISTRACTOR_PERSON_ID]
    assert distractor_names == ["0000_c1s1_000001_00.jpg"]


def test_msmt_person_zero_is_identity(tmp_path):
    assert len(read_identities(create_msmt(tmp_path))) == 9


def test_identities_exclude_distractors_and_duplicate_directories(tmp_path):
    create_files(create_market(tmp_path), ["bounding_box_test/0000_c1s1_000001_00.jpg", "gt_bbox/0001_c1s1_1_00.jpg"])
    assert [len(paths) for paths in read_identities(tmp_path).values()] == [4] * 6 + [2] * 3


def test_train_and_test_directories_stay_apart(tmp_path):
    splits = read_reid_dataset(create_files(tmp_path, ["train/ann/1.jpg", "val/ann/2.jpg", "test/bo/1.jpg"]))
    assert [list(split) for split in splits] == [["ann"], [], ["bo"]]


def test_person_named_like_split_is_identity(tmp_path):
    splits = read_reid_dataset(create_files(tmp_path, ["train/1.jpg", "test/1.jpg", "ann/1.jpg"]))
    assert list(splits.gallery) == ["ann", "test", "train"]


def test_several_datasets_are_rejected(tmp_path):
    create_market(tmp_path / "market")
    create_msmt(tmp_path / "msmt")
    with pytest.raises(InputError, match="several datasets"):
        read_reid_dataset(tmp_path)


def test_empty_query_directory_is_rejected(tmp_path):
    with pytest.raises(InputError, match="has no query images"):
        read_reid_dataset(create_files(tmp_path, ["query/notes.txt", "gallery/ann/1.jpg"]))


@pytest.mark.parametrize(
    ("line", "message"),
    [("0000/a.jpg", "line 2: expected an image path"), ("0000/a.jpg 0", r"line 2: .*a\.jpg does not exist")],
)
def test_invalid_list_file_names_line(tmp_path, line, message):
    (create_msmt(tmp_path) / "list_query.txt").write_text(f"\n{line}\n")
    with pytest.raises(InputError, match=message):
        read_reid_dataset(tmp_path)


@pytest.mark.parametrize(
    ("query_name", "gallery_name", "expected_warnings"),
    [
        ("1.jpg", "2.jpg", ["no camera id was read from the test file names"]),
        ("1.jpg", "c1_2.jpg", ["no camera id was read from some of the test file names"]),
        ("c1_1.jpg", "c1_2.jpg", ["no test person appears in two cameras"]),
        ("c1_1.jpg", "c2_2.jpg", []),
    ],
)
def test_missing_cameras_are_reported(tmp_path, caplog, query_name, gallery_name, expected_warnings):
    create_files(tmp_path, [f"query/ann/{query_name}", f"gallery/ann/{gallery_name}"])
    read_reid_dataset(tmp_path).warn_if_not_cross_camera()
    assert [message.split(",")[0].split(" (")[0] for message in caplog.messages] == expected_warnings


def test_query_without_camera_differs_from_all_gallery_cameras(tmp_path):
    create_files(tmp_path, ["query/ann/1.jpg", "gallery/ann/c0_1.jpg", "gallery/ann/c1_1.jpg", "gallery/ann/2.jpg"])
    _, query, gallery = read_reid_dataset(tmp_path).build_items()
    assert len({image.camera_id for image in query + gallery}) == 4


def test_holdout_separates_people_and_images():
    identities = {f"{person:02d}": [Path(f"{person}/{index}.jpg") for index in range(6)] for person in range(20)}
    splits = create_holdout_splits(identities, 0.1)
    assert splits.query == {key: identities[key][:2] for key in ("00", "10")}
    assert splits.gallery == {key: identities[key][3:] for key in ("00", "10")}
    assert splits.train.keys() == identities.keys() - {"00", "10"}
