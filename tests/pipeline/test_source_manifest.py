from functools import partial
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pytest

from rtl_plugin import RtlError
from rtl_plugin.io.sources import open_sources


def test_moved_source_keeps_its_name_and_overwritten_source_is_archived(
    make_small_video, track_constant_box, output_directory, tmp_path, read_last_frame_number
):
    track_constant_box(make_small_video("old/door.mp4", 10))
    (tmp_path / "old").rename(tmp_path / "new")
    track_constant_box(tmp_path / "new/door.mp4")
    assert [path.name for path in output_directory.rglob("*.txt")] == ["door.txt"]
    track_constant_box(make_small_video("new/door.mp4", 12))
    assert read_last_frame_number(output_directory / "door.txt") == 12
    assert read_last_frame_number(output_directory / "earlier-results/1/door.txt") == 10


def test_partial_result_never_replaces_complete_result(
    make_small_video, track_constant_box, output_directory, read_files, read_last_frame_number
):
    video = make_small_video("a.mp4")
    assert "the start only" in str(track_constant_box(video, duration=0.2))
    assert read_last_frame_number(output_directory / "a.txt") == 5
    track_constant_box(video)
    complete_files = read_files(output_directory)
    track_constant_box(video, duration=0.2)
    assert complete_files.items() <= read_files(output_directory).items()
    assert read_last_frame_number(output_directory / "a.part.txt") == 5
    assert "Only the first 5 frames" in (output_directory / "report.part.html").read_text()
    with pytest.raises(RtlError, match="complete sequences"):
        track_constant_box(video, duration=0.2, submission=True)
    track_constant_box(video, duration=60)
    assert read_last_frame_number(output_directory / "a.txt") == 10
    assert not list(output_directory.rglob("*part*"))


def test_new_tracks_remove_video_of_old_tracks(make_small_video, track_constant_box, output_directory):
    video = make_small_video("a.mp4")
    track_constant_box(video)
    track_constant_box(video, offline=True, video=False)
    assert not (output_directory / "a.mp4").exists()
    assert "Watch" not in (output_directory / "report.html").read_text()


def test_outputs_are_not_discovered_as_sources(make_small_video, track_constant_box, output_directory, tmp_path):
    user_video = make_small_video("out/user.mp4")
    track_constant_box(make_small_video("other.mp4", 10))
    tracked_video = make_small_video("other.mp4", 12)
    track_constant_box(tracked_video)
    assert (output_directory / "earlier-results/1/other.mp4").exists()
    assert (output_directory / "other.thumbnails/1.jpg").exists()
    assert [source.path for source in open_sources([tmp_path])] == [tracked_video, user_video]
    assert [source.path for source in open_sources([output_directory])] == [user_video]


def test_result_is_archived_only_if_url_serves_another_video(
    make_video, start_http_server, track_constant_box, output_directory, tmp_path
):
    server = start_http_server(partial(SimpleHTTPRequestHandler, directory=tmp_path))
    archived_counts = []
    for brightness in (50, 50, 200):
        images = np.full((10, 48, 64, 3), brightness, np.uint8)
        make_video(tmp_path / "latest.mp4", images, options={"movflags": "faststart"})
        track_constant_box(f"{server.url}/latest.mp4")
        archived_counts.append(len(list(output_directory.glob("earlier-results/*/latest.txt"))))
    assert archived_counts == [0, 0, 1]
