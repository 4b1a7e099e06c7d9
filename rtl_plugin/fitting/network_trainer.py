"""Training of one of the tracker's networks on the examples of the latest rounds."""

from collections import deque
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from ..tracking.networks import LOGIT_OUTPUTS, MLP
from .examples import ExampleBatch
from .network_losses import LossFunction, TensorTable, compute_logistic_loss

BATCH_SIZE = 768
LOW_NOISE_STD = 0.04
WARMUP_STEP_COUNT = 20


@dataclass(frozen=True)
class NetworkConfig:
    """Architecture and regularization of one network. There are few scenes, so regularization is strong.

    Attributes:
        hidden_sizes: The width of each hidden layer.
        buffer_round_count: The number of rounds whose examples are trained on.
        input_noise_std: Gaussian noise on the standardized inputs.
        weight_decay: AdamW's weight decay.
        low_noise_inputs: Glob patterns of the inputs that get `LOW_NOISE_STD` instead.
        excluded_inputs: Glob patterns of the features that the network does not read.
        outputs: The names of the outputs.
        compute_loss: The loss function.
    """

    hidden_sizes: tuple[int, ...]
    buffer_round_count: int
    input_noise_std: float
    weight_decay: float
    low_noise_inputs: tuple[str, ...] = ()
    excluded_inputs: tuple[str, ...] = ("video_*",)
    outputs: tuple[str, ...] = LOGIT_OUTPUTS
    compute_loss: LossFunction = compute_logistic_loss


class NetworkTrainer:
    """Trains an MLP whose inputs are the features of its examples, so that a new feature needs no change here."""

    def __init__(self, config: NetworkConfig) -> None:
        self._config = config
        self._buffer: deque[tuple[torch.Tensor, torch.Tensor]] = deque(maxlen=config.buffer_round_count)
        self._layers = nn.ModuleList()  # Built by the first round that has examples, as are the attributes below.
        self._input_names: tuple[str, ...] = ()
        self._target_names: tuple[str, ...] = ()
        self._input_mean = torch.empty(0)
        self._input_std = torch.empty(0)

    def train_round(self, batches: list[ExampleBatch], max_step_count: int, learning_rate: float) -> MLP | None:
        """Add `batches` to the buffer, continue training, and return the network. Return None without examples."""
        if batches:
            self._add_to_buffer(batches)
        if sum(len(inputs) for inputs, _ in self._buffer) < 2:
            return None
        inputs, targets = (torch.cat(tensors) for tensors in zip(*self._buffer, strict=True))
        if not self._layers:
            self._build_layers(inputs)
        step_count = min(max_step_count, 12 * len(inputs) // BATCH_SIZE + WARMUP_STEP_COUNT)
        self._run_steps(inputs.sub_(self._input_mean).div_(self._input_std), targets, step_count, learning_rate)
        return self._export_network()

    def _add_to_buffer(self, batches: list[ExampleBatch]) -> None:
        excluded_patterns = self._config.excluded_inputs
        self._input_names = tuple(name for name in batches[0].inputs.names if not _is_match(name, excluded_patterns))
        self._target_names = batches[0].targets.names
        inputs = np.concatenate([batch.inputs.select(self._input_names).values.T for batch in batches])
        targets = np.concatenate([batch.targets.values.T for batch in batches])
        self._buffer.append((torch.from_numpy(inputs), torch.from_numpy(targets)))

    def _build_layers(self, inputs: torch.Tensor) -> None:
        widths = (len(self._input_names), *self._config.hidden_sizes, len(self._config.outputs))
        self._layers.extend(nn.Linear(*sizes) for sizes in pairwise(widths))
        for parameter in self._layers[-1].parameters():
            nn.init.zeros_(parameter)
        self._input_mean = inputs.mean(0)
        self._input_std = inputs.std(0).clamp(min=0.25)

    def _run_steps(self, inputs: torch.Tensor, targets: torch.Tensor, step_count: int, learning_rate: float) -> None:
        config = self._config
        optimizer = torch.optim.AdamW(
            self._layers.parameters(), learning_rate, weight_decay=config.weight_decay, fused=True
        )
        noise_stds = [
            LOW_NOISE_STD if _is_match(name, config.low_noise_inputs) else config.input_noise_std
            for name in self._input_names
        ]
        # Each step takes a window of this pool, which is much faster than drawing new noise.
        noise_pool = torch.tensor(noise_stds) * torch.randn(2 * BATCH_SIZE, len(noise_stds))
        for step in range(step_count):
            optimizer.param_groups[0]["lr"] = learning_rate * min((step + 1) / WARMUP_STEP_COUNT, 1 - step / step_count)
            indices = torch.randint(len(inputs), (BATCH_SIZE,))
            batch_targets = TensorTable(self._target_names, targets.index_select(0, indices))
            activations = inputs.index_select(0, indices)
            activations += noise_pool[step % BATCH_SIZE :][:BATCH_SIZE]
            for layer_index, layer in enumerate(self._layers):
                activations = layer(activations.relu() if layer_index else activations)
            losses = config.compute_loss(TensorTable(config.outputs, activations), batch_targets)
            optimizer.zero_grad()
            (losses @ batch_targets["weight"] / batch_targets["weight"].sum()).backward()
            optimizer.step()

    def _export_network(self) -> MLP:
        """Copy the weights to NumPy, with the input standardization folded into the first layer."""
        layers = [[parameter.detach().numpy().copy() for parameter in layer.parameters()] for layer in self._layers]
        first_weights, first_biases = layers[0]
        first_weights /= self._input_std.numpy()
        first_biases -= first_weights @ self._input_mean.numpy()
        parameters = tuple((weights, biases[:, None]) for weights, biases in layers)
        return MLP(self._input_names, self._config.outputs, parameters)


def _is_match(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
