"""The parser of re-identification datasets, for training, evaluation and export. See docs/reid-datasets.md."""

import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.errors import InputError
from .crop_sets import CROP_SET_DIRECTORY_NAME, is_crop_set
from .reid_images import (
    DISTRACTOR_IDENTITY,
    GALLERY_DIRECTORY_NAMES,
    JUNK_IDENTITY,
    QUERY_DIRECTORY_NAMES,
    SPLIT_DIRECTORY_NAMES,
    TRAIN_DIRECTORY_NAMES,
    ImagesByIdentity,
    group_distractors,
    is_msmt_name,
    list_subdirectories,
    merge_identities,
    parse_camera_id,
    read_split_directory,
    read_unsplit_directory,
)
from .text import read_text

logger = logging.getLogger(__name__)

DISTRACTOR_PERSON_ID = -1
MAX_HOLDOUT_QUERY_COUNT = 4  # Images of each held-out person.
MAX_HOLDOUT_GALLERY_COUNT = 8
_MAX_ROOT_DEPTH = 2  # As in reid-data/market1501/Market-1501-v15.09.15.


class PersonImage(NamedTuple):
    """One image of a split, with the fields of a torchreid dataset item."""

    path: str
    person_id: int
    camera_id: int


class ReidSplits(NamedTuple):
    """The images of a dataset by identity. `query` and `gallery` share their identities; `train` has its own.

    A dataset that defines no queries has an empty `query`, and one without any splits has only a `gallery`.
    """

    train: ImagesByIdentity
    query: ImagesByIdentity
    gallery: ImagesByIdentity

    def build_items(
        self, allow_single_camera: bool = False
    ) -> tuple[list[PersonImage], list[PersonImage], list[PersonImage]]:
        """Return the train, query and gallery images with integer ids.

        Person ids count from 0, separately in `train` and in the test splits. Distractors have `DISTRACTOR_PERSON_ID`.
        Test images without a camera field get one unused camera id in `query` and another in `gallery`.

        Args:
            allow_single_camera: If no query has a match from another camera, give the queries an unused camera id, so
                that matches from their own camera count. `query` and `gallery` must then share no image.
        """
        train_ids = {identity: index for index, identity in enumerate(self.train)}
        test_ids = {identity: index for index, identity in enumerate(self.query | self.gallery)}
        test_ids[DISTRACTOR_IDENTITY] = DISTRACTOR_PERSON_ID
        unused_camera_id = max(_collect_camera_ids(self.query, self.gallery) - {None}, default=-1) + 1
        query = _build_split_items(self.query, test_ids, unused_camera_id + 1)
        gallery = _build_split_items(self.gallery, test_ids, unused_camera_id)
        if allow_single_camera and not has_cross_camera_identity([*query, *gallery]):
            query = [image._replace(camera_id=unused_camera_id + 1) for image in query]
        return _build_split_items(self.train, train_ids, 0), query, gallery

    def warn_if_not_cross_camera(self) -> None:
        """Log a warning if the file names of the test splits do not support the standard cross-camera protocol."""
        camera_ids = _collect_camera_ids(self.query, self.gallery)
        consequence = "so same-camera matches count, and the scores are not those of the cross-camera protocol"
        if None in camera_ids:
            extent = "the" if len(camera_ids) == 1 else "some of the"
            logger.warning("no camera id was read from %s test file names (as in c2_001.jpg), %s", extent, consequence)
        elif not has_cross_camera_identity([image for split in self.build_items()[1:] for image in split]):
            logger.warning("no test person appears in two cameras, %s", consequence)


def read_reid_dataset(directory: Path) -> ReidSplits:
    """Read a dataset in any supported layout. Junk images (person id -1) are excluded.

    Args:
        directory: The dataset, or a directory up to two levels above exactly one dataset with splits.

    Raises:
        InputError: `directory` has no images or several datasets, a test split is empty, or a file name or list file
            is invalid.
    """
    roots = _find_dataset_roots(directory)
    if len(roots) > 1:
        raise InputError(f"{directory} contains several datasets: choose one of {', '.join(map(str, roots))}")
    return _read_splits(roots[0]) if roots else ReidSplits({}, {}, _read_all_images(directory))


def read_identities(directory: Path) -> ImagesByIdentity:
    """Return the people at any depth of `directory`, without junk and distractors.

    Of a dataset, each of the three splits is read once, and an id in two splits gives two identities.

    Raises:
        InputError: `directory` is not a directory, or has no images.
    """
    roots = _find_dataset_roots(directory)
    if len(roots) != 1 or not _is_only_content(roots[0], directory):
        return _exclude_distractors(_read_all_images(directory))
    identities: ImagesByIdentity = {}
    splits = [split for split in _read_splits(roots[0]) if split]
    for index, split in enumerate(sorted(splits, key=lambda split: next(iter(split.values())))):  # By directory name.
        merge_identities(identities, split, str(index))
    return _exclude_distractors(identities)


def create_holdout_splits(identities: ImagesByIdentity, holdout_fraction: float) -> ReidSplits:
    """Split `identities` into training people and at least two test people, as `select_holdout_images` does."""
    identities = _exclude_distractors(identities)
    query, gallery = select_holdout_images(identities, holdout_fraction)
    train = {identity: paths for identity, paths in identities.items() if identity not in query}
    return ReidSplits(train, query, gallery)


def select_holdout_images(
    identities: Mapping[str, list[Path]], holdout_fraction: float
) -> tuple[ImagesByIdentity, ImagesByIdentity]:
    """Return the query and gallery images of evenly spaced test people, as `split_query_gallery` does.

    Args:
        identities: The images of each person, in temporal order.
        holdout_fraction: The fraction of people to select. At least 2 are selected, and at least 2 are not.

    Raises:
        InputError: There are fewer than 4 people, or fewer than 2 with several images.
    """
    candidates = sorted(identity for identity, paths in identities.items() if len(paths) >= 2)
    holdout_count = min(max(round(holdout_fraction * len(identities)), 2), len(candidates), len(identities) - 2)
    if holdout_count < 2:
        raise InputError(
            f"found {len(identities)} people, {len(candidates)} of them with 2 or more images; a holdout split needs "
            "at least 4 people, 2 of them with 2 or more images"
        )
    indices = np.linspace(0, len(candidates), holdout_count, endpoint=False).astype(int)
    return split_query_gallery({candidates[index]: identities[candidates[index]] for index in indices})


def split_query_gallery(identities: ImagesByIdentity) -> tuple[ImagesByIdentity, ImagesByIdentity]:
    """Sample queries from the first third of each person's images, and gallery images from the last half."""
    query: ImagesByIdentity = {}
    gallery: ImagesByIdentity = {}
    for identity, paths in identities.items():
        if len(paths) >= 2 and identity != DISTRACTOR_IDENTITY:
            query[identity] = _subsample_paths(paths[: max(len(paths) // 3, 1)], MAX_HOLDOUT_QUERY_COUNT)
        gallery[identity] = _subsample_paths(paths[len(paths) // 2 :], MAX_HOLDOUT_GALLERY_COUNT)
    return query, gallery


def has_cross_camera_identity(images: Sequence[PersonImage]) -> bool:
    """Return whether any person in `images` appears in two cameras."""
    pairs = {(image.person_id, image.camera_id) for image in images if image.person_id != DISTRACTOR_PERSON_ID}
    return len(pairs) > len({person_id for person_id, _ in pairs})


def _find_dataset_roots(directory: Path, max_depth: int = _MAX_ROOT_DEPTH) -> list[Path]:
    """Return the directories with splits at or below `directory`."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory")
    if is_crop_set(directory / CROP_SET_DIRECTORY_NAME):
        return [directory / CROP_SET_DIRECTORY_NAME]
    subdirectories = list_subdirectories(directory)
    names = {path.name for path in subdirectories}
    has_test_splits = not (names.isdisjoint(QUERY_DIRECTORY_NAMES) or names.isdisjoint(GALLERY_DIRECTORY_NAMES))
    has_only_splits = names <= SPLIT_DIRECTORY_NAMES and not names.isdisjoint(TRAIN_DIRECTORY_NAMES)
    if has_test_splits or has_only_splits or _has_list_files(directory):
        return [directory]
    return [root for path in subdirectories if max_depth for root in _find_dataset_roots(path, max_depth - 1)]


def _is_only_content(root: Path, directory: Path) -> bool:
    """Return whether `directory` is `root`, or has no subdirectory except the one that leads to `root`."""
    return root == directory or all(root.is_relative_to(path) for path in list_subdirectories(directory))


def _has_list_files(root: Path) -> bool:
    return (root / "list_query.txt").is_file() and (root / "list_gallery.txt").is_file()


def _read_all_images(directory: Path) -> ImagesByIdentity:
    if not (identities := read_unsplit_directory(directory)):
        raise InputError(f"there are no images in {directory}")
    return identities


def _read_splits(root: Path) -> ReidSplits:
    train_directory, query_directory, gallery_directory = (
        next((root / name for name in names if (root / name).is_dir()), None)
        for names in (TRAIN_DIRECTORY_NAMES, QUERY_DIRECTORY_NAMES, GALLERY_DIRECTORY_NAMES)
    )
    if _has_list_files(root) and not query_directory:
        has_train_list = train_directory and (root / "list_train.txt").is_file()
        train = _read_list_file(root / "list_train.txt", train_directory) if has_train_list else {}
        query = _read_list_file(root / "list_query.txt", gallery_directory)
        return ReidSplits(train, query, _read_list_file(root / "list_gallery.txt", gallery_directory))
    train = _read_train_split(train_directory) if train_directory else {}
    if not gallery_directory:
        if query_directory or not train:
            raise InputError(f"{root} has no gallery images")
        return ReidSplits({}, {}, train)
    query = read_split_directory(query_directory) if query_directory else {}
    gallery = read_split_directory(gallery_directory)
    if not gallery or (query_directory and not query):
        raise InputError(f"{root} has no {'query' if gallery else 'gallery'} images")
    if "0" not in query:
        group_distractors(gallery, "0")
    return ReidSplits(train, query, gallery)


def _read_train_split(directory: Path) -> ImagesByIdentity:
    """Read the standard training split. `train_all` is that split, except in MSMT17, where it includes `val`."""
    identities = read_split_directory(directory)
    is_msmt = any(is_msmt_name(paths[0]) for paths in identities.values())
    if directory.name == "train_all" and is_msmt and directory.with_name("train").is_dir():
        return read_split_directory(directory.with_name("train"))
    return identities


def _read_list_file(list_path: Path, image_directory: Path | None) -> ImagesByIdentity:
    """Read one of MSMT17's list files. Each line has a path relative to `image_directory`, and a person id."""
    if image_directory is None:
        raise InputError(f"{list_path} has no image directory beside it: expected test/ or mask_test_v2/")
    identities: ImagesByIdentity = {}
    for line_number, line in enumerate(read_text(list_path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            relative_path, person_id = line.strip().rsplit(maxsplit=1)
            identity = str(int(person_id))
        except ValueError:
            raise InputError(
                f"{list_path}, line {line_number}: expected an image path and a person id, got {line[:80]!r}"
            ) from None
        if not (path := image_directory / relative_path).is_file():
            raise InputError(f"{list_path}, line {line_number}: {path} does not exist")
        if identity != JUNK_IDENTITY:
            identities.setdefault(identity, []).append(path)
    if not identities:
        raise InputError(f"{list_path} lists no images")
    return identities


def _exclude_distractors(identities: ImagesByIdentity) -> ImagesByIdentity:
    return {identity: paths for identity, paths in identities.items() if identity != DISTRACTOR_IDENTITY}


def _subsample_paths(paths: list[Path], max_count: int) -> list[Path]:
    return paths[:: math.ceil(len(paths) / max_count)]


def _collect_camera_ids(*splits: ImagesByIdentity) -> set:
    """Return the camera ids of all images, and None if a file name has no camera field."""
    return {parse_camera_id(path) for split in splits for paths in split.values() for path in paths}


def _build_split_items(
    identities: ImagesByIdentity, person_ids: Mapping[str, int], default_camera_id: int
) -> list[PersonImage]:
    items = []
    for identity, paths in identities.items():
        for path in paths:
            camera_id = parse_camera_id(path)
            items.append(
                PersonImage(str(path), person_ids[identity], default_camera_id if camera_id is None else camera_id)
            )
    return items
