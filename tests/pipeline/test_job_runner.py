import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import rtl_plugin
from rtl_plugin.io.mot import read_results, write_results

TRACKS_ONLY = ("--no-video", "--no-report")


def test_truncated_video_does_not_replace_complete_result(
    run_rtl, clip, detector_script, output_directory, read_files, read_last_frame_number
):
    arguments = ("track", clip, *detector_script.get_flags(), "--out", output_directory)
    content = clip.read_bytes()
    assert run_rtl(*arguments)[0] == 0
    complete_files = read_files(output_directory)
    clip.write_bytes(content[: len(content) * 3 // 4])
    status, stdout, stderr = run_rtl(*arguments, "--submission")
    assert status == 1
    assert "INCOMPLETE" in stdout
    assert "truncated" in stderr
    assert complete_files.items() <= read_files(output_directory).items()
    assert not (output_directory / "submission.zip").exists()
    assert 1 < read_last_frame_number(output_directory / "clip.incomplete.txt") < 30
    assert (output_directory / "clip.incomplete.mp4").exists()
    assert "truncated" in (output_directory / "report.incomplete.html").read_text()
    clip.write_bytes(content)
    assert run_rtl(*arguments)[0] == 0
    assert not list(output_directory.rglob("*incomplete*"))


def test_interrupt_saves_tracks_and_detections(
    run_rtl, clip, detector_script, output_directory, read_last_frame_number
):
    arguments = (
        "track",
        clip,
        *detector_script.get_flags("interrupt_tenth_call"),
        "--out",
        output_directory,
        *TRACKS_ONLY,
    )
    assert run_rtl(*arguments)[0] == 130
    assert read_last_frame_number(output_directory / "clip.incomplete.txt") == 10
    assert not (output_directory / "clip.txt").exists()
    assert run_rtl(*arguments)[0] == 0
    assert detector_script.call_count == 30


def test_detector_exception_is_reported_with_location(
    run_rtl, clip, detector_script, output_directory, read_last_frame_number
):
    flags = detector_script.get_flags("fail_after_tenth_call")
    status, _, stderr = run_rtl("track", clip, *flags, "--out", output_directory, *TRACKS_ONLY)
    assert status == 1
    assert re.fullmatch(r"rtl: error: clip: ZeroDivisionError.*script\.py, line \d+\)\n", stderr)
    assert read_last_frame_number(output_directory / "clip.incomplete.txt") == 10


@pytest.mark.skipif(os.name != "posix", reason="requires POSIX signals")
def test_rerun_removes_all_files_of_killed_run(
    run_rtl, clip, detector_script, output_directory, read_last_frame_number
):
    arguments = ("track", clip, *detector_script.get_flags("kill_process"), "--out", output_directory)
    assert subprocess.run([sys.executable, "-m", "rtl_plugin", *arguments]).returncode == -9
    assert read_last_frame_number(output_directory / "clip.incomplete.txt") == 9
    assert run_rtl(*arguments)[0] == 0
    assert [path.name for path in output_directory.rglob(".*")] == [".rtl"]
    assert not list(output_directory.rglob("*incomplete*"))


@pytest.mark.parametrize(
    ("labels_text", "expected_cause"),
    [("31,1,5,5,40,90,1,1,1", "frame 31 is past the end"), ("", "are empty"), ("1,1,5,5,40,90,0,1,1", "all ignored")],
)
def test_unusable_labels_affect_only_scores(run_rtl, scene, output_directory, read_files, labels_text, expected_cause):
    pytest.importorskip("trackeval")
    arguments = ("track", scene, "--out", output_directory, "--report", "--video", "--embedder", "none")
    assert run_rtl(*arguments)[0] == 0
    expected_files = {path: content for path, content in read_files(output_directory).items() if path.suffix != ".html"}
    (scene / "gt/gt.txt").write_text(labels_text)
    for _ in range(2):
        status, _, stderr = run_rtl(*arguments)
        assert status == 0
        assert "warning: the report has no scores" in stderr
        assert expected_cause in stderr
    assert expected_files.items() <= read_files(output_directory).items()
    (report_path,) = output_directory.glob("*.html")
    assert report_path.name == "report.html"
    assert "HOTA" not in report_path.read_text()
    assert "in 30 frames" in report_path.read_text()


def test_labels_that_begin_after_duration_are_a_warning(track_constant_box, make_small_video, tmp_path):
    (tmp_path / "labels.txt").write_text("9,1,5,5,20,40,1,1,1")
    summary = track_constant_box(make_small_video("a.mp4"), labels=tmp_path / "labels.txt", duration=0.2)
    assert summary.outcomes[0].warnings == ("the report has no scores: no label is in frames 1 to 5",)


def test_warning_about_no_detections_is_repeated_by_rerun(run_rtl, clip, detector_script, output_directory):
    arguments = ("track", clip, *detector_script.get_flags(), "--out", output_directory, *TRACKS_ONLY)
    for _ in range(2):
        status, _, stderr = run_rtl(*arguments, "--classes", 7)
        assert status == 0
        assert "nothing was detected in clip" in stderr
        assert "--classes all" in stderr
    assert "nothing" not in run_rtl(*arguments)[2]


def test_invalid_boxes_are_counted_for_each_source(run_rtl, scene, output_directory, recwarn):
    with (scene / "det/det.txt").open("a") as file:
        file.write("3,-1,5,5,0,90,1,-1,-1,-1\n4,-1,nan,5,40,90,1,-1,-1,-1\n")
    shutil.copytree(scene, scene.with_name("other"))
    status, _, stderr = run_rtl("track", scene.parent, "--out", output_directory, "--embedder", "none", "--jobs", 1)
    assert status == 0
    assert "2 boxes in scene have no area" in stderr
    assert "2 boxes in other" in stderr
    assert not any("boxes" in str(warning.message) for warning in recwarn)


def test_predictions_stay_dashed_when_corrected_result_is_rendered(
    run_rtl, make_video, detector_script, tmp_path, output_directory, read_csv_rows, read_images
):
    video = make_video(tmp_path / "a.mp4", np.zeros((20, 300, 500, 3), np.uint8))
    flags = (*detector_script.get_flags(), "--detect-fps", 5, "--no-video")
    assert run_rtl("track", video, *flags, "--out", output_directory)[0] == 0
    rows = read_csv_rows(output_directory / "a.csv")
    assert {int(row["frame"]) for row in rows if row["predicted"] == "0"} >= {11, 16}
    assert all(row["predicted"] == "1" for row in rows if int(row["frame"]) % 5 != 1)
    tracks = read_results(output_directory / "a.txt")
    write_results(output_directory / "a.txt", replace(tracks, ids=3 - tracks.ids))
    assert run_rtl("render", video, output_directory / "a.txt", "--out", tmp_path / "rendered")[0] == 0
    images = read_images(tmp_path / "rendered/a.mp4")
    detected_edge, predicted_edge = (image[110:240, 100].max(axis=1) > 110 for image in images[15:17])
    assert detected_edge.all()
    assert 0.3 < predicted_edge.mean() < 0.7


def test_render_into_tracking_directory_replaces_nothing(run_rtl, scene, output_directory):
    pytest.importorskip("trackeval")
    summary = rtl_plugin.track(scene, output_directory, embedder=None, video=True, report=True)
    expected_files = {path: path.read_bytes() for path in output_directory.glob("scene.*") if path.is_file()}
    status, stdout, _ = run_rtl("render", scene, output_directory, "--out", output_directory)
    assert status == 0
    assert stdout.splitlines()[1].split()[1:] == summary.scores.splitlines()[1].split()[1:]
    assert {path: path.read_bytes() for path in expected_files} == expected_files
    assert (output_directory / "scene-out.mp4").exists()


def test_render_of_result_past_last_frame_is_an_error(run_rtl, make_small_video, tmp_path, output_directory):
    (tmp_path / "other.txt").write_text("11,1,5,5,20,40\n")
    status, _, stderr = run_rtl("render", make_small_video("a.mp4"), tmp_path / "other.txt", "--out", output_directory)
    assert status == 1
    assert "frame 11 is past the end" in stderr
    assert not (output_directory / "a.mp4").exists()
