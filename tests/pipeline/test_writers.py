import json
import os
import signal
import subprocess
import sys
import time
from datetime import datetime

import cv2
import numpy as np
import pytest

import rtl_plugin
from rtl_plugin.io.mot import read_results
from rtl_plugin.io.video import VideoFile
from rtl_plugin.pipeline import validation

requires_signals = pytest.mark.skipif(os.name != "posix", reason="requires POSIX signals")


@pytest.fixture
def start_live_run(mjpeg_camera, detector_script, output_directory):
    def start_live_run(*flags):
        arguments = [
            "track",
            mjpeg_camera.url,
            *detector_script.get_flags(),
            "--out",
            output_directory,
            "--jsonl",
            *flags,
        ]
        command = [sys.executable, "-m", "rtl_plugin", *arguments]
        return subprocess.Popen(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    return start_live_run


@pytest.mark.parametrize("flags", [(), ("--offline",)])
def test_each_track_has_csv_row_thumbnail_and_embedding(run_rtl, scene, output_directory, read_csv_rows, flags):
    assert run_rtl("track", scene, "--out", output_directory, "--video", "--embeddings", *flags)[0] == 0
    tracks = read_results(output_directory / "scene.txt")
    rows = read_csv_rows(output_directory / "scene.tracks.csv")
    assert sorted(int(row["id"]) for row in rows) == np.unique(tracks.ids).tolist()
    for row in rows:
        frames = tracks.frames[tracks.ids == int(row["id"])]
        assert [int(row[key]) for key in ("first_frame", "last_frame", "frames")] == [*frames[[0, -1]], len(frames)]
        assert [float(row["first_time"]), float(row["last_time"])] == pytest.approx((frames[[0, -1]] - 1) / 25)
        assert len(cv2.imread(str(output_directory / "scene.thumbnails" / row["thumbnail"]))) == 128
    embeddings = np.load(output_directory / "scene.embeddings.npy")
    assert sorted(embeddings["id"]) == np.unique(tracks.ids).tolist()
    assert np.linalg.norm(embeddings["embedding"], axis=1) == pytest.approx(1, abs=1e-3)
    assert set(embeddings["embedder"]) == {"default"}
    assert set(embeddings["fingerprint"]) == {rtl_plugin.load_embedder().fingerprint}


@pytest.mark.parametrize("source_kind", ["video", "images"])
def test_boxes_stay_aligned_when_resolution_changes(make_video, tmp_path, output_directory, read_images, source_kind):
    def detect_white_region(frame):
        left, top, width, height = cv2.boundingRect((frame[..., 1] > 128).astype(np.uint8))
        return [[left, top, left + width, top + height, 0.9]]

    small_image = np.zeros((120, 160, 3), np.uint8)
    small_image[30:100, 60:90] = 255
    segments = [[small_image] * 15, [cv2.resize(small_image, None, fx=2, fy=2)] * 15]
    if source_kind == "video":
        source = tmp_path / "a.ts"
        source.write_bytes(b"".join(make_video(tmp_path / "part.ts", images).read_bytes() for images in segments))
    else:
        source = tmp_path / "a"
        source.mkdir()
        for index, image in enumerate(segments[0] + segments[1]):
            cv2.imwrite(str(source / f"{index}.png"), image)
    rtl_plugin.track(source, output_directory, detector=detect_white_region, embedder=None)
    last_image = read_images(output_directory / "a.mp4")[-1].astype(int)
    colored_columns = np.flatnonzero(np.ptp(last_image[65], axis=1) > 25)
    assert last_image.shape == small_image.shape
    assert colored_columns[[0, -1]] == pytest.approx([60, 90], abs=4)
    if source_kind == "video":
        tracks = read_results(output_directory / "a.txt")
        assert set(tracks.ids) == {1}
        assert tracks.boxes[-1] == pytest.approx([60, 30, 90, 100], abs=2)


@pytest.mark.parametrize(("options", "factor"), [({}, 2), ({"video_size": 1920}, 1)])
def test_video_is_reduced_to_video_size(make_video, tmp_path, output_directory, read_images, options, factor):
    video = make_video(tmp_path / "a.mp4", np.zeros((8, 240, 1920, 3), np.uint8))
    rtl_plugin.track(video, output_directory, detector=lambda _: [[1000, 60, 1100, 220, 0.9]], embedder=None, **options)
    last_image = read_images(output_directory / "a.mp4")[-1]
    drawn_columns = np.flatnonzero(last_image[140 // factor].max(axis=1) > 80) * factor
    assert last_image.shape[:2] == (240 / factor, 1920 / factor)
    assert drawn_columns[[0, -1]] == pytest.approx([1000, 1100], abs=4)


def test_jsonl_has_one_line_per_frame_with_events(track_live_source, output_directory, capsys):
    start_time = time.time()
    track_live_source(40, jsonl=True)
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(line["frame"], line["time"]) for line in lines] == [(index + 1, index / 5) for index in range(40)]
    assert start_time - 1 < datetime.fromisoformat(lines[0]["wall_time"]).timestamp() <= time.time()
    events = [(event, *line[event]) for line in lines for event in ("started", "lost", "ended") if 1 in line[event]]
    assert events == [("started", 1), ("lost", 1), ("ended", 1)]
    (track,) = lines[10]["tracks"]
    assert (track["id"], track["class"], track["predicted"]) == (1, "0", False)
    assert 1 < track["age"] <= 2
    assert track["box"] + track["velocity"] == pytest.approx([5, 10, 25, 60, 0, 0], abs=1)
    assert sum(len(line["tracks"]) for line in lines) == len(read_results(output_directory / "doorway.txt"))


@pytest.mark.parametrize("blur", [False, True])
def test_preview_shows_annotated_frames_until_q(
    track_live_source, output_directory, read_last_frame_number, monkeypatch, blur
):
    images = []
    monkeypatch.setattr(validation, "has_display", lambda: True)
    for name in ("namedWindow", "resizeWindow", "destroyAllWindows", "getWindowProperty"):
        monkeypatch.setattr(cv2, name, lambda *_: 1)
    monkeypatch.setattr(cv2, "imshow", lambda title, image: images.append(image))
    monkeypatch.setattr(cv2, "waitKey", lambda _: ord("q") if len(images) == 12 else -1)
    track_live_source(40, show=True, blur=blur)
    assert len(images) == read_last_frame_number(output_directory / "doorway.txt") == 12
    assert np.ptp(images[-1], axis=2).any()
    assert images[-1][35, 27].any() == blur  # Blurring spreads the object into the black margin.
    assert not list(output_directory.glob("*.mp4"))


@requires_signals
@pytest.mark.parametrize(
    ("signal_name", "expected_status", "suffix"), [("SIGKILL", -9, ".incomplete"), ("SIGHUP", 0, "")]
)
def test_killed_live_run_leaves_tracks_and_videos(
    start_live_run, output_directory, read_last_frame_number, signal_name, expected_status, suffix
):
    with start_live_run("--record") as process:
        line = next(line for line in map(json.loads, process.stdout) if line["time"] > 2.2 and line["frame"] > 5)
        process.send_signal(getattr(signal, signal_name))
        process.communicate()
    (mot_path,) = output_directory.glob(f"*[0-9]{suffix}.txt")
    assert process.returncode == expected_status
    assert read_last_frame_number(mot_path) >= line["frame"]
    end_times = [list(VideoFile(path, "").read_frames())[-1].time for path in output_directory.glob("*.mp4")]
    assert len(end_times) == 2
    assert min(end_times) > 0.5


@requires_signals
def test_closed_pipe_ends_live_run_without_error(start_live_run):
    with start_live_run() as process:
        process.stdout.readline()
        process.stdout.close()
        stderr = process.stderr.read()
    assert process.returncode == 0
    assert "Finished 1 of 1" in stderr
    assert "Broken" not in stderr
