"""The table and the plot of `rtl compare`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..core.errors import import_optional
from ..core.output_files import write_output
from .comparison import EmbedderMeasurements

_DECIMALS_BY_COLUMN = {"score": 3, "same person": 3, "crops/s": 0}  # Percentages have 1.
_COLUMN_WIDTH = 13
_BIN_COUNT = 60


def format_metrics_table(metrics: Mapping[str, Mapping[str, float | None]]) -> str:
    """Format `metrics[embedder name][column]` with one row for each embedder. None is shown as a dash."""
    rows = [["embedder", *next(iter(metrics.values()))]]
    for name, values in metrics.items():
        rows.append([name, *(_format_value(column, value) for column, value in values.items())])
    name_width = max(len(row[0]) for row in rows)
    return "\n".join(
        name.ljust(name_width) + "".join(cell.rjust(_COLUMN_WIDTH) for cell in cells) for name, *cells in rows
    )


def plot_distances(results: Sequence[EmbedderMeasurements], path: Path) -> None:
    """Plot each embedder's histograms of positive and negative distances to `path`, in the format of its suffix.

    Raises:
        InputError: `path` exists and is not an unchanged plot of this function.
        MissingExtraError: matplotlib is not installed.
    """
    figure_size = (7, 0.5 + 1.7 * len(results))
    figure = import_optional("matplotlib.figure", "compare").Figure(figure_size, layout="constrained")
    all_axes = figure.subplots(len(results), squeeze=False)[:, 0]
    for axes, result in zip(all_axes, results, strict=True):
        distances_by_label = {
            "same person": np.concatenate(result.positive_distances),
            "different people": np.concatenate(result.negative_distances),
        }
        bin_edges = np.histogram_bin_edges(np.concatenate(list(distances_by_label.values())), _BIN_COUNT)
        for label, distances in distances_by_label.items():
            axes.hist(distances, bin_edges, density=len(distances) > 0, alpha=0.6, label=label)
        axes.set_title(result.name, loc="left", fontsize=10, parse_math=False)
        axes.set_yticks([])
    all_axes[0].legend(frameon=False)
    all_axes[-1].set_xlabel("distance")
    with write_output(path, "compare", "--plot") as temporary_path:
        figure.savefig(temporary_path, dpi=110)


def _format_value(column: str, value: float | None) -> str:
    return "-" if value is None else f"{value:.{_DECIMALS_BY_COLUMN.get(column, 1)}f}"
