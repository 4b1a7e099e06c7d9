import doctest
import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtl_plugin.tracker
from rtl_plugin import RtlError, Tracker
from tests.tracking.scenes import TWO_DETECTIONS, create_walker, generate_crowd, summarize_tracks, warm_up_tracker


def test_docstring_example_runs():
    results = doctest.testmod(rtl_plugin.tracker)
    assert results.attempted
    assert not results.failed


def test_input_container_does_not_change_tracks():
    import torch

    converters = [
        lambda rows: rows.tolist(),
        lambda rows: rows.astype(np.float32),
        lambda rows: np.asfortranarray(np.pad(rows, ((0, 0), (0, 1)))),
        lambda rows: torch.tensor(rows, requires_grad=True),
        lambda rows: SimpleNamespace(xyxy=rows[:, :4], confidence=rows[:, 4], class_id=None),
        lambda rows: SimpleNamespace(xyxy=torch.tensor(rows[:, :4]), conf=rows[:, 4], cls=torch.zeros(len(rows))),
    ]
    reference_tracker = Tracker(embedder=None)
    trackers = [Tracker(embedder=None) for _ in converters]
    for rows in generate_crowd(0):
        rows.flags.writeable = False
        expected = reference_tracker.update(rows)
        for tracker, convert_rows in zip(trackers, converters, strict=True):
            assert summarize_tracks(tracker.update(convert_rows(rows))) == summarize_tracks(expected)
    assert len(expected) >= 6


@settings(max_examples=10)
@given(st.integers(0, 2**31))
def test_rows_index_each_tracks_detection(seed):
    tracker = Tracker(embedder=None)
    for detections in generate_crowd(seed):
        tracks = tracker.update(detections)
        rows = tracks.rows[tracks.rows >= 0]
        assert len(set(rows)) == len(rows)
        assert np.allclose(tracks.scores[tracks.rows >= 0], detections[rows, 4])
    assert len(rows)


def test_tracks_have_age_velocity_and_mean_embedding():
    tracker = Tracker(10, None)
    for index in range(21):
        tracks = tracker.update([create_walker(index, 600), create_walker(index)], features=[[0, 5, 0], [3, 0, 4]])
    track_index = tracks.rows.tolist().index(1)
    assert tracks.ages == pytest.approx([2, 2])
    assert tracks.velocities[track_index] == pytest.approx([30, 0], abs=4)
    assert tracks.embeddings[track_index] == pytest.approx([0.6, 0, 0.8])
    assert not tracks.predicted.any()
    assert tracker.predict().predicted.tolist() == [True, True]


def test_modifying_result_does_not_affect_tracker():
    tracker, tracks = warm_up_tracker()
    tracks.boxes[:] = 0
    tracks.ids[:] = 9
    tracks.scores[:] = 0
    _, expected = warm_up_tracker(frame_count=11)
    assert summarize_tracks(tracker.update(TWO_DETECTIONS)) == summarize_tracks(expected)


def test_supervision_detections_keep_masks_and_data():
    supervision = pytest.importorskip("supervision")
    tracker = Tracker(embedder=None)
    for index in range(20):
        count = 3 if index == 19 else 4
        walkers = [create_walker(index, x) for x in (400, 100, 600)]
        rows = np.array([[800, 0, 810, 9, 0.02, 0], *walkers][:count])
        masks = np.arange(count)[:, None, None] == np.arange(4)
        data = {"keypoints": np.arange(count * 2).reshape(-1, 1, 2)}
        detections = supervision.Detections(rows[:, :4], masks, rows[:, 4], np.zeros(count, int), data=data)
        tracked = tracker.update_with_detections(detections)
    assert detections.tracker_id is None
    assert tracked.tracker_id.tolist() == [2, 1]
    assert np.array_equal(tracked.xyxy, rows[1:, :4])
    assert np.array_equal(tracked.mask, masks[1:])
    assert tracked.data["keypoints"].tolist() == [[[2, 3]], [[4, 5]]]

    empty_detections = supervision.Detections.empty()
    assert tracker.update_with_detections(empty_detections).tracker_id.tolist() == []
    assert empty_detections.tracker_id is None
    with pytest.raises(RtlError, match="supervision"):
        tracker.update_with_detections(rows)


def test_independent_reset_and_unpickled_trackers_give_same_tracks(render_scene):
    video = [render_scene({"red": (100 + 6 * index, 100), "green": (330 - 6 * index, 110)}) for index in range(40)]
    tracker = Tracker()
    other_tracker = Tracker()
    expected = []
    for frame_index, inputs in enumerate(video):
        if frame_index == 15:
            pickled_tracker = pickle.dumps(tracker)
        expected.append(summarize_tracks(tracker.update(*inputs)))
        assert summarize_tracks(other_tracker.update(*inputs)) == expected[-1]
    assert expected[-1][0] == [1, 2]
    restored_tracker = pickle.loads(pickled_tracker)
    assert [summarize_tracks(restored_tracker.update(*inputs)) for inputs in video[15:]] == expected[15:]
    tracker.reset()
    assert [summarize_tracks(tracker.update(*inputs)) for inputs in video] == expected


@pytest.mark.parametrize("box_count", [500, 5000])
def test_thousands_of_separate_boxes_are_tracked(box_count):
    corners = np.column_stack(np.divmod(np.arange(box_count), 50)) * [30, 70]
    tracker = Tracker(embedder=None)
    for offset in range(8):
        tracks = tracker.update(np.hstack([corners + offset, corners + offset + [24, 60]]))
    assert sorted(tracks.rows) == list(range(box_count))
    assert tracks.ids.max() == box_count


def test_tracking_does_not_import_torch():
    script = (
        "import sys, numpy, rtl_plugin\n"
        "frame = numpy.random.default_rng(0).integers(0, 255, (200, 200, 3), 'uint8')\n"
        "assert len(rtl_plugin.Tracker().update([[9, 9, 50, 120, 0.9]], frame)) == 1\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
