from pathlib import Path

import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.io.reid_images import (
    DISTRACTOR_IDENTITY,
    parse_camera_id,
    parse_person_id,
    read_split_directory,
    read_unsplit_directory,
)


def create_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()
    return directory


def count_images(identities):
    return {identity: len(paths) for identity, paths in identities.items()}


@pytest.mark.parametrize(
    ("name", "person_id", "camera_id"),
    [
        ("0002_c1s1_000451_03.jpg", 2, 1),
        ("-1_c3s2_000001_00.jpg", -1, 3),
        ("0005_c8_f0046985.jpg", 5, 8),
        ("0776_c019_00030600_0.jpg", 776, 19),
        ("0000_012_15_0303morning_0015_0.jpg", 0, 15),
        ("3059_007_05_0114afternoon_1123_2_ex.jpg", 3059, 5),
        ("0005_C6_F0099_X30823.JPG", 5, 6),
        ("c12_f000031.jpg", None, 12),
        ("ann_cam3_001.png", None, 3),
        ("2024_05_17_120000_001.jpg", None, None),
        ("pic1_2.jpg", None, None),
    ],
)
def test_file_name_gives_person_and_camera(name, person_id, camera_id):
    assert parse_person_id(Path(name)) == person_id
    assert parse_camera_id(Path(name)) == camera_id


def test_flat_split_rejects_name_without_person_id(tmp_path):
    with pytest.raises(InputError, match=r"cover\.jpg has no person id"):
        read_split_directory(create_files(tmp_path, ["0001_c1_1.jpg", "cover.jpg"]))


def test_split_merges_tracklet_directories_of_one_person(tmp_path):
    create_files(tmp_path, ["0005/0001/a.jpg", "0005/0002/a.jpg", "-1/a.jpg"])
    assert count_images(read_split_directory(tmp_path)) == {"5": 2}


def test_person_directory_overrides_ids_in_file_names(tmp_path):
    create_files(tmp_path, [f"ann/{frame:04d}_c1.jpg" for frame in range(1, 31)] + ["bo/7_c1_1.jpg", "bo/9_c1_1.jpg"])
    assert count_images(read_unsplit_directory(tmp_path)) == {"ann": 30, "bo": 2}


def test_nested_flat_datasets_keep_separate_identities(tmp_path):
    names = [f"{site}/{person}_c{camera}.jpg" for site in "ab" for person in range(1, 11) for camera in (1, 2)]
    assert [len(paths) for paths in read_unsplit_directory(create_files(tmp_path, names)).values()] == [2] * 20


def test_flat_directory_skips_unlabeled_image_with_warning(tmp_path, caplog):
    create_files(tmp_path, ["1_c1_1.jpg", "2_c1_1.jpg", "cover.jpg"])
    assert count_images(read_unsplit_directory(tmp_path)) == {"1": 1, "2": 1}
    assert "cover.jpg" in caplog.text


@pytest.mark.parametrize(
    ("name", "identity"),
    [
        ("data/0000_c1s1_000151_01.jpg", DISTRACTOR_IDENTITY),
        ("data/0000/0000_c1s1_000151_01.jpg", DISTRACTOR_IDENTITY),
        ("bounding_box_test/0000_c1_01.jpg", DISTRACTOR_IDENTITY),
        ("data/0000_c1_01.jpg", "0"),
        ("gallery/0000/0000_000_01_0303morning_0015_0.jpg", "0000"),
    ],
)
def test_person_zero_is_distractor_only_by_market_convention(tmp_path, name, identity):
    create_files(tmp_path, [name])
    assert list(read_unsplit_directory(tmp_path / Path(name).parts[0])) == [identity]


def test_link_to_ancestor_is_not_followed(tmp_path):
    create_files(tmp_path, ["ann/1.jpg"])
    (tmp_path / "loop").symlink_to(tmp_path)
    assert list(read_unsplit_directory(tmp_path)) == ["ann"]
