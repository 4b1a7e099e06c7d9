import numpy as np
import pytest


@pytest.mark.parametrize("suffix", ["avi", "asf", "mp4"])
def test_b_frames_are_evenly_timed(make_video, read_times, tmp_path, suffix):
    images = np.zeros((20, 48, 64, 3), np.uint8)
    path = make_video(tmp_path / f"v.{suffix}", images, codec_options={"x264-params": "bframes=3:b-adapt=0"})
    assert read_times(path) == pytest.approx(np.arange(20) / 25, abs=2e-3)
