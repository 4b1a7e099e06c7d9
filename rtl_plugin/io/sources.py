"""`open_sources`, which turns paths, URLs and webcam indices into `Source` objects.

PyAV is imported inside functions, because image directories do not need it.
"""

import logging
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path, PurePosixPath
from urllib.parse import SplitResult, urlsplit

import numpy as np

from ..core.errors import InputError
from ..core.files import compute_digest
from ..core.output_files import STATE_DIRECTORY_NAME
from ..core.redaction import find_passwords, redact_credentials
from .frames import Frame, FrameGenerator, Source
from .images import IMAGE_SUFFIXES, list_directory
from .sequences import MotSequence, is_sequence

logger = logging.getLogger(__name__)

VIDEO_SUFFIXES = {
    ".3gp", ".asf", ".avi", ".dav", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov",
    ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv",
}  # fmt: skip
ARCHIVE_DIRECTORY_NAME = "earlier-results"
THUMBNAILS_SUFFIX = ".thumbnails"
_MAX_SEARCH_DEPTH = 4


class ImageDirectory(Source):
    """A MOT sequence or a plain directory of images.

    Args:
        sequence: The directory's images and metadata.
        fps: A frame rate that replaces the sequence's.
    """

    def __init__(self, sequence: MotSequence, fps: float | None = None) -> None:
        self.sequence = sequence
        self.name = sequence.name
        self.path = sequence.folder
        self.detections_path = sequence.detections_path
        self.labels_path = sequence.labels_path
        self._fps_override = fps

    @property
    def fps(self) -> float:
        return self._fps_override or self.sequence.fps

    @property
    def fps_note(self) -> str | None:
        if self._fps_override or self.sequence.declared_fps:
            return None
        return "assumed, because no seqinfo.ini gives frameRate"

    @property
    def expected_frame_count(self) -> int:
        return self.sequence.frame_count

    @property
    def exact_frame_count(self) -> int | None:
        return self.sequence.frame_count or None

    def compute_digest(self) -> str:
        return compute_digest(self.path, self.fps, self.sequence.frame_count, *self.sequence.image_paths.values())

    def read_frames(self, should_stop: Callable[[], bool] | None = None) -> FrameGenerator:
        if not self.sequence.frame_count:
            raise InputError(f"{self.path} has no images, and no seqinfo.ini that gives seqLength")
        if not self.sequence.image_paths:
            logger.warning("%s has no images, so tracking uses only motion", self.path)
        for number in range(1, self.sequence.frame_count + 1):
            yield Frame(number, (number - 1) / self.fps, partial(self._load_image, number))

    def _load_image(self, frame_number: int) -> np.ndarray | None:
        try:
            return self.sequence.read_image(frame_number) if self.sequence.image_paths else None
        except (InputError, OSError) as error:
            logger.warning("%s; frame %d is tracked without an image", error, frame_number)
            return None


class _UnavailableSource(Source):
    """A URL that could not be opened. It raises `error` when it is read, so that a run's other sources continue."""

    def __init__(self, name: str, error: InputError, is_live: bool) -> None:
        self.name = name
        self.is_live = is_live
        self._error = error

    @property
    def fps(self) -> float:
        raise self._error

    def read_frames(self, should_stop: Callable[[], bool] | None = None) -> FrameGenerator:
        raise self._error


def open_sources(addresses: Iterable[str | Path | int], fps: float | None = None) -> list[Source]:
    """Return the sources at `addresses`, in order.

    An HTTP(S) URL is opened to read its container: it is recorded if that states a duration, and live otherwise.
    URLs of other schemes are live. If a video or URL is unreadable, the error is raised when its source is read.

    Args:
        addresses: Video files, image directories, MOT sequences, directories that contain any of those, URLs, or
            webcam indices.
        fps: A constant frame rate that replaces the rate and timestamps of every recorded source.

    Raises:
        InputError: An address does not exist, contains no footage, or is a malformed URL. No error has a password.
    """
    return [source for address in addresses for source in _open_address(address, fps)]


def _open_address(address: str | Path | int, fps: float | None) -> list[Source]:
    text = str(address)
    if text.lower().startswith("file://"):
        from urllib.request import url2pathname

        text = url2pathname(text[len("file://") :].removeprefix("localhost"))
    if re.match(r"[a-zA-Z][\w+]+://", text):
        return [_open_url(text, fps)]
    path = Path(text).expanduser()
    if isinstance(address, int) or (text.isdecimal() and not path.exists()) or re.fullmatch(r"/dev/video\d+", text):
        from .live import Webcam

        return [Webcam(int(text.removeprefix("/dev/video")))]
    if path.is_dir():
        if not (sources := _search_directory(path, fps, _MAX_SEARCH_DEPTH)):
            raise InputError(f"{path} contains no videos, images or MOT sequences")
        return sources
    if not path.exists():
        redacted_text = redact_credentials(text, find_passwords([text]))
        if redacted_text == text:
            raise InputError(f"{path} does not exist")
        raise InputError(f"{redacted_text!r} does not exist, and is not a URL such as rtsp://USER@HOST/PATH")
    if path.suffix.lower() in IMAGE_SUFFIXES:
        raise InputError(f"{path} is a single image: pass its directory")
    if path.suffix.lower() in (".txt", ".csv"):
        raise InputError(f"{path} is a text file: pass the footage as the source, and this file with --detections")
    return [_open_video_file(path, fps)]


def _search_directory(directory: Path, fps: float | None, max_depth: int) -> list[Source]:
    """Images are a source only in a directory with no other footage. Beside videos they are posters or plots."""
    if is_sequence(directory):
        return [ImageDirectory(MotSequence.open(directory), fps)]
    entries = list_directory(directory)
    if (directory / STATE_DIRECTORY_NAME).exists():
        entries = [entry for entry in entries if not _is_tracking_output(entry)]
    sources: list[Source] = []
    for entry in entries:
        if entry.suffix.lower() in VIDEO_SUFFIXES and not entry.is_dir():
            sources.append(_open_video_file(entry, fps))
        elif max_depth and entry.suffix.lower() not in IMAGE_SUFFIXES and entry.is_dir():
            sources += _search_directory(entry, fps, max_depth - 1)
    image_count = sum(entry.suffix.lower() in IMAGE_SUFFIXES for entry in entries)
    if image_count and not sources:
        return [ImageDirectory(MotSequence.open(directory), fps)]
    if image_count > len(sources):
        logger.warning("the %d images in %s are skipped, because it contains other footage", image_count, directory)
    return sources


def _is_tracking_output(path: Path) -> bool:
    """Return whether `rtl track` wrote `path`. An output directory may contain footage too."""
    if path.suffix == ".mp4":
        from .video_writer import has_writer_tag

        stem = path.stem.removesuffix(".recording")
        has_table = any(path.with_name(stem + suffix).exists() for suffix in (".csv", ".tracks.csv"))
        return has_table and has_writer_tag(path)
    return path.name == ARCHIVE_DIRECTORY_NAME or path.suffix == THUMBNAILS_SUFFIX


def _open_video_file(path: Path, fps: float | None) -> Source:
    from .video import VideoFile

    return VideoFile(path, path.stem, fps)


def _open_url(url: str, fps: float | None) -> Source:
    """Any part of a URL may hold a secret, so a source is named only after its host or its video file."""
    from .container import open_container
    from .live import NetworkStream
    from .video import VideoFile

    parts = _split_url(url)
    url = parts.scheme + url[len(parts.scheme) :]  # FFmpeg accepts only lowercase schemes.
    digest = compute_digest(parts.hostname, parts.port, parts.path, parts.query)
    stream_label = _sanitize_name(f"{parts.hostname or parts.scheme}-{digest[:4]}")
    if parts.scheme not in ("http", "https"):
        return NetworkStream(url, stream_label)

    url_path = PurePosixPath(parts.path)
    has_video_suffix = url_path.suffix.lower() in VIDEO_SUFFIXES
    name = _sanitize_name(url_path.stem) if has_video_suffix else stream_label
    try:
        with open_container(url, name) as video:
            is_recorded = video.is_recorded
    except InputError as error:
        return _UnavailableSource(name, error, is_live=not has_video_suffix)
    return VideoFile(url, name, fps) if is_recorded else NetworkStream(url, stream_label)


def _split_url(url: str) -> SplitResult:
    """Raise `InputError` for a malformed URL, outside the handler: the `ValueError` may quote the password."""
    try:
        parts = urlsplit(url)
        _ = parts.port  # Raises for a port that is not a number.
    except ValueError:
        pass
    else:
        if not ("@" in parts.path + parts.fragment and ":" in parts.netloc):
            return parts
    raise InputError(
        "a URL is malformed: put @ between the password and the host, and write / # ? @ in a password as "
        "%2F %23 %3F %40"
    )


def _sanitize_name(text: str) -> str:
    return re.sub(r"[^\w.-]", "_", text)
