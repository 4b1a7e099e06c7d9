"""The losses of the tracker's networks. Each maps outputs and targets to one loss per example."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch.nn import functional as F

from ..tracking.feature_table import AXES, get_axis_names
from ..tracking.kalman import GainAdjustment, KalmanFilter, KalmanState
from ..tracking.tracker_config import KalmanConfig

_AXIS_WEIGHTS = torch.tensor([1, 1, 0.5, 0.5])  # The effect on IoU of an error in the center and in the size.


@dataclass(frozen=True)
class TensorTable:
    """An (examples, columns) tensor with column `names`."""

    names: tuple[str, ...]
    values: torch.Tensor

    def __getitem__(self, name: str) -> torch.Tensor:
        return self.values[:, self.names.index(name)]

    def get_axes(self, name: str) -> torch.Tensor:
        """Return the (examples, 4) columns `name`_x, _y, _width and _height."""
        start = self.names.index(get_axis_names(name)[0])
        return self.values[:, start : start + len(AXES)]


LossFunction = Callable[[TensorTable, TensorTable], torch.Tensor]


def compute_logistic_loss(outputs: TensorTable, targets: TensorTable) -> torch.Tensor:
    """Return the binary cross-entropy of the output `logit`, which is a residual on the target `prior_logit`."""
    logits = outputs["logit"] + targets["prior_logit"]
    return F.binary_cross_entropy_with_logits(logits, targets["probability"], reduction="none")


def compute_gain_loss(outputs: TensorTable, targets: TensorTable) -> torch.Tensor:
    """Run the Kalman correction with the output gain, and return its box error now and at two prediction horizons.

    A Student's t likelihood term calibrates the predicted variance.
    """
    kalman = create_tensor_filter()
    moments = {name: targets.get_axes(name) for name in ("velocity", "variance", "covariance", "velocity_variance")}
    state = KalmanState(mean=0, process_noise_scale=None, velocity_time_constant=None, **moments)
    gain = GainAdjustment.from_network_outputs(outputs.get_axes, KalmanConfig())
    control_input = gain.compute_control_input(
        targets.get_axes("short_term_offset"), targets.get_axes("long_term_offset")
    )
    state = kalman.correct(
        state, targets.get_axes("measured"), targets["time_since_update"][:, None], gain, control_input
    )
    loss = _compute_box_loss(state.mean - targets.get_axes("current")) + 2e-4 * outputs.values.square().sum(1)
    for horizon in ("next", "horizon"):
        prediction = kalman.predict(state, targets[f"{horizon}_seconds"][:, None])
        errors = prediction.mean - targets.get_axes(horizon)
        std = (prediction.variance + kalman.measurement_variance / 4).sqrt()
        standardized_errors = errors.detach() * targets.get_axes("size") / std
        negative_log_likelihood = 2 * standardized_errors.square().div(3).log1p() + std.log()
        loss = loss + 0.6 * _compute_box_loss(errors) + 0.01 * negative_log_likelihood.sum(1)
    return loss


def compute_smoothing_loss(outputs: TensorTable, targets: TensorTable) -> torch.Tensor:
    """Return the box error of the blended smoothing levels. The targets after `weight` are each level's errors."""
    level_weights = outputs.values.unflatten(1, (-1, len(AXES))).softmax(1)
    errors = targets.values[:, 1:].unflatten(1, (-1, len(AXES)))
    return _compute_box_loss((level_weights * errors).sum(1)) + 1e-5 * outputs.values.square().sum(1)


def _compute_box_loss(errors: torch.Tensor) -> torch.Tensor:
    """Approximate 1 - IoU for small (N, 4) `errors` in box sizes. The loss grows logarithmically for large ones."""
    return 0.3 * (errors.abs() / 0.3).log1p() @ _AXIS_WEIGHTS


@cache
def create_tensor_filter() -> KalmanFilter:
    """Return the tracker's own filter with tensors as its constants, so that its equations are differentiable."""
    kalman = KalmanFilter(KalmanConfig())
    vars(kalman).update({name: torch.tensor(values, dtype=torch.float32) for name, values in vars(kalman).items()})
    return kalman
