import errno
import gc
import tracemalloc
from pathlib import Path

import pytest

from rtl_plugin.detectors import saved
from rtl_plugin.io import sequences, video
from rtl_plugin.io.mot import read_results
from rtl_plugin.io.sources import open_sources
from rtl_plugin.pipeline import Options, frame_loop, track_source
from rtl_plugin.report import section

TRACKS_ONLY = ("--no-video", "--no-report")


@pytest.mark.parametrize(("flags", "expected_call_count"), [((), 6), (("--offline",), 7)])
def test_detect_fps_detects_on_few_frames_and_writes_all(
    run_rtl, clip, detector_script, output_directory, flags, expected_call_count
):
    status, _, _ = run_rtl(
        "track", clip, *detector_script.get_flags(), "--detect-fps", 5, "--out", output_directory, *TRACKS_ONLY, *flags
    )
    assert status == 0
    assert detector_script.call_count == expected_call_count
    assert set(read_results(output_directory / "clip.txt").frames) >= set(range(6, 31))


@pytest.mark.parametrize("source_fixture", ["scene", "clip"])
def test_second_run_with_cache_decodes_nothing(run_rtl, request, scene, output_directory, monkeypatch, source_fixture):
    source = request.getfixturevalue(source_fixture)
    arguments = (
        "track",
        source,
        "--detections",
        scene / "det/det.txt",
        "--cache",
        output_directory / "cache",
        *TRACKS_ONLY,
    )
    assert run_rtl(*arguments, "--out", output_directory / "a")[0] == 0
    monkeypatch.setattr(sequences, "read_image", None)
    monkeypatch.setattr(video, "decode_video", None)
    assert run_rtl(*arguments, "--out", output_directory / "b")[0] == 0
    name = f"{source_fixture}.txt"
    assert (output_directory / "b" / name).read_bytes() == (output_directory / "a" / name).read_bytes()


def test_unwritable_cache_is_a_warning(
    run_rtl, clip, detector_script, output_directory, tmp_path, monkeypatch, read_last_frame_number
):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(saved, "save_archive", raise_disk_full)
    monkeypatch.setattr(frame_loop, "save_archive", raise_disk_full)
    status, _, stderr = run_rtl(
        "track",
        clip,
        *detector_script.get_flags(),
        "--out",
        output_directory,
        "--cache",
        tmp_path / "cache",
        "--no-video",
    )
    assert status == 0
    assert "No space left" in stderr
    assert read_last_frame_number(output_directory / "clip.txt") == 30


@pytest.mark.parametrize("detections", ["", "5,-1,10,10,40,90,1\n"])
def test_frames_without_detections_have_no_rows(run_rtl, scene, output_directory, detections):
    (scene / "det/det.txt").write_text(detections)
    assert run_rtl("track", scene, "--out", output_directory, "--offline", "--video", "--report")[0] == 0
    assert len(read_results(output_directory / "scene.txt")) < 30


def test_corrupt_image_is_named_and_tracking_continues(run_rtl, scene, output_directory):
    (scene / "img1/000007.jpg").write_bytes(b"\xff\xd8")
    status, _, stderr = run_rtl("track", scene, "--out", output_directory, "--video")
    assert status == 0
    assert "000007.jpg" in stderr
    assert set(read_results(output_directory / "scene.txt").frames) >= set(range(5, 31))


@pytest.mark.parametrize("source_fixture", ["scene", "clip"])
def test_detections_past_last_frame_are_an_error(run_rtl, request, scene, output_directory, source_fixture):
    path = scene / "det/det.txt"
    path.write_text("31,-1,5,5,40,90,1")
    status, _, stderr = run_rtl(
        "track", request.getfixturevalue(source_fixture), "--detections", path, "--out", output_directory
    )
    assert status == 1
    assert "frame 31 is past the end" in stderr
    assert not (output_directory / f"{source_fixture}.txt").exists()


def test_track_source_raises_only_at_first_frame(make_small_video):
    (source,) = open_sources([make_small_video("a.mp4")])
    detections = [[[5, 5, 25, 45, 0.9]]] * 6
    options = Options(detector=lambda frame: detections.pop(), embedder=None)
    result = track_source(source, options)
    assert result.problem.startswith("IndexError: pop from empty list")
    assert result.tracks.frames.max() == len(result.times) == 6
    with pytest.raises(IndexError):
        track_source(source, options)


def test_rows_are_written_before_next_frame_is_read(track_live_source, output_directory, read_last_frame_number):
    last_mot_frames = {}
    last_csv_frames = {}

    def read_draft(frame_number):
        if frame_number in (10, 30):
            last_mot_frames[frame_number] = read_last_frame_number(output_directory / "doorway.incomplete.txt")
            last_row = (output_directory / "doorway.incomplete.csv").read_text().splitlines()[-1]
            last_csv_frames[frame_number] = last_row.split(",")[:2]

    track_live_source(30, read_draft)
    assert last_mot_frames == {10: 9, 30: 29}
    assert last_csv_frames == {10: ["doorway", "9"], 30: ["doorway", "29"]}


def test_memory_of_online_run_is_bounded(track_live_source, monkeypatch):
    monkeypatch.setattr(section, "MAX_TRACKS", 4)
    monkeypatch.setattr(section, "MAX_CHART_STEPS", 10)
    snapshots = {}

    def take_snapshot(frame_number):
        if frame_number == 200:
            tracemalloc.start()
        if frame_number in (400, 800):
            gc.collect()
            own_allocations = tracemalloc.Filter(False, tracemalloc.__file__)
            snapshots[frame_number] = tracemalloc.take_snapshot().filter_traces([own_allocations])

    try:
        summary = track_live_source(800, take_snapshot, video=True, embeddings=True, embedder=lambda _, boxes: boxes)
    finally:
        tracemalloc.stop()
    assert summary.outcomes[0].track_count == 40
    differences = snapshots[800].compare_to(snapshots[400], "filename")
    growth = {Path(difference.traceback[0].filename): difference.size_diff for difference in differences}
    assert sum(growth.values()) < 400 * 150  # Less than one array per frame. The tracker's windows are still filling.
    assert sum(size for path, size in growth.items() if path.parent.name in ("pipeline", "report")) < 400 * 6
