import shutil

import pytest


@pytest.fixture
def track_board(run_rtl, checkerboard, output_directory):
    """`track_board(*flags, source=...)` tracks the checkerboard, and returns the status and standard error."""

    def track_board(*flags, source=checkerboard.path):
        status, _, stderr = run_rtl("track", source, *checkerboard.flags, "--out", output_directory, *flags)
        return status, stderr

    return track_board


def append_padding(path):
    """Change the content digest of an MP4 file without changing its frames."""
    path.write_bytes(path.read_bytes() + b"\0\0\0\x08free")


def test_report_of_several_sources_loses_only_images_of_blurred_source(
    run_rtl, checkerboard, tmp_path, output_directory
):
    directory = tmp_path / "videos"
    directory.mkdir()
    for name in ("a&b", "c"):
        shutil.copy(checkerboard.path, directory / f"{name}.mp4")
        shutil.copy(checkerboard.detections_path, directory / f"{name}.txt")
    append_padding(directory / "c.mp4")
    flags = ("--detections", directory, "--embedder", "none", "--jobs", 1, "--no-video", "--out", output_directory)
    assert run_rtl("track", directory, *flags)[0] == 0
    assert run_rtl("track", directory / "a&b.mp4", *flags, "--blur")[0] == 0
    (old_report,) = output_directory.glob("report.*.html")
    assert ["<img" in section for section in old_report.read_text().split("<section")[1:]] == [False, True]
    assert checkerboard.find_sharp_files(output_directory) == {
        old_report.name,
        "c.thumbnails/1.jpg",
        ".rtl/c.section.npz",
    }
    assert run_rtl("track", directory / "c.mp4", *flags, "--blur")[0] == 0
    assert checkerboard.find_sharp_files(output_directory) == set()


def test_partial_blurred_run_removes_images_but_not_tracks_of_complete_run(
    track_board, checkerboard, output_directory, read_last_frame_number
):
    track_board()
    status, stderr = track_board("--duration", 0.2, "--blur")
    assert status == 0
    assert f"removed the unblurred {output_directory / 'board.mp4'}" in stderr
    assert checkerboard.find_sharp_files(output_directory) == set()
    assert read_last_frame_number(output_directory / "board.txt") == 20


def test_skipped_blurred_run_removes_partial_and_draft_images(
    track_board, run_rtl, checkerboard, detector_script, output_directory
):
    track_board("--blur")
    expected_video = (output_directory / "board.mp4").read_bytes()
    track_board("--duration", 0.2)
    run_rtl("track", checkerboard.path, *detector_script.get_flags("fail_after_tenth_call"), "--out", output_directory)
    assert checkerboard.find_sharp_files(output_directory) >= {"board.part.mp4", "board.incomplete.mp4"}
    assert track_board("--blur")[0] == 0
    assert checkerboard.find_sharp_files(output_directory) == set()
    assert (output_directory / "board.mp4").read_bytes() == expected_video


def test_blur_applies_to_outputs_of_other_command(track_board, run_rtl, checkerboard, output_directory):
    render_arguments = ("render", checkerboard.path, output_directory / "board.txt", "--out", output_directory)
    track_board()
    assert run_rtl(*render_arguments, "--blur")[0] == 0
    assert checkerboard.find_sharp_files(output_directory) == set()
    run_rtl(*render_arguments)
    assert "board-out.mp4" in checkerboard.find_sharp_files(output_directory)
    assert track_board("--blur")[0] == 0
    assert checkerboard.find_sharp_files(output_directory) == set()


def test_archived_images_are_removed_only_for_same_content(track_board, checkerboard, tmp_path, output_directory):
    copy_path = shutil.copy(checkerboard.path, tmp_path / "copy.mp4")
    track_board()
    append_padding(checkerboard.path)
    track_board("--no-video", "--no-report")
    assert "earlier-results/1/board.mp4" in checkerboard.find_sharp_files(output_directory)
    status, stderr = track_board("--blur")
    assert status == 1
    assert "its source file has since been overwritten" in stderr
    assert track_board("--blur", source=copy_path)[0] == 0
    assert checkerboard.find_sharp_files(output_directory) == set()
    assert (output_directory / "earlier-results/1/board.txt").exists()


@pytest.mark.parametrize("name", ["board.mp4", "report.html"])
@pytest.mark.parametrize("change", ["modified", "unrecorded"])
def test_image_file_of_user_makes_run_fail_before_any_change(track_board, output_directory, read_files, name, change):
    track_board()
    path = output_directory / name
    if change == "modified":
        append_padding(path)
    else:
        (output_directory / "earlier-results/1").mkdir(parents=True)
        path = shutil.copy(path, output_directory / "earlier-results/1" / name)
    expected_files = read_files(output_directory)
    status, stderr = track_board("--blur", "--no-video", "--no-report")
    assert status == 1
    assert f"{path} may show a --blur source unblurred" in stderr
    assert read_files(output_directory) == expected_files
