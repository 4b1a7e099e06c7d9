"""The training loop: a torchreid engine that runs the stages of `stages`."""

import logging
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from ..core.errors import InputError, RtlError
from ..models import torchreid_imports
from ..models.devices import has_native_bf16, move_model, select_memory_format
from ..models.info import ModelInfo
from ..models.network import ReidNetwork, select_tap
from .checkpoints import CheckpointWriter
from .config import flatten_config, validate_config
from .config_schema import TrainingConfig
from .data_loaders import TrainLoader, build_evaluation_loaders
from .distributed import get_world_size, is_main_process, select_device, use_forked_workers
from .evaluator import EvaluationOptions, evaluate_datasets
from .feature_cache import FeatureMapCache, is_cacheable
from .ineffective_keys import warn_of_keys_unread_by_engine
from .losses import compute_identity_loss
from .optimizers import check_layer_names, unwrap_model
from .run_directory import LAST_CHECKPOINT_NAME
from .splits import VALIDATION_NAME, split_training_items
from .stages import Stage, align_resumed_stages, find_stage, plan_stages, set_trainable_parts

logger = logging.getLogger(__name__)

_LABEL_SMOOTHING = 0.1  # torchreid's value.


class DivergenceError(RtlError):
    """The loss or a gradient is not finite. The optimizer step was not taken."""


class ImageRTLEngine(torchreid_imports.Engine):
    """Trains with the identity loss. A model with residual units is trained in four stages.

    Args:
        datamanager: A torchreid `ImageDataManager`.
        model: The model to train, optionally in `DataParallel`. It is moved to the device.
        optimizer: The optimizer of `model`. The stages scale its learning rates.
        scheduler: The learning rate scheduler. It is used only in a run without stages.
        use_gpu: Whether to train on a GPU if one is available.
        config: Further config keys, such as `{"rtl": {"epochs": [10, 10, 20, 20]}}`.

    Attributes:
        info: The input size, normalization and tap (the layer that gives the embedding) that the checkpoints record.
        stages: The stages of the latest `run`.
        scores: The "mAP" and "rank1" of the latest evaluation, as fractions, by dataset name.

    Raises:
        InputError: `config` is invalid, or does not fit the data or the model.
    """

    requires_pairs = False
    model: Any

    def __init__(
        self,
        datamanager: Any,
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        scheduler: Any = None,
        use_gpu: bool = True,
        config: TrainingConfig | Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(datamanager, use_gpu)
        self.config = validate_config(config)
        if isinstance(config, Mapping):
            warn_of_keys_unread_by_engine(flatten_config(config))
        self.device = select_device(use_gpu)
        precision = self.config.train.precision
        self.use_bf16 = precision == "bf16" or (precision == "auto" and has_native_bf16(self.device))

        self.model = unwrap_model(model)
        move_model(self.model, self.device)
        self._memory_format = select_memory_format(self.model, (datamanager.height, datamanager.width))
        self.model.loss = "triplet" if self.requires_pairs else "softmax"  # Selects the outputs in training mode.
        self.info = _describe_model(self.model, datamanager, self.config.model.tap)
        self.model.rtl_info = self.info.to_dict()  # Read by `load_embedder(model)`.
        self._parallel_model = self.model
        self._feature_cache = FeatureMapCache()
        self._use_feature_cache = False
        self._is_cacheable = is_cacheable(self.model, datamanager.transform_tr, self.config.data.transforms)

        self.optimizer = optimizer
        self.scheduler = scheduler
        self.register_model("model", self.model, optimizer, scheduler)
        # A stage overwrites each group's rate. These factors keep the ratios that `train.staged_lr` sets, which is
        # torchreid's per-layer rate and is unrelated to the stages.
        self._rate_factors = [group["lr"] / optimizer.defaults["lr"] for group in optimizer.param_groups]

        split = split_training_items(datamanager, self.config.data.validation_fraction)
        self.batch_loader = TrainLoader(datamanager, split.train, self.config, self.requires_pairs)
        items_by_dataset = {VALIDATION_NAME: {"query": split.query, "gallery": split.gallery}} if split.query else {}
        items_by_dataset |= datamanager.test_dataset
        self.test_loader = {
            name: build_evaluation_loaders(datamanager, items) for name, items in items_by_dataset.items()
        }
        self.checkpoint_writer = CheckpointWriter(
            self.model, optimizer, scheduler, self.info, self.config, datamanager.sources, datamanager.targets
        )

        self.stages: list[Stage] = []
        self.scores: dict[str, dict[str, float]] = {}
        self.start_epoch = 0
        self.max_epoch = 0
        self.batch_idx = 0
        self.writer: SummaryWriter | None = None

    def resume(self, path: str | Path) -> None:
        """Restore the checkpoint `path`, so that the next `run` continues exactly where it was saved.

        Raises:
            InputError: `path` is not a checkpoint of this model, optimizer and dataset.
        """
        self.checkpoint_writer.resume_run(path)

    def run(
        self,
        save_dir: str | Path = "log",
        max_epoch: int = 0,
        start_epoch: int = 0,
        print_freq: int = 10,
        fixbase_epoch: int = 0,
        open_layers: str | Sequence[str] | None = None,
        start_eval: int = 0,
        eval_freq: int = -1,
        test_only: bool = False,
        *,
        evaluate: bool = True,
        save_checkpoints: bool = True,
        **evaluation_options: Any,
    ) -> None:
        """Train and evaluate, with the arguments of torchreid's `Engine.run`.

        Args:
            save_dir: The directory of the checkpoints and logs.
            max_epoch: The total number of epochs. The sum of `rtl.epochs` takes precedence.
            start_epoch: The number of epochs to skip. The epoch of a resumed checkpoint takes precedence.
            print_freq: Steps between updates of the loss in the progress bar.
            fixbase_epoch: In a run without stages, the number of epochs that train only `open_layers`.
            open_layers: Names of top-level children of the model.
            start_eval: The first epoch count that may be evaluated.
            eval_freq: Epochs between evaluations. The last epoch is always evaluated.
            test_only: Whether to evaluate without training.
            evaluate: False skips every evaluation of a training run.
            save_checkpoints: False writes no weight files.
            **evaluation_options: The fields of `EvaluationOptions`.

        Raises:
            InputError: The arguments are inconsistent, or `save_dir` has a file that may not be replaced.
            DivergenceError: The loss or a gradient is not finite.
        """
        save_directory = Path(save_dir).expanduser()
        _enable_default_logging()
        if test_only:
            self.test(save_directory, **evaluation_options)
            return
        if EvaluationOptions(**evaluation_options).visrank:
            raise InputError("test.visrank needs test.evaluate True")
        evaluation_options["rerank"] = False  # As in torchreid, re-ranking applies only to `test_only`.
        self._plan_epochs(max_epoch, start_epoch)
        checkpoints = self.checkpoint_writer if save_checkpoints and is_main_process() else None
        if checkpoints:
            checkpoints.check_save_directory(save_directory)
        if is_main_process():
            self.writer = self.writer or SummaryWriter(save_directory)

        def evaluate_and_save() -> None:
            rank1 = self.test(save_directory, **evaluation_options)
            if checkpoints:
                self.save_model(self.epoch, rank1, save_directory)

        with use_forked_workers(), self.writer or nullcontext():
            for epoch in range(self.start_epoch, self.max_epoch):
                self.epoch = epoch
                self.train(print_freq, fixbase_epoch, open_layers)
                epoch_count = epoch + 1
                if checkpoints:
                    is_numbered = _is_multiple(epoch_count, self.config.train.save_freq)
                    checkpoints.save_checkpoint(save_directory, epoch_count, is_numbered)
                if evaluate and start_eval <= epoch_count < self.max_epoch and _is_multiple(epoch_count, eval_freq):
                    evaluate_and_save()
                elif evaluate and checkpoints and self._is_before_stage_4() and checkpoints.has_separable_units():
                    self.test(save_directory, **evaluation_options)  # The units file is final, so record its mAP.
                    checkpoints.save_units_file(save_directory, epoch_count, self.scores)
            if evaluate:
                evaluate_and_save()
        if checkpoints and evaluate:
            checkpoints.log_summary(save_directory, self.epoch + 1)

    def _plan_epochs(self, max_epoch: int, start_epoch: int) -> None:
        """Set `stages`, `start_epoch`, `max_epoch` and `epoch` for a run."""
        self.stages = plan_stages(self.model, self.config, max_epoch, self.optimizer.defaults["lr"])
        resumed_epoch_count = self.checkpoint_writer.resumed_epoch_count
        if resumed_epoch_count and self.checkpoint_writer.current_stage:
            self.stages = align_resumed_stages(self.stages, *self.checkpoint_writer.current_stage)
        self.max_epoch = self.stages[-1].epochs.stop if self.stages else max_epoch
        if not self.max_epoch:
            raise InputError("there is nothing to train: give max_epoch, or rtl.epochs in the config")
        self.start_epoch = resumed_epoch_count or start_epoch
        self.epoch = self.start_epoch - 1  # The final evaluation uses this value if no epoch remains.
        self._feature_cache.clear()

    def _is_before_stage_4(self) -> bool:
        """Return whether `self.epoch` immediately precedes stage 4, and so is the last with an unchanged base."""
        return any(stage.number == 4 and stage.epochs.start == self.epoch + 1 for stage in self.stages)

    def train(self, print_freq: int = 10, fixbase_epoch: int = 0, open_layers: Any = None) -> None:
        """Train the epoch `self.epoch`. The arguments are those of `run`."""
        stage = find_stage(self.stages, self.epoch)
        self.model.train()
        if stage:
            set_trainable_parts(self.model, stage.trained_parts)
        else:
            layer_names = _resolve_open_layers(self.model, open_layers) if fixbase_epoch else None
            self.two_stepped_transfer_learning(self.epoch, fixbase_epoch, layer_names)
        self._wrap_model()
        self._use_feature_cache = self._is_cacheable and stage is not None and stage.number == 1
        if not self._use_feature_cache:
            self._feature_cache.clear()

        title = f"epoch {self.epoch + 1}/{self.max_epoch}" + (f", stage {stage.number}" if stage else "")
        step_count = self.batch_loader.steps_per_epoch
        meters = torchreid_imports.utils.MetricMeter()
        batches = self.batch_loader.load_epoch(self.epoch)
        progress_bar = tqdm(batches, title, leave=False, disable=None if is_main_process() else True)
        for self.batch_idx, batch in enumerate(progress_bar):
            if stage:
                learning_rate = stage.compute_learning_rate(self.epoch, self.batch_idx, step_count)
                for group, factor in zip(self.optimizer.param_groups, self._rate_factors, strict=True):
                    group["lr"] = factor * learning_rate
            torch.manual_seed(self.batch_loader.compute_seed(self.epoch, self.batch_idx) + 1)  # Seeds dropout.
            losses = self.forward_backward(batch)
            meters.update(losses)
            if self.writer:
                for name, value in (losses | {"lr": self.get_current_lr()}).items():
                    self.writer.add_scalar(f"Train/{name}", value, self.epoch * step_count + self.batch_idx)
            if self.batch_idx % print_freq == 0:
                progress_bar.set_postfix(losses, refresh=False)
        if not stage:
            self.update_lr()
        self.checkpoint_writer.current_stage = (stage.number, stage.epochs.start) if stage else None
        if is_main_process():
            logger.info("%s: %s", title, ", ".join(f"{name} {meter.avg:.3f}" for name, meter in meters.meters.items()))

    def _wrap_model(self) -> None:
        """Rebuild the DDP wrapper, which synchronizes only the parameters that were trainable when it was built."""
        self._parallel_model = self.model  # Releases the previous wrapper and its gradient hooks.
        if get_world_size() > 1:
            self._parallel_model = DistributedDataParallel(self.model, find_unused_parameters=True)

    def forward_backward(self, data: dict[str, Tensor]) -> dict[str, float]:
        """Take one optimizer step on a batch of `BatchDataset`, and return the loss and its terms by name."""
        with self._use_autocast():
            if self._use_feature_cache:
                feature_maps = self._feature_cache.get_feature_maps(data["img"], self._compute_feature_maps)
                outputs = self._parallel_model(data["img"], feature_maps)
            else:
                outputs = self._parallel_model(self._move_images(data["img"]))
        terms = self.compute_loss_terms(outputs, data["pid"].to(self.device), data["label"].to(self.device))
        loss = torch.stack(list(terms.values())).sum()
        self.optimizer.zero_grad()
        loss.backward()
        gradients = [parameter.grad for parameter in self.model.parameters() if parameter.grad is not None]
        if not (loss.isfinite() and torch.nn.utils.get_total_norm(gradients).isfinite()):
            raise DivergenceError(
                f"training diverged at step {self.batch_idx + 1} of epoch {self.epoch + 1}: the loss is {loss.item():g}"
                f" at learning rate {self.get_current_lr():g}. Lower the rate. {LAST_CHECKPOINT_NAME} holds the last "
                "completed epoch, if any"
            )
        self.optimizer.step()
        return {"loss": loss.item()} | {name: term.item() for name, term in terms.items() if len(terms) > 1}

    def compute_loss_terms(self, outputs: Any, person_ids: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Return the weighted scalar terms of the loss by name.

        Args:
            outputs: The output of the model in training mode.
            person_ids: (N,) identity of each image.
            labels: (N,) class index of each image, or `IGNORED_LABEL`.
        """
        label_smoothing = _LABEL_SMOOTHING if self.config.loss.softmax.label_smooth else 0.0
        return {"identity": compute_identity_loss(outputs, labels, label_smoothing)}

    def test(self, save_dir: str | Path = "", **evaluation_options: Any) -> float:
        """Evaluate each dataset of `test_loader` in the main process, and update `scores`.

        Args:
            save_dir: The directory of the score log and the ranked images. Empty writes no score log.
            **evaluation_options: The fields of `EvaluationOptions`.

        Returns:
            The rank-1 accuracy of the last dataset, as in torchreid.
        """
        if not self.test_loader or not is_main_process():
            return 0.0
        self.model.eval()
        loaders = dict(self.test_loader)
        title = f"Epoch {self.epoch + 1}"
        if not self.max_epoch:  # This engine has not trained, so the weights may have seen the validation identities.
            loaders.pop(VALIDATION_NAME, None)
            title = "Evaluation"
        options = EvaluationOptions(**evaluation_options)
        with use_forked_workers():
            self.scores = evaluate_datasets(self.datamanager, loaders, self._compute_features, options, save_dir, title)
        if self.writer:
            for dataset_name, scores in self.scores.items():
                for name, value in scores.items():
                    self.writer.add_scalar(f"Test/{dataset_name}/{name}", value, self.epoch)
        return list(self.scores.values())[-1]["rank1"]

    def save_model(self, epoch: int, rank1: float, save_dir: str | Path, is_best: bool = False) -> None:
        """Save the zero-based `epoch` with the latest `scores`. `rank1` and `is_best` are torchreid's, and unused."""
        if self.scores:
            self.checkpoint_writer.save_checkpoint(Path(save_dir), epoch + 1, is_numbered=True, scores=self.scores)

    def _compute_feature_maps(self, images: Tensor) -> Tensor:
        return self.model.compute_feature_maps(self._move_images(images))

    def _compute_features(self, images: Tensor) -> Tensor:
        with self._use_autocast():
            return self.extract_features(self._move_images(images)).float().cpu()

    def _use_autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.use_bf16)

    def _move_images(self, images: Tensor) -> Tensor:
        return images.to(self.device, non_blocking=True, memory_format=self._memory_format)


def _describe_model(model: nn.Module, datamanager: Any, tap: str) -> ModelInfo:
    """Select `tap` in `model`, and return the settings that reproduce its embeddings."""
    normalization = datamanager.transform_te.transforms[-1]
    return ModelInfo(
        name=getattr(model, "rtl_name", ""),
        height=datamanager.height,
        width=datamanager.width,
        mean=tuple(normalization.mean),
        std=tuple(normalization.std),
        tap=select_tap(model, tap),
    )


def _resolve_open_layers(model: nn.Module, open_layers: str | Sequence[str] | None) -> list[str] | None:
    if open_layers is None:
        return None
    names = [open_layers] if isinstance(open_layers, str) else list(open_layers)
    if isinstance(model, ReidNetwork):  # torchreid's default name stands for the head of these models.
        names = ["head" if name == "classifier" else name for name in names]
    check_layer_names(model, names, "train.open_layers")
    return names


def _is_multiple(epoch_count: int, interval: int) -> bool:
    return interval > 0 and epoch_count % interval == 0


def _enable_default_logging() -> None:
    """Print progress in a torchreid script, which configures no logging."""
    package_logger = logging.getLogger(__package__)
    if not package_logger.hasHandlers():
        package_logger.addHandler(logging.StreamHandler(sys.stdout))
        package_logger.setLevel(logging.INFO)
