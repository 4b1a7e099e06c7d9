from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin import Tracker
from rtl_plugin.core.boxes import compute_iou
from rtl_plugin.tracking.kalman import GainAdjustment, KalmanFilter
from rtl_plugin.tracking.tracker_config import KalmanConfig
from tests.tracking.scenes import create_detection

CONFIG = KalmanConfig()
KALMAN = KalmanFilter(CONFIG)
BOX = np.array([[100.0, 50, 140, 150]])


def create_gain(**overrides):
    values = {"measurement_precision": 1, "velocity_gain_scale": 1, "process_noise_scale": 1, "time_constant_scale": 1}
    values |= {"maneuver_weight": 0, "short_term_feedback": 0, "long_term_feedback": 0}
    return GainAdjustment(**{name: np.full((1, 4), float(value)) for name, value in (values | overrides).items()})


@given(st.integers(0, 2**31))
def test_filter_equals_matrix_form(seed):
    rng = np.random.default_rng(seed)
    state = KALMAN.initiate(BOX, np.zeros((1, 2)))
    axis = rng.integers(4)
    mean = np.array([state.mean[0, axis], 0])
    covariance = np.diag([CONFIG.measurement_std[axis] ** 2, CONFIG.initial_velocity_std[axis] ** 2])
    observation = np.array([[1.0, 0]])
    time_constant = CONFIG.velocity_time_constant[axis]
    for dt in rng.uniform(0.01, 1, 6):
        measurement = state.mean + rng.normal(0, 5, 4)
        decay = np.exp(-dt / time_constant)
        transition = np.array([[1, time_constant * (1 - decay)], [0, decay]])
        process_noise = CONFIG.velocity_noise_std[axis] ** 2 * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
        process_noise += np.diag([CONFIG.position_noise_std[axis] ** 2 * dt, 0])
        mean = transition @ mean
        covariance = transition @ covariance @ transition.T + process_noise
        gain = covariance @ observation.T / (covariance[0, 0] + CONFIG.measurement_std[axis] ** 2)
        mean = mean + gain @ (measurement[0, axis] - observation @ mean)
        covariance = covariance - gain @ observation @ covariance
        state = KALMAN.correct(KALMAN.predict(state, dt), measurement, dt, create_gain())
    assert np.allclose([state.mean[0, axis], state.velocity[0, axis]], mean)
    moments = state.variance, state.covariance, state.covariance, state.velocity_variance
    assert np.allclose([moment[0, axis] for moment in moments], covariance.ravel())


def test_full_maneuver_passes_through_both_detections():
    state = KALMAN.predict(KALMAN.initiate(BOX, np.zeros((1, 2))), 0.1)
    state = KALMAN.correct(state, state.mean + np.array([300, 0, 0, 0]), 0.1, create_gain(maneuver_weight=1))
    assert np.allclose(state.boxes, BOX + np.array([300, 0, 300, 0]))
    assert np.allclose(state.velocity, [3000, 0, 0, 0])


def predict_one_second(**gain_values):
    state = KALMAN.initiate(BOX, np.array([[100.0, 0]]))
    return KALMAN.predict(KALMAN.correct(state, state.mean, 0.1, create_gain(**gain_values)), 1)


def test_process_noise_scale_raises_predicted_variance():
    assert (predict_one_second(process_noise_scale=9).variance > predict_one_second().variance).all()


def test_short_time_constant_stops_prediction_sooner():
    assert 120 < predict_one_second(time_constant_scale=0.01).mean[0, 0] < 130
    assert predict_one_second().mean[0, 0] > 200


def test_feedback_accelerates_box_toward_long_term_mean():
    gain = create_gain(long_term_feedback=-2)
    state = KALMAN.initiate(BOX, np.zeros((1, 2)))
    offset = np.array([[0, 0, 0, -10.0]])
    state = KALMAN.correct(state, state.mean, 0.1, gain, gain.compute_control_input(0 * offset, offset))
    assert state.velocity.tolist() == [[0, 0, 0, 20]]


def test_tensor_filter_of_fitting_equals_numpy_filter():
    import torch

    from rtl_plugin.fitting.network_losses import create_tensor_filter

    def convert_to_tensors(table):
        return replace(table, **{name: torch.tensor(values) for name, values in vars(table).items()})

    def correct_and_predict(kalman, state, gain):
        return kalman.predict(kalman.correct(state, state.mean + 4, 0.2, gain), 0.5)

    gain = create_gain(
        measurement_precision=2,
        velocity_gain_scale=0.5,
        process_noise_scale=3,
        time_constant_scale=0.5,
        maneuver_weight=0.2,
    )
    state = KALMAN.predict(KALMAN.initiate(BOX, np.array([[30.0, 5]])), 0.2)
    expected = correct_and_predict(KALMAN, state, gain)
    actual = correct_and_predict(create_tensor_filter(), convert_to_tensors(state), convert_to_tensors(gain))
    for name, values in vars(expected).items():
        assert np.allclose(getattr(actual, name), values, rtol=1e-5), name


def test_filtered_box_follows_dancer(model):
    tracker = Tracker(20, None, model=model)
    ious = []
    for index in range(80):
        height = 260 - 45 * np.sin(index / 4.5)
        row = create_detection(400 + 70 * np.sin(index / 6), 500 - height / 2, 140 + 45 * np.cos(index / 3), height)
        ious.append(compute_iou(tracker.update([row]).boxes[0], np.array(row[:4])))
    assert np.mean(ious) > 0.9
