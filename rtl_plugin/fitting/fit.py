"""Fitting in rounds, as in DAgger: track with the current networks, label their decisions, train, and repeat."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from ..tracking.networks import TrackerModel
from ..tracking.settings import TrackSettings
from ..tracking.tracker_config import TrackerConfig
from .clips import Clip
from .episodes import CLOCK_JUMP_SECONDS, Episode, draw_episode
from .examples import ExamplesByNetwork
from .network_configs import INITIAL_MODEL, NETWORK_CONFIGS
from .network_trainer import NetworkTrainer
from .offline_targets import collect_offline_examples
from .online_targets import collect_online_examples
from .simulator.clip_generation import generate_clip

MAX_STEP_COUNT = 3000  # For each network and round.


class FitRound(NamedTuple):
    """The networks that a round trains, its frame count relative to a full round, and its peak learning rate."""

    network_names: tuple[str, ...]
    frame_fraction: float
    learning_rate: float


# A network that reads the output of another is trained last, on the final weights of the other.
FIT_ROUNDS = (
    FitRound(("geometry", "gain", "report"), 0.25, 1e-2),
    FitRound(("geometry", "appearance", "gain", "report", "reidentify", "retrieve"), 0.5, 8e-3),
    FitRound(("geometry", "appearance", "context", "gain", "report", "reidentify", "retrieve"), 1.0, 6e-3),
    FitRound(("geometry", "appearance", "context", "gain", "report", "reidentify", "retrieve"), 1.0, 4e-3),
    FitRound(("appearance", "context", "report", "reidentify", "retrieve"), 1.0, 3e-3),
    FitRound(("link", "smooth"), 0.4, 1e-2),
    FitRound(("link", "smooth", "keep"), 1.0, 6e-3),
)


def fit_tracker_model(
    datasets: Sequence[Sequence[Clip]], generated_dataset_count: int, round_frame_count: int, seed: int = 0
) -> TrackerModel:
    """Train all networks of the tracker from scratch.

    Args:
        datasets: The clips of each dataset. All datasets contribute equally many episodes.
        generated_dataset_count: Simulated scenes contribute as many episodes as this many datasets.
        round_frame_count: The number of frames that a full round tracks.
        seed: The seed of NumPy's and PyTorch's generators.
    """
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # The networks are too small to gain from more.
    trainers = {name: NetworkTrainer(config) for name, config in NETWORK_CONFIGS.items()}
    episodes = _iterate_episodes(datasets, generated_dataset_count, rng)
    model = INITIAL_MODEL
    for fit_round in tqdm(FIT_ROUNDS, "fitting", unit="round", disable=None):
        examples: ExamplesByNetwork = defaultdict(list)
        frame_count = 0
        while frame_count < fit_round.frame_fraction * round_frame_count:
            episode = next(episodes)
            frame_count += len(episode.frames)
            for name, batches in _collect_examples(episode, model, "link" in fit_round.network_names, rng).items():
                examples[name] += batches
        for name in fit_round.network_names:
            if network := trainers[name].train_round(examples.pop(name, []), MAX_STEP_COUNT, fit_round.learning_rate):
                model = replace(model, **{name: network})
    return model


def _collect_examples(
    episode: Episode, model: TrackerModel, is_offline: bool, rng: np.random.Generator
) -> ExamplesByNetwork:
    settings = TrackSettings(model=model, memory=2 * CLOCK_JUMP_SECONDS, strict_classes=True)
    if is_offline:
        return collect_offline_examples(episode, settings, rng)
    config = TrackerConfig()
    budget_scale = float(rng.choice([1, 1, 1, 0.6, config.offline.offline_budget_scale]))
    settings = replace(settings, config=config.replace_fields(embedding_budget_scale=budget_scale))
    return collect_online_examples(episode, settings, rng)


def _iterate_episodes(
    datasets: Sequence[Sequence[Clip]], generated_dataset_count: int, rng: np.random.Generator
) -> Iterator[Episode]:
    clip_iterators = [cycle(clips) for clips in datasets]
    while True:
        for clips in clip_iterators:
            if episode := draw_episode(next(clips), rng):
                yield episode
        for _ in range(generated_dataset_count):
            if episode := draw_episode(generate_clip(rng), rng, subsample=False):
                yield episode
