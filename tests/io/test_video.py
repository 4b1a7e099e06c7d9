import cv2
import numpy as np
import pytest

from rtl_plugin.io.video import VideoFile


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_variable_rate_follows_timestamps(make_video, make_noise_images, read_times, tmp_path, suffix):
    times = [0, 0.03, 0.07, 0.57, 0.6, 2.0]
    path = make_video(tmp_path / f"v.{suffix}", make_noise_images(6), [time + 5 for time in times])
    assert read_times(path) == pytest.approx(times, abs=1e-3)
    assert read_times(path, fps=10) == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.5])


def test_implausible_stated_rate_is_replaced_by_measured_rate(make_video, make_noise_images, read_times, tmp_path):
    times = [index / 10 for index in range(12)]
    path = make_video(tmp_path / "v.mkv", make_noise_images(12), times, rate=2000)
    source = VideoFile(path, "v")
    assert source.fps == pytest.approx(10)
    assert "timestamps" in source.fps_note
    assert read_times(path) == pytest.approx(times)


@pytest.mark.parametrize(("name", "codec"), [("v.h264", "libx264"), ("v.hevc", "libx265"), ("v.m2v", "mpeg2video")])
def test_raw_stream_uses_codec_rate(make_video, make_noise_images, read_times, tmp_path, name, codec):
    path = make_video(tmp_path / name, make_noise_images(5), rate=10, codec=codec)
    source = VideoFile(path, "v")
    assert source.fps == 10
    assert source.fps_note is None
    assert read_times(path) == pytest.approx(np.arange(5) / 10)


@pytest.mark.parametrize("name", ["v.mjpeg", "v.dat"])
def test_raw_stream_without_rate_reports_assumed_rate(make_noise_images, read_times, tmp_path, name):
    path = tmp_path / name
    path.write_bytes(b"".join(cv2.imencode(".jpg", image)[1].tobytes() for image in make_noise_images(5)))
    source = VideoFile(path, "v")
    assert "assumed" in source.fps_note
    assert read_times(path) == pytest.approx(np.arange(5) / source.fps)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("pause_seconds", [2, 600])
def test_pause_is_preserved_and_does_not_change_rate(
    make_video, make_noise_images, read_times, tmp_path, suffix, pause_seconds
):
    times = [index / 25 + pause_seconds * (index > 20) for index in range(40)]
    path = make_video(tmp_path / f"v.{suffix}", make_noise_images(40), times)
    assert VideoFile(path, "v").fps == pytest.approx(25)
    assert read_times(path) == pytest.approx(times)


def test_time_continues_across_discontinuity(concatenated_video, read_times):
    source = VideoFile(concatenated_video, "v")
    assert source.fps == pytest.approx(25, 1e-3)
    assert source.expected_frame_count <= 25
    assert read_times(concatenated_video) == pytest.approx(np.arange(24) / 25, abs=2e-3)
