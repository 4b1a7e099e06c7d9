"""The `Source` and `Frame` interfaces, and generators that control when frames are decoded."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from ..core.errors import InputError


class IncompleteSourceError(InputError):
    """A source is truncated, damaged or disconnected. The frames that it yielded before this error are usable."""


class Frame:
    """One frame of a source, with a lazily loaded image.

    Args:
        number: Frame number, from 1.
        time: Seconds since the first frame.
        load: Returns the image, or None if there is none. It is called at most once.
    """

    def __init__(self, number: int, time: float, load: Callable[[], np.ndarray | None]) -> None:
        self.number = number
        self.time = time
        self._load: Callable[[], np.ndarray | None] | None = load
        self._image: np.ndarray | None = None

    @property
    def is_decoded(self) -> bool:
        """Whether `load_image` has been called, so that calling it again costs nothing."""
        return self._load is None

    def load_image(self) -> np.ndarray | None:
        """Return the (H, W, 3) BGR uint8 image in display orientation, or None if it is missing or damaged."""
        if self._load is not None:
            self._image = self._load()
            self._load = None
        return self._image


FrameGenerator = Generator[Frame]


class Source(ABC):
    """A video, an image directory or a camera. It holds no open file, so it can be pickled for a worker process.

    Attributes:
        name: Stem of the output files. It contains no credentials.
        path: The local file or directory, or None for a URL or webcam.
        detections_path: The `det/det.txt` of a MOT sequence, if it has one.
        labels_path: The `gt/gt.txt` of a MOT sequence, if it has one.
        is_live: Whether frames arrive in real time and cannot be read again.
    """

    name: str
    path: Path | None = None
    detections_path: Path | None = None
    labels_path: Path | None = None
    is_live = False

    @property
    @abstractmethod
    def fps(self) -> float:
        """Nominal frames per second. Raises `InputError` if the source cannot be opened."""

    @property
    def fps_note(self) -> str | None:
        """How `fps` was obtained, for the log. None if the source states a plausible rate or the user set one."""
        return None

    @property
    def expected_frame_count(self) -> int:
        """Estimated number of frames, or 0 if unknown. Raises `InputError` if the source cannot be opened."""
        return 0

    @property
    def exact_frame_count(self) -> int | None:
        """Number of frames, or None if it is not known before decoding."""
        return None

    @property
    def remote_content_digest(self) -> str | None:
        """Distinguishes the videos that one URL serves over time. None for a local or live source."""
        return None

    def compute_digest(self) -> str | None:
        """Return a cache key that changes with the footage, or None if changes cannot be detected."""
        return None

    @abstractmethod
    def read_frames(self, should_stop: Callable[[], bool] | None = None) -> FrameGenerator:
        """Yield the frames in order.

        Args:
            should_stop: Polled by a live source while it waits for a frame. The generator ends when it returns True.

        Raises:
            IncompleteSourceError: Frames were lost. It is raised after the last frame that can be decoded.
            InputError: The source cannot be opened, or has no frame.
        """


def prefetch_frames(frames: FrameGenerator, queue_size: int = 3) -> FrameGenerator:
    """Yield `frames`, while a background thread loads the images of the next `queue_size` frames."""

    def fetch_frame() -> Frame | None:
        frame = next(frames, None)
        if frame is not None:
            frame.load_image()
        return frame

    with closing(frames), ThreadPoolExecutor(1) as executor:
        futures = deque(executor.submit(fetch_frame) for _ in range(queue_size))
        while (frame := futures.popleft().result()) is not None:
            futures.append(executor.submit(fetch_frame))
            yield frame


def defer_decoding(frames: FrameGenerator, times: Iterable[float]) -> FrameGenerator:
    """Yield a frame for each of `times`, and advance `frames` only when an image is requested.

    Args:
        frames: The frames of a source. Images must be requested in frame order.
        times: The time of every frame in seconds, from an earlier pass.
    """

    def load_image(number: int) -> np.ndarray | None:
        return next((frame.load_image() for frame in frames if frame.number == number), None)

    with closing(frames):
        for number, time in enumerate(times, 1):
            yield Frame(number, float(time), partial(load_image, number))
