"""Listing, numbering and decoding of image files."""

import os
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from ..core.errors import InputError

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_MIN_PATTERN_SHARE = 0.75  # Share of the images that must follow one name pattern for the others to be strays.
_MAX_COUNTER_SPAN = 1.25  # Largest range of frame counters, as a multiple of the image count.


def get_natural_sort_key(name: str) -> list[str | int]:
    """Return a case-insensitive sort key that orders "2.jpg" before "10.jpg"."""
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(re.split(r"(\d+)", name))]


def list_directory(directory: Path) -> list[Path]:
    """Return the entries of `directory` in natural order, without hidden files and `__MACOSX`."""
    names = sorted(name for name in os.listdir(directory) if not name.startswith(".") and name != "__MACOSX")
    return [directory / name for name in sorted(names, key=get_natural_sort_key)]


def list_images(directory: Path) -> list[Path]:
    """Return the entries of `directory` that have an image suffix, in natural order."""
    return [path for path in list_directory(directory) if path.suffix.lower() in IMAGE_SUFFIXES]


def find_stray_images(image_paths: list[Path]) -> list[Path]:
    """Return the images that are not frames, such as a cover or a copy of a frame.

    An image is a stray if its name differs from a numbered pattern that at least 75% of `image_paths` follow.
    Of two images with the same stem, the one with the less frequent suffix is a stray.
    """
    patterns = [re.sub(r"\d+", "0", path.stem).casefold() for path in image_paths]
    main_pattern, match_count = max(Counter(patterns).items(), key=lambda entry: entry[1], default=("", 0))
    if match_count < _MIN_PATTERN_SHARE * len(image_paths):
        return []
    matching_paths = [path for path, pattern in zip(image_paths, patterns, strict=True) if pattern == main_pattern]
    suffix_counts = Counter(path.suffix for path in matching_paths)
    paths_by_priority = sorted(reversed(matching_paths), key=lambda path: suffix_counts[path.suffix])
    frame_paths_by_stem = {path.stem: path for path in paths_by_priority}
    return [path for path in image_paths if frame_paths_by_stem.get(path.stem) != path]


def assign_frame_numbers(image_paths: list[Path], frame_count: int | None = None) -> dict[int, Path]:
    """Map frame numbers, from 1, to images.

    If the names hold a frame counter, its gaps are preserved, so a missing image does not shift later frames.
    Other numbers in names (dates, every tenth frame) determine only the order.

    Args:
        image_paths: Images in natural order.
        frame_count: Length of the sequence, if known. The numbers in the names are a frame counter if their range
            fits in it, or by default in 1.25 times the image count.
    """
    matches = [re.fullmatch(r"(.*?)(\d+)(\D*)", path.stem) for path in image_paths]
    counters = [int(match[2]) for match in matches if match]
    has_single_pattern = len({(match[1], match[3]) for match in matches if match}) == 1
    if has_single_pattern and len(set(counters)) == len(image_paths):
        max_frame_count = frame_count or _MAX_COUNTER_SPAN * len(image_paths) + 1
        for first_counter in (min(counters[0], 1), counters[0]):
            if counters[-1] - first_counter < max_frame_count:
                return {counter - first_counter + 1: path for counter, path in zip(counters, image_paths, strict=True)}
    return dict(enumerate(image_paths, 1))


def read_image(path: str | Path) -> np.ndarray:
    """Decode an image file. Unlike `cv2.imread`, this accepts non-ASCII paths on Windows and rejects truncated JPEGs.

    Returns:
        An (H, W, 3) BGR uint8 array.

    Raises:
        InputError: The file cannot be decoded.
        OSError: The file cannot be read.
    """
    encoded = np.fromfile(path, np.uint8)
    with suppress(cv2.error):  # Raised for an empty file, and above OpenCV's limit of one gigapixel.
        if (image := cv2.imdecode(encoded, cv2.IMREAD_COLOR)) is not None:
            return image
    raise InputError(f"{path} is damaged or is not an image")
