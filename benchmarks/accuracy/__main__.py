"""Score the tracker and its ablations with leave-one-video-out cross-validation.

  python -m benchmarks.accuracy --fit A B --motion-only C --generated 2 --score A D --rows online offline

--fit, --motion-only, --generated and --frames are as for `rtl fit`. One model is fitted for each MOT17 video in the
datasets, without that video. It is cached in --out until the tracker's code, the data or these arguments change.
A MOT17 video is tracked by the model that excludes it, and any other video by the packaged model. For the rows in
--spread, the other videos are also tracked by each of the fitted models.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
from pathlib import Path
from statistics import mean

from rtl_plugin.evaluation import Scorer
from rtl_plugin.io.mot import write_results
from rtl_plugin.io.sequences import find_sequences

from .folds import FitRecipe, get_video_name
from .variants import VARIANTS, TrackerVariant, track_sequence


class SuiteEvaluator:
    """Tracks and scores the sequences in `path`, with a cache of embeddings and camera motion in `output_directory`."""

    def __init__(self, path: Path, output_directory: Path, embedder_spec: str) -> None:
        self.name = f"{path.resolve().parent.name}-{path.resolve().name}"
        self._output_directory = output_directory
        self._embedder_spec = embedder_spec
        self._sequences = find_sequences(path, require_labels=True)
        self._scorer = Scorer.of(self._sequences)
        self.video_names = {get_video_name(sequence.name) for sequence in self._sequences}

    def score_variant(
        self, variant: TrackerVariant, model_paths: dict[str, Path], result_name: str | None = None
    ) -> dict[str, float]:
        """Return the pooled metrics, with `model_paths` by video name. Save the tracks under `result_name`, if any."""
        tables = {}
        for sequence in self._sequences:
            cache_path = self._output_directory / "cache" / self.name / sequence.name
            model_path = model_paths.get(get_video_name(sequence.name))
            tables[sequence.name] = track_sequence(sequence, variant, self._embedder_spec, model_path, cache_path)
            if result_name:
                result_path = self._output_directory / result_name / self.name / f"{sequence.name}.txt"
                write_results(result_path, tables[sequence.name])
        return self._scorer(tables).pooled


def compute_cell(suite: SuiteEvaluator, row_name: str, fold_paths: dict[str, Path], with_spread: bool) -> str:
    variant = VARIANTS[row_name]
    text = "{HOTA:.2f} / {MOTA:.1f} / {IDF1:.1f} / {IDSw}".format(**suite.score_variant(variant, fold_paths, row_name))
    if not with_spread or suite.video_names & fold_paths.keys():
        return text
    hotas = [
        suite.score_variant(variant, dict.fromkeys(suite.video_names, path))["HOTA"] for path in fold_paths.values()
    ]
    return f"{text}; other fits {mean(hotas):.2f}, {min(hotas):.2f} to {max(hotas):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fit", nargs="+", required=True, type=Path)
    parser.add_argument("--motion-only", nargs="+", default=[], type=Path)
    parser.add_argument("--generated", type=int, default=0)
    parser.add_argument("--frames", type=int, default=24_000)
    parser.add_argument("--score", nargs="+", required=True, type=Path)
    parser.add_argument("--rows", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--spread", nargs="*", choices=VARIANTS, default=["online", "offline"])
    parser.add_argument("--embedder", default="default", help="for scoring; fitting always uses the bundled one")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"), help="default: %(default)s")
    args = parser.parse_args()

    fold_paths = FitRecipe(args.fit, args.motion_only, args.generated, args.frames).fit_folds(args.out, args.jobs)
    suites = [SuiteEvaluator(path, args.out, args.embedder) for path in args.score]
    print("HOTA / MOTA / IDF1 / identity switches\n\n|", *(f"| {suite.name}" for suite in suites), "|")
    print("|---" * (len(suites) + 1) + "|")
    for row_name in args.rows:
        cells = [compute_cell(suite, row_name, fold_paths, row_name in args.spread) for suite in suites]
        print(f"| {row_name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
