"""The training and scoring runs of `transfer.py`. Each runs in a worker process."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from common import create_retrieval_config
from torch import nn

from rtl_plugin.embedders.restore import restore_from_onnx
from rtl_plugin.embedders.spec import BUNDLED_PATH
from rtl_plugin.embedders.torch_model import TorchEmbedder
from rtl_plugin.evaluation.compared_embedders import ComparedEmbedder
from rtl_plugin.evaluation.comparison import compare_embedders
from rtl_plugin.evaluation.reid import score_reid
from rtl_plugin.io.reid_datasets import PersonImage
from rtl_plugin.io.sequences import find_sequences
from rtl_plugin.models.info import ModelInfo
from rtl_plugin.models.registry import build_model
from rtl_plugin.models.residual import get_weight_groups
from rtl_plugin.training.config import load_config
from rtl_plugin.training.datasets import load_test_images
from rtl_plugin.training.engines import DivergenceError
from rtl_plugin.training.runner import build_datamanager, build_engine, run_engine
from rtl_plugin.training.stages import TRAINED_PARTS_BY_STAGE

type Metrics = dict[str, float]

VALIDATION_FRACTION = 0.1  # Of the training people, for selecting learning rates.
TIMING_STEPS_PER_EPOCH = 8
# The bundled model has no classifier, so the identity loss is off for both initializations.
CONFIG_OVERRIDES = ("loss.contrastive.weight_x", 0, "data.height", 96)
INPUT_WIDTHS = {"imagenet": 32, "bundled": 40}  # By initialization.


class TransferMethod(NamedTuple):
    """A training schedule: the epochs of the four stages, and the first learning rate of its search."""

    name: str
    stage_epochs: tuple[int, int, int, int]
    initial_learning_rate: float

    @property
    def last_stage(self) -> int:
        """The number, from 1, of the last stage that has epochs."""
        return max(stage for stage, epoch_count in enumerate(self.stage_epochs, 1) if epoch_count)


class Trial(NamedTuple):
    """The hyperparameters of one run. `percentage` is the part of the training people that it uses."""

    method: TransferMethod
    learning_rate: float
    steps_per_epoch: int
    percentage: int = 100
    seed: int = 0


@dataclass(frozen=True)
class TrialEnvironment:
    """The data root with `market1501/`, the labeled sequences of other cameras, and the device."""

    data_root: Path
    other_cameras: Path
    device: str


class TrialRunner:
    """Trains and scores models from one initialization, a key of `INPUT_WIDTHS`."""

    def __init__(self, initialization: str, environment: TrialEnvironment) -> None:
        self.initialization = initialization
        self.environment = environment
        overrides = [
            *("data.root", str(environment.data_root)),
            *("data.width", INPUT_WIDTHS[initialization]),
            *("use_gpu", environment.device != "cpu"),
        ]
        self.config = load_config("market1501", [*overrides, *CONFIG_OVERRIDES])
        self.datamanager = build_datamanager(self.config)
        self.train_items = list(self.datamanager.train_loader.dataset.train)
        self.person_ids = sorted({item[1] for item in self.train_items})
        validation_count = round(VALIDATION_FRACTION * len(self.person_ids))
        self.validation_ids = sample_person_ids(self.person_ids, validation_count, seed=0)

    def score_untrained(self) -> Metrics:
        """Return the test metrics of the initial weights."""
        tap = "base" if self.initialization == "imagenet" else ""  # The ImageNet model's head is untrained.
        info = ModelInfo(self.initialization, self.config.data.height, self.config.data.width, tap=tap)
        return self._score_model(self._create_model(has_units=False), info)

    def measure_cost(self, method: TransferMethod) -> Metrics:
        """Return the seconds per step of `method`, and the bytes of the weights that it changes."""
        trial = Trial(method, method.initial_learning_rate, TIMING_STEPS_PER_EPOCH)
        self._train_model(trial._replace(steps_per_epoch=1), self.person_ids)  # Warms up the convolution kernels.
        engine, seconds = self._train_model(trial, self.person_ids)
        groups = get_weight_groups(engine.model)
        trained_groups = TRAINED_PARTS_BY_STAGE[method.last_stage]
        state = engine.model.state_dict()
        return {
            "seconds a step": seconds / (TIMING_STEPS_PER_EPOCH * sum(method.stage_epochs)),
            "bytes": sum(value.nbytes for key, value in state.items() if groups[key] in trained_groups),
        }

    def run_validation_trial(self, trial: Trial) -> Metrics:
        """Train without the validation people, and return the mAP on them. A diverged run scores 0."""
        try:
            engine, _ = self._train_model(trial, sorted(set(self.person_ids) - self.validation_ids))
        except DivergenceError:
            return {"mAP": 0.0}
        images = [PersonImage(*item[:3]) for item in self.train_items if item[1] in self.validation_ids]
        return {"mAP": score_reid(images, images, self._create_embedder(engine.model, engine.info))["mAP"]}

    def run_test_trial(self, trial: Trial) -> Metrics:
        """Train, and return the mAP on Market-1501's test split and on the other cameras."""
        engine, _ = self._train_model(trial, self.person_ids)
        return self._score_model(engine.model, engine.info)

    def _create_model(self, has_units: bool) -> nn.Module:
        """Return a model with the initial weights. The bundled model always has its units."""
        if self.initialization == "bundled":
            return restore_from_onnx(BUNDLED_PATH)[0]
        return build_model(self.config.model.name, 1, units=has_units)

    def _train_model(self, trial: Trial, candidate_ids: Sequence[int]) -> tuple[Any, float]:
        """Train on a sample of `candidate_ids`, and return the engine and the training time in seconds."""
        config = self.config.model_copy(deep=True)
        config.train.seed = trial.seed
        config.train.steps_per_epoch = trial.steps_per_epoch
        config.rtl.epochs = list(trial.method.stage_epochs)
        first_stage_rate = trial.learning_rate if trial.method.last_stage == 1 else config.rtl.lr[0]
        config.rtl.lr = [first_stage_rate, *[trial.learning_rate] * 3]
        person_ids = sample_person_ids(candidate_ids, round(len(self.person_ids) * trial.percentage / 100), trial.seed)
        self.datamanager.train_loader.dataset.train[:] = [item for item in self.train_items if item[1] in person_ids]
        torch.manual_seed(trial.seed)
        engine = build_engine(config, self.datamanager, self._create_model(has_units=trial.method.name == "RTL"))
        with TemporaryDirectory() as save_directory:
            config.data.save_dir = save_directory
            start_time = time.perf_counter()
            run_engine(engine, config, evaluate=False, save_checkpoints=False)
            return engine, time.perf_counter() - start_time

    def _create_embedder(self, model: nn.Module, info: ModelInfo) -> ComparedEmbedder:
        return ComparedEmbedder(self.initialization, TorchEmbedder(model, info, self.environment.device))

    def _score_model(self, model: nn.Module, info: ModelInfo) -> Metrics:
        embedder = self._create_embedder(model, info)
        sequences = find_sequences(self.environment.other_cameras, require_labels=True)
        (measurements,) = compare_embedders(
            sequences, [embedder], create_retrieval_config(exclude_initial_people=False)
        )
        market_metrics = score_reid(*load_test_images("market1501", self.environment.data_root), embedder)
        return {"mAP": market_metrics["mAP"], "Other cameras": measurements.compute_metrics()["mAP"]}


def sample_person_ids(person_ids: Sequence[int], count: int, seed: int) -> set[int]:
    """Return `count` random elements of `person_ids`, or all of them if there are fewer."""
    return set(np.random.default_rng(seed).permutation(person_ids)[:count].tolist())


def run_task(
    task: Callable[..., Metrics], initialization: str, environment: TrialEnvironment, *arguments: object
) -> Metrics:
    """Call `task`, a method of `TrialRunner`, on this process's runner for `initialization`."""
    return task(_get_runner(initialization, environment), *arguments)


@cache
def _get_runner(initialization: str, environment: TrialEnvironment) -> TrialRunner:
    torch.set_num_threads(1)
    return TrialRunner(initialization, environment)
