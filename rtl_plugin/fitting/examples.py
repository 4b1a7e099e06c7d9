"""Training examples for the tracker's networks, and the sampling that the online and offline targets share."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ..tracking.feature_table import FeatureTable
from .episodes import Episode

IDENTITY_VOTE_SECONDS = 1.5  # A track's true object is the one that it matched most over about this long.
# With more objects per frame, examples are subsampled. With fewer, they get more weight. Otherwise crowds dominate.
REFERENCE_OBJECT_COUNT = 8


class ExampleBatch(NamedTuple):
    """Network inputs, and targets with the column `weight` and the columns that the network's loss reads."""

    inputs: FeatureTable
    targets: FeatureTable


type ExamplesByNetwork = dict[str, list[ExampleBatch]]


class ExampleSampler:
    """Subsamples and stores the examples of one episode."""

    def __init__(self, episode: Episode, rng: np.random.Generator) -> None:
        self.examples: ExamplesByNetwork = defaultdict(list)
        self._rng = rng
        mean_object_count = np.isfinite(episode.true_boxes).all(2).sum(1).mean()
        self._sampling_rate = (REFERENCE_OBJECT_COUNT / max(mean_object_count, 1)) ** 0.5

    def draw_weights(self, is_easy: np.ndarray, easy_fraction: float) -> np.ndarray:
        """Return weights that keep `easy_fraction` of the easy examples, without bias, and all other examples."""
        return np.where(is_easy, (self._rng.random(len(is_easy)) < easy_fraction) / easy_fraction, 1)

    def add_examples(
        self, network_name: str, inputs: FeatureTable, weights: np.ndarray, **targets: np.ndarray | float
    ) -> None:
        """Store a random subset of the examples with nonzero `weights`, with the `targets` as named columns."""
        indices = (weights * (self._rng.random(len(weights)) < self._sampling_rate)).nonzero()[0]
        if len(indices):
            table = FeatureTable.from_columns(len(inputs), weight=weights * max(self._sampling_rate, 1), **targets)
            self.examples[network_name].append(ExampleBatch(inputs.take(indices), table.take(indices)))


def compute_report_targets(iou: np.ndarray, group_ids: np.ndarray, priorities: np.ndarray) -> np.ndarray:
    """Return the value of reporting each box, which is 0 for all but the highest priority in its group.

    The value approximates the fraction of HOTA's IoU thresholds that `iou` passes, weighted toward MOTA's 0.5.
    """
    order = np.lexsort((-priorities, group_ids))
    is_best = np.zeros(len(group_ids), bool)
    is_best[order[np.diff(group_ids[order], prepend=-1) != 0]] = True
    return (0.6 * iou + 0.4 * np.clip((iou - 0.4) * 5, 0, 1)) * is_best
