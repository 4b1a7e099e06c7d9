"""Head only, RTL and full fine-tuning on Market-1501: at equal time, each at its best rate, over three seeds.

    python experiments/transfer.py REID_DATA OTHER_CAMERAS --out runs/transfer [--jobs 2] [--device cuda]

Each method's step is timed alone, and a run gets as many steps as fit in its time budget. Learning rates are selected
on held-out training people, and the test split only scores the seeds. Completed runs are cached in `results.json`.
"""

import argparse
import json
import multiprocessing
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import format_markdown_table, format_mean_and_deviation
from transfer_trials import INPUT_WIDTHS, Metrics, TransferMethod, Trial, TrialEnvironment, TrialRunner, run_task

from rtl_plugin.core.files import write_atomically


class TransferCase(NamedTuple):
    """The initial weights, the percentage of the training people, and the time budget of each run."""

    initialization: str
    percentage: int
    budget_seconds: int


SEEDS = (1, 2, 3)
LEARNING_RATE_FACTOR = 3  # Between adjacent rates of the search.
CASES = (
    TransferCase("imagenet", 100, 180),
    TransferCase("imagenet", 25, 75),
    TransferCase("imagenet", 5, 24),
    TransferCase("bundled", 5, 24),
)
METHODS = (
    TransferMethod("Head only", (10, 0, 0, 0), 0.003),
    TransferMethod("RTL", (1, 1, 8, 0), 0.003),
    TransferMethod("Fine-tuning", (1, 0, 0, 9), 0.001),
)


class ResultCache:
    """Metrics by run name, stored in the JSON file `path` after each run."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._metrics: dict[str, Metrics] = json.loads(path.read_text()) if path.exists() else {}

    def get_or_compute(self, run_name: str, compute_metrics: Callable[[], Metrics]) -> Metrics:
        """Return the metrics of `run_name`, calling `compute_metrics` only if they are not stored."""
        if run_name not in self._metrics:
            metrics = compute_metrics()
            with self._lock, write_atomically(self._path) as temporary_path:
                self._metrics[run_name] = metrics
                temporary_path.write_text(json.dumps(self._metrics, indent=1))
                print(run_name, metrics, flush=True)
        return self._metrics[run_name]


def map_concurrently[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` with one thread for each item. The threads only wait for the worker processes."""
    items = list(items)
    with ThreadPoolExecutor(len(items)) as executor:
        return list(executor.map(function, items))


def search_learning_rate(initial_rate: float, compute_score: Callable[[float], float]) -> float:
    """Hill-climb from `initial_rate`, by `LEARNING_RATE_FACTOR`, to a rate whose two neighbors score no higher."""
    exponent = 0
    while True:
        exponents = (exponent, exponent - 1, exponent + 1)
        rates = [initial_rate * LEARNING_RATE_FACTOR**candidate for candidate in exponents]
        best_index = np.argmax(map_concurrently(compute_score, rates))
        if best_index == 0:
            return rates[0]
        exponent = exponents[best_index]


@dataclass(frozen=True)
class TransferExperiment:
    """Computes the rows of the table, with the runs that are not in `cache` submitted to `executor`."""

    environment: TrialEnvironment
    cache: ResultCache
    executor: Executor

    def measure_cost(self, initialization: str, method: TransferMethod) -> Metrics:
        """Return `TrialRunner.measure_cost`."""
        return self._run_cached(f"{method.name}, cost", TrialRunner.measure_cost, initialization, method)

    def compute_untrained_row(self, initialization: str) -> dict[str, object]:
        """Return the row of the initial weights."""
        metrics = self._run_cached("untrained", TrialRunner.score_untrained, initialization)
        return {"Start": initialization, "Method": "Untrained", **metrics}

    def compute_row(self, case: TransferCase, method: TransferMethod) -> dict[str, object]:
        """Select the learning rate of `method` for `case`, and return the row with its test metrics."""
        cost = self.measure_cost(case.initialization, method)
        epoch_count = sum(method.stage_epochs)
        steps_per_epoch = max(round(case.budget_seconds / cost["seconds a step"] / epoch_count), 1)
        name_prefix = f"{case.percentage}%, {method.name}, {case.budget_seconds} s"

        def validate_rate(rate: float) -> float:
            run_name = f"{name_prefix}, rate {rate:.2g}, held out"
            trial = Trial(method, rate, steps_per_epoch, case.percentage)
            return self._run_cached(run_name, TrialRunner.run_validation_trial, case.initialization, trial)["mAP"]

        best_rate = search_learning_rate(method.initial_learning_rate, validate_rate)

        def test_seed(seed: int) -> Metrics:
            run_name = f"{name_prefix}, rate {best_rate:.2g}, seed {seed}"
            trial = Trial(method, best_rate, steps_per_epoch, case.percentage, seed)
            return self._run_cached(run_name, TrialRunner.run_test_trial, case.initialization, trial)

        runs = map_concurrently(test_seed, SEEDS)
        return {
            "Start": case.initialization,
            "People": f"{case.percentage}%",
            "Method": method.name,
            "Rate": f"{best_rate:.2g}",
            "Steps": steps_per_epoch * epoch_count,
            **{metric: format_mean_and_deviation([run[metric] for run in runs]) for metric in runs[0]},
            "ms per step": 1000 * cost["seconds a step"],
            "MB": cost["bytes"] / 1e6,
        }

    def _run_cached(
        self, run_name: str, task: Callable[..., Metrics], initialization: str, *arguments: object
    ) -> Metrics:
        return self.cache.get_or_compute(
            f"{initialization}, {run_name}",
            lambda: self.executor.submit(run_task, task, initialization, self.environment, *arguments).result(),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path, help="the data root with market1501/, as for rtl train --root")
    parser.add_argument("other_cameras", type=Path, help="labeled sequences that no initial model was trained on")
    parser.add_argument("--out", type=Path, required=True, help="a rerun with the same directory resumes")
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--jobs", type=int, default=1, help="concurrent runs, each on one core")
    parser.add_argument("--longer", type=float, default=1, help="a factor for all time budgets")
    args = parser.parse_args()
    cases = [case._replace(budget_seconds=round(case.budget_seconds * args.longer)) for case in CASES]
    environment = TrialEnvironment(args.root, args.other_cameras, args.device)
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as executor:
        experiment = TransferExperiment(environment, ResultCache(args.out / "results.json"), executor)
        for initialization, method in product(INPUT_WIDTHS, METHODS):  # Sequential, so that no run disturbs a timing.
            experiment.measure_cost(initialization, method)
        rows = map_concurrently(lambda pair: experiment.compute_row(*pair), product(cases, METHODS))
        untrained_rows = map_concurrently(experiment.compute_untrained_row, INPUT_WIDTHS)
    print(format_markdown_table(rows + [dict.fromkeys(rows[0]) | row for row in untrained_rows]))


if __name__ == "__main__":
    main()
