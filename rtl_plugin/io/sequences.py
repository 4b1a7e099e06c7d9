"""MOTChallenge sequences and plain directories of images."""

import configparser
import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from os.path import abspath
from pathlib import Path, PureWindowsPath

import numpy as np

from ..core.errors import InputError
from ..core.tracks import TrackTable
from .box_table import MAX_FRAMES
from .images import assign_frame_numbers, find_stray_images, list_directory, list_images, read_image
from .mot import Labels, read_detections, read_labels
from .other_formats import refuse_other_formats
from .text import read_text

log = logging.getLogger(__name__)

DEFAULT_FPS = 30.0
_MOT17_DETECTORS = ("DPM", "FRCNN", "SDP")
_SEQUENCE_MARKERS = (("seqinfo.ini",), ("img1",), ("gt", "gt.txt"), ("det", "det.txt"))


@dataclass(frozen=True)
class MotSequence:
    """A directory with frames, `seqinfo.ini`, `det/det.txt` and `gt/gt.txt`. Any of them may be absent.

    Attributes:
        folder: The absolute path of the directory.
        name: The name of the directory.
        image_directory: The directory that holds the frames, or None for labels without footage.
        declared_fps: `frameRate` in `seqinfo.ini`, or None.
        declared_frame_count: `seqLength` in `seqinfo.ini`, or None.
        detections_path: `det/det.txt`, or None.
        labels_path: `gt/gt.txt`, or None.
    """

    folder: Path
    name: str
    image_directory: Path | None
    declared_fps: float | None
    declared_frame_count: int | None
    detections_path: Path | None
    labels_path: Path | None

    @classmethod
    def open(cls, directory: str | Path) -> MotSequence:
        """Locate the files of the sequence in `directory`. Raise `InputError` if its `seqinfo.ini` is invalid."""
        directory = Path(abspath(directory))
        info_path = _find_path(directory, "seqinfo.ini")
        info = _read_sequence_info(info_path) if info_path else {}
        frame_count = _parse_positive_number(info, "seqLength", info_path)
        return cls(
            folder=directory,
            name=directory.name,
            image_directory=_find_image_directory(directory, info.get("imdir") or "img1"),
            declared_fps=_parse_positive_number(info, "frameRate", info_path),
            declared_frame_count=math.ceil(frame_count) if frame_count else None,
            detections_path=_find_path(directory, "det", "det.txt"),
            labels_path=_find_path(directory, "gt", "gt.txt"),
        )

    @property
    def fps(self) -> float:
        """The declared frame rate, or `DEFAULT_FPS`."""
        return self.declared_fps or DEFAULT_FPS

    @cached_property
    def image_paths(self) -> dict[int, Path]:
        """The image of each 1-based frame number. A frame whose file is missing has no entry."""
        paths = list_images(self.image_directory) if self.image_directory else []
        if outlier_paths := set(find_stray_images(paths)):
            remainder = f" and {len(outlier_paths) - 1} more" if len(outlier_paths) > 1 else ""
            log.warning("skipping %s%s: not named like the other frames", min(outlier_paths), remainder)
        return assign_frame_numbers([path for path in paths if path not in outlier_paths], self.declared_frame_count)

    @cached_property
    def frame_count(self) -> int:
        """The larger of `seqLength` and the last image's frame number; 0 if there is neither."""
        return max(self.declared_frame_count or 0, max(self.image_paths, default=0))

    def read_image(self, frame_number: int) -> np.ndarray:
        """Return the 1-based frame as (H, W, 3) BGR uint8. Raise `InputError` if it is missing or corrupt."""
        if frame_number not in self.image_paths:
            raise InputError(f"{self.image_directory} has no image for frame {frame_number}")
        return read_image(self.image_paths[frame_number])

    def read_detections(self) -> TrackTable:
        """Read `det/det.txt`. Raise `InputError` if it is missing or invalid."""
        if self.detections_path is None:
            raise InputError(f"{self.folder} has no detections: expected det/det.txt")
        return read_detections(self.detections_path, self.frame_count or None)

    def read_labels(self) -> Labels:
        """Read `gt/gt.txt`. Raise `InputError` if it is missing or invalid."""
        if self.labels_path is None:
            raise InputError(f"{self.folder} has no labels: expected gt/gt.txt")
        return read_labels(self.labels_path, self.frame_count or None)


def is_sequence(directory: Path) -> bool:
    """Return whether `directory` has the layout of a MOTChallenge sequence."""
    return any(_find_path(directory, *names) for names in _SEQUENCE_MARKERS)


def find_sequences(
    path: str | Path,
    require_labels: bool = False,
) -> list[MotSequence]:
    """Return the sequence at `path`, or those up to two levels below it, in natural order.

    Args:
        path: A sequence, a split such as `MOT17/train`, or a dataset such as `MOT17`.
        require_labels: Skip the sequences that have no `gt/gt.txt`.

    Raises:
        InputError: There is no such sequence.
    """
    path = Path(path)
    expected_entry = "gt/gt.txt" if require_labels else "img1/"
    if not path.is_dir():
        raise InputError(f"{path} is not a directory: expected a directory that holds {expected_entry}")
    sequences = [MotSequence.open(directory) for directory in find_sequence_directories(path)]
    sequences = [sequence for sequence in sequences if sequence.labels_path or not require_labels]
    if not sequences:
        refuse_other_formats(path)
        raise InputError(f"{path} holds no MOTChallenge sequence with {expected_entry}")
    return sequences


def find_sequence_directories(directory: Path, max_depth: int = 2) -> list[Path]:
    """Return `directory` if it is a sequence, or else the sequences up to `max_depth` levels below it."""
    if is_sequence(directory):
        return [directory]
    children = [child for child in list_directory(directory) if child.is_dir()] if max_depth else []
    return [path for child in children for path in find_sequence_directories(child, max_depth - 1)]


def deduplicate_videos(sequences: Iterable[MotSequence]) -> list[MotSequence]:
    """Return the first sequence of each video. MOT17 lists every video three times, once per detector."""
    sequence_by_video: dict[str, MotSequence] = {}
    for sequence in sequences:
        video_name, _, detector = sequence.name.rpartition("-")
        sequence_by_video.setdefault(video_name if detector in _MOT17_DETECTORS else str(sequence.folder), sequence)
    return list(sequence_by_video.values())


def _find_path(path: Path, *names: str) -> Path | None:
    """Return the descendant of `path` with these `names`, in any letter case. An exact match is preferred."""
    for name in names:
        if not path.is_dir():
            return None
        matches = [child for child in path.iterdir() if child.name.lower() == name.lower()]
        if not matches:
            return None
        path = max(matches, key=lambda match: match.name == name)
    return path


def _find_image_directory(directory: Path, declared_path: str) -> Path:
    """Return the first that exists of `imDir` (a relative path with either slash), `img1` and `directory` itself."""
    image_directory = _find_path(directory, *PureWindowsPath(declared_path).parts) or _find_path(directory, "img1")
    if image_directory is None and declared_path.lower() != "img1":
        log.warning("%s has no directory %s, which seqinfo.ini gives as imDir", directory, declared_path)
    return image_directory or directory


def _read_sequence_info(path: Path) -> dict[str, str]:
    """Return the values of all sections of `seqinfo.ini` by lower-case key."""
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=(";", "#"))
    try:
        parser.read_file((line.strip() for line in read_text(path).splitlines()), str(path))
    except configparser.Error as error:
        raise InputError(f"{path} is not a valid INI file: {error}") from error
    return {key: value.strip("\"'") for section in parser.values() for key, value in section.items()}


def _parse_positive_number(info: dict[str, str], key: str, path: Path | None) -> float | None:
    text = info.get(key.lower())
    if not text:
        return None
    try:
        # In seqLength a comma would separate thousands, so only the frame rate may have one.
        value = _parse_frame_rate(text) if key == "frameRate" else float(text)
    except ValueError, ZeroDivisionError:
        value = math.nan
    if not 0 < value <= MAX_FRAMES:
        raise InputError(f"{path}: {key} is {text!r}, but must be a number above 0 and at most {MAX_FRAMES:,}")
    return value


def _parse_frame_rate(text: str) -> float:
    """Parse "29.97", "29,97" or "30000/1001"."""
    numerator, slash, denominator = text.replace(",", ".").partition("/")
    return float(numerator) / float(denominator if slash else 1)
