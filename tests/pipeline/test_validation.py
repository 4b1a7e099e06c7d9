import shutil
import sys
from pathlib import Path

import pytest

from rtl_plugin import RtlError

OUTPUT_NAMES = [
    "a.txt",
    "a.csv",
    "a.tracks.csv",
    "a.mp4",
    "a.incomplete.txt",
    "a.thumbnails/1.jpg",
    "report.html",
    "submission.zip",
]


@pytest.mark.parametrize("name", OUTPUT_NAMES)
def test_file_of_user_is_rejected_before_any_work(
    run_rtl, make_small_video, detector_script, output_directory, read_files, name
):
    content = b"1,1,5,5,20,40,1,-1,-1,-1\n"
    path = output_directory / name
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    flags = (*detector_script.get_flags(), "--out", output_directory, "--force", "--submission")
    status, _, stderr = run_rtl("track", make_small_video("a.mp4"), *flags)
    assert status == 1
    assert "is not a recorded output" in stderr
    assert detector_script.call_count == 0
    assert read_files(output_directory) == {path: content}
    assert not (output_directory / ".rtl").exists()


def test_output_that_collides_with_input_or_other_output_is_rejected(
    run_rtl, clip, scene, detector_script, tmp_path, read_files
):
    directory = tmp_path / "other"
    directory.mkdir()
    shutil.copy(clip, directory / "CLIP.mov")
    shutil.copy(clip, directory / "clip.tracks.mp4")
    shutil.copy(scene / "det/det.txt", directory / "scene.txt")
    (tmp_path / "link").symlink_to(directory)
    expected_files = read_files(tmp_path)
    flags = detector_script.get_flags()
    for arguments, expected_message in [
        ((clip, *flags, "--out", tmp_path), "is also an input"),
        ((scene, "--detections", directory / "scene.txt", "--out", tmp_path / "link"), "is also an input"),
        ((clip, directory / "CLIP.mov", *flags, "--out", tmp_path / "new"), "would both be written"),
        ((clip, directory / "clip.tracks.mp4", *flags, "--out", tmp_path / "new"), "would both be written"),
        ((scene, "--out", clip), "is a file"),
        ((scene, "--out", "-"), "--jsonl"),
    ]:
        status, _, stderr = run_rtl("track", *arguments)
        assert status == 1
        assert expected_message in stderr
    assert read_files(tmp_path) == expected_files
    assert not (tmp_path / "new").exists()


def test_fps_for_live_source_is_rejected(track_live_source):
    with pytest.raises(RtlError, match="--fps would have no effect"):
        track_live_source(10, fps=10)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_show_without_display_is_rejected(run_rtl, scene, output_directory, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    status, _, stderr = run_rtl("track", scene, "--show", "--out", output_directory)
    assert status == 1
    assert "no display" in stderr
    assert not output_directory.exists()


def test_labels_directory_without_matching_file_is_rejected(run_rtl, scene, output_directory):
    status, _, stderr = run_rtl("track", scene, "--labels", scene / "gt", "--out", output_directory)
    assert status == 1
    assert "scene.txt" in stderr
    assert not output_directory.exists()


def test_directory_of_yolo_labels_is_identified(run_rtl, scene, output_directory, tmp_path):
    (tmp_path / "labels").mkdir()
    for frame_number in (1, 2, 3):
        (tmp_path / "labels" / f"scene_{frame_number}.txt").write_text("0 0.5 0.5 0.1 0.3 0.9\n")
    status, _, stderr = run_rtl("track", scene, "--detections", tmp_path / "labels", "--out", output_directory)
    assert status == 1
    assert "YOLO" in stderr
    assert "MOT" in stderr


@pytest.mark.parametrize("labels_text", ["", "1,1,5,5,20,40,0,1,1"], ids=["empty", "ignored"])
def test_labels_option_without_scored_box_is_rejected_before_any_work(
    track_constant_box, make_small_video, tmp_path, output_directory, labels_text
):
    (tmp_path / "labels.txt").write_text(labels_text)
    with pytest.raises(RtlError, match="has no box to score"):
        track_constant_box(make_small_video("a.mp4"), labels=tmp_path / "labels.txt")
    assert not output_directory.exists()


@pytest.mark.parametrize("keyword", ["labels", "detections"])
@pytest.mark.parametrize("path_type", [str, Path])
def test_error_for_url_as_keyword_omits_password(track_constant_box, make_small_video, keyword, path_type):
    options = {"detector": None, keyword: path_type("https://ann:s3cret@example.invalid/a.txt")}
    with pytest.raises(RtlError, match=r"ann:\*\*\*@example") as error:
        track_constant_box(make_small_video("a.mp4"), **options)
    assert "s3cret" not in repr(error.value)
