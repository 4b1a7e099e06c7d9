"""Measure `rtl adapt` on each sequence, adapted on that sequence's own frames and detections.

python experiments/adaptation.py SEQUENCES --out runs/adaptation [--newcomers]
"""

import argparse
import time
from functools import partial
from pathlib import Path

from common import create_retrieval_config, format_markdown_table

import rtl_plugin
from rtl_plugin.cli.adapt import track_with_embedder
from rtl_plugin.core.errors import InputError
from rtl_plugin.evaluation import evaluate
from rtl_plugin.evaluation.compared_embedders import load_compared_embedder
from rtl_plugin.evaluation.comparison import ComparisonConfig, compare_embedders
from rtl_plugin.io.sequences import MotSequence, find_sequences
from rtl_plugin.io.sources import open_sources
from rtl_plugin.pipeline import Options
from rtl_plugin.training.adaptation import adapt_embedder


def measure_hota(sequence: MotSequence, embedder_spec: str, output_directory: Path) -> float:
    """Track `sequence` with the embedder into `output_directory`, and return its HOTA."""
    rtl_plugin.track(sequence.folder, output_directory, embedder=embedder_spec)
    return evaluate(sequence.folder, output_directory).pooled["HOTA"]


def measure_adaptation(sequence: MotSequence, output_directory: Path, config: ComparisonConfig) -> dict[str, object]:
    """Adapt the bundled embedder to `sequence`, and return a table row with the scores before and after."""
    model_path = output_directory / f"{sequence.name}.onnx"
    start_time = time.perf_counter()
    result = adapt_embedder(open_sources([sequence.folder]), model_path, partial(track_with_embedder, Options()))
    elapsed_seconds = round(time.perf_counter() - start_time)
    specs = {"before": "bundled", "after": str(model_path)}
    measurements = compare_embedders([sequence], [load_compared_embedder(spec) for spec in specs.values()], config)
    score_pairs = {
        "Held-out mAP": [result.original_map, result.adapted_map],
        "mAP": [measurement.compute_metrics()["mAP"] for measurement in measurements],
        "HOTA": [measure_hota(sequence, spec, output_directory / name) for name, spec in specs.items()],
    }
    return {
        "Sequence": sequence.name,
        "Tracklets": result.tracklet_count,
        **{column: f"{before:.1f} to {after:.1f}" for column, (before, after) in score_pairs.items()},
        "Written model": "original" if result.is_original_better else "adapted",
        "Seconds": elapsed_seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path, help="labeled sequences; the labels are used only for scoring")
    parser.add_argument("--out", type=Path, required=True, help="the directory for models and tracks")
    parser.add_argument("--newcomers", action="store_true", help="as in rtl compare")
    args = parser.parse_args()
    rows = []
    for sequence in find_sequences(args.dataset, require_labels=True):
        try:
            rows.append(measure_adaptation(sequence, args.out, create_retrieval_config(args.newcomers)))
        except InputError as error:
            print(f"{sequence.name}: {error}")
    if rows:
        print(format_markdown_table(rows))


if __name__ == "__main__":
    main()
