"""Construction and execution of a run from a config: the equivalent of torchreid's `scripts/main.py`."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..core.errors import InputError
from ..models import torchreid_imports
from ..models.info import ModelInfo
from ..models.registry import build_model
from ..models.weights import load_weights, read_weights, select_pretrained
from .config import apply_overrides
from .config_schema import TrainingConfig
from .datasets import guard_dataset_loading
from .distributed import is_main_process, join_process_group, select_device
from .engines import ImageRTLEngine
from .ineffective_keys import check_run_keys
from .optimizers import build_optimizer
from .run_directory import check_no_earlier_run, write_config
from .siamese_engine import ImageSiameseEngine
from .splits import relabel_new_datasets
from .stages import is_staged

logger = logging.getLogger(__name__)


def run_training(config: TrainingConfig, typed_keys: Collection[str] = ()) -> ImageRTLEngine:
    """Train a model, or only evaluate it if `test.evaluate` is set.

    Args:
        config: The config of the run.
        typed_keys: The keys that were given on the command line. An ineffective one is an error, and under
            `test.evaluate` they take precedence over the settings that the checkpoint records.

    Returns:
        The engine, with the trained `model` and its `scores`.

    Raises:
        InputError: The config, the data, a weight file or `data.save_dir` cannot be used.
        DivergenceError: The loss or a gradient is not finite.
    """
    save_directory = Path(config.data.save_dir).expanduser()
    if not config.test.evaluate:
        check_no_earlier_run(save_directory, config.model.resume)
    elif weights_path := config.model.resume or config.model.load_weights:
        recorded_values = read_recorded_settings(weights_path, typed_keys)
        config = apply_overrides(config.model_dump(), [word for item in recorded_values.items() for word in item])
    elif not config.model.pretrained:
        raise InputError("there are no weights to evaluate: set model.load_weights")

    with join_process_group(select_device(config.use_gpu)):
        torch.backends.cudnn.benchmark = True
        datamanager = build_datamanager(config)
        torch.manual_seed(config.train.seed)
        model = _build_initial_model(config, datamanager.num_train_pids)
        engine = build_engine(config, datamanager, model, typed_keys)
        if is_main_process() and not config.test.evaluate:
            engine.checkpoint_writer.check_save_directory(save_directory)
            write_config(save_directory, config)
            logger.info(
                "training %s on %d images of %d people, on %s in %s",
                config.model.name,
                engine.batch_loader.image_count,
                engine.batch_loader.identity_count,
                engine.device,
                "bf16" if engine.use_bf16 else "fp32",
            )
        run_engine(engine, config)
    return engine


def read_recorded_settings(weights_path: str, typed_keys: Collection[str]) -> dict[str, Any]:
    """Return the input size, normalization and tap that `weights_path` records, by config key, without `typed_keys`.

    The result is empty for a file that this package did not write.
    """
    metadata = read_weights(weights_path).metadata
    if "height" not in metadata:
        return {}
    info = ModelInfo.from_dict(metadata)
    recorded_values = {
        "data.height": info.height,
        "data.width": info.width,
        "data.norm_mean": list(info.mean),
        "data.norm_std": list(info.std),
        "model.tap": info.tap,
    }
    values_by_key = {key: value for key, value in recorded_values.items() if key not in typed_keys}
    description = ", ".join(f"{key} {value}" for key, value in values_by_key.items() if value)
    if description:
        logger.info("using the settings that %s records: %s", weights_path, description)
    return values_by_key


def build_datamanager(config: TrainingConfig) -> Any:
    """Return torchreid's `ImageDataManager` for `config`.

    Raises:
        InputError: A dataset is unknown, missing or malformed.
    """
    data = config.data
    sampler_name = config.sampler.train_sampler
    with (
        guard_dataset_loading(data.sources + data.targets),
        relabel_new_datasets(),
        torchreid_imports.suppress_stdout(),
    ):
        return torchreid_imports.data.ImageDataManager(
            **data.model_dump(include={"root", "sources", "height", "width", "transforms", "norm_mean", "norm_std"}),
            **data.model_dump(include={"split_id", "combineall", "workers"}),
            targets=data.targets or None,
            use_gpu=config.use_gpu,
            batch_size_train=config.train.batch_size,
            batch_size_test=config.test.batch_size,
            # The engine replaces torchreid's identity sampler, whose constructor has only a bare assertion.
            train_sampler="RandomSampler" if sampler_name == "RandomIdentitySampler" else sampler_name,
            num_cams=config.sampler.num_cams,
            num_datasets=config.sampler.num_datasets,
            cuhk03_labeled=config.cuhk03.labeled_images,
            cuhk03_classic_split=config.cuhk03.classic_split,
            market1501_500k=config.market1501.use_500k_distractors,
        )


def _build_initial_model(config: TrainingConfig, class_count: int) -> nn.Module:
    """Return the model with its initial weights. ImageNet weights are downloaded only if nothing replaces them."""
    model_config = config.model
    weights = read_weights(model_config.load_weights) if model_config.load_weights else None
    pretrained = select_pretrained(weights, model_config.pretrained) if weights else model_config.pretrained
    if model_config.resume:
        pretrained = False
    model = build_model(model_config.name, class_count, config.loss.name, pretrained, model_config.units)
    if weights and not model_config.resume:
        load_weights(model, weights)
    return model


def build_engine(
    config: TrainingConfig,
    datamanager: Any,
    model: nn.Module,
    typed_keys: Collection[str] = (),
    negative_pairs: Tensor | None = None,
) -> ImageRTLEngine:
    """Return the engine for `model`, with the optimizer and the scheduler that `config` selects.

    The arguments and errors are those of `build_engine_for_optimizer`.
    """
    train = config.train
    optimizer = build_optimizer(
        model,
        **train.model_dump(include={"optim", "lr", "weight_decay", "staged_lr", "new_layers", "base_lr_mult"}),
        momentum=config.sgd.momentum,
        sgd_dampening=config.sgd.dampening,
        sgd_nesterov=config.sgd.nesterov,
        rmsprop_alpha=config.rmsprop.alpha,
        adam_beta1=config.adam.beta1,
        adam_beta2=config.adam.beta2,
    )
    scheduler = torchreid_imports.optim.build_lr_scheduler(
        optimizer, train.lr_scheduler, train.stepsize, train.gamma, train.max_epoch
    )
    return build_engine_for_optimizer(config, datamanager, model, optimizer, scheduler, typed_keys, negative_pairs)


def build_engine_for_optimizer(
    config: TrainingConfig,
    datamanager: Any,
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    scheduler: Any,
    typed_keys: Collection[str] = (),
    negative_pairs: Tensor | None = None,
) -> ImageRTLEngine:
    """Return the engine that `loss.name` selects, resumed from `model.resume` if that is set.

    Args:
        config: The config of the run.
        datamanager: A torchreid `ImageDataManager`.
        model: The model, with its initial weights.
        optimizer: The optimizer of `model`.
        scheduler: The learning rate scheduler, or None.
        typed_keys: The keys that were given on the command line.
        negative_pairs: See `ImageSiameseEngine`. The identity loss ignores it.

    Raises:
        InputError: A typed key has no effect, `config` does not fit the data, or the checkpoint cannot be resumed.
    """
    if is_main_process():
        check_run_keys(config, is_staged(model, config), typed_keys)
    arguments = (datamanager, model, optimizer, scheduler, config.use_gpu, config)
    if config.loss.name == "softmax":
        engine = ImageRTLEngine(*arguments)
    else:
        engine = ImageSiameseEngine(*arguments, negative_pairs=negative_pairs)
    if config.model.resume:
        engine.resume(config.model.resume)
    return engine


def run_engine(
    engine: ImageRTLEngine, config: TrainingConfig, evaluate: bool = True, save_checkpoints: bool = True
) -> None:
    """Call `engine.run` with the values of `config`, and with `evaluate` and `save_checkpoints` as given."""
    with torchreid_imports.suppress_stdout():  # The engine also logs everything that it prints.
        engine.run(
            save_dir=config.data.save_dir,
            test_only=config.test.evaluate,
            use_metric_cuhk03=config.cuhk03.use_metric_cuhk03,
            evaluate=evaluate,
            save_checkpoints=save_checkpoints,
            **config.train.model_dump(
                include={"max_epoch", "start_epoch", "fixbase_epoch", "open_layers", "print_freq"}
            ),
            **config.test.model_dump(exclude={"batch_size", "evaluate"}),
        )
