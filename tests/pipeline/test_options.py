import av
import numpy as np
import pytest

from rtl_plugin.io.video import VideoFile


def test_live_run_stores_no_pixels_by_default(track_live_source, output_directory):
    track_live_source(30)
    expected_names = {"doorway.txt", "doorway.csv", "doorway.tracks.csv", "report.html"}
    assert {path.name for path in output_directory.glob("[!.]*")} == expected_names
    assert not any(b"image/jpeg" in path.read_bytes() for path in output_directory.rglob("*") if path.is_file())


@pytest.mark.parametrize("offline", [False, True])
def test_record_stores_recording_video_and_thumbnails(track_live_source, output_directory, offline):
    track_live_source(30, record=True, offline=offline)
    for name in ("doorway.recording.mp4", "doorway.mp4"):
        times = [frame.time for frame in VideoFile(output_directory / name, "").read_frames()]
        assert times == pytest.approx(np.arange(30) / 5)
        with av.open(str(output_directory / name)) as container:
            assert container.duration
            assert not container.streams.video[0].frames  # A frame index would grow in memory.
    assert "image/jpeg" in (output_directory / "report.html").read_text()
