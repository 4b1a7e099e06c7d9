import numpy as np
import pytest

from rtl_plugin import RtlError
from rtl_plugin.pipeline import model_provider


@pytest.fixture
def result_path(tmp_path):
    """Another tracker's result, in which the region `tracked` has id 77 from frame 8."""
    path = tmp_path / "other.txt"
    path.write_text("".join(f"{number} 77 21 41 40 100\n" for number in range(8, 21)))
    return path


@pytest.fixture
def default_detector_images(monkeypatch):
    """Replaces the default detector with one that detects the region `background`, and lists its inputs."""
    images = []
    load_detector = model_provider.load_detector

    def detect_background(image):
        images.append(image)
        return [[250, 40, 290, 140, 0.2]]

    monkeypatch.setattr(model_provider, "load_detector", lambda spec, *args: load_detector(spec or detect_background))
    return images


def test_render_blurs_result_and_detections_file(
    run_rtl, checkerboard, result_path, output_directory, read_images, read_csv_rows
):
    arguments = (checkerboard.path, result_path, "--detections", checkerboard.detections_path)
    assert run_rtl("render", *arguments, "--out", output_directory, "--blur")[0] == 0
    images = read_images(output_directory / "board.mp4")
    assert len(images) == 20
    assert [np.ptp(images[index][60:120, 20], axis=1).mean() > 30 for index in (6, 7)] == [False, True]
    assert 5 not in checkerboard.find_sharp_frames(output_directory / "board.mp4", "low_score")
    assert "Tracks from other.txt" in (output_directory / "report.html").read_text()
    rows = read_csv_rows(output_directory / "board.tracks.csv")
    assert [(row["id"], row["first_frame"]) for row in rows] == [("77", "8")]


def test_render_blurs_before_track_starts(run_rtl, checkerboard, result_path, detector_script, output_directory):
    detector_flags = detector_script.get_flags("detect_nothing")[:2]
    assert (
        run_rtl("render", checkerboard.path, result_path, *detector_flags, "--out", output_directory, "--blur")[0] == 0
    )
    assert checkerboard.find_sharp_frames(output_directory / "board.mp4", "tracked") == []


@pytest.mark.parametrize(("detect_fps", "expected_call_count"), [(0, 0), (5, 16)])
def test_render_blurs_saved_detections_and_detects_on_remaining_frames(
    run_rtl,
    checkerboard,
    detector_script,
    default_detector_images,
    tmp_path,
    output_directory,
    detect_fps,
    expected_call_count,
):
    flags = (*detector_script.get_flags("detect_with_low_score"), "--detect-fps", detect_fps, "--min-score", 0.5)
    assert run_rtl("track", checkerboard.path, *flags, "--no-video", "--out", tmp_path / "tracked")[0] == 0
    moved_directory = (tmp_path / "tracked").rename(tmp_path / "moved")
    assert (
        run_rtl("render", checkerboard.path, moved_directory / "board.txt", "--out", output_directory, "--blur")[0] == 0
    )
    assert checkerboard.find_sharp_frames(output_directory / "board.mp4", "low_score") == []
    assert len(default_detector_images) == expected_call_count


def test_render_blurs_detections_file_of_tracking_run(run_rtl, checkerboard, tmp_path, output_directory):
    assert run_rtl("track", checkerboard.path, *checkerboard.flags, "--no-video", "--out", tmp_path / "tracked")[0] == 0
    assert run_rtl("render", checkerboard.path, tmp_path / "tracked", "--out", output_directory, "--blur")[0] == 0
    assert checkerboard.find_sharp_frames(output_directory / "board.mp4", "low_score") == [18, 19, 20]


def test_render_without_detections_runs_default_detector(
    run_rtl, checkerboard, result_path, default_detector_images, output_directory
):
    assert run_rtl("render", checkerboard.path, result_path, "--out", output_directory, "--blur")[0] == 0
    assert checkerboard.find_sharp_frames(output_directory / "board.mp4", "background") == []


def test_render_without_any_detector_writes_no_video(run_rtl, checkerboard, result_path, output_directory, monkeypatch):
    def fail_download(*_):
        raise RtlError("the download failed")

    monkeypatch.setattr(model_provider, "load_detector", fail_download)
    status, _, stderr = run_rtl("render", checkerboard.path, result_path, "--out", output_directory, "--blur")
    assert status == 1
    assert "pass --detections or --detector. the download failed" in stderr
    assert not list(output_directory.glob("[!.]*"))
