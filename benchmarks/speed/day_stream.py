"""Memory over a simulated day: a loopback server sends frames stamped 1 s apart, as fast as they are tracked."""

import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count

import av
import cv2
import numpy as np
import psutil

from .context import BenchmarkContext, Measurement

FRAME_WIDTH = 320
FRAME_HEIGHT = 192
LANE_COUNT = 3
CROSSING_SECONDS = 40  # In each lane, a new person starts to cross the frame every minute.


def measure_day_memory(context: BenchmarkContext) -> Iterator[Measurement]:
    """Run `rtl track` with every output that an online run can have."""
    duration = 240 if context.is_quick else 86_400
    megabytes_by_hour = {}
    frame_count = 0
    track_count = 0
    with HTTPServer(("127.0.0.1", 0), _StreamHandler) as server:
        server.tracked_frames = threading.Semaphore(0)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [sys.executable, "-m", "rtl_plugin", "track", f"http://127.0.0.1:{server.server_port}/live"]
        command += ["--detector", f"{__name__}:detect_blobs", "--jsonl", "--record", "--embeddings"]
        command += ["--duration", str(duration), "--out", str(context.temporary_directory / "day")]
        with psutil.Popen(command, stdout=subprocess.PIPE) as process:
            for record in map(json.loads, process.stdout):
                server.tracked_frames.release()
                frame_count += 1
                track_count += len(record["started"])
                if (hour := int(24 * (record["time"] + 5) / duration)) not in megabytes_by_hour:
                    megabytes_by_hour[hour] = _read_private_megabytes(process)
        server.shutdown()
    if process.returncode:
        sys.exit("rtl track failed")
    yield Measurement("frames tracked", frame_count, "")
    yield Measurement("tracks", track_count, "")
    yield from (Measurement(f"memory after {hour} hours", megabytes_by_hour[hour], "MB") for hour in (1, 6, 12, 24))
    growth = megabytes_by_hour[24] / megabytes_by_hour[6]
    yield Measurement("memory after a day, over that after six hours", growth, "x", at_most=1.05)


def detect_blobs(frame: np.ndarray) -> list[list[float]]:
    """Detect each connected region that is not black."""
    mask = (cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) > 30).astype(np.uint8)
    blobs = cv2.connectedComponentsWithStats(mask)[2][1:]
    return [[left, top, left + width, top + height, 0.9] for left, top, width, height, area in blobs if area > 200]


def _read_private_megabytes(process: psutil.Process) -> float:
    """Return resident memory. On Linux it excludes shared library pages, which the kernel evicts and reloads freely."""
    memory = process.memory_info()
    return (memory.rss - getattr(memory, "shared", 0)) / 1e6


def _render_frame(second: int) -> np.ndarray:
    image = np.zeros((FRAME_HEIGHT, FRAME_WIDTH, 3), np.uint8)
    for lane in range(LANE_COUNT):
        minute, elapsed_seconds = divmod(second + 20 * lane, 60)
        if elapsed_seconds < CROSSING_SECONDS:
            left = elapsed_seconds * (FRAME_WIDTH - 24) // CROSSING_SECONDS
            top = 64 * lane + 4
            upper_color, lower_color = np.random.default_rng([minute, lane]).integers(60, 255, (2, 3))
            image[top : top + 28, left : left + 24] = upper_color
            image[top + 28 : top + 56, left : left + 24] = lower_color
    return image


class _StreamHandler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        with suppress(OSError, av.FFmpegError), av.open(self.wfile, "w", "mpegts", {"flush_packets": "1"}) as container:
            stream = container.add_stream("libx264", 1, {"preset": "ultrafast", "tune": "zerolatency"})
            stream.codec_context.width = FRAME_WIDTH
            stream.codec_context.height = FRAME_HEIGHT
            for second in count():
                frame = av.VideoFrame.from_ndarray(_render_frame(second), "bgr24")
                frame.pts = second
                frame.time_base = Fraction(1)
                container.mux(stream.encode(frame))
                self.server.tracked_frames.acquire(timeout=0.05)  # The client's demuxer buffers a few frames.

    def log_message(self, *_: object) -> None:
        pass
