"""Weight files: reading without code execution, strict loading, and units files, which omit the base."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from ..core.errors import InputError
from ..core.files import write_atomically
from .base_reference import CHECKPOINT_PATH_KEY, UNITS_CHECKSUM_KEY, BaseReference, resolve_directory
from .info import METADATA_KEY
from .pickles import load_pickle
from .residual import UNIT_NAME, get_weight_groups

FORMAT_VERSION = 1
# torchreid's loader would accept a units file, leave the base random and report success. This tensor makes it fail.
_SENTINEL_KEY = "state_dict"


@dataclass(frozen=True)
class WeightFile:
    """The content of a weight file.

    Attributes:
        path: The file that was read.
        tensors: The state dict, without DataParallel's prefix.
        metadata: What our files record about their model. Empty for other files.
        training_state: The other entries of a checkpoint, such as "epoch" and "optimizer".
    """

    path: Path
    tensors: dict[str, Tensor]
    metadata: dict[str, Any] = field(default_factory=dict)
    training_state: dict[str, Any] = field(default_factory=dict)

    @property
    def has_units(self) -> bool:
        """Whether the tensors include residual units."""
        return any(f"{UNIT_NAME}." in key for key in self.tensors)

    @property
    def is_units_file(self) -> bool:
        """Whether the file holds only the units and the head."""
        return UNITS_CHECKSUM_KEY in self.metadata

    @property
    def base(self) -> BaseReference:
        """The base that a units file requires, or with which the run of a checkpoint started."""
        return BaseReference.from_metadata(self.metadata, self.path)


def read_weights(path: str | Path) -> WeightFile:
    """Read a safetensors file, a pickled state dict or a torchreid checkpoint. No code from the file is executed.

    Raises:
        InputError: The file is missing, damaged, of a newer format, or contains code.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"no weights file {str(path)!r}")
    if path.suffix.lower() == ".onnx":
        raise InputError(
            f"{path} is an ONNX model, which cannot be loaded into PyTorch: give its checkpoint, or score it with "
            "rtl compare"
        )
    try:
        weights = _read_safetensors(path) if path.suffix == ".safetensors" else _read_pickle(path)
        _migrate_input_size(weights.metadata)
    except Exception as error:  # A damaged archive or pickle can raise almost any exception.
        raise InputError(
            f"cannot read {path}: it is truncated, is not a weights file, or holds code, which is never run"
        ) from error
    if (version := weights.metadata.get("version", FORMAT_VERSION)) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer rtl-plugin (format {version}): upgrade rtl-plugin")
    return weights


def _read_safetensors(path: Path) -> WeightFile:
    with safetensors.safe_open(path, "pt") as file:
        tensors = {key: file.get_tensor(key) for key in set(file.keys()) - {_SENTINEL_KEY}}
        return WeightFile(path, tensors, json.loads((file.metadata() or {}).get(METADATA_KEY, "{}")))


def _read_pickle(path: Path) -> WeightFile:
    content = load_pickle(path)
    if "state_dict" not in content:
        content = {"state_dict": content}
    tensors = {key.removeprefix("module."): tensor.detach() for key, tensor in content.pop("state_dict").items()}
    return WeightFile(path, tensors, content.pop(METADATA_KEY, {}), content)


def _migrate_input_size(metadata: dict[str, Any]) -> None:
    """Record the size at which a distilled DeiT was really trained.

    The releases that did not write CHECKPOINT_PATH_KEY resized its input to the square size in its name.
    """
    match = re.match(r"timm:deit_\w+_distilled_patch16_(\d+)", metadata.get("name", ""))
    if match and CHECKPOINT_PATH_KEY not in metadata:
        metadata["height"] = metadata["width"] = int(match[1])


def load_weights(model: nn.Module, weights: WeightFile) -> None:
    """Load a complete model, or a units file together with its base.

    If `weights` has no units, those of `model` are retained, so that new units can be trained on a plain network.
    For a units file, `model` must have the required base already unless the file refers to a base checkpoint: build
    it with `select_pretrained`.

    Raises:
        InputError: The weights are for another model, or the base is missing or different. `model` is unchanged.
    """
    tensors = {} if weights.has_units else _get_group_tensors(model, "units")
    if weights.is_units_file:
        tensors |= _find_base_tensors(model, weights)
    load_state_strictly(model, tensors | weights.tensors, weights.path)


def select_pretrained(weights: WeightFile, default: bool | str | Path) -> bool | str | Path:
    """Return the `pretrained` argument with which to build the model for `load_weights(model, weights)`.

    Args:
        weights: The weights that will be loaded.
        default: The user's setting. A path takes precedence over the ImageNet file that a units file records.
    """
    base = weights.base
    if not weights.is_units_file or base.checkpoint_paths:
        return False
    if isinstance(default, str | Path):
        return default
    return next((str(path) for path in base.pretrained_paths if path.is_file()), default)


def _find_base_tensors(model: nn.Module, weights: WeightFile) -> dict[str, Tensor]:
    """Return the base tensors that the units file `weights` requires, from `model` or from the base checkpoint."""
    base = weights.base
    model_tensors = _get_group_tensors(model, "base")
    if compute_weights_checksum(model_tensors) == base.checksum:
        return model_tensors
    existing_paths = list(filter(Path.is_file, base.checkpoint_paths))
    for path in existing_paths:
        file_tensors = read_weights(path).tensors
        tensors = {key: file_tensors.get(key, tensor) for key, tensor in model_tensors.items()}
        if compute_weights_checksum(tensors) == base.checksum:
            return tensors
    if existing_paths:
        raise InputError(
            f"{weights.path} holds units for another base: the weights in {existing_paths[0]} differ from those that "
            "the units were trained on. Restore the original file"
        )
    if base.checkpoint_paths:
        raise InputError(
            f"{weights.path} holds units whose base checkpoint is missing: copy it to "
            + " or ".join(map(str, base.checkpoint_paths))
        )
    origin = base.pretrained_paths[0] if base.pretrained_paths else "its default ImageNet weights"
    raise InputError(f"{weights.path} holds units for another base: it needs {weights.metadata['name']} with {origin}")


def load_state_strictly(model: nn.Module, tensors: Mapping[str, Tensor], source: str | Path) -> None:
    """Load every weight of `model` from `tensors`. Only classifiers, whose size depends on the dataset, may differ.

    Raises:
        InputError: A tensor is missing, unexpected or of another shape. The message names the file `source`.
    """
    prefix = f"the weights in {source} are for another model"
    if keys := _find_missing_keys(model, tensors):
        raise InputError(f"{prefix}: {len(keys)} tensors are missing or of another shape, such as {keys[0]}")
    if keys := _find_unexpected_keys(model, tensors):
        raise InputError(f"{prefix}: {len(keys)} tensors are unexpected, such as {keys[0]}")
    model.load_state_dict(model.state_dict() | select_matching_tensors(model, tensors))


def is_compatible(model: nn.Module, tensors: Mapping[str, Tensor]) -> bool:
    """Return whether `load_state_strictly` accepts `tensors` for `model`."""
    return not _find_missing_keys(model, tensors) and not _find_unexpected_keys(model, tensors)


def select_matching_tensors(model: nn.Module, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the `tensors` whose key and shape occur in the state dict of `model`."""
    state = model.state_dict()
    return {key: tensors[key] for key in state if key in tensors and tensors[key].shape == state[key].shape}


def _find_missing_keys(model: nn.Module, tensors: Mapping[str, Tensor]) -> list[str]:
    matching_tensors = select_matching_tensors(model, tensors)
    return [key for key in model.state_dict() if key not in matching_tensors and is_inference_key(key)]


def _find_unexpected_keys(model: nn.Module, tensors: Mapping[str, Tensor]) -> list[str]:
    state = model.state_dict()
    return [key for key in tensors if key not in state and is_inference_key(key)]


def is_inference_key(key: str) -> bool:
    """Return whether the embedding can depend on the state-dict entry `key`."""
    return "classifier" not in key and not key.endswith("num_batches_tracked")


def _get_group_tensors(model: nn.Module, *group_names: str) -> dict[str, Tensor]:
    groups = get_weight_groups(model)
    return {key: tensor for key, tensor in model.state_dict().items() if groups[key] in group_names}


def compute_weights_checksum(tensors: Mapping[str, Tensor]) -> str:
    """Return the SHA-256 of the floating-point `tensors` as float32, in the order of their keys."""
    digest = hashlib.sha256()
    for key in sorted(tensors):
        if tensors[key].is_floating_point():
            digest.update(tensors[key].float().cpu().numpy().tobytes())
    return digest.hexdigest()


def compute_base_checksum(model: nn.Module) -> str:
    """Return the checksum of the weights and normalization statistics of `model`, without its units and head."""
    return compute_weights_checksum(_get_group_tensors(model, "base"))


def describe_base(
    model: nn.Module, pretrained: bool | str | Path = True, weights_path: str | Path = ""
) -> BaseReference:
    """Return the reference to the base of a model that has just received its initial weights.

    Args:
        model: The model, before training.
        pretrained: The argument with which it was built.
        weights_path: The file that was then loaded into it, or "". A units file passes on its own base.
    """
    checksum = compute_base_checksum(model)
    if weights_path:
        path = resolve_directory(weights_path)
        if path.suffix != ".safetensors" or not (weights := read_weights(path)).is_units_file:
            return BaseReference(checksum, checkpoint_paths=(path,))
        pretrained = select_pretrained(weights, pretrained)
        if weights.base.checkpoint_paths:
            return weights.base
    if isinstance(pretrained, str | Path):
        return BaseReference(checksum, pretrained_paths=(resolve_directory(pretrained),))
    return BaseReference(checksum)


def has_base(model: nn.Module, base: BaseReference) -> bool:
    """Return whether the base of `model` is exactly `base`, so that its units can be saved without it."""
    return compute_base_checksum(model) == base.checksum


def save_units(
    model: nn.Module,
    path: Path,
    metadata: Mapping[str, Any],
    base: BaseReference | None = None,
    *,
    epoch: int | None = None,
    mean_ap: float | None = None,
    compact: bool = False,
    final_path: Path | None = None,
) -> None:
    """Write the units and the head of `model` atomically as a safetensors file.

    Args:
        model: A model for which `has_base(model, base)` holds.
        path: The file to write.
        metadata: The fields of the model's `ModelInfo`.
        base: The base that the units were trained on. None stands for the default ImageNet weights.
        epoch: Number of completed training epochs, if known.
        mean_ap: mAP of these weights in 0..1, if they were evaluated.
        compact: Store float16, and omit the classifier.
        final_path: Where the caller will move the file. The relative path of the base starts there.
    """
    tensors = {key: tensor.cpu().contiguous() for key, tensor in _get_group_tensors(model, "units", "head").items()}
    if compact:
        tensors = {key: tensor.half() for key, tensor in tensors.items() if is_inference_key(key)}
    tensors[_SENTINEL_KEY] = torch.zeros(1)
    base_metadata = (base or describe_base(model)).to_metadata((final_path or path).parent, UNITS_CHECKSUM_KEY)
    metadata = {**metadata, **base_metadata, "version": FORMAT_VERSION, "epoch": epoch, "mAP": mean_ap}
    with write_atomically(path) as temporary_path:
        # Not `save_file`, which reports a full disk as a `SafetensorError`.
        temporary_path.write_bytes(safetensors.torch.save(tensors, {METADATA_KEY: json.dumps(metadata, default=float)}))
