"""HOTA and update time of this tracker and its peers, on the same frames in one run."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rtl_plugin.core.files import write_atomically
from rtl_plugin.core.tracks import TrackTable
from rtl_plugin.evaluation import Scorer

from ..accuracy.folds import get_fold_path
from ..trackers import PEER_FACTORIES, TrackerSetup, create_rtl_tracker, run_interleaved
from .context import BenchmarkContext, Measurement

_METRIC_NAMES = ("HOTA", "MOTA", "IDF1", "IDSw")
_TARGET_SPEEDUPS = {"occluboost": 15, "rf-botsort": 2.5}
_RTL_VARIANTS = {"rtl": {}, "rtl, every box embedded": {"embed_all": True}, "rtl, no appearance": {"embedder": None}}


def compare_trackers(context: BenchmarkContext) -> Iterator[Measurement]:
    durations: dict[str, list[float]] = defaultdict(list)
    results: dict[str, dict[str, TrackTable]] = defaultdict(dict)
    for sequence in context.sequences:
        setup = TrackerSetup(sequence.fps, bool(sequence.image_paths), context.osnet_path)
        model_path = context.fold_directory and get_fold_path(sequence.name, context.fold_directory)
        updates = {
            name: create_rtl_tracker(setup, model=model_path, **kwargs) for name, kwargs in _RTL_VARIANTS.items()
        }
        updates |= {name: PEER_FACTORIES[name](setup) for name in context.peer_names}
        tables, sequence_durations = run_interleaved(sequence, updates)
        for name in updates:
            results[name][sequence.name] = tables[name]
            durations[name] += sequence_durations[name]

    scorer = Scorer.of(context.sequences)
    metrics = {name: scorer(tables).pooled for name, tables in results.items()}
    hota = {name: values["HOTA"] for name, values in metrics.items()}
    milliseconds = {name: 1000 * float(np.mean(values)) for name, values in durations.items()}
    _plot_hota_over_time(context.output_directory / "hota-time.png", milliseconds, hota)
    for name, values in metrics.items():
        yield from (Measurement(f"{name}: {metric_name}", values[metric_name], "") for metric_name in _METRIC_NAMES)
        yield Measurement(f"{name}: mean update", milliseconds[name], "ms")
    for name in context.peer_names:
        speedup = milliseconds[name] / milliseconds["rtl"]
        yield Measurement(f"faster than {name}", speedup, "x", at_least=_TARGET_SPEEDUPS.get(name))
    hota_loss = hota["rtl, every box embedded"] - hota["rtl"]
    yield Measurement("HOTA lost by not embedding every box", hota_loss, "", at_most=0.2)
    ratios = np.sort(durations["rtl"]) / np.median(durations["rtl"])
    yield Measurement("99th percentile frame over the median", np.percentile(ratios, 99), "x", at_most=4)
    yield Measurement("mean of the slowest 1% over the median", ratios[int(0.99 * len(ratios)) :].mean(), "x")


def _plot_hota_over_time(path: Path, milliseconds: dict[str, float], hota: dict[str, float]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7.5, 4.5), dpi=130, layout="constrained")
    axes = figure.subplots()
    for name, marker in zip(milliseconds, "osD^v<>PX*hp8", strict=False):
        color = "#2563c9" if name in _RTL_VARIANTS else "#6e7781"
        axes.scatter(milliseconds[name], hota[name], 70, color, marker=marker, label=name, zorder=2)
    axes.set(xscale="log", xlabel="Time of one update (ms, log scale)", ylabel="HOTA", title="Up and left is better")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.12)
    axes.grid(which="both", alpha=0.2)
    figure.legend(loc="outside right upper", frameon=False)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path)
