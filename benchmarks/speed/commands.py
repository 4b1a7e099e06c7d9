"""Time and memory of complete commands, each in a separate process."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from time import perf_counter

import cv2
import psutil

from rtl_plugin.io.mot import write_labels
from rtl_plugin.io.sequences import find_sequences
from rtl_plugin.io.video_writer import write_video

from .context import BenchmarkContext, Measurement, write_looped_sequence

_FIRST_UPDATE_SCRIPT = """
import sys, time
start_time = time.perf_counter()
import numpy, rtl_plugin
frame = numpy.tile(numpy.arange(240, dtype="uint8").reshape(1, 80, 3), (1080, 24, 1))
rtl_plugin.Tracker().update([[x, 300, x + 80, 500, 0.9] for x in range(0, 1800, 90)], frame)
print(time.perf_counter() - start_time, int("torch" in sys.modules))
"""
_DECODE_SCRIPT = "import av, sys\nfor frame in av.open(sys.argv[1]).decode(video=0): pass"


def measure_default_run(context: BenchmarkContext) -> Iterator[Measurement]:
    """Measure the CPU time of `rtl track VIDEO`, of decoding alone (best of three each), and of the reference loop."""
    directory = context.temporary_directory
    for video_path in context.video_paths:
        name = video_path.stem
        track_arguments = ("-m", "rtl_plugin", "track", video_path, "--out", directory / "default", "--force")
        repetitions = [
            (_measure_cpu_seconds("-c", _DECODE_SCRIPT, video_path), _measure_cpu_seconds(*track_arguments))
            for _ in range(1 if context.is_quick else 3)
        ]
        decode_seconds, track_seconds = map(min, zip(*repetitions, strict=True))
        yield Measurement(f"{name}: decoding with PyAV", decode_seconds, "s")
        yield Measurement(f"{name}: rtl track", track_seconds, "s")
        yield Measurement(f"{name}: rtl track over decoding", track_seconds / decode_seconds, "x", at_most=4)
        full_size_seconds = _measure_cpu_seconds(*track_arguments, "--video-size", 1920)
        yield Measurement(f"{name}: rtl track --video-size 1920, once", full_size_seconds, "s")
        if "rf-botsort" in context.peer_names:
            loop_seconds = _measure_cpu_seconds(
                "-m", f"{__package__}.reference_loop", video_path, directory / "loop.mp4"
            )
            yield Measurement(f"{name}: the reference loop, once", loop_seconds, "s")
            yield Measurement(
                f"{name}: the reference loop over rtl track", loop_seconds / track_seconds, "x", at_least=3
            )


def measure_suite_run(context: BenchmarkContext) -> Iterator[Measurement]:
    """Measure the wall time of `rtl track` on the suite, beside decoding its images."""
    image_paths = [path for sequence in context.sequences for path in sequence.image_paths.values()]
    for path in image_paths:
        path.read_bytes()  # Fill the page cache for both measurements.
    start_time = perf_counter()
    for path in image_paths:
        frame = cv2.imread(str(path))  # noqa: F841 (a reader holds each frame until the next one)
    decode_seconds = perf_counter() - start_time
    seconds, megabytes = _measure_rtl("track", context.suite, "--out", context.temporary_directory / "process")
    yield Measurement("cv2.imread of every frame, one thread", decode_seconds, "s")
    yield Measurement("rtl track", seconds, "s")
    yield Measurement("rtl track over decoding alone", seconds / decode_seconds, "x", at_most=1)
    yield Measurement("rtl track: memory of all its processes", megabytes, "MB", at_most=500)


def measure_startup(context: BenchmarkContext) -> Iterator[Measurement]:
    repetitions = sorted(tuple(map(float, _run_python("-c", _FIRST_UPDATE_SCRIPT).split())) for _ in range(3))
    seconds, imports_torch = repetitions[1]
    yield Measurement("import, build a Tracker, first update (median of 3)", seconds, "s", at_most=1)
    yield Measurement("imports torch", imports_torch, "", at_most=0)


def measure_video_memory(context: BenchmarkContext) -> Iterator[Measurement]:
    """Measure peak memory for a short and a long video file, with the annotated video and the report."""
    directory = context.temporary_directory
    peaks = []
    for sequence in context.create_scaling_pair(100):
        video_path = directory / f"{sequence.name}.mp4"
        with write_video(video_path, sequence.fps) as write_frame:
            for index in range(sequence.frame_count):
                write_frame(sequence.read_image(index + 1), index / sequence.fps)
        arguments = (video_path, "--detections", sequence.detections_path, "--out", directory / "memory")
        _, megabytes = _measure_rtl("track", *arguments)
        peaks.append(megabytes)
        name = f"video of {sequence.frame_count} frames, {len(sequence.read_image(1))}p"
        yield Measurement(name, megabytes, "MB", at_most=500)
    yield Measurement("memory for ten times the frames", peaks[1] / peaks[0], "x", at_most=1.1)


def measure_other_commands(context: BenchmarkContext) -> Iterator[Measurement]:
    """Measure a small input (50 frames, or ResNet-18) and a large one (the suite, or RTL-VGG16)."""
    directory = context.temporary_directory / "tools"
    first_sequence = context.sequences[0]
    write_looped_sequence(first_sequence, min(first_sequence.frame_count, 50), directory / "short")
    inputs = [("small", directory / "short", "rtl_resnet18"), ("large", context.suite, "rtl_vgg16")]
    for size, dataset, model_name in inputs[:1] if context.is_quick else inputs:
        for sequence in find_sequences(dataset, require_labels=True):
            write_labels(directory / size / f"{sequence.name}.txt", sequence.read_labels())  # Results for `rtl eval`.
        arguments_by_command = {
            "crops": (dataset, "--out", directory / size / "crops"),
            "eval": (dataset, directory / size),
            "compare": (dataset, "bundled", "--plot", directory / "plot.png", "--gap", 0.1),
            "export": (model_name, "--out", directory / "model.onnx"),
        }
        for command, arguments in arguments_by_command.items():
            seconds, megabytes = _measure_rtl(command, *arguments)
            yield Measurement(f"rtl {command}, {size}", seconds, "s")
            yield Measurement(f"rtl {command}, {size}: memory", megabytes, "MB")


def measure_training(context: BenchmarkContext) -> Iterator[Measurement]:
    crop_root = context.temporary_directory / "train"
    _measure_rtl("crops", context.suite, "--out", crop_root)
    output = _run_python(Path(__file__).parent.parent / "train_speed.py", crop_root, *(["--quick"] * context.is_quick))
    speedup = json.loads(output.splitlines()[-1])["speedup"]
    yield Measurement("rtl train, stages 1 to 3, faster than plain fp32 torchreid", speedup, "x", at_least=3)


def _run_python(*arguments: object) -> str:
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True)


def _measure_cpu_seconds(*arguments: object) -> float:
    """Return the user and system time of a Python process, including its threads and child processes."""
    start = os.times()
    _run_python(*arguments)
    end = os.times()
    return end.children_user + end.children_system - start.children_user - start.children_system


def _measure_rtl(*arguments: object) -> tuple[float, float]:
    """Return the wall seconds of an `rtl` command, and the peak resident MB summed over its processes."""
    peak_bytes = 0
    exit_event = threading.Event()
    start_time = perf_counter()
    command = [sys.executable, "-m", "rtl_plugin", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    def poll_memory() -> None:
        nonlocal peak_bytes
        while not exit_event.wait(0.1):
            with suppress(psutil.Error):
                processes = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in processes))

    threading.Thread(target=poll_memory, daemon=True).start()
    _, stderr = process.communicate()
    exit_event.set()
    if process.returncode:
        sys.exit(f"rtl {arguments[0]} failed: {stderr}")
    return perf_counter() - start_time, peak_bytes / 1e6
