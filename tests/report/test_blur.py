import numpy as np
import pytest

from rtl_plugin.core.tracks import TrackTable
from rtl_plugin.io.frames import Frame
from rtl_plugin.report.blur import MAX_DELAYED_FRAMES, BlurWriter
from rtl_plugin.report.frame_result import FrameResult

NOISE = np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)
BOX = [10.0, 5, 30, 35]


class BlurRecorder:
    """Records for each received frame whether `BOX` is blurred."""

    def __init__(self):
        self.is_blurred = {}

    def write(self, result):
        self.is_blurred[result.frame.number] = result.frame.load_image()[5:35, 10:30].std() < 30

    def close(self):
        pass


def write_frames(writer, frame_count, fps, boxes_by_frame):
    for number in range(1, frame_count + 1):
        boxes = np.reshape(boxes_by_frame.get(number, []), (-1, 4))
        writer.write(
            FrameResult(Frame(number, (number - 1) / fps, NOISE.copy), TrackTable.empty(), detection_boxes=boxes)
        )


@pytest.mark.parametrize(("lead_seconds", "first_frame"), [(0.5, 15), (0, 20)])
def test_detection_is_blurred_for_lead_and_hold_time(lead_seconds, first_frame):
    recorder = BlurRecorder()
    writer = BlurWriter(recorder, lead_seconds)
    write_frames(writer, 30, 10, {20: [BOX, [np.nan, 0, 5, 5]]})
    writer.close()
    assert list(recorder.is_blurred) == list(range(1, 31))
    assert [number for number, is_blurred in recorder.is_blurred.items() if is_blurred] == list(range(first_frame, 26))


@pytest.mark.parametrize(("fps", "expected_delay"), [(30, 16), (2000, MAX_DELAYED_FRAMES)])
def test_number_of_delayed_frames_is_bounded(fps, expected_delay):
    recorder = BlurRecorder()
    write_frames(BlurWriter(recorder), 200, fps, {})
    assert len(recorder.is_blurred) == 200 - expected_delay
