"""`Tracker.load` on the pickles in `pickled_trackers.zip`, which the version before the class renames wrote.

| Member | Protocol | Tracker |
|---|---|---|
| `colour` | 5 | `Tracker(10, model="permissive")` after `PICKLED_FRAME_COUNT` frames of `generate_video` |
| `motion-2` to `motion-5` | 2 to 5 | A linear model, no embedder, `Thresholds(patience=0.5)` and an `ignore` box |
| `bundled`, `function` | 5 | A linear model, with the bundled embedder or a function |

Those with a linear model have tracked three frames of `BOX`.
"""

import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from rtl_plugin import RtlError, Tracker, load_embedder
from rtl_plugin.tracking.tracker_config import TrackerConfig

PICKLED_FRAME_COUNT = 75
BOX = [10, 10, 50, 110, 0.9]


def generate_video():
    """Return 110 frames at 10 fps. Person 1 leaves at frame 20, and returns elsewhere at frame 85."""
    rng = np.random.default_rng(0)
    background = rng.integers(60, 200, (20, 60, 1), np.uint8).repeat(6, 0).repeat(6, 1).repeat(3, 2)
    colors = [(20, 20, 230), (20, 230, 20), (230, 20, 20), (20, 230, 230)]
    video = []
    for index in range(110):
        frame = background[:, index : index + 200].copy()
        positions = {1: (60 + index // 2, 5), 2: (170 - index // 2, 45)}
        if not 20 <= index < 85:
            positions[0] = (10, 5) if index < 20 else (160, 80)
        if index >= 95:
            positions[3] = (20, 80)
        detections = []
        for person, (x, y) in positions.items():
            frame[y : y + 34, x : x + 14] = colors[person] + rng.integers(-20, 20, (34, 14, 3))
            detections.append([*(np.array([x, y, x + 14, y + 34]) + rng.normal(0, 0.2, 4)), 0.9 - 0.02 * person])
        video.append((detections, frame, index / 10))
    return video


@pytest.fixture(scope="module")
def pickle_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pickles")
    with zipfile.ZipFile(Path(__file__).with_name("pickled_trackers.zip")) as archive:
        archive.extractall(directory)
    return directory


def test_loaded_tracker_continues_like_uninterrupted_tracker(pickle_directory):
    video = generate_video()
    reference = Tracker(10, model="permissive")
    expected_results = [reference.update(*frame) for frame in video][PICKLED_FRAME_COUNT:]
    tracker = Tracker.load(pickle_directory / "colour")
    for frame, expected in zip(video[PICKLED_FRAME_COUNT:], expected_results, strict=True):
        for name, values in vars(tracker.update(*frame)).items():
            # The tolerance covers the rounding of the CPU that wrote the pickle.
            np.testing.assert_allclose(values, getattr(expected, name), atol=0.02, err_msg=name)


def test_loaded_tracker_restores_lost_id_and_continues_numbering(pickle_directory):
    tracker = Tracker.load(pickle_directory / "colour")
    results = [tracker.update(*frame) for frame in generate_video()[PICKLED_FRAME_COUNT:]]
    assert results[0].ids.tolist() == [2, 3]
    assert results[-1].ids.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_load_restores_settings_and_tracks_of_each_protocol(pickle_directory, protocol):
    tracker = Tracker.load(pickle_directory / f"motion-{protocol}")
    assert tracker.embedder is None
    assert tracker.settings.ignore == ((500, 500, 600, 600),)
    assert tracker.settings.config == TrackerConfig().replace_fields(id_assignment_timeout=0.5)
    assert tracker.settings.model.report.inputs == ("calibrated_score", "time_since_update")
    assert tracker.update([BOX]).ages.tolist() == pytest.approx([0.1])


def test_loaded_tracker_can_be_pickled_and_reset(pickle_directory):
    tracker = pickle.loads(pickle.dumps(Tracker.load(pickle_directory / "motion-5")))
    assert tracker.update([BOX]).ages.tolist() == pytest.approx([0.1])
    tracker.reset()
    assert tracker.update([BOX]).ages.tolist() == [0]


def test_load_restores_bundled_embedder(pickle_directory):
    assert Tracker.load(pickle_directory / "bundled").embedder.fingerprint == load_embedder().fingerprint


def test_custom_embedder_must_be_passed(pickle_directory):
    with pytest.raises(RtlError, match="embedder="):
        Tracker.load(pickle_directory / "function")
    tracker = Tracker.load(pickle_directory / "function", embedder=lambda frame, boxes: [[3, 4]] * len(boxes))
    _, frame, _ = generate_video()[0]
    for _ in range(20):
        tracks = tracker.update([BOX], frame)
    np.testing.assert_allclose(tracks.embeddings, [[0.6, 0.8]], rtol=1e-5)


def test_load_calls_no_function_of_the_pickle(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    (tmp_path / "tracker.pkl").write_bytes(pickle.dumps(DirectoryCreator()))
    with pytest.raises(RtlError, match="not a pickled Tracker"):
        Tracker.load(tmp_path / "tracker.pkl")
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize("byte_count", [0, 1, 100, -1])
def test_load_rejects_truncated_file(pickle_directory, tmp_path, byte_count):
    (tmp_path / "tracker.pkl").write_bytes((pickle_directory / "motion-5").read_bytes()[:byte_count])
    with pytest.raises(RtlError, match="damaged"):
        Tracker.load(tmp_path / "tracker.pkl")


def test_load_rejects_missing_file(tmp_path):
    with pytest.raises(RtlError, match="cannot read"):
        Tracker.load(tmp_path / "tracker.pkl")


def test_load_refers_current_pickle_to_pickle_module(tmp_path):
    (tmp_path / "tracker.pkl").write_bytes(pickle.dumps(Tracker(embedder=None)))
    with pytest.raises(RtlError, match=r"pickle\.load"):
        Tracker.load(tmp_path / "tracker.pkl")
