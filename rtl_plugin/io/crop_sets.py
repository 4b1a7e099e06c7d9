"""Reading the crop sets that `rtl crops` writes, and decoding person images without their stored margin."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..core.cropping import resize_person_image
from ..core.errors import InputError
from .images import read_image
from .reid_images import ImagesByIdentity

CROP_SET_DIRECTORY_NAME = "mot_crops"
MANIFEST_FILE_NAME = "crops.json"
MANIFEST_VERSION = 1


def is_crop_set(directory: Path) -> bool:
    """Return whether `directory` has a crop set's manifest."""
    return (directory / MANIFEST_FILE_NAME).is_file()


def read_crop_set_margin(directory: Path) -> float:
    """Return the margin of the crop set in `directory` in box sizes, or 0 if `directory` is not a crop set.

    Raises:
        InputError: The manifest is invalid or has a newer version.
    """
    if not is_crop_set(directory):
        return 0.0
    path = directory / MANIFEST_FILE_NAME
    try:
        manifest = json.loads(path.read_bytes())
        is_newer = manifest["version"] > MANIFEST_VERSION
        margin = float(manifest["margin"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a valid manifest: run rtl crops with a new --out") from error
    if is_newer:
        raise InputError(f"{path} was written by a newer rtl-plugin: upgrade, or run rtl crops with a new --out")
    return margin


def read_image_margin(path: str | Path) -> float:
    """Return the margin of the image `<crop set>/<split>/<person>/<name>`, or 0 for an image outside a crop set."""
    return read_crop_set_margin(Path(path).absolute().parent.parent.parent)


def read_crops(paths: Iterable[str | Path], size: tuple[int, int]) -> np.ndarray:
    """Return the (N, height, width, 3) BGR uint8 crops of N images, without margins. `size` is (height, width)."""
    return np.stack([resize_person_image(read_image(path), size, read_image_margin(path)) for path in paths])


def sample_crops(identities: ImagesByIdentity, size: tuple[int, int], max_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Sample crops with a fixed seed, round-robin over people so that long tracks do not dominate.

    Args:
        identities: The images to sample from.
        size: The height and width of a crop in pixels.
        max_count: The upper limit of N.

    Returns:
        (N, height, width, 3) BGR uint8 crops, and the (N,) index of each crop's person in `identities`.
    """
    generator = np.random.default_rng(0)
    candidates = [
        (round_index, generator.random(), person_index, paths[image_index])
        for person_index, paths in enumerate(identities.values())
        for round_index, image_index in enumerate(generator.permutation(len(paths)))
    ]
    *_, person_indices, selected_paths = zip(*sorted(candidates)[:max_count], strict=True)
    return read_crops(selected_paths, size), np.array(person_indices)
