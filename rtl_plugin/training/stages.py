"""The four stages of Residual Transfer Learning (Gonzales Zuniga, Nguyen and Bremond, AVSS 2018).

A model has three weight groups, also called parts: the base (the pretrained backbone), the residual units (adapters)
inserted into it, and the new head. `get_module_groups` assigns each module to one.

1. The head is trained on the frozen base. The units are still identity functions.
2. The units are trained against the frozen head, so they learn the residual error that the head cannot remove.
3. The head and the units are trained together. The base is unchanged up to here, so the units can be saved alone.
4. All weights are fine-tuned, by default at a tenth of the learning rate.

The stage and the learning rate are functions of the epoch and the step, so a resumed run needs no scheduler state.
All stages share one optimizer. It skips a frozen parameter, which has no gradient, and keeps that parameter's state.
"""

import math
from dataclasses import dataclass, replace

from torch import nn

from ..core.errors import InputError
from ..models.residual import get_module_groups, has_units
from .config import PAPER_EPOCH_RATIO, divide_epochs
from .config_schema import TrainingConfig

TRAINED_PARTS_BY_STAGE = {1: ("head",), 2: ("units",), 3: ("head", "units"), 4: ("head", "units", "base")}
WARM_UP_FRACTION = 0.05


@dataclass(frozen=True)
class Stage:
    """One stage of a run.

    Attributes:
        number: The key of the stage in `TRAINED_PARTS_BY_STAGE`.
        epochs: The zero-based epochs of the run that belong to the stage.
        learning_rate: The constant or peak learning rate.
        has_cosine_decay: Whether the rate warms up over `WARM_UP_FRACTION` of the stage and decays to 0 at its end.
    """

    number: int
    epochs: range
    learning_rate: float
    has_cosine_decay: bool

    @property
    def trained_parts(self) -> tuple[str, ...]:
        """The weight groups that the stage trains. The others are frozen."""
        return TRAINED_PARTS_BY_STAGE[self.number]

    def compute_learning_rate(self, epoch: int, step: int, steps_per_epoch: int) -> float:
        """Return the learning rate of the zero-based `step` of `epoch`."""
        if not self.has_cosine_decay:
            return self.learning_rate
        stage_step = (epoch - self.epochs.start) * steps_per_epoch + step
        progress = (stage_step + 0.5) / (len(self.epochs) * steps_per_epoch)
        return self.learning_rate * min(progress / WARM_UP_FRACTION, 1) * (1 + math.cos(math.pi * progress)) / 2


def is_staged(model: nn.Module, config: TrainingConfig) -> bool:
    """Return whether `model` is trained in stages rather than on torchreid's schedule.

    Unless `rtl.staged` is false, that holds for a model with units, for any model if `rtl.epochs` is set, and for the
    fine-tuning baseline, which `model.units false` selects.
    """
    return config.rtl.staged and bool(config.rtl.epochs or has_units(model) or not config.model.units)


def plan_stages(model: nn.Module, config: TrainingConfig, max_epoch: int, learning_rate: float) -> list[Stage]:
    """Return the stages that have at least one epoch, in order. The list is empty if the run is not staged.

    Args:
        model: The model to train.
        config: Supplies the `rtl` section and `model.units`.
        max_epoch: The epoch count to divide among the stages if `rtl.epochs` is empty.
        learning_rate: The rate of stages 1 to 3 if `rtl.lr` is empty.

    Raises:
        InputError: `model` has none of the weight groups that a stage trains.
    """
    if not is_staged(model, config):
        return []
    epoch_counts = config.rtl.epochs or divide_epochs(max_epoch, PAPER_EPOCH_RATIO)
    rates = config.rtl.lr or [learning_rate, learning_rate, learning_rate, learning_rate / 10]
    if not config.model.units:
        # The fine-tuning baseline trains the base for as long as RTL trains the units, and at the same rate. The rate
        # of stage 4 is meant for a model that is already adapted, so it applies only if stages 2 and 3 are skipped
        # and `rtl.lr` sets it explicitly.
        has_unit_stages = any(epoch_counts[1:3]) or not config.rtl.lr
        rates = [*rates[:3], rates[2] if has_unit_stages else rates[3]]
        epoch_counts = [epoch_counts[0], 0, 0, sum(epoch_counts[1:])]

    model_parts = set(get_module_groups(model).values())
    stages = []
    start_epoch = 0
    for number, epoch_count, rate in zip(TRAINED_PARTS_BY_STAGE, epoch_counts, rates, strict=True):
        if not epoch_count:
            continue
        stage = Stage(number, range(start_epoch, start_epoch + epoch_count), rate, config.rtl.cosine)
        if model_parts.isdisjoint(stage.trained_parts):
            raise InputError(
                f"stage {number} trains the {stage.trained_parts[0]}, and the model has none: "
                "use an rtl_* model or add_residual_units, or set the stage to 0 in rtl.epochs"
            )
        stages.append(stage)
        start_epoch += epoch_count
    return stages


def align_resumed_stages(stages: list[Stage], stage_number: int, start_epoch: int) -> list[Stage]:
    """Return `stages` for a resumed run that entered stage `stage_number` at `start_epoch`.

    A higher `train.max_epoch` moves each stage later. The current stage is extended back to `start_epoch`, so that
    the run does not return to a stage that it has completed.
    """
    for index, stage in enumerate(stages):
        if stage.number == stage_number and start_epoch < stage.epochs.start:
            return [replace(stage, epochs=range(start_epoch, stage.epochs.stop)), *stages[index + 1 :]]
    return stages


def find_stage(stages: list[Stage], epoch: int) -> Stage | None:
    """Return the stage that contains the zero-based `epoch`, or None."""
    return next((stage for stage in stages if epoch in stage.epochs), None)


def set_trainable_parts(model: nn.Module, parts: tuple[str, ...]) -> None:
    """Enable gradients and training mode for the weight groups `parts`, and freeze the others.

    Frozen modules run in eval mode: dropout is off, and batch normalization keeps its statistics.
    """
    parts_by_module = get_module_groups(model)
    for name, module in model.named_modules():
        module.training = parts_by_module[name] in parts
        for parameter in module.parameters(recurse=False):
            parameter.requires_grad_(module.training)
    model.training = True  # A torchreid model returns logits only if its root module is in training mode.
