"""Recorded videos, on disk or on an HTTP server."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from zlib import crc32

import av
import numpy as np

from ..core.errors import InputError
from ..core.files import compute_digest
from .container import VideoContainer, open_container
from .decoder import decode_video
from .display import FrameConverter
from .frames import Frame, FrameGenerator, Source
from .integrity import IntegrityChecker
from .sequences import DEFAULT_FPS
from .timestamps import TimestampNormalizer, estimate_frame_rate

_MAX_PLAUSIBLE_FPS = 240
_PROBE_PACKET_COUNT = 100


@dataclass(frozen=True)
class _VideoInfo:
    fps: float
    fps_note: str | None
    frame_count: int
    sample_digest: str  # Of the duration and the first packets.


class VideoFile(Source):
    """A video of finite length. It is first opened when its rate, frame count or frames are requested.

    Args:
        address: The path of a file, or a URL as a string.
        name: Stem of the output files. Error messages show it in place of a URL.
        fps: A constant frame rate that replaces the video's timestamps.
    """

    def __init__(self, address: Path | str, name: str, fps: float | None = None) -> None:
        self.name = name
        self.path = address.absolute() if isinstance(address, Path) else None
        self._address = self.path or address
        self._label = str(address) if self.path else name
        self._fps_override = fps

    @property
    def fps(self) -> float:
        return self._fps_override or self._info.fps

    @property
    def fps_note(self) -> str | None:
        return None if self._fps_override else self._info.fps_note

    @property
    def expected_frame_count(self) -> int:
        return self._info.frame_count

    @property
    def remote_content_digest(self) -> str | None:
        return None if self.path else self._info.sample_digest

    def compute_digest(self) -> str | None:
        return compute_digest(self.path, self._fps_override) if self.path else None

    def read_frames(self, should_stop: Callable[[], bool] | None = None) -> FrameGenerator:
        frame_interval = 1 / self._info.fps
        with open_container(self._address, self._label) as video:
            video.stream.codec_context.thread_type = "AUTO"
            video.stream.codec_context.thread_count = 2
            checker = IntegrityChecker(video, frame_interval)
            normalizer = TimestampNormalizer(frame_interval, video.allows_discontinuities)
            for index, (timestamp, load_image) in enumerate(decode_video(video, FrameConverter(), checker)):
                time = index / self._fps_override if self._fps_override else normalizer.convert_timestamp(timestamp)
                yield Frame(index + 1, time, load_image)
            if not checker.frame_count:
                raise InputError(f"{self._label} has no frame that can be decoded")
            checker.check_complete()

    @cached_property
    def _info(self) -> _VideoInfo:
        with open_container(self._address, self._label) as video:
            packets = _read_first_packets(video)
            fps, fps_note = _determine_frame_rate(video, packets)
            packet_checksums = [crc32(bytes(packet)) for packet in packets]
            sample_digest = compute_digest(video.container.duration, packet_checksums)
            return _VideoInfo(fps, fps_note, _estimate_frame_count(video, packets, fps), sample_digest)


def _read_first_packets(video: VideoContainer) -> list[av.Packet]:
    try:
        return [packet for packet in islice(video.container.demux(video.stream), _PROBE_PACKET_COUNT) if packet.size]
    except av.FFmpegError:
        return []  # `read_frames` raises the error after it has yielded the preceding frames.


def _determine_frame_rate(video: VideoContainer, packets: list[av.Packet]) -> tuple[float, str | None]:
    """Return the frames per second, and a note on their origin unless the video states a plausible rate."""
    measured_fps = None
    if video.has_timestamps:
        stated_fps = float(video.stream.average_rate or 0)
        decoding_times = [float(packet.dts * packet.time_base) for packet in packets if packet.dts is not None]
        measured_fps = estimate_frame_rate(decoding_times)
    else:
        stated_fps = float(video.stream.codec_context.framerate or 0)
        if stated_fps > _MAX_PLAUSIBLE_FPS:  # The value is the encoder's time base.
            stated_fps = 0
    # Frames that were timestamped on arrival from a network come in bursts.
    is_bursty = measured_fps and measured_fps > _MAX_PLAUSIBLE_FPS >= stated_fps > 0
    if measured_fps and not is_bursty and not 0.9 < stated_fps / measured_fps < 1.1:
        return measured_fps, "measured from its timestamps"
    if not stated_fps:
        return DEFAULT_FPS, "assumed, because it has neither a frame rate nor timestamps"
    return stated_fps, "as stated in its header" if stated_fps > _MAX_PLAUSIBLE_FPS else None


def _estimate_frame_count(video: VideoContainer, packets: list[av.Packet], fps: float) -> int:
    """Return the stated frame count, or an estimate from the duration, or 0 if neither is usable."""
    frame_count = video.stream.frames or round((video.container.duration or 0) / av.time_base * fps)
    if packets and video.allows_discontinuities and not video.has_format("hls"):
        # The duration may span a discontinuity, and then far exceeds what the file size allows.
        count_from_size = (video.container.size or 0) / np.mean([packet.size for packet in packets])
        return frame_count if frame_count < 10 * count_from_size else 0
    return frame_count
