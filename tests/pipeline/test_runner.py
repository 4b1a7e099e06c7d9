import errno
import subprocess
import sys
from zipfile import ZipFile

import numpy as np
import pytest

import rtl_plugin
from rtl_plugin.io.mot import read_results
from rtl_plugin.report import page


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir() if path.is_file())


def test_sequence_gives_matching_mot_text_csv_and_submission(run_rtl, scene, output_directory, read_csv_rows):
    status, stdout, _ = run_rtl("track", scene.parent, "--out", output_directory, "--submission")
    assert status == 0
    assert str(output_directory) in stdout
    assert list_file_names(output_directory) == ["scene.csv", "scene.tracks.csv", "scene.txt", "submission.zip"]
    tracks = read_results(output_directory / "scene.txt", 30)
    rows = read_csv_rows(output_directory / "scene.csv")
    assert len(tracks) > 100
    assert [int(row["id"]) for row in rows] == tracks.ids.tolist()
    np.testing.assert_allclose([float(row["x1"]) for row in rows], tracks.boxes[:, 0], atol=0.011)
    np.testing.assert_allclose([float(row["time"]) for row in rows], (tracks.frames - 1) / 25)
    with ZipFile(output_directory / "submission.zip") as archive:
        assert archive.namelist() == ["scene.txt"]


def test_real_video_gives_tracks_video_and_report(run_rtl, shared_data, output_directory, read_csv_rows, read_images):
    pytest.importorskip("trackeval")
    name = "TUD-Stadtmitte"
    status, stdout, _ = run_rtl(
        *("track", shared_data / f"video/{name}.mp4", "--out", output_directory, "--duration", 2),
        *("--detector", shared_data / "weights/yolox_nano.onnx"),
        *("--labels", shared_data / f"labels/{name}/gt.txt"),
    )
    assert status == 0
    expected_names = [f"{name}.{suffix}" for suffix in ("csv", "mp4", "tracks.csv", "txt")]
    assert list_file_names(output_directory) == [*expected_names, "report.html"]
    hota = float(stdout.splitlines()[1].split()[1])
    assert hota > 45
    assert len(read_images(output_directory / f"{name}.mp4")) == 50
    assert {row["class"] for row in read_csv_rows(output_directory / f"{name}.csv")} == {"person"}


def test_tracking_a_sequence_imports_no_large_library(scene, output_directory):
    code = "import sys; from rtl_plugin.cli import main; assert not main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "track", scene, "--out", output_directory]
    module_names = subprocess.check_output(command, text=True).split()
    assert not {"torch", "av", "trackeval", "pandas", "jinja2"} & set(module_names)


def test_track_accepts_callable_and_raises_on_failure(clip, output_directory):
    summary = rtl_plugin.track(
        clip, output_directory, detector=lambda frame: [[9, 9, 50, 99, 1]], video=False, report=False
    )
    assert summary.outcomes[0].frame_count == 30
    assert summary.outcomes[0].track_count == 1
    with pytest.raises(rtl_plugin.RtlError, match="rows of x1"):
        rtl_plugin.track(clip, output_directory, detector=lambda frame: [1, 2, 3])


def test_full_disk_at_report_names_cause_and_remedy(
    track_constant_box, make_small_video, output_directory, read_last_frame_number, monkeypatch
):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(page, "write_report", raise_disk_full)
    with pytest.raises(rtl_plugin.RtlError, match=r"cannot write to .*out: the disk is full.*free disk space"):
        track_constant_box(make_small_video("a.mp4"))
    assert read_last_frame_number(output_directory / "a.txt") == 10
