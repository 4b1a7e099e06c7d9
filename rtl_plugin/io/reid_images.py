"""Person ids and camera ids from the file and directory names of re-identification images."""

import logging
import re
from pathlib import Path

from ..core.errors import InputError
from .images import list_directory, list_images

logger = logging.getLogger(__name__)

type ImagesByIdentity = dict[str, list[Path]]

DISTRACTOR_IDENTITY = "/distractors"  # Groups the images that match no query. No directory can have this name.
JUNK_IDENTITY = "-1"
TRAIN_DIRECTORY_NAMES = ("bounding_box_train", "image_train", "mask_train_v2", "train_all", "train")
QUERY_DIRECTORY_NAMES = ("query", "image_query")
GALLERY_DIRECTORY_NAMES = ("bounding_box_test", "image_test", "mask_test_v2", "gallery", "test")
SPLIT_DIRECTORY_NAMES = frozenset((*TRAIN_DIRECTORY_NAMES, *QUERY_DIRECTORY_NAMES, *GALLERY_DIRECTORY_NAMES, "val"))
EXAMPLE_FILE_NAME = "0002_c1s1_000451_03.jpg"

# Market-1501: 0002_c1s1_000451_03.jpg. DukeMTMC-reID: 0005_c2_f0046985.jpg. VeRi: 0002_c002_00030600_0.jpg.
_MARKET_NAME = re.compile(r"(?P<person>-?\d+)_c(?P<camera>\d+)(?P<sequence>s\d+)?", re.IGNORECASE)
# MSMT17: 0000_012_01_0303morning_0015_0.jpg has the person, the image index, the camera, and the date and time of day.
_MSMT_NAME = re.compile(r"(?P<person>\d+)_\d+_(?P<camera>\d+)_\d{4}(?:morning|noon|afternoon)_")
_CAMERA_FIELD = re.compile(r"(?:^|_)(?:c|cam|camera)(?P<camera>\d+)[_s.]", re.IGNORECASE)
_MIN_FLAT_IDENTITY_COUNT = 10


def parse_person_id(path: Path) -> int | None:
    """Return the person id in a file name of Market-1501's or MSMT17's form, or None for any other name."""
    match = _MARKET_NAME.match(path.name) or _MSMT_NAME.match(path.name)
    return int(match["person"]) if match else None


def parse_camera_id(path: Path) -> int | None:
    """Return the camera id in a file name, or None if the name has no camera field."""
    match = _MSMT_NAME.match(path.name) or _CAMERA_FIELD.search(path.name) or _MARKET_NAME.match(path.name)
    return int(match["camera"]) if match else None


def is_msmt_name(path: Path) -> bool:
    """Return whether the file name has MSMT17's form."""
    return _MSMT_NAME.match(path.name) is not None


def list_subdirectories(directory: Path) -> list[Path]:
    """Return the subdirectories in natural order, without hidden ones and links to an ancestor."""
    return [
        path
        for path in list_directory(directory)
        if path.is_dir() and not (path.is_symlink() and directory.resolve().is_relative_to(path.resolve()))
    ]


def read_split_directory(directory: Path) -> ImagesByIdentity:
    """Read one split, which has a subdirectory for each person or person ids in its file names. Junk is excluded.

    Raises:
        InputError: The split has no subdirectories, and a file name has no person id.
    """
    image_paths = list_images(directory)
    subdirectories = list_subdirectories(directory)
    unlabeled_paths = [path for path in image_paths if parse_person_id(path) is None]
    if unlabeled_paths and not subdirectories:
        raise InputError(
            f"{unlabeled_paths[0]} has no person id: name it like {EXAMPLE_FILE_NAME}, or use one directory per person"
        )
    identities = _group_by_person_id(image_paths)
    for subdirectory in subdirectories:
        name = subdirectory.name
        identity = str(int(name)) if name.isdecimal() else name  # `query/0007` and `gallery/7` are one person.
        if identity != JUNK_IDENTITY and (paths := _list_images_recursively(subdirectory)):
            identities.setdefault(identity, []).extend(paths)
    return identities


def read_unsplit_directory(directory: Path) -> ImagesByIdentity:
    """Read the images at any depth of a directory without splits. Junk is excluded, and distractors are grouped.

    The images directly in `directory` are grouped by the person id in their names. A subdirectory with images is one
    person, unless it is a flat dataset. A directory that has only images without person ids is one identity.
    """
    identities = _group_by_person_id(image_paths := list_images(directory))
    for subdirectory in list_subdirectories(directory):
        if subdirectory.name == JUNK_IDENTITY:
            continue
        paths = list_images(subdirectory)
        if paths and not _is_flat_dataset(subdirectory, paths):
            identities.setdefault(subdirectory.name, []).extend(paths)
        else:
            merge_identities(identities, read_unsplit_directory(subdirectory), subdirectory.name)
    if not identities:
        unlabeled_paths = [path for path in image_paths if parse_person_id(path) is None]
        return {directory.name: unlabeled_paths} if unlabeled_paths else {}
    for identity, paths in list(identities.items()):
        match = _MARKET_NAME.match(paths[0].name)
        if match and (match["sequence"] or directory.name in GALLERY_DIRECTORY_NAMES):
            group_distractors(identities, identity)
    return identities


def group_distractors(identities: ImagesByIdentity, identity: str) -> None:
    """Move `identity` to `DISTRACTOR_IDENTITY` if it is person 0 with Market-1501's names. MSMT17's 0 is a person."""
    paths = identities.get(identity, [])
    if paths and not identity.strip("0") and all(_MARKET_NAME.match(path.name) for path in paths):
        identities.setdefault(DISTRACTOR_IDENTITY, []).extend(identities.pop(identity))


def merge_identities(identities: ImagesByIdentity, additions: ImagesByIdentity, prefix: str) -> None:
    """Add `additions` to `identities` as different people, named `prefix/identity`. Distractors stay one group."""
    for identity, paths in additions.items():
        key = identity if identity == DISTRACTOR_IDENTITY else f"{prefix}/{identity}"
        identities.setdefault(key, []).extend(paths)


def _group_by_person_id(image_paths: list[Path]) -> ImagesByIdentity:
    identities: ImagesByIdentity = {}
    unlabeled_paths = []
    for path in image_paths:
        person_id = parse_person_id(path)
        if person_id is None:
            unlabeled_paths.append(path)
        elif person_id >= 0:
            identities.setdefault(str(person_id), []).append(path)
    if identities and unlabeled_paths:
        logger.warning("skipped %d images without a person id, such as %s", len(unlabeled_paths), unlabeled_paths[0])
    return identities


def _is_flat_dataset(directory: Path, image_paths: list[Path]) -> bool:
    """Tell a directory of many people from one person's directory, whose names may start with frame or track ids."""
    person_ids = {parse_person_id(path) for path in image_paths}
    if None in person_ids:
        return False
    has_many_people = _MIN_FLAT_IDENTITY_COUNT <= len(person_ids) <= len(image_paths) / 2
    return has_many_people or directory.name in SPLIT_DIRECTORY_NAMES


def _list_images_recursively(directory: Path) -> list[Path]:
    """Return the images of `directory` or, if it has none, those of its subdirectories (one for each tracklet)."""
    return list_images(directory) or [
        path for subdirectory in list_subdirectories(directory) for path in _list_images_recursively(subdirectory)
    ]
