import warnings

import cv2
import numpy as np
import pytest

from rtl_plugin import RtlError, Tracker, VideoTracker
from rtl_plugin.core.detections import MAX_DETECTIONS
from rtl_plugin.core.errors import InvalidBoxWarning
from tests.tracking.scenes import TWO_DETECTIONS, VIDEO_TRACKER_MODES, summarize_tracks, warm_up_tracker


@pytest.mark.parametrize(
    "invalid_row",
    [[9, 9, 9, 50, 1], [60, 60, 10, 10, 1], [np.nan, 0, 5, 5, 1], [0, 0, np.inf, 5, 1], [0, 0, 9, 9, np.nan]],
)
def test_invalid_box_is_skipped_and_counted_with_one_warning(invalid_row):
    tracker, _ = warm_up_tracker()
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        for _ in range(3):
            tracks = tracker.update([invalid_row, *TWO_DETECTIONS])
    assert tracks.ids.tolist() == [1, 2]
    assert sorted(tracks.rows) == [1, 2]
    assert tracker.skipped == 3
    assert [warning.filename for warning in caught_warnings] == [__file__]
    assert caught_warnings[0].category is InvalidBoxWarning


@pytest.mark.parametrize("left", [-30, 940, -400, 2000])
def test_box_outside_frame_is_tracked(render_scene, left):
    _, frame = render_scene({})
    _, tracks = warm_up_tracker([[left, 100, left + 48, 220, 0.9]], frame, frame_count=30)
    assert tracks.ids.tolist() == [1]


@pytest.mark.parametrize(
    "convert_frame",
    [
        lambda frame: cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY),
        lambda frame: frame[:, :, :1],
        lambda frame: cv2.cvtColor(frame, cv2.COLOR_BGR2BGRA),
        lambda frame: np.broadcast_to(frame, frame.shape),
        lambda frame: frame[:, :, ::-1],
        lambda frame: np.asfortranarray(frame),
        lambda frame: frame[:3, :2],
        lambda frame: None,
    ],
    ids=["gray", "one-channel", "bgra", "read-only", "negative-stride", "fortran-order", "tiny", "none"],
)
def test_any_frame_layout_is_accepted(render_scene, convert_frame):
    tracker = Tracker()
    for index in range(30):
        detections, frame = render_scene({"red": (100 + index, 100), "green": (500 - index, 200)})
        tracks = tracker.update(detections, convert_frame(frame))
    assert tracks.ids.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("make_invalid_call", "message"),
    [
        (lambda tracker: tracker.update([[1, 2, 3]]), r"shape \(1, 3\)"),
        (lambda tracker: tracker.update([[1, 2, 3, 4], [1, 2]]), "equally long"),
        (lambda tracker: tracker.update("boxes"), "numbers"),
        (lambda tracker: tracker.update([[1, 2, 30, 40, 3, 0.9]]), "class"),
        (lambda tracker: tracker.update(np.ones((MAX_DETECTIONS + 1, 5))), "limit is 10000"),
        (lambda tracker: tracker.update(TWO_DETECTIONS, np.zeros((9, 9, 3))), "uint8"),
        (lambda tracker: tracker.update(TWO_DETECTIONS, np.zeros((3, 90, 90), np.uint8)), "height x width"),
        (lambda tracker: tracker.update(TWO_DETECTIONS, timestamp=0.1), "backward"),
        (lambda tracker: tracker.update(TWO_DETECTIONS, timestamp=float("nan")), "nan"),
        (lambda _: Tracker(fps=0), "fps"),
        (lambda _: Tracker(memory=-1), "memory"),
        (lambda _: Tracker(memroy=5), "did you mean 'memory'"),
        (lambda _: Tracker(model=__file__), "tracker model"),
    ],
)
def test_invalid_input_is_refused_without_state_change(make_invalid_call, message):
    tracker, _ = warm_up_tracker()
    with pytest.raises(RtlError, match=message):
        make_invalid_call(tracker)
    _, expected = warm_up_tracker(frame_count=11)
    assert summarize_tracks(tracker.update(TWO_DETECTIONS)) == summarize_tracks(expected)


@pytest.mark.parametrize("has_frame", [True, False])
def test_normalized_boxes_are_refused(render_scene, has_frame):
    detections, frame = render_scene({"red": (100, 100)})
    with pytest.raises(RtlError, match=r"0\.\.1.*pixels"):
        Tracker().update(detections / [960, 540, 960, 540, 1], frame if has_frame else None)


def test_one_pixel_box_after_pixel_boxes_is_accepted(render_scene):
    tracker = Tracker()
    detections, frame = render_scene({"red": (100, 100)})
    ids = [tracker.update(rows, frame).ids.tolist() for rows in [detections] * 5 + [[[0, 0, 1, 1, 0.2]], detections]]
    assert ids[4] == [1]
    assert ids[6] == [1]


@pytest.mark.parametrize("mode", VIDEO_TRACKER_MODES)
@pytest.mark.parametrize(
    "embed_invalid",
    [lambda _: np.ones(7), lambda _: np.ones((40, 3)), lambda boxes: np.ones((len(boxes), 5)), lambda _: 1 / 0],
    ids=["one-dimension", "row-count", "embedding-size", "exception"],
)
def test_embedder_failure_leaves_state_unchanged(render_scene, mode, embed_invalid):
    failure_count = 0

    def embed_boxes(frame, boxes):
        if should_fail:
            return embed_invalid(boxes)
        return [frame[int(y) + 40, int(x) + 24] for x, y in boxes[:, :2]]

    tracker = VideoTracker(10, embed_boxes, **mode)
    reference_tracker = VideoTracker(10, embed_boxes, **mode)
    for number in range(1, 42):
        inputs = render_scene({"red": (100 + 7 * number, 100), "green": (400 - 7 * number, 110)}, pan=2 * number)
        try:
            should_fail = number > 1
            tracks = tracker.update(number, None, *inputs)
        except RtlError, ZeroDivisionError:
            failure_count += 1
            should_fail = False
            tracks = tracker.update(number, None, *inputs)
        should_fail = False
        assert summarize_tracks(tracks) == summarize_tracks(reference_tracker.update(number, None, *inputs))
    assert failure_count > 3
    assert np.array_equal(tracker.finish().boxes, reference_tracker.finish().boxes)
