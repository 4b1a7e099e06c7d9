"""`open_container`, through which every video file and URL is opened."""

import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Discard, Disposition

from ..core.errors import InputError
from .tls import check_certificate, find_ca_file

if TYPE_CHECKING:
    from .hls import HlsDownloader

NETWORK_TIMEOUT_SECONDS = 10.0
_HLS_READ_TIMEOUT_SECONDS = 60.0  # One read may wait for the next segment of a live playlist, and then download it.
_MAX_FRAME_SIDE = 8192
_THUMBNAIL_DISPOSITIONS = Disposition.attached_pic | Disposition.timed_thumbnails
_IMAGE_CODECS = {"bmp", "gif", "mjpeg", "png", "webp"}
_FRAGMENTED_MP4_BRANDS = ("iso5", "iso6", "dash", "cmfc")


@dataclass(frozen=True)
class VideoContainer:
    """An open container and its main video stream.

    Attributes:
        container: The PyAV container.
        stream: The video stream to decode.
        label: Name of the source for error messages, without credentials.
        path: The local file, or None for a URL.
        downloader: The downloader of an HLS source over HTTP, otherwise None.
    """

    container: InputContainer
    stream: av.VideoStream
    label: str
    path: Path | None
    downloader: HlsDownloader | None

    def has_format(self, *names: str) -> bool:
        """Return whether FFmpeg's demuxer has one of `names`. "mp4" includes MOV, and "matroska" includes WebM."""
        return any(name in names for name in self.container.format.name.split(","))

    @property
    def has_timestamps(self) -> bool:
        """False for a raw stream, such as H.264 or MJPEG, to which FFmpeg assigns 25 frames per second."""
        container_format = self.container.format
        return not (container_format.flags & Flags.no_timestamps.value or container_format.name.endswith("_pipe"))

    @property
    def allows_discontinuities(self) -> bool:
        """Whether the format lets timestamps restart at any point, as MPEG-TS does."""
        return bool(self.container.format.flags & Flags.ts_discont.value)

    @property
    def is_recorded(self) -> bool:
        """Whether the container states its total duration. A URL that does not is a live source."""
        container = self.container
        if not container.duration or container.duration_estimation_method == "bitrate":
            return False
        if self.has_format("mp4") and (container.size or 0) <= 0:
            # For an endless fragmented MP4, FFmpeg reports the duration of the fragments that it has read.
            brands = container.metadata.get("compatible_brands", "")
            return self.stream.frames > 0 and not any(brand in brands for brand in _FRAGMENTED_MP4_BRANDS)
        return True


@contextmanager
def open_container(address: Path | str, label: str) -> Iterator[VideoContainer]:
    """Open a video, and select its main stream. TLS certificates are verified against `tls.find_ca_file()`.

    Args:
        address: The path of a file, or a URL as a string.
        label: Name of the source for error messages. They never contain `address`, which may hold a password.

    Raises:
        InputError: The source cannot be opened, has no decodable video, or exceeds 8192 x 8192 pixels.
    """
    with ExitStack() as stack:
        downloader = None
        if isinstance(address, Path):
            container = _call_av_open(address, label)
        elif _is_hls_url(address):
            from .hls import HlsDownloader

            downloader = stack.enter_context(closing(HlsDownloader(label, NETWORK_TIMEOUT_SECONDS)))
            container = _open_hls(address, label, downloader)
        else:
            container = _open_url(address, label)
        stack.enter_context(container)
        path = address if isinstance(address, Path) else None
        video = VideoContainer(container, _select_main_stream(container, label), label, path, downloader)
        if video.has_format("hls"):
            for stream in container.streams:
                stream.discard = Discard.default if stream.index == video.stream.index else Discard.all
        yield video


def _call_av_open(address: Path | str, label: str, **arguments: Any) -> InputContainer:
    """Call `av.open`. Its exceptions contain the URL, so they are not chained to the `InputError`."""
    try:
        container: InputContainer = av.open(address, "r", **arguments)
    except av.FFmpegError as error:
        reason = error.strerror
    else:
        return container
    raise InputError(f"{label} cannot be opened as a video: {reason}")


def _is_hls_url(url: str) -> bool:
    parts = urlsplit(url)
    if parts.scheme in ("http", "https") and "m3u8" in (parts.path + parts.query).lower():
        return True
    if parts.scheme != "https":
        return False
    from .hls import has_playlist_content_type  # Importing `requests` is slow, and only HLS needs it.

    return has_playlist_content_type(url, NETWORK_TIMEOUT_SECONDS)


def _open_url(url: str, label: str) -> InputContainer:
    options = {"tls_verify": "1"}
    if ca_file := find_ca_file():
        options["ca_file"] = ca_file
    if url.startswith("rtsp"):
        options["rtsp_flags"] = "prefer_tcp"  # UDP loses parts of frames.
    # The TLS options are unused for a plain URL, unless it redirects to HTTPS.
    warnings.filterwarnings("ignore", "The demuxer did not use these options", module=__name__)
    start_time = time.monotonic()
    try:
        return _call_av_open(url, label, container_options=options, timeout=NETWORK_TIMEOUT_SECONDS)
    except InputError:
        # FFmpeg reports an RTSP timeout as invalid data.
        if time.monotonic() - start_time >= NETWORK_TIMEOUT_SECONDS:
            raise InputError(
                f"{label}: the server did not respond within {NETWORK_TIMEOUT_SECONDS:g} s. "
                "Check the host, the port and the protocol, and that the camera accepts another client"
            ) from None
        check_certificate(url, label, NETWORK_TIMEOUT_SECONDS)
        raise


def _open_hls(url: str, label: str, downloader: HlsDownloader) -> InputContainer:
    options = {"http_persistent": "0", "http_multiple": "0"}  # Both require FFmpeg's own HTTP client.
    try:
        container = _call_av_open(
            url,
            label,
            format="hls",
            container_options=options,
            io_open=downloader.open_url,
            timeout=_HLS_READ_TIMEOUT_SECONDS,
        )
    except InputError as error:
        raise downloader.first_error or error from None
    if downloader.first_error and not container.streams.video:
        container.close()
        raise downloader.first_error
    return container


def _select_main_stream(container: InputContainer, label: str) -> av.VideoStream:
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context is not None and not stream.disposition & _THUMBNAIL_DISPOSITIONS
    ]
    if not streams:
        raise InputError(f"{label} has no video stream that FFmpeg can decode")
    stream = max(streams, key=_rank_stream)
    width = stream.codec_context.width
    height = stream.codec_context.height
    if width * height > _MAX_FRAME_SIDE**2:
        raise InputError(f"{label} is {width}x{height}, above the limit of {_MAX_FRAME_SIDE}x{_MAX_FRAME_SIDE} pixels")
    return stream


def _rank_stream(stream: av.VideoStream) -> tuple[bool, bool, bool, int]:
    """Rank unmarked cover art last, and then prefer the default stream and the highest resolution."""
    codec = stream.codec_context
    is_default = bool(stream.disposition & Disposition.default)
    return stream.frames != 1, codec.name not in _IMAGE_CODECS, is_default, codec.width * codec.height
