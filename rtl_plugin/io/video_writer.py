"""Writing of H.264 in fragmented MP4, which browsers play even if the writing process was killed."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from time import monotonic
from typing import BinaryIO

import av
import cv2
import numpy as np

_TICKS_PER_SECOND = 90_000
_WRITER_TAG = "made by rtl-plugin"
_BT601_COLOR_SPACE = 6  # FFmpeg's value for the matrix that OpenCV uses.
_KEYFRAME_INTERVAL_SECONDS = 4  # A player that seeks decodes from the preceding keyframe.
_SYNC_INTERVAL_SECONDS = 1  # Limits what a power failure loses.
_FRAGMENT_MICROSECONDS = 1_000_000
_DEFAULT_ENCODER_OPTIONS = {"preset": "superfast", "crf": "23"}
_FAST_ENCODER_OPTIONS = {"preset": "ultrafast", "qp": "29"}  # A fixed quantizer avoids the analysis that `crf` needs.


class _Mp4Writer:
    """Encodes images into `file`. See `write_video` for the arguments."""

    def __init__(self, file: BinaryIO, fps: float, fast_encoding: bool, write_index: bool) -> None:
        self._file = file  # Used only for fsync: FFmpeg writes through its own descriptor.
        self._last_tick = -1
        self._last_sync_time = monotonic()
        muxer_options = {
            "movflags": f"{'hybrid_fragmented' if write_index else 'skip_trailer'}+empty_moov+default_base_moof",
            "frag_duration": str(_FRAGMENT_MICROSECONDS),
            "flush_packets": "1",
        }
        self.container = av.open(file.name, "w", "mp4", container_options=muxer_options)
        self.container.metadata["comment"] = _WRITER_TAG
        # With "zerolatency", no frame waits in the encoder for later frames.
        options = {"tune": "zerolatency"} | (_FAST_ENCODER_OPTIONS if fast_encoding else _DEFAULT_ENCODER_OPTIONS)
        self._stream = self.container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        codec = self._stream.codec_context
        codec.pix_fmt = "yuv420p"
        codec.time_base = Fraction(1, _TICKS_PER_SECOND)
        codec.colorspace = _BT601_COLOR_SPACE
        codec.gop_size = math.ceil(_KEYFRAME_INTERVAL_SECONDS * fps)
        codec.thread_count = 2

    def write_frame(self, image: np.ndarray, time: float) -> None:
        height, width = image.shape[:2]
        if height % 2 or width % 2:  # yuv420p requires even dimensions.
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        if self._last_tick < 0:
            self._stream.codec_context.height, self._stream.codec_context.width = image.shape[:2]
        yuv_image = np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420), np.uint8)
        frame = av.VideoFrame.from_numpy_buffer(yuv_image, "yuv420p")
        self._last_tick = max(round(time * _TICKS_PER_SECOND), self._last_tick + 1)
        frame.pts = self._last_tick
        frame.time_base = Fraction(1, _TICKS_PER_SECOND)
        self.container.mux(self._stream.encode(frame))
        if monotonic() - self._last_sync_time >= _SYNC_INTERVAL_SECONDS:
            os.fsync(self._file.fileno())
            self._last_sync_time = monotonic()

    def finish_file(self) -> None:
        if self._last_tick < 0:
            self.write_frame(np.zeros((16, 16, 3), np.uint8), 0)  # An MP4 file needs at least one frame.
        self.container.mux(self._stream.encode(None))
        self.container.close()


@contextmanager
def write_video(
    path: str | Path,
    fps: float,
    fast_encoding: bool = False,
    write_index: bool = True,
) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Write an MP4 file in place. However the process ends, the file plays up to its last second.

    Args:
        path: The output file. An existing file is replaced.
        fps: Nominal frames per second.
        fast_encoding: Encode faster, with less detail.
        write_index: Add a sample index on closing, which some players need for seeking. It is held in memory until
            then, so disable it for a video of unbounded length.

    Yields:
        `write_frame(image, time)`, for an (H, W, 3) BGR uint8 image and its time in seconds. The first image sets the
        frame size.

    Raises:
        OSError: The file cannot be written, for example because the disk is full.
    """
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        writer = _Mp4Writer(file, fps, fast_encoding, write_index)
        try:
            yield writer.write_frame
            writer.finish_file()
        finally:
            with suppress(av.FFmpegError):  # After a failure, an error from closing must not replace the first one.
                writer.container.close()


def has_writer_tag(path: Path) -> bool:
    """Return whether `path` has the comment that `write_video` sets. An edited copy may have it too."""
    try:
        with av.open(path.absolute()) as container:
            return container.metadata.get("comment") == _WRITER_TAG
    except av.FFmpegError:
        return False
