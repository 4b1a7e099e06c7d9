"""HOTA, CLEAR and identity scores, and their text tables."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

PERCENTAGE_COLUMNS = ("HOTA", "DetA", "AssA", "MOTA", "MOTP", "IDF1")
TRACKEVAL_COUNT_FIELDS = {"MT": "MT", "ML": "ML", "FP": "CLR_FP", "FN": "CLR_FN", "IDSw": "IDSW", "Frag": "Frag"}
COLUMNS = (*PERCENTAGE_COLUMNS, *TRACKEVAL_COUNT_FIELDS)

type Metrics = dict[str, float]


@dataclass(frozen=True)
class Scores:
    """Metrics by the names in `COLUMNS`: percentages up to IDF1, then counts. MOTP is mean IoU. `str` is a table.

    Attributes:
        sequences: The metrics of each sequence, over all classes.
        pooled: The metrics over all boxes.
        classes: The metrics of each class, over all sequences.
        rules: Sentences that state which rules were applied and what was inferred.
    """

    sequences: dict[str, Metrics]
    pooled: Metrics
    classes: dict[str, Metrics] = field(default_factory=dict)
    rules: list[str] = field(default_factory=list)

    def list_rows(self) -> list[tuple[str, Metrics]]:
        """Return a named row per sequence, per class if there are several, and pooled over several sequences."""
        rows = list(self.sequences.items())
        if len(self.classes) > 1:
            rows += [(f"class {name}", metrics) for name, metrics in self.classes.items()]
        if len(self.sequences) > 1:
            rows.append(("pooled", self.pooled))
        return rows

    def format_rows(self) -> list[list[str]]:
        """Return a header and the rows of `list_rows` as text cells."""
        return [["sequence", *COLUMNS], *([name, *_format_cells(metrics)] for name, metrics in self.list_rows())]

    def __str__(self) -> str:
        return _format_table(self.format_rows(), name_column_count=1)


def side_by_side(results: Mapping[str, Scores]) -> str:
    """Return one table of several named results, with their rows grouped by sequence or class."""
    rows_by_name = defaultdict(list)
    for result, scores in results.items():
        for name, metrics in scores.list_rows():
            rows_by_name[name].append([name, result, *_format_cells(metrics)])
    sequence_names = {name for scores in results.values() for name in scores.sequences}
    names = sorted(rows_by_name, key=lambda name: (name not in sequence_names, name == "pooled"))
    rows = [row for name in names for row in rows_by_name[name]]
    return _format_table([["sequence", "result", *COLUMNS], *rows], name_column_count=2)


def _format_cells(metrics: Metrics) -> list[str]:
    return [f"{metrics[name]:.2f}" if name in PERCENTAGE_COLUMNS else str(metrics[name]) for name in COLUMNS]


def _format_table(rows: list[list[str]], name_column_count: int) -> str:
    """Left-align the name columns and right-align the others. Surrogates from file names become "?"."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligners = [str.ljust] * name_column_count + [str.rjust] * (len(widths) - name_column_count)
    lines = (
        "  ".join(align(cell, width) for align, cell, width in zip(aligners, row, widths, strict=True)) for row in rows
    )
    return "\n".join(lines).encode(errors="replace").decode()
