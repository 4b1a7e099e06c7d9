"""The tracker's learned networks, and the safetensors file that stores them."""

import json
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..core.errors import InputError
from ..core.files import write_atomically
from .feature_table import FeatureTable
from .model_migration import migrate_from_version_1, migrate_from_version_2

FORMAT_NAME = "rtl-tracker"
FORMAT_VERSION = "3"
DEFAULT_MODEL_PATH = Path(__file__).with_name("default.safetensors")
PACKAGED_MODEL_PATHS = {"default": DEFAULT_MODEL_PATH, "permissive": Path(__file__).with_name("permissive.safetensors")}
LOGIT_OUTPUTS = ("logit",)


@dataclass(frozen=True, eq=False)
class MLP:
    """A multilayer perceptron with ReLU activations, from named features to named outputs.

    Attributes:
        inputs: The names of the features that it reads.
        outputs: The names of its outputs.
        layers: The (out, in) weights and (out, 1) biases of each layer.
    """

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    layers: tuple[tuple[np.ndarray, np.ndarray], ...]

    @classmethod
    def from_linear_weights(cls, bias: float = 0.0, **weights: float) -> MLP:
        """Return the logit `bias + sum(weight * feature)`, to initialize a fit or for an ablation."""
        matrix = np.array(list(weights.values()), np.float32).reshape(1, -1)
        return cls(tuple(weights), LOGIT_OUTPUTS, ((matrix, np.full((1, 1), bias, np.float32)),))

    def compute_logits(self, features: FeatureTable) -> np.ndarray:
        """Return the (N,) output `logit`. Raises `InputError` if `features` lacks an input."""
        return self._run_layers(features)[self.outputs.index("logit")]

    def predict(self, features: FeatureTable, output_names: tuple[str, ...]) -> FeatureTable:
        """Return the outputs `output_names`, with 0 for any that this network does not have."""
        values = self._run_layers(features)
        if output_names == self.outputs:
            return FeatureTable(output_names, values)
        outputs = dict(zip(self.outputs, values, strict=True))
        return FeatureTable.from_columns(len(features), **{name: outputs.get(name, 0.0) for name in output_names})

    def is_valid(self) -> bool:
        """Whether the layers are finite, and their shapes lead from `inputs` to `outputs`."""
        widths = [len(self.inputs), *(len(weights) for weights, _ in self.layers)]
        has_matching_shapes = [*(weights.shape[1] for weights, _ in self.layers), len(self.outputs)] == widths
        is_finite = all(np.isfinite(tensor).all() for layer in self.layers for tensor in layer)
        return bool(self.layers) and has_matching_shapes and is_finite

    def _run_layers(self, features: FeatureTable) -> np.ndarray:
        values = features.select(self.inputs).values
        for depth, (weights, biases) in enumerate(self.layers):
            values = weights.dot(np.maximum(values, 0) if depth else values) + biases
        return values


@dataclass(frozen=True, eq=False)
class TrackerModel:
    """The ten networks of the default tracker.

    Attributes:
        geometry: The logit that a detection belongs to a track, from boxes and scores.
        appearance: The term that is added to that logit, given the embeddings.
        context: The term that is added last, given the competing pairs.
        gain: The `GainAdjustment` of the Kalman filter for a match.
        report: The logit that a track's box is correct.
        reidentify: The logit that a new track continues a track that was lost nearby.
        retrieve: The logit that a new track continues a track that was lost anywhere, from appearance.
        link: Offline, the logit that one tracklet continues another.
        smooth: Offline, the weights of the smoothing levels at each box.
        keep: Offline, the logit that a smoothed or interpolated box is correct.
    """

    geometry: MLP
    appearance: MLP
    context: MLP
    gain: MLP
    report: MLP
    reidentify: MLP
    retrieve: MLP
    link: MLP
    smooth: MLP
    keep: MLP

    def save(self, path: str | Path) -> None:
        """Write the model atomically. Tensor `NETWORK.DEPTH` holds a layer's weights, then a column of biases."""
        networks = vars(self).items()
        tensors = {
            f"{name}.{depth}": np.hstack(layer).astype(np.float32, order="C")
            for name, network in networks
            for depth, layer in enumerate(network.layers)
        }
        layout = {name: {"inputs": network.inputs, "outputs": network.outputs} for name, network in networks}
        metadata = {"format": FORMAT_NAME, "version": FORMAT_VERSION, "networks": json.dumps(layout)}
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(save(tensors, metadata))  # Unlike `save_file`, this raises `OSError`.


def load_tracker_model(model: str | Path | TrackerModel | None = None) -> TrackerModel:
    """Load a tracker model of any format version.

    Args:
        model: A file from `rtl fit`, "permissive", "default" or None. A `TrackerModel` is returned unchanged.

    Raises:
        InputError: The file is unreadable, is not a tracker model, is damaged, or has a newer format version.
    """
    if isinstance(model, TrackerModel):
        return model
    model = model or "default"
    if isinstance(model, str) and model in PACKAGED_MODEL_PATHS:
        return _load_packaged_model(model)
    return _read_model(model)


@cache
def _load_packaged_model(name: str) -> TrackerModel:
    return _read_model(PACKAGED_MODEL_PATHS[name])


def _read_model(path: str | Path) -> TrackerModel:
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in sorted(file.keys())}
    except (OSError, SafetensorError, TypeError) as error:
        raise InputError(f"cannot read the tracker model {path}: {error}") from error
    if metadata.get("format") != FORMAT_NAME:
        raise InputError(f"{path} is not a tracker model from `rtl fit`")
    version = metadata.get("version")
    if version not in ("1", "2", FORMAT_VERSION):
        raise InputError(f"{path} has format version {version}: upgrade rtl-plugin to read it")
    network_names = [field.name for field in fields(TrackerModel)]
    try:
        if version == "1":
            tensors, layout = migrate_from_version_1(tensors)
        else:
            layout = json.loads(metadata["networks"])
        if version != FORMAT_VERSION:
            layout = migrate_from_version_2(layout)
        networks = {name: _build_network(name, tensors, **layout[name]) for name in network_names if name in layout}
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error!r}") from error
    for name, network in networks.items():
        if not network.is_valid():
            raise InputError(f"{path} is damaged: its {name} network has the wrong shape, or is not finite")
    if len(networks) == len(network_names):
        return TrackerModel(**networks)
    # A network that the file lacks comes from the permissive model, to which no dataset's license applies.
    return replace(load_tracker_model("permissive"), **networks)


def _build_network(name: str, tensors: dict[str, np.ndarray], inputs: list[str], outputs: list[str]) -> MLP:
    matrices = [tensor.astype(np.float32) for key, tensor in tensors.items() if key.startswith(f"{name}.")]
    layers = tuple((matrix[:, :-1].copy(), matrix[:, -1:].copy()) for matrix in matrices)
    return MLP(tuple(inputs), tuple(outputs), layers)
