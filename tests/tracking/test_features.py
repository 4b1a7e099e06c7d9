import numpy as np
import pytest

from rtl_plugin import Detections
from rtl_plugin.tracking.base_tracker import FrameInput
from rtl_plugin.tracking.camera_motion import CameraMotion
from rtl_plugin.tracking.distance_calibration import DistanceCalibrator
from rtl_plugin.tracking.features import compute_competition_features, compute_similarity_features
from rtl_plugin.tracking.online import OnlineTracker
from rtl_plugin.tracking.preprocessing import DetectionPreprocessor
from rtl_plugin.tracking.settings import TrackSettings
from tests.tracking.scenes import generate_crowd


def compute_last_trace(video, frame_size=(1000, 600)):
    tracker = OnlineTracker(TrackSettings())
    preprocessor = DetectionPreprocessor(TrackSettings())
    for rows in video:
        detections, _, preprocessor = preprocessor.preprocess(Detections.parse(rows))
        _, trace = tracker.update_with_trace(FrameInput(0.1, CameraMotion(frame_size), detections, None))
    return trace


def test_pair_features_have_known_values():
    trace = compute_last_trace([[[100, 100, 140, 200, 0.9]], [[110, 100, 150, 200, 0.7]]])
    features = trace.association.context.features
    expected = {
        "iou": 0.6,
        "last_iou": 0.6,
        "horizontal_error": np.arcsinh(2),
        "top_error": 0,
        "shift_x": np.arcsinh(2),
        "detection_score": 0.7,
        "calibrated_score": 0.9,
        "aspect_ratio": np.log(0.4),
        "hit_count": np.log(2),
        "detection_interval": 0,
    }
    assert {name: features[name][0] for name in expected} == pytest.approx(expected, abs=1e-5)
    assert len(set(features.names)) == len(features.names)


@pytest.mark.parametrize(
    ("transform_rows", "frame_size"),
    [
        (lambda rows: rows * [2, 2, 2, 2, 1], (2000, 1200)),
        (lambda rows: np.column_stack([1000 - rows[:, 2], rows[:, 1], 1000 - rows[:, 0], rows[:, 3:]]), (1000, 600)),
    ],
    ids=["scaled", "mirrored"],
)
def test_features_are_invariant_to_scaling_and_mirroring(transform_rows, frame_size):
    video = [rows + np.arange(len(rows))[:, None] * [0, 0, 0, 0, 1e-4] for rows in generate_crowd(0, frame_count=12)]
    expected_trace = compute_last_trace(video)
    actual_trace = compute_last_trace(map(transform_rows, video), frame_size)
    for expected, actual in (
        (expected_trace.report_features, actual_trace.report_features),
        (expected_trace.association.matches.features, actual_trace.association.matches.features),
    ):
        assert len(expected) > 5
        assert np.allclose(np.sort(expected.values), np.sort(actual.values), atol=2e-3)


def test_competitor_with_better_alternative_is_discounted():
    def compute_marginal_logit(*columns):
        return compute_competition_features(*map(np.array, columns))["marginal_logit"][0]

    assert compute_marginal_logit([0], [0], [3.0]) == pytest.approx(3, abs=0.01)
    assert compute_marginal_logit([0, 1], [0, 0], [3.0, 3]) == pytest.approx(0, abs=0.1)
    assert compute_marginal_logit([0, 1, 1], [0, 0, 1], [3.0, 3, 9]) > 2.9


@pytest.mark.parametrize("scale", [1, 0.01])
def test_normalized_similarity_is_invariant_to_distance_scale(scale):
    calibrator = DistanceCalibrator().add_distances(np.full(500, 0.2 * scale), np.linspace(0.6, 1, 500) * scale)
    distances = np.array([0.2, 0.8]) * scale
    features = compute_similarity_features(calibrator, distances, distances)
    assert features["normalized_similarity"] == pytest.approx([1, 0], abs=0.01)
