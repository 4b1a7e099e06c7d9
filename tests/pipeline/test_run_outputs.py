import os
import shutil
from zipfile import ZipFile

import pytest


def list_submitted_names(output_directory):
    with ZipFile(output_directory / "submission.zip") as archive:
        return archive.namelist()


def test_submission_is_archived_when_its_tracks_are_replaced(run_rtl, scene, output_directory):
    run_rtl("track", scene, "--out", output_directory, "--submission")
    run_rtl("track", scene, "--out", output_directory)
    expected_content = (output_directory / "submission.zip").read_bytes()
    stderr = run_rtl("track", scene, "--out", output_directory, "--embedder", "none")[2]
    assert "moved the earlier submission.zip" in stderr
    assert not (output_directory / "submission.zip").exists()
    assert (output_directory / "earlier-results/1/submission.zip").read_bytes() == expected_content


@pytest.mark.parametrize(
    ("sequence_names", "expected_names", "has_warning"),
    [
        (["dancetrack0003"], ["tracker/dancetrack0003.txt"], False),
        (["MOT20-01"], ["MOT20-01.txt"], True),
        (["MOT20-02", "MOT20-04"], ["MOT20-02.txt", "MOT20-04.txt"], False),
    ],
)
def test_submission_has_layout_of_its_benchmark(
    run_rtl, scene, output_directory, tmp_path, sequence_names, expected_names, has_warning
):
    for index, name in enumerate(sequence_names):
        excluded_names = ["img1", "gt"] if index else ["img1"]
        shutil.copytree(scene, tmp_path / "benchmark" / name, ignore=shutil.ignore_patterns(*excluded_names))
    stderr = run_rtl("track", tmp_path / "benchmark", "--out", output_directory, "--submission", "--jobs", 1)[2]
    assert list_submitted_names(output_directory) == expected_names
    assert ("train and test" in stderr) == has_warning


def test_report_is_removed_when_all_its_tracks_are_replaced(run_rtl, make_small_video, tmp_path, output_directory):
    def list_reports_after_run(video, *flags):
        arguments = (video, "--detections", detections_path, "--embedder", "none", "--out", output_directory)
        assert run_rtl("track", *arguments, *flags)[0] == 0
        return {path.name for path in output_directory.glob("*.html")}

    detections_path = tmp_path / "detections.txt"
    detections_path.write_text("1,-1,5,5,20,40,0.9")
    list_reports_after_run(make_small_video("b.mp4", 12))
    video = make_small_video("a.mp4")
    for flags in [(), ("--no-report",), ("--no-report", "--duration", 0.2)]:
        assert list_reports_after_run(video, *flags) == {"report.html", "report.b.html"}
    assert list_reports_after_run(video, "--no-report", "--blur") == {"report.b.html"}


def test_source_name_may_be_invalid_utf8(
    run_rtl, make_small_video, detector_script, output_directory, tmp_path, read_last_frame_number
):
    name = os.fsdecode(b"caf\xe9")
    try:
        make_small_video("videos/a.mp4").rename(tmp_path / "videos" / f"{name}.mp4")
    except OSError:
        pytest.skip("this file system accepts only Unicode names")
    make_small_video("videos/b.mp4")
    flags = (*detector_script.get_flags(), "--out", output_directory, "--jobs", 1, "--submission")
    assert run_rtl("track", tmp_path / "videos", *flags)[0] == 0
    assert "2 of them by an earlier run" in run_rtl("track", tmp_path / "videos", *flags)[1]
    assert read_last_frame_number(output_directory / f"{name}.txt") == 10
    assert "./caf%E9.mp4" in (output_directory / "report.html").read_text()
    assert len(list_submitted_names(output_directory)) == 2
