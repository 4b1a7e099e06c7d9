"""Decoding of an open video, for both recorded and live sources."""

from collections.abc import Callable, Generator, Iterator
from functools import partial

import av
import numpy as np

from ..core.errors import InputError
from .container import VideoContainer
from .display import FrameConverter
from .frames import IncompleteSourceError
from .integrity import IntegrityChecker

ImageLoader = Callable[[], np.ndarray]
TimestampedImages = Generator[tuple[float | None, ImageLoader]]


def decode_video(video: VideoContainer, converter: FrameConverter, checker: IntegrityChecker) -> TimestampedImages:
    """Decode the main stream, skipping damaged packets.

    Args:
        video: The open video.
        converter: Converts frames to images of the source's size.
        checker: Receives every packet and frame.

    Yields:
        A frame's timestamp in seconds, or None if it has none, and a function that returns its BGR image.

    Raises:
        IncompleteSourceError: Reading failed after the first frame.
        InputError: Reading failed before the first frame.
    """
    has_timestamps = video.has_timestamps
    # AVI and ASF store only decoding times, so the presentation times that FFmpeg infers are out of order.
    uses_decoding_times = video.has_format("avi", "asf")
    stored_size = None
    try:
        for frame in _decode_packets(video, checker):
            if stored_size != (frame.width, frame.height):
                # The container's pixel aspect ratio overrides the codec's, but applies only to the first frame size.
                pixel_aspect = (video.stream.codec_context if stored_size else video.stream).sample_aspect_ratio
                transform = converter.compute_transform(frame, float(pixel_aspect or 1))
                stored_size = (frame.width, frame.height)
            timestamp = _get_timestamp(frame, uses_decoding_times) if has_timestamps else None
            checker.observe_frame(frame, timestamp)
            yield timestamp, partial(converter.convert_frame, frame, transform)
    except av.FFmpegError as error:
        reason = error.strerror  # The exception contains the URL, so it is not chained.
    else:
        return
    error_class = IncompleteSourceError if checker.frame_count else InputError
    raise error_class(f"{video.label} cannot be read after frame {checker.frame_count}: {reason}")


def _decode_packets(video: VideoContainer, checker: IntegrityChecker) -> Iterator[av.VideoFrame]:
    for packet in video.container.demux():
        checker.observe_packet(packet)
        if packet.stream is None or packet.stream.index != video.stream.index:
            continue
        try:
            frames = video.stream.decode(packet)
            is_damaged = packet.is_corrupt
        except av.InvalidDataError:
            frames = []
            is_damaged = True
        checker.observe_video_packet(packet, is_damaged)
        yield from frames


def _get_timestamp(frame: av.VideoFrame, uses_decoding_times: bool) -> float | None:
    if not uses_decoding_times:
        return frame.time
    return None if frame.dts is None or not frame.time_base else float(frame.dts * frame.time_base)
