from fractions import Fraction

import av
import numpy as np
import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.io.video import VideoFile


def draw_marker(height=48, width=64):
    """Return a black image with a red top left quarter."""
    image = np.zeros((height, width, 3), np.uint8)
    image[: height // 2, : width // 2, 2] = 255
    return image


def read_images(path):
    """Load the images after decoding has ended, as a consumer with a queue does."""
    return [frame.load_image() for frame in list(VideoFile(path, "video").read_frames())]


def assert_similar(image, expected):
    assert image.shape == expected.shape
    assert image.dtype == np.uint8
    assert np.abs(image.astype(int) - expected).mean() < 6


def encode_frame(path, pixels, pixel_format="bgr24", rotation=None, **codec_attributes):
    frame = av.VideoFrame.from_ndarray(pixels, pixel_format)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "5"})
        for name, value in {"width": frame.width, "height": frame.height, **codec_attributes}.items():
            setattr(stream.codec_context, name, value)
        if rotation:
            stream.set_display_rotation(**rotation)
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_display_matrix_is_applied(tmp_path, degrees, is_mirrored):
    stored = np.ascontiguousarray(np.rot90(draw_marker()[:, ::-1] if is_mirrored else draw_marker(), -degrees // 90))
    path = encode_frame(tmp_path / "v.mp4", stored, rotation={"degrees": degrees, "hflip": is_mirrored})
    assert_similar(read_images(path)[0], draw_marker())


@pytest.mark.parametrize("suffix", ["mp4", "h264"])
@pytest.mark.parametrize("aspect", [Fraction(2), Fraction(1, 2)])
def test_pixels_are_made_square(tmp_path, suffix, aspect):
    path = encode_frame(tmp_path / f"v.{suffix}", draw_marker(48, int(64 / aspect)), sample_aspect_ratio=aspect)
    assert_similar(read_images(path)[0], draw_marker())


def test_bt709_color_space_is_applied(tmp_path):
    red_planes = np.repeat(np.uint8([63, 102, 240]), [48 * 64, 12 * 64, 12 * 64]).reshape(72, 64)  # Y, Cb and Cr.
    path = encode_frame(tmp_path / "v.mp4", red_planes, "yuv420p", colorspace=1)
    assert read_images(path)[0][9, 9] == pytest.approx([0, 0, 255], abs=4)


def test_ycgco_error_names_color_space_and_remedy(tmp_path):
    path = encode_frame(tmp_path / "v.mp4", np.full((72, 64), 128, np.uint8), "yuv420p", colorspace=8)
    with pytest.raises(InputError, match=r"color space, YCgCo.*re-encode"):
        read_images(path)


def test_later_resolutions_are_letterboxed_to_first(make_video, tmp_path):
    sizes = [(48, 64), (96, 128), (96, 64), (48, 64)]
    parts = [make_video(tmp_path / "part.h264", [draw_marker(*size)] * 3).read_bytes() for size in sizes]
    (tmp_path / "v.h264").write_bytes(b"".join(parts))
    pillarboxed = np.pad(draw_marker(48, 32), [(0, 0), (16, 16), (0, 0)])
    expected_images = [draw_marker(), draw_marker(), pillarboxed, draw_marker()]
    for image, expected in zip(read_images(tmp_path / "v.h264")[::3], expected_images, strict=True):
        assert_similar(image, expected)


@pytest.mark.parametrize(("pixel_format", "size"), [("yuv420p10le", (48, 64)), ("yuv444p", (47, 63))])
def test_ten_bit_and_odd_sized_frames_are_converted(make_video, tmp_path, pixel_format, size):
    path = make_video(tmp_path / "12.30 é 街.mkv", [draw_marker(*size)] * 3, codec="ffv1", pixel_format=pixel_format)
    assert_similar(read_images(path)[0], draw_marker(*size))


def test_images_do_not_share_a_buffer(make_video, tmp_path):
    path = make_video(tmp_path / "v.mp4", [np.full((48, 64, 3), level, np.uint8) for level in (20, 120, 220)])
    assert [image.mean() for image in read_images(path)] == pytest.approx([20, 120, 220], abs=4)
