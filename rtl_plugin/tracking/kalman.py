"""A Kalman filter that is vectorized over all tracks, with time in seconds and noise in box scales.

Center x, center y, width and height each have an independent velocity and 2x2 covariance, so the matrices are written
out entry by entry. Velocities decay exponentially. The equations use only arithmetic operators, so that `rtl fit` can
differentiate them on PyTorch tensors.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..core.boxes import cxcywh_to_xyxy, xyxy_to_cxcywh
from ..core.columns import Columns
from .feature_table import get_axis_names
from .tracker_config import KalmanConfig

Array = Any  # An (N, 4) NumPy array or PyTorch tensor, for center x, center y, width and height.


@dataclass
class KalmanState(Columns):
    """The filter state of N tracks. Every attribute is (N, 4).

    Attributes:
        mean: Center and size in pixels.
        velocity: Their rate of change in pixels per second.
        variance: The variance of `mean`, in squared box scales.
        covariance: The covariance of `mean` and `velocity`.
        velocity_variance: The variance of `velocity`.
        process_noise_scale: The factor on the process noise.
        velocity_time_constant: The seconds in which `velocity` decays to 1/e.
    """

    mean: Array
    velocity: Array
    variance: Array
    covariance: Array
    velocity_variance: Array
    process_noise_scale: Array
    velocity_time_constant: Array

    @property
    def boxes(self) -> np.ndarray:
        """`mean` as (N, 4) x1, y1, x2, y2."""
        return cxcywh_to_xyxy(self.mean)


@dataclass
class GainAdjustment(Columns):
    """How the `gain` network adapts the filter to each of N matches. Every attribute is (N, 4).

    Attributes:
        measurement_precision: The factor on the detection's precision.
        velocity_gain_scale: The factor on the Kalman gain of the velocity.
        process_noise_scale: The factor on the process noise until the next match.
        time_constant_scale: The factor on the velocity's time constant until the next match.
        maneuver_weight: The fraction of the innovation that is attributed to a sudden change of velocity.
        short_term_feedback: The velocity that is added for each unit of `MotionStats.short_term_offset`.
        long_term_feedback: The same for `long_term_offset`. It is negative for a box that will revert to its mean.
    """

    measurement_precision: Array
    velocity_gain_scale: Array
    process_noise_scale: Array
    time_constant_scale: Array
    maneuver_weight: Array
    short_term_feedback: Array
    long_term_feedback: Array

    @classmethod
    def from_network_outputs(cls, get_output: Callable[[str], Array], config: KalmanConfig) -> GainAdjustment:
        """Convert the outputs of the `gain` network. Outputs of 0 leave the filter nearly unchanged.

        Args:
            get_output: Returns the (N, 4) output for the name of an attribute.
            config: The limits of the outputs.
        """
        limit = config.max_log_adjustment
        return cls(
            measurement_precision=np.e ** get_output("measurement_precision").clip(-limit, limit),
            velocity_gain_scale=np.e ** get_output("velocity_gain_scale").clip(-limit, config.max_log_velocity_gain),
            process_noise_scale=np.e ** (2 * get_output("process_noise_scale").clip(-limit / 2, limit)),
            time_constant_scale=np.e ** get_output("time_constant_scale").clip(-limit, limit / 2),
            maneuver_weight=1 / (1 + np.e ** (6 - 2 * get_output("maneuver_weight").clip(-limit, 2 * limit))),
            short_term_feedback=get_output("short_term_feedback").clip(-limit, limit),
            long_term_feedback=0.3 * get_output("long_term_feedback").clip(-limit, limit),
        )

    def compute_control_input(self, short_term_offset: Array, long_term_offset: Array) -> Array:
        """Return the (N, 4) change of velocity, in the unit of the offsets per second."""
        return self.short_term_feedback * short_term_offset + self.long_term_feedback * long_term_offset


GAIN_OUTPUTS = tuple(name for field in fields(GainAdjustment) for name in get_axis_names(field.name))


class KalmanFilter:
    """The filter's equations. It holds only (4,) constants; the state is passed in and returned."""

    def __init__(self, config: KalmanConfig) -> None:
        self.measurement_variance: Array = np.square(config.measurement_std)
        self.position_noise_variance: Array = np.square(config.position_noise_std)
        self.velocity_noise_variance: Array = np.square(config.velocity_noise_std)
        self.initial_velocity_variance: Array = np.square(config.initial_velocity_std)
        self.velocity_time_constant: Array = np.array(config.velocity_time_constant)

    def initiate(self, boxes: np.ndarray, center_velocities: np.ndarray) -> KalmanState:
        """Return the state of new tracks with (N, 4) `boxes` and (N, 2) `center_velocities` in pixels per second."""
        zeros = np.zeros_like(boxes)
        return KalmanState(
            mean=xyxy_to_cxcywh(boxes),
            velocity=np.concatenate([center_velocities, zeros[:, 2:]], axis=1),
            variance=zeros + self.measurement_variance,
            covariance=zeros,
            velocity_variance=zeros + self.initial_velocity_variance,
            process_noise_scale=zeros + 1,
            velocity_time_constant=zeros + self.velocity_time_constant,
        )

    def predict(self, state: KalmanState, time_step: float | Array) -> KalmanState:
        """Advance by `time_step` seconds: x = F x, P = F P F' + Q, F = [[1, decay_integral], [0, decay]]."""
        decay = np.e ** (-time_step / state.velocity_time_constant)
        decay_integral = state.velocity_time_constant * (1 - decay)
        position_noise = state.process_noise_scale * (self.position_noise_variance * time_step)
        velocity_noise = state.process_noise_scale * (self.velocity_noise_variance * time_step)
        propagated_covariance = state.covariance + decay_integral * state.velocity_variance
        propagated_variance = state.variance + decay_integral * (state.covariance + propagated_covariance)
        return KalmanState(
            mean=state.mean + decay_integral * state.velocity,
            velocity=decay * state.velocity,
            variance=propagated_variance + position_noise + velocity_noise * (time_step**2 / 3),
            covariance=decay * propagated_covariance + velocity_noise * (time_step / 2),
            velocity_variance=decay**2 * state.velocity_variance + velocity_noise,
            process_noise_scale=state.process_noise_scale,
            velocity_time_constant=state.velocity_time_constant,
        )

    def correct(
        self,
        state: KalmanState,
        measurement: Array,
        time_since_update: Array,
        adjustment: GainAdjustment,
        control_input: Array = 0,
    ) -> KalmanState:
        """Return the state after a measurement: K = P H' / S, x += K (z - H x), P -= K H P, H = [1, 0].

        As the maneuver weight approaches 1, the gain approaches [1, 1 / `time_since_update`], which fits a line through
        this measurement and the previous one.

        Args:
            state: The predicted state.
            measurement: (N, 4) center and size of each detection, z.
            time_since_update: (N, 1) seconds since each track's previous measurement.
            adjustment: The adjustment for each match.
            control_input: (N, 4) term that is added to the velocity.
        """
        innovation = measurement - state.mean
        innovation_variance = state.variance + self.measurement_variance / adjustment.measurement_precision
        position_gain = state.variance / innovation_variance
        velocity_gain = state.covariance / innovation_variance
        maneuver_weight = adjustment.maneuver_weight
        filter_weight = 1 - maneuver_weight
        adjusted_velocity_gain = (
            filter_weight * adjustment.velocity_gain_scale * velocity_gain + maneuver_weight / time_since_update
        )
        return KalmanState(
            mean=state.mean + (filter_weight * position_gain + maneuver_weight) * innovation,
            velocity=state.velocity + adjusted_velocity_gain * innovation + control_input,
            variance=(1 - position_gain) * state.variance,
            covariance=(1 - position_gain) * state.covariance,
            velocity_variance=state.velocity_variance - velocity_gain * state.covariance,
            process_noise_scale=adjustment.process_noise_scale,
            velocity_time_constant=adjustment.time_constant_scale * self.velocity_time_constant,
        )
