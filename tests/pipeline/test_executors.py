import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import Future

import pytest

from rtl_plugin.io.mot import read_results
from rtl_plugin.pipeline.executors import poll_futures
from rtl_plugin.pipeline.progress import RunProgress

requires_signals = pytest.mark.skipif(os.name != "posix", reason="requires POSIX signals")


@pytest.fixture
def video_directory(clip, tmp_path):
    directory = tmp_path / "videos"
    directory.mkdir()
    for name in "abc":
        shutil.copy(clip, directory / f"{name}.mp4")
    return directory


@pytest.fixture(params=["processes", "dask"])
def worker_flags(request):
    if request.param == "processes":
        yield "--jobs", 2
        return
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"allowed_failures": 1}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **settings) as cluster:
        yield "--cluster", cluster.scheduler_address


def read_tables(directory):
    return {path.name: path.read_bytes() for path in [*directory.glob("*.txt"), *directory.glob("*.csv")]}


def test_workers_match_single_process_and_isolate_invalid_video(run_rtl, video_directory, scene, output_directory):
    (video_directory / "b.mp4").write_bytes(b"not a video")
    shutil.copytree(scene, video_directory / "scene")
    for name in ("a", "b", "c", "scene"):
        shutil.copy(scene / "det/det.txt", video_directory / f"{name}.txt")
    arguments = ("track", video_directory, "--detections", video_directory, "--no-video", "--no-report")
    for worker_count in (1, 2):
        status, stdout, stderr = run_rtl(
            *arguments, "--jobs", worker_count, "--out", output_directory / str(worker_count)
        )
        assert status == 1
        assert "Finished 3 of 4" in stdout
        assert "b.mp4 cannot be opened" in stderr
    assert len(read_tables(output_directory / "1")) == 9
    assert read_tables(output_directory / "1") == read_tables(output_directory / "2")
    shutil.copy(video_directory / "a.mp4", video_directory / "b.mp4")
    status, stdout, _ = run_rtl(*arguments, "--jobs", 1, "--out", output_directory / "2")
    assert status == 0
    assert "3 of them by an earlier run" in stdout


@requires_signals
def test_killed_worker_changes_no_result(
    run_rtl, video_directory, detector_script, worker_flags, make_small_video, tmp_path, output_directory, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # The workers of the cluster have another working directory.
    assert (
        run_rtl("track", "videos", *detector_script.get_flags(), "--jobs", 1, "--out", "serial", "--no-video")[0] == 0
    )
    expected_tables = read_tables(tmp_path / "serial")
    arguments = (
        "track",
        "videos",
        *detector_script.get_flags("kill_process"),
        *worker_flags,
        "--out",
        "out",
        "--no-video",
    )
    status, _, stderr = run_rtl(*arguments)
    assert status == 0, stderr
    assert (tmp_path / "killed").exists()
    assert (output_directory / "report.html").exists()
    assert len(expected_tables) == 9
    assert read_tables(output_directory) == expected_tables

    make_small_video("videos/crashing.mp4", 3)
    (output_directory / "a.txt").unlink()
    status, stdout, stderr = run_rtl(*arguments)
    assert status == 1
    assert "crashing: its worker process died" in stderr
    assert "Finished 3 of 4" in stdout
    assert read_tables(output_directory) == expected_tables


@requires_signals
def test_interrupt_reaches_every_worker_and_saves_tracks(video_directory, detector_script, output_directory):
    flags = (*detector_script.get_flags("detect_slowly"), "--jobs", "2", "--out", output_directory)
    command = [sys.executable, "-m", "rtl_plugin", "track", video_directory, *flags]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True) as process:
        while len(set(detector_script.log_path.read_text().split())) < 2 and process.poll() is None:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        stderr = process.communicate()[1]
    assert process.returncode == 130
    assert "interrupted" in stderr
    assert "Traceback" not in stderr
    assert sorted(path.name for path in output_directory.glob("*.txt")) == ["a.incomplete.txt", "b.incomplete.txt"]
    read_results(output_directory / "a.incomplete.txt")


def test_poll_futures_never_blocks_and_cancels_on_stop(monkeypatch):
    class NonBlockingFuture(Future):
        result = exception = None

    progress = RunProgress(2)
    futures = {0: NonBlockingFuture(), 1: NonBlockingFuture()}
    monkeypatch.setattr(time, "sleep", lambda seconds: setattr(progress.stop_flag, "value", True))
    assert list(poll_futures(futures, progress)) == [0, 1]
    assert all(future.cancelled() for future in futures.values())
