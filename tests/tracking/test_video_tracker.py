import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from rtl_plugin import VideoTracker
from rtl_plugin.tracking.settings import PaperSettings
from tests.tracking.scenes import VIDEO_TRACKER_MODES, create_walk, create_walker, generate_crowd, track_video

seeds = st.integers(0, 2**31)
modes = st.sampled_from([{}, {"offline": True}, {"settings": PaperSettings(window=5)}])
arbitrary_rows = arrays(
    float, st.tuples(st.integers(0, 5), st.just(5)), elements=st.floats(width=32) | st.integers(-5, 60)
)


@settings(max_examples=10)
@given(seeds, modes)
def test_detection_order_does_not_change_tracks(seed, mode):
    video = generate_crowd(seed)
    expected = track_video(video, **mode)
    actual = track_video(list(map(np.random.default_rng(seed).permutation, video)), **mode)
    assert len(expected) > 100
    assert np.array_equal(actual.ids, expected.ids)
    assert np.array_equal(actual.boxes, expected.boxes)


@settings(max_examples=10)
@given(seeds, st.integers(5, 35))
def test_online_output_is_causal(seed, frame_count):
    expected = track_video(generate_crowd(seed))
    actual = track_video(generate_crowd(seed)[:frame_count] + generate_crowd(seed + 1)[frame_count:])
    expected = expected[expected.frames <= frame_count]
    actual = actual[actual.frames <= frame_count]
    assert len(expected)
    assert np.array_equal(actual.ids, expected.ids)
    assert np.array_equal(actual.boxes, expected.boxes)


@pytest.mark.filterwarnings("ignore::rtl_plugin.core.errors.InvalidBoxWarning", "error::RuntimeWarning")
@settings(max_examples=100)
@given(st.lists(arbitrary_rows, max_size=8), st.sampled_from([0.01, 1, 30, 5000]), modes)
def test_arbitrary_numbers_give_valid_boxes_and_unique_ids(video, fps, mode):
    table = track_video([rows for rows in video for _ in range(3)], fps, **mode)
    assert np.isfinite(table.boxes).all()
    assert (table.boxes[:, 2:] > table.boxes[:, :2]).all()
    assert (table.ids > 0).all()
    assert len(set(zip(table.frames, table.ids, strict=True))) == len(table)


@pytest.mark.parametrize("mode", VIDEO_TRACKER_MODES)
def test_each_id_has_mean_embedding_after_finish(mode):
    tracker = VideoTracker(10, None, **mode)
    for frame_index in range(400):
        person_index, offset = divmod(frame_index, 200)
        count = int(offset < 20)
        rows = [create_walker(offset, 100 + 900 * person_index)] * count
        tracker.update(frame_index + 1, None, rows, features=[np.eye(2)[person_index]] * count)
    assert set(tracker.finish().ids) == {1, 2}
    embeddings = {track_id: vector.round(3).tolist() for track_id, vector in tracker.embeddings().items()}
    assert embeddings == {1: [1, 0], 2: [0, 1]}


@pytest.mark.parametrize("offline", [False, True])
def test_skipped_frames_get_boxes(render_scene, offline):
    tracker = VideoTracker(30, offline=offline)
    for index, (detections, frame) in enumerate(map(render_scene, create_walk("red", 100, 3, 61))):
        if index % 6:
            tracker.skip(index + 1, None, frame)
        else:
            tracker.update(index + 1, None, detections, frame)
    table = tracker.finish()
    assert set(table.ids) == {1}
    assert table.frames.tolist() == list(range(1, 62))
    assert np.abs(table.boxes[:, 0] - (97 + 3 * table.frames))[20:].max() < 6
