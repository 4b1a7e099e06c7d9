"""Webcams and network streams. Only the newest frame is buffered, so a slow consumer drops frames and does not lag."""

import logging
import sys
import threading
import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import closing
from functools import partial

import cv2
import numpy as np

from ..core.errors import InputError
from .container import open_container
from .decoder import ImageLoader, TimestampedImages, decode_video
from .display import FrameConverter
from .frames import Frame, FrameGenerator, IncompleteSourceError, Source
from .integrity import IntegrityChecker
from .sequences import DEFAULT_FPS
from .timestamps import TimestampNormalizer

logger = logging.getLogger(__name__)

_PERMISSION_TIMEOUT_SECONDS = 30.0  # For the user to answer the camera permission dialog of macOS.
_MIN_RECONNECT_DELAY_SECONDS = 0.1
_MAX_RECONNECT_DELAY_SECONDS = 1.0


class LiveSource(Source):
    """A source that sends frames in real time. Frame numbers are consecutive; dropped frames show in the times.

    Args:
        label: Name of the source for messages, without credentials.

    Attributes:
        reconnect_timeout: Seconds without a frame after which reconnecting stops.
        needs_pacing: Whether frames arrive faster than real time, as from HLS, and must be delayed to their times.
        has_ended: Whether the source proved to be a recording, and was read to its end.
    """

    is_live = True
    reconnect_timeout = 60.0

    def __init__(self, label: str) -> None:
        self.label = label
        self.name = f"{label}-{time.strftime('%Y%m%d-%H%M%S')}"  # A later run must not replace the outputs of this one.
        self.needs_pacing = False
        self.has_ended = False

    @property
    def fps(self) -> float:
        return DEFAULT_FPS  # Only a hint: every frame has its own time.

    def prepare_connection(self, should_stop: Callable[[], bool]) -> None:
        """Do any setup that must run on the consumer's thread. `read_connection` runs on a background thread."""

    @abstractmethod
    def read_connection(self) -> TimestampedImages:
        """Connect, and yield each frame's timestamp (seconds, or None) and image loader until the connection ends.

        Raises:
            InputError: The connection failed.
        """

    def read_frames(self, should_stop: Callable[[], bool] | None = None) -> FrameGenerator:
        should_stop = should_stop or (lambda: False)
        self.prepare_connection(should_stop)
        self.has_ended = False
        receiver = _FrameReceiver(self)
        receiver.start()
        try:
            frame_number = 0
            while not should_stop():
                was_running = receiver.is_alive()  # Read first, so that the thread's last frame is not missed.
                if newest_frame := receiver.take_frame(timeout=0.1):
                    frame_number += 1
                    yield Frame(frame_number, *newest_frame)
                elif not was_running:
                    return
        finally:
            receiver.stop_event.set()
            receiver.join(1)


class Webcam(LiveSource):
    """A local camera, read through OpenCV.

    Args:
        index: The camera's device index, from 0.
    """

    def __init__(self, index: int) -> None:
        super().__init__(f"camera{index}")
        self.index = index
        self._prepared_capture: cv2.VideoCapture | None = None

    def prepare_connection(self, should_stop: Callable[[], bool]) -> None:
        """Open the camera. macOS requests permission only from the main thread, and fails until it is granted."""
        capture = cv2.VideoCapture(self.index)
        if sys.platform == "darwin" and not capture.isOpened():
            logger.info("waiting for permission to use camera %d", self.index)
            deadline = time.monotonic() + _PERMISSION_TIMEOUT_SECONDS
            while not capture.isOpened() and not should_stop() and time.monotonic() < deadline:
                time.sleep(0.5)
                capture = cv2.VideoCapture(self.index)
        self._prepared_capture = capture

    def read_connection(self) -> TimestampedImages:
        capture = self._prepared_capture or cv2.VideoCapture(self.index)
        self._prepared_capture = None
        try:
            if not capture.isOpened():
                raise InputError(
                    f"camera {self.index} cannot be opened: check that it is connected, not in use, and permitted"
                )
            while (image := capture.read()[1]) is not None:
                yield None, partial(np.asarray, image)
        finally:
            capture.release()


class NetworkStream(LiveSource):
    """A live URL, read through FFmpeg.

    Args:
        url: The URL, which may contain credentials.
        label: Name of the source for messages, without credentials.
    """

    def __init__(self, url: str, label: str) -> None:
        super().__init__(label)
        self._url = url
        self._converter: FrameConverter | None = None  # Created on first use, because it cannot be pickled.

    def read_connection(self) -> TimestampedImages:
        # One converter serves all connections, because a camera may reconnect at another resolution.
        self._converter = self._converter or FrameConverter()
        with open_container(self._url, self.label) as video:
            is_playlist = video.has_format("hls", "dash")
            is_static_file = (video.container.size or 0) > 0 and video.has_timestamps and not is_playlist
            is_finite = video.is_recorded or is_static_file
            self.needs_pacing = is_finite or is_playlist
            checker = IntegrityChecker(video, 1 / self.fps)
            yield from decode_video(video, self._converter, checker)
            self.has_ended = is_finite and checker.compute_missing_seconds() < 1


class _FrameReceiver(threading.Thread):
    """Reads a live source as fast as it sends, and reconnects when the connection is lost."""

    def __init__(self, source: LiveSource) -> None:
        super().__init__(daemon=True)
        self.stop_event = threading.Event()
        self._source = source
        self._condition = threading.Condition()
        self._newest_frame: tuple[float, ImageLoader] | None = None
        self._error: Exception | None = None
        self._frame_time = 0.0  # Source time of the last frame.
        self._arrival_time: float | None = None  # `time.monotonic()` at the last frame.

    def take_frame(self, timeout: float) -> tuple[float, ImageLoader] | None:
        """Remove and return the newest frame's time and loader, or None after `timeout` seconds without one."""
        with self._condition:
            self._condition.wait_for(lambda: self._newest_frame or self._error, timeout)
            newest_frame = self._newest_frame
            self._newest_frame = None
        if newest_frame is None and self._error:
            raise self._error
        return newest_frame

    def run(self) -> None:
        try:
            self._receive_with_reconnection()
        except Exception as error:
            self._error = error

    def _receive_with_reconnection(self) -> None:
        source = self._source
        delay = 0.0
        while not self.stop_event.wait(delay):
            previous_arrival_time = self._arrival_time
            connection_error = InputError(f"{source.label} sends no frames")
            try:
                self._receive_connection()
            except InputError as error:
                connection_error = error
            if self._arrival_time is None:  # No connection has ever worked, so the address is probably wrong.
                raise connection_error
            if source.has_ended or self.stop_event.is_set():
                return
            if self._arrival_time != previous_arrival_time:
                logger.warning("the connection to %s was lost; reconnecting", source.label)
                delay = _MIN_RECONNECT_DELAY_SECONDS
            elif time.monotonic() - self._arrival_time > source.reconnect_timeout:
                raise IncompleteSourceError(
                    f"reconnecting timed out after {source.reconnect_timeout:g} s: {connection_error}"
                )
            else:
                delay = min(2 * delay, _MAX_RECONNECT_DELAY_SECONDS)

    def _receive_connection(self) -> None:
        source = self._source
        normalizer = TimestampNormalizer(1 / source.fps, allow_discontinuities=True)
        first_arrival_time = None
        first_frame_time = 0.0
        with closing(source.read_connection()) as connection:
            for timestamp, load_image in connection:
                now = time.monotonic()
                wait_seconds = 0.0 if self._arrival_time is None else now - self._arrival_time
                if first_arrival_time is None:
                    first_arrival_time = now
                    first_frame_time = self._frame_time + wait_seconds  # Includes the time spent disconnected.
                elapsed_seconds = normalizer.convert_timestamp(now if timestamp is None else timestamp, wait_seconds)
                if source.needs_pacing:
                    self.stop_event.wait(elapsed_seconds - (now - first_arrival_time))
                self._frame_time = first_frame_time + elapsed_seconds
                self._arrival_time = time.monotonic() if source.needs_pacing else now
                with self._condition:
                    self._newest_frame = (self._frame_time, load_image)
                    self._condition.notify()
                if self.stop_event.is_set():
                    return
