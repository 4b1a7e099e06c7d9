import errno
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest

from rtl_plugin.core.errors import format_os_error
from rtl_plugin.io.video import VideoFile
from rtl_plugin.io.video_writer import has_writer_tag, write_video

BLACK_IMAGE = np.zeros((48, 64, 3), np.uint8)
BLOCKING_WRITER_SCRIPT = """
import sys
import numpy as np
from rtl_plugin.io.video_writer import write_video

fps = int(sys.argv[2])
with write_video(sys.argv[1], fps) as write_frame:
    for index in range(10 * fps):
        write_frame(np.full((48, 64, 3), index, np.uint8), index / fps)
    print(flush=True)
    sys.stdin.read()
"""


def find_keyframe_time(path, seconds):
    """Return the time at which a player starts decoding when it seeks to `seconds`."""
    with av.open(path) as container:
        container.seek(seconds * av.time_base)
        return next(container.decode(video=0)).time


def test_video_is_indexed_h264_with_given_times(tmp_path):
    path = tmp_path / "v.mp4"
    with write_video(path, 25) as write_frame:
        for time, size in ((0, (47, 63)), (0.04, (47, 63)), (0.5, (96, 128)), (3, (47, 63)), (3.04, (47, 63))):
            write_frame(np.full((*size, 3), (30, 90, 200), np.uint8), time)
    with av.open(path) as container:
        stream = container.streams.video[0]
        assert stream.name == "h264"
        assert stream.codec_context.pix_fmt == "yuv420p"
        assert stream.frames == 5  # Read from the index.
    frames = list(VideoFile(path, "v").read_frames())
    assert [frame.time for frame in frames] == pytest.approx([0, 0.04, 0.5, 3, 3.04])
    assert frames[0].load_image() == pytest.approx(np.full((48, 64, 3), (30, 90, 200)), abs=5)


@pytest.mark.parametrize("fps", [2, 25])
def test_killed_writer_loses_at_most_one_second(read_times, tmp_path, fps):
    path = tmp_path / "v.mp4"
    command = [sys.executable, "-c", BLOCKING_WRITER_SCRIPT, path, str(fps)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.kill()
    times = read_times(path)
    assert len(times) >= 9 * fps
    assert times == pytest.approx(np.arange(len(times)) / fps)
    assert has_writer_tag(path)
    assert 0 < find_keyframe_time(path, 7) <= 7


def test_interrupted_writer_loses_no_frame(read_times, tmp_path):
    path = tmp_path / "v.mp4"
    with pytest.raises(KeyboardInterrupt), write_video(path, 25) as write_frame:
        for index in range(150):
            write_frame(BLACK_IMAGE, index / 25)
        raise KeyboardInterrupt
    assert len(read_times(path)) == 150
    assert 0 < find_keyframe_time(path, 5) <= 5


def test_video_without_index_is_seekable(read_times, tmp_path):
    path = tmp_path / "v.mp4"
    with write_video(path, 5, write_index=False) as write_frame:
        for index in range(50):
            write_frame(BLACK_IMAGE, index / 5)
    assert b"mfra" not in path.read_bytes()
    assert len(read_times(path)) == 50
    assert 0 < find_keyframe_time(path, 7) <= 7


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_disk_error_names_cause_remedy_and_path(tmp_path):
    path = tmp_path / "v.mp4"
    path.symlink_to("/dev/full")
    message = r"No space left on device.*v\.mp4"
    with pytest.raises(OSError, match=message) as error_info, write_video(path, 25) as write_frame:
        write_frame(BLACK_IMAGE, 0)
    assert error_info.value.errno == errno.ENOSPC
    assert format_os_error(error_info.value).count("free disk space") == 1
