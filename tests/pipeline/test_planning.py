import sys

import pytest

import rtl_plugin
from rtl_plugin.pipeline import Options
from rtl_plugin.pipeline.planning import plan_jobs


def test_sources_with_same_name_keep_separate_results(
    make_small_video, track_constant_box, output_directory, read_last_frame_number
):
    monday = make_small_video("monday/door.mp4", 10)
    tuesday = make_small_video("tuesday/door.mp4", 12)
    for video in (monday, tuesday, tuesday, monday):
        track_constant_box(video)
    last_frames = {path.name: read_last_frame_number(path) for path in output_directory.glob("*.txt")}
    assert last_frames == {"door.txt": 10, "door-tuesday.txt": 12}
    assert {path.name for path in output_directory.glob("*.html")} == {"report.html", "report.door-tuesday.html"}
    assert "in 12 frames" in (output_directory / "report.door-tuesday.html").read_text()


def test_second_live_run_with_same_name_replaces_nothing(track_live_source, output_directory):
    track_live_source(10)
    track_live_source(30)
    assert len(list(output_directory.glob("*.txt"))) == 2
    assert len(list(output_directory.glob("*.html"))) == 2


def test_rerun_skips_only_finished_source_with_same_inputs(run_rtl, scene, output_directory):
    def is_skipped(*flags):
        status, stdout, _ = run_rtl("track", scene, "--out", output_directory, "--embedder", "none", *flags)
        assert status == 0
        return "earlier run" in stdout

    assert not is_skipped()
    assert is_skipped()
    assert not is_skipped("--force")
    assert not is_skipped("--memory", 3)
    assert not is_skipped()
    with (scene / "det/det.txt").open("a") as file:
        file.write("\n")
    assert not is_skipped()
    assert is_skipped()
    (output_directory / "scene.txt").unlink()
    assert not is_skipped()
    assert is_skipped()
    assert not is_skipped("--video")
    assert is_skipped("--video")
    assert is_skipped()
    assert (output_directory / "scene.mp4").exists()


def test_rerun_adds_scores_after_trackeval_is_installed(scene, output_directory, monkeypatch):
    pytest.importorskip("trackeval")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "trackeval", None)
        assert not rtl_plugin.track(scene, output_directory, embedder="none", report=True).scores
    assert "HOTA" in rtl_plugin.track(scene, output_directory, embedder="none", report=True).scores


def test_assumed_frame_rate_is_logged(run_rtl, scene, output_directory, read_csv_rows):
    (scene / "seqinfo.ini").unlink()
    assert "30 frames a second, assumed" in run_rtl("track", scene, "--out", output_directory)[2]
    assert "assumed" not in run_rtl("track", scene, "--out", output_directory, "--fps", 10)[2]
    assert read_csv_rows(output_directory / "scene.csv")[-1]["time"] == "2.9"


@pytest.mark.parametrize("spec", ["{}@layer3", "resnet18={}", "{}"])
def test_cluster_jobs_have_absolute_paths(scene, output_directory, tmp_path, monkeypatch, spec):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.pth").touch()
    options = Options(embedder=spec.format("model.pth"), detections="dataset/scene/det/det.txt", cache="cache")
    (job,), _ = plan_jobs(["dataset/scene"], output_directory, options, None, "tcp://127.0.0.1:1")  # Never connects.
    assert job.options.embedder == spec.format(tmp_path / "model.pth")
    assert job.options.find_detections_file(job.source) == scene / "det/det.txt"
    assert job.options.cache == tmp_path / "cache"
