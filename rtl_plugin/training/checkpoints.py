"""Saving and resuming of checkpoints. They have torchreid's layout, and load with `weights_only=True`."""

import logging
import warnings
from collections.abc import Collection, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import nn

from ..core.errors import InputError
from ..core.files import write_atomically
from ..models.info import UNITS_FILE_NAME, ModelInfo
from ..models.residual import get_weight_groups, has_units
from ..models.weights import FORMAT_VERSION, WeightFile, describe_base, has_base, load_weights, read_weights, save_units
from .config_schema import TrainingConfig
from .optimizers import restore_optimizer_state
from .run_directory import (
    BEST_CHECKPOINT_NAME,
    LAST_CHECKPOINT_NAME,
    MODEL_DIRECTORY_NAME,
    NUMBERED_CHECKPOINT_PREFIX,
    check_weight_files,
    replace_weight_file,
)
from .splits import VALIDATION_NAME

logger = logging.getLogger(__name__)

ScoresByDataset = Mapping[str, Mapping[str, float]]  # The "mAP" and "rank1" of each dataset, as fractions.


class CheckpointWriter:
    """Writes the weight files of a run, and tracks the state that they record beside the weights.

    Args:
        model: The model, with its initial weights.
        optimizer: The optimizer of `model`.
        scheduler: The learning rate scheduler, or None.
        info: The input size, normalization and tap to record.
        config: Supplies the origin of the base weights and the validation settings.
        sources: The names of the training datasets.
        targets: The names of the test datasets.

    Attributes:
        current_stage: The number of the latest trained stage and its first epoch, or None without stages.
        resumed_epoch_count: The completed epochs of the resumed checkpoint, or 0.
    """

    def __init__(
        self,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        scheduler: Any,
        info: ModelInfo,
        config: TrainingConfig,
        sources: Sequence[str],
        targets: Sequence[str],
    ) -> None:
        self.current_stage: tuple[int, int] | None = None
        self.resumed_epoch_count = 0
        self._resume_path: str | Path = ""
        self._model = model
        self._optimizer = optimizer
        self._scheduler = scheduler
        self._info = info
        self._config = config
        self._targets = list(targets)
        self._base = describe_base(model, pretrained=config.model.pretrained, weights_path=config.model.load_weights)
        # A target that is not a source measures generalization, so it never selects the best checkpoint.
        source_targets = [name for name in targets if name in sources]
        self._selection_datasets = [VALIDATION_NAME] if config.data.validation_fraction else source_targets
        self._best_map = -1.0

    def resume_run(self, path: str | Path) -> None:
        """Restore the model, the optimizer, the scheduler and the recorded state from the checkpoint `path`.

        Raises:
            InputError: `path` is not a checkpoint of this model, optimizer and validation split.
        """
        checkpoint = read_weights(path)
        epoch_count = restore_checkpoint(
            checkpoint, self._model, self._optimizer, self._scheduler, self._config.train.new_layers
        )
        metadata = checkpoint.metadata
        saved_fraction = metadata.get("validation_fraction", 0.0)
        if saved_fraction != self._config.data.validation_fraction and not self._config.test.evaluate:
            raise InputError(
                f"{path} was trained with data.validation_fraction {saved_fraction}, which cannot change within a run: "
                "set that value, or give the file as model.load_weights"
            )
        self.resumed_epoch_count = epoch_count
        self._resume_path = path
        self._base = checkpoint.base
        self.current_stage = metadata.get("stage") or self._infer_stage(epoch_count)
        if metadata.get("selection_datasets", self._targets) == self._selection_datasets:  # 0.1.0 used all targets.
            self._best_map = metadata.get("best_mAP", -1.0)

    def _infer_stage(self, epoch_count: int) -> tuple[int, int] | None:
        """Detect stage 4 in a checkpoint that records no stage: only it creates optimizer state for the base."""
        groups = get_weight_groups(self._model)
        trained_groups = {
            groups[name] for name, value in self._model.named_parameters() if value in self._optimizer.state
        }
        return (4, epoch_count) if "base" in trained_groups else None

    def check_save_directory(self, save_directory: Path) -> None:
        """Raise `InputError` if the run would replace a file in `save_directory` that the overwrite rule protects."""
        check_weight_files(save_directory, self._resume_path, self.resumed_epoch_count)

    def save_checkpoint(
        self, save_directory: Path, epoch_count: int, is_numbered: bool, scores: ScoresByDataset | None = None
    ) -> None:
        """Write the last checkpoint and, if the base is unchanged, the units file.

        Args:
            save_directory: The value of `data.save_dir`.
            epoch_count: The number of completed epochs.
            is_numbered: Whether to also write `model.pth.tar-<epoch_count>`.
            scores: The evaluation of the current weights, if any. It may make them the best checkpoint.
        """
        model_directory = save_directory / MODEL_DIRECTORY_NAME
        numbered_name = f"{NUMBERED_CHECKPOINT_PREFIX}{epoch_count}"
        is_already_saved = epoch_count == self.resumed_epoch_count and (model_directory / numbered_name).exists()
        names = [numbered_name] if is_numbered and not is_already_saved else []
        if scores and self._update_best(scores, (model_directory / BEST_CHECKPOINT_NAME).exists()):
            names.append(BEST_CHECKPOINT_NAME)
        names.append(LAST_CHECKPOINT_NAME)  # Written last, so that it never refers to a missing best checkpoint.
        buffer = BytesIO()  # Writing to a file, `torch.save` reports a full disk as an unrelated `RuntimeError`.
        torch.save(self._build_state(model_directory, epoch_count, scores), buffer)
        for name in names:
            with replace_weight_file(save_directory, name) as path, write_atomically(path) as temporary_path:
                temporary_path.write_bytes(buffer.getbuffer())
        if self.has_separable_units():
            self.save_units_file(save_directory, epoch_count, scores)

    def has_separable_units(self) -> bool:
        """Return whether the model has units and its initial base, so that the units can be saved without the base."""
        return has_units(self._model) and has_base(self._model, self._base)

    def save_units_file(self, save_directory: Path, epoch_count: int, scores: ScoresByDataset | None) -> None:
        """Write the units and the head, with `epoch_count` and the mean test mAP of `scores`."""
        mean_ap = _average_test_scores(scores).get("mAP")
        with replace_weight_file(save_directory, UNITS_FILE_NAME) as path:
            save_units(self._model, path, self._info.to_dict(), self._base, epoch=epoch_count, mean_ap=mean_ap)

    def _update_best(self, scores: ScoresByDataset, has_best_file: bool) -> bool:
        """Return whether `scores` are the best so far. Without a selection dataset, the latest scores always are."""
        values = [scores[name]["mAP"] for name in self._selection_datasets if name in scores]
        mean_ap = fmean(values) if values else -1.0
        if values and has_best_file and mean_ap <= self._best_map:
            return False
        self._best_map = mean_ap
        return True

    def _build_state(self, model_directory: Path, epoch_count: int, scores: ScoresByDataset | None) -> dict[str, Any]:
        scheduler_state = self._scheduler.state_dict() if self._scheduler else None
        if scheduler_state:
            scheduler_state.pop("milestones", None)  # A Counter, which `weights_only` rejects and the config rebuilds.
        return {
            "state_dict": {key: value.cpu().contiguous() for key, value in self._model.state_dict().items()},
            "epoch": epoch_count,
            **_average_test_scores(scores),
            "optimizer": self._optimizer.state_dict(),
            "scheduler": scheduler_state,
            "rtl_plugin": {
                **self._info.to_dict(),
                **self._base.to_metadata(model_directory),
                "version": FORMAT_VERSION,
                "stage": self.current_stage,
                "best_mAP": self._best_map,
                "selection_datasets": self._selection_datasets,
                "validation_fraction": self._config.data.validation_fraction,
            },
        }

    def log_summary(self, save_directory: Path, epoch_count: int) -> None:
        """Log the epoch of the best checkpoint and of the units file, after a run of `epoch_count` epochs."""
        model_directory = save_directory / MODEL_DIRECTORY_NAME
        if (model_directory / BEST_CHECKPOINT_NAME).exists():
            best = read_weights(model_directory / BEST_CHECKPOINT_NAME)
            selection = self._describe_selection(best.metadata["best_mAP"])
            logger.info("%s holds epoch %d, %s", BEST_CHECKPOINT_NAME, best.training_state["epoch"], selection)
        if (model_directory / UNITS_FILE_NAME).exists():
            metadata = read_weights(model_directory / UNITS_FILE_NAME).metadata
            units_epoch = metadata.get("epoch")
            message = f"{UNITS_FILE_NAME} holds " + (f"epoch {units_epoch}" if units_epoch else "an earlier epoch")
            message += " (not evaluated)" if metadata.get("mAP") is None else f" ({metadata['mAP']:.1%} test mAP)"
            if units_epoch != epoch_count:
                message += f", the last before the base changed. The final model is {LAST_CHECKPOINT_NAME}"
            logger.info("%s", message)

    def _describe_selection(self, best_map: float) -> str:
        if self._config.data.validation_fraction:
            return f"selected on the validation split ({best_map:.1%} mAP)"
        remedy = "Set data.validation_fraction to select on held-out training identities"
        if not self._selection_datasets:
            return f"the last evaluated one: targets that are not sources do not select it. {remedy}"
        overlap = ", which data.combineall also trains on" if self._config.data.combineall else ""
        return f"selected on the test split of {', '.join(self._selection_datasets)}{overlap}. {remedy}"


def _average_test_scores(scores: ScoresByDataset | None) -> dict[str, float]:
    """Return the mean "mAP" and "rank1" over the targets, or an empty dict if none was evaluated."""
    test_scores = [values for name, values in (scores or {}).items() if name != VALIDATION_NAME]
    return {key: fmean(values[key] for values in test_scores) for key in ("mAP", "rank1") if test_scores}


def restore_checkpoint(
    checkpoint: WeightFile,
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    scheduler: Any,
    new_layers: Collection[str],
) -> int:
    """Load the weights and the optimizer state of `checkpoint`, and advance `scheduler` to its epoch.

    The learning rates and the schedule remain those of the current run, which may differ from the saved ones.

    Args:
        checkpoint: A checkpoint of this package or of torchreid.
        model: The model to restore, without a `DataParallel` wrapper.
        optimizer: The optimizer of `model`.
        scheduler: The learning rate scheduler, or None.
        new_layers: The value of `train.new_layers`.

    Returns:
        The number of completed epochs.

    Raises:
        InputError: `checkpoint` has no training state, or belongs to another model, dataset or optimizer.
    """
    error_prefix = f"cannot resume from {checkpoint.path}: "
    remedy = ". Give it as model.load_weights"
    if not {"epoch", "optimizer"} <= checkpoint.training_state.keys():
        raise InputError(f"{error_prefix}it has no optimizer state{remedy}")
    model_state = model.state_dict()
    if any(key in model_state and model_state[key].shape != value.shape for key, value in checkpoint.tensors.items()):
        raise InputError(f"{error_prefix}it was trained on other identities or with another model{remedy}")
    load_weights(model, checkpoint)
    try:
        restore_optimizer_state(optimizer, checkpoint.training_state["optimizer"], model, new_layers)
    except InputError as error:
        raise InputError(f"{error_prefix}{error}{remedy}") from error
    epoch_count = int(checkpoint.training_state["epoch"])
    if scheduler:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Detected call of")  # `scheduler.step()` precedes `optimizer.step()`.
            for _ in range(epoch_count - scheduler.last_epoch):
                scheduler.step()
    return epoch_count
