import pytest

from rtl_plugin.detectors import saved
from rtl_plugin.io.sources import open_sources
from rtl_plugin.pipeline import Options
from rtl_plugin.pipeline.model_provider import ModelProvider


@pytest.fixture
def track_clip(run_rtl, clip, detector_script, output_directory):
    def track_clip(*flags):
        arguments = (clip, *detector_script.get_flags(), "--out", output_directory, "--no-video", "--no-report")
        assert run_rtl("track", *arguments, *flags)[0] == 0

    return track_clip


def test_frames_are_skipped_by_default_only_for_default_detector_on_cpu(clip, scene):
    video, sequence = open_sources([clip, scene])
    assert ModelProvider(Options()).get_detection_fps(video) > 0
    assert ModelProvider(Options()).get_detection_fps(sequence) == 0
    assert ModelProvider(Options(), "yolo.onnx").get_detection_fps(video) == 0
    for options in (Options(device="cuda"), Options(detect_fps=0), Options(blur=True)):
        assert ModelProvider(options).get_detection_fps(video) == 0


def test_each_frame_is_detected_once_across_runs(track_clip, detector_script, output_directory, read_csv_rows):
    track_clip("--detect-fps", 5)
    track_clip()
    expected = (output_directory / "clip.csv").read_bytes()
    track_clip("--offline")
    track_clip()
    assert detector_script.call_count == 30
    assert (output_directory / "clip.csv").read_bytes() == expected
    track_clip("--classes", "2")
    assert detector_script.call_count == 60
    assert {row["class"] for row in read_csv_rows(output_directory / "clip.csv")} == {"2"}


def test_function_without_detector_files_is_always_rerun(track_clip, detector_script):
    detector_script.path.write_text(detector_script.path.read_text().replace("DETECTOR_FILES = []", ""))
    track_clip()
    track_clip()
    assert detector_script.call_count == 60


def test_saved_detections_span_several_blocks(track_clip, detector_script, output_directory, monkeypatch):
    monkeypatch.setattr(saved, "_BLOCK_FRAMES", 7)
    track_clip()
    track_clip("--offline")
    assert detector_script.call_count == 30
    assert len(list(output_directory.glob(".rtl/*.detections/*"))) == 5
