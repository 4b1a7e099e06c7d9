import errno

import numpy as np
import pytest

from rtl_plugin import VideoTracker
from rtl_plugin.tracking.settings import load_settings
from tests.tracking.scenes import create_walk


@pytest.mark.parametrize("config_name", ["default", "paper"])
def test_cached_run_gives_same_tracks_without_decoding(render_scene, tmp_path, config_name):
    positions_by_frame = create_walk("red", 200, 5, 30, {"green": (300, 190)})
    video = [render_scene(positions, pan=index) for index, positions in enumerate(positions_by_frame)]

    def track_frames(cache_path, frame_count=30):
        """Return the ids and boxes, and the number of decoded frames."""
        tracker = VideoTracker(settings=load_settings(config_name), cache=cache_path)
        decode_calls = []
        for frame_number, (detections, frame) in enumerate(video[:frame_count], 1):
            tracker.update(frame_number, None, detections, lambda frame=frame: decode_calls.append(1) or frame)
        table = tracker.finish()
        return (table.ids.tolist(), table.boxes.tolist()), len(decode_calls)

    expected, _ = track_frames(None)
    assert expected[0]
    (tmp_path / "cache").write_bytes(b"damaged")
    assert track_frames(tmp_path / "cache") == (expected, 30)
    assert track_frames(tmp_path / "cache") == (expected, 0)
    track_frames(tmp_path / "partial", 12)
    assert track_frames(tmp_path / "partial") == (expected, 18)


def test_full_disk_gives_warning_and_result(render_scene, tmp_path, monkeypatch, caplog):
    def raise_no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    tracker = VideoTracker(cache=tmp_path / "cache")
    for frame_number in range(1, 6):
        tracker.update(frame_number, None, *render_scene({"red": (100, 100)}))
    monkeypatch.setattr("pathlib.Path.write_bytes", raise_no_space)
    assert len(tracker.finish()) == 5
    assert "No space left" in caplog.text
    assert not list(tmp_path.iterdir())


def test_corrupted_cache_is_rebuilt(render_scene, tmp_path):
    video = [render_scene({"red": (100 + index, 100)}, pan=3 * index) for index in range(3)]
    cache_path = tmp_path / "cache"

    def track_frames():
        tracker = VideoTracker(30, "colour", cache=cache_path)
        for frame_number, inputs in enumerate(video, 1):
            tracker.update(frame_number, None, *inputs)
        return tracker.finish().boxes.tolist(), tracker.embeddings()[1].tolist()

    expected = track_frames()
    content = cache_path.read_bytes()
    for offset in [*range(0, 1200, 37), *np.random.default_rng(0).integers(len(content), size=10)]:
        cache_path.write_bytes(content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :])
        assert track_frames() == expected
