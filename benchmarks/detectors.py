"""Measure the accuracy of `rtl track` with a detector, and the CPU time of one detection.

python -m benchmarks.detectors data/suites/mot15
python -m benchmarks.detectors data/suites/mot15 --detector yolox-s
python -m benchmarks.detectors data/suites/val-yolox --model permissive

Detection files are ignored, the embedder is the bundled one, and no video or report is written.
"""

import argparse
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

import rtl_plugin
from rtl_plugin.detectors import DEFAULT_DETECTOR, Detector, load_detector
from rtl_plugin.evaluation import evaluate
from rtl_plugin.io.images import read_image
from rtl_plugin.tracking.settings import load_settings

TIMING_FRAME_SIZE = (1920, 1080)
TIMING_RUN_COUNT = 15


def measure_detection_seconds(detector: Detector, frame: np.ndarray) -> float:
    """Return the median CPU time of one call of `detector`, after one warm-up call."""
    detector(frame)
    durations = []
    for _ in range(TIMING_RUN_COUNT):
        start_time = time.process_time()
        detector(frame)
        durations.append(time.process_time() - start_time)
    return statistics.median(durations)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path, help="a directory of MOT sequences with frames and labels")
    parser.add_argument("--detector", default=DEFAULT_DETECTOR, help="as for rtl track")
    parser.add_argument("--detector-size", type=int, help="as for rtl track")
    parser.add_argument("--model", help="the tracker model; use one that was not fitted on the suite")
    args = parser.parse_args(argv)
    image_paths = sorted(args.suite.glob("*/img1/*.jpg"))
    if not image_paths:
        parser.error(f"{args.suite} has no sequence with frames in img1/")

    settings = load_settings(None, model=args.model) if args.model else load_settings(None)
    with TemporaryDirectory() as output_directory:
        rtl_plugin.track(
            args.suite,
            output_directory,
            detector=args.detector,
            detector_size=args.detector_size,
            settings=settings,
            embedder="bundled",
            video=False,
            report=False,
        )
        print(evaluate(args.suite, output_directory))

    cv2.setNumThreads(1)
    frame = cv2.resize(read_image(image_paths[0]), TIMING_FRAME_SIZE)
    seconds = measure_detection_seconds(load_detector(args.detector, size=args.detector_size, threads=1), frame)
    print(f"CPU time of one detection on a 1080p frame: {1000 * seconds:.0f} ms")


if __name__ == "__main__":
    main()
