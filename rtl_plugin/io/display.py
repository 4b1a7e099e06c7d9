"""Conversion of decoded frames to BGR images in display orientation, with square pixels."""

from dataclasses import dataclass, replace

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from ..core.errors import InputError

_MAX_PIXEL_ASPECT = 4  # A larger sample aspect ratio is treated as an incorrect tag.
# Values of FFmpeg's AVColorSpace that its scaler cannot convert.
_UNSUPPORTED_COLOR_SPACES = {8: "YCgCo", 10: "BT.2020 constant luminance", 14: "ICtCp", 16: "YCgCo-Re", 17: "YCgCo-Ro"}


@dataclass(frozen=True)
class DisplayTransform:
    """The steps from a stored frame to a displayed one: scale to `width` x `height` pixels, transpose, then flip."""

    width: int
    height: int
    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def from_frame(cls, frame: av.VideoFrame, pixel_aspect: float) -> DisplayTransform:
        """Read the rotation and mirroring from the display matrix of `frame`, and scale its width by `pixel_aspect`."""
        is_anamorphic = 1 / _MAX_PIXEL_ASPECT <= pixel_aspect <= _MAX_PIXEL_ASPECT and abs(pixel_aspect - 1) > 0.01
        width = max(round(frame.width * pixel_aspect), 1) if is_anamorphic else frame.width
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls(width, frame.height)
        (x_to_x, x_to_y), (y_to_x, y_to_y) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].tolist()
        if abs(x_to_y) > abs(x_to_x):
            return cls(width, frame.height, transpose=True, flip_x=y_to_x < 0, flip_y=x_to_y < 0)
        return cls(width, frame.height, flip_x=x_to_x < 0, flip_y=y_to_y < 0)

    @property
    def display_size(self) -> tuple[int, int]:
        """Width and height after the transform."""
        return (self.height, self.width) if self.transpose else (self.width, self.height)


class FrameConverter:
    """Converts the frames of one source to images of one size, that of its first frame.

    Frames of other sizes are letterboxed, so scene coordinates stay fixed when a camera changes its resolution.
    """

    def __init__(self) -> None:
        self._output_size: tuple[int, int] | None = None  # Width and height.
        self._reformatter = VideoReformatter()

    def compute_transform(self, frame: av.VideoFrame, pixel_aspect: float) -> DisplayTransform:
        """Return the transform for `frame`, which also holds for later frames of the same stored size.

        Args:
            frame: A decoded frame.
            pixel_aspect: Width of a stored pixel divided by its height.
        """
        transform = DisplayTransform.from_frame(frame, pixel_aspect)
        self._output_size = self._output_size or transform.display_size
        scale = min(limit / side for limit, side in zip(self._output_size, transform.display_size, strict=True))
        width, height = (max(round(side * scale), 1) for side in (transform.width, transform.height))
        return replace(transform, width=width, height=height)

    def convert_frame(self, frame: av.VideoFrame, transform: DisplayTransform) -> np.ndarray:
        """Apply `transform` to `frame`, and return an (H, W, 3) BGR uint8 image of the output size.

        Raises:
            InputError: FFmpeg cannot convert the color space of `frame`.
        """
        try:
            bgr_frame = self._reformatter.reformat(frame, transform.width, transform.height, "bgr24", threads=1)
        except av.FFmpegError as error:
            color_space = _UNSUPPORTED_COLOR_SPACES.get(frame.colorspace, f"number {frame.colorspace}")
            raise InputError(
                f"FFmpeg cannot convert the video's color space, {color_space} ({frame.format.name}), to BGR: "
                "re-encode the video as BT.709"
            ) from error
        image: np.ndarray = bgr_frame.to_ndarray()
        if transform.transpose:
            image = image.transpose(1, 0, 2)
        image = np.ascontiguousarray(image[:: -1 if transform.flip_y else 1, :: -1 if transform.flip_x else 1])
        if self._output_size is None or self._output_size == transform.display_size:
            return image
        padding_x, padding_y = np.subtract(self._output_size, transform.display_size).tolist()
        top = padding_y // 2
        left = padding_x // 2
        return cv2.copyMakeBorder(image, top, padding_y - top, left, padding_x - left, cv2.BORDER_CONSTANT)
