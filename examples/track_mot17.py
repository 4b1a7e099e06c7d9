"""Track MOT17 with the paper's tracker and model, and print TrackEval's scores and motmetrics' CLEAR MOT summary.

    python examples/track_mot17.py MOT17/train --detector FRCNN --feature-step 10

The model is rtl_vgg16.safetensors beside this file: the residual units and heads that `rtl train rtl_vgg16` trains. Its
base, ImageNet's VGG16, is downloaded on first use (553 MB). It was trained on the first half of MOT17's training
videos, so scores on them are optimistic, and it may inherit their non-commercial terms.

Embedding takes most of the time. It is cached, so a second run with another --max-distance takes seconds.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import motmetrics

import rtl_plugin
from rtl_plugin.evaluation import Scorer
from rtl_plugin.evaluation.events import build_accumulators
from rtl_plugin.io.mot import read_results
from rtl_plugin.io.sequences import find_sequences
from rtl_plugin.tracking.settings import load_settings

DETECTORS = {"DPM", "FRCNN", "SDP"}
MODEL_PATH = Path(__file__).with_name("rtl_vgg16.safetensors")
settings = load_settings("paper")  # rtl_plugin/configs/track/paper.yaml

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("dataset", help="MOT17/train, or any directory of MOT sequences")
parser.add_argument("--model", default=MODEL_PATH, help="the embedder: a file from rtl train or rtl export, or bundled")
parser.add_argument("--detector", choices=sorted(DETECTORS), default="FRCNN")
parser.add_argument("--max-distance", type=float, default=settings.max_distance, help="between linked tracklets")
parser.add_argument("--feature-step", type=int, default=settings.feature_step, help="frames between embeddings")
parser.add_argument("--device", default="cpu")
parser.add_argument("--out", type=Path, default=Path("runs/mot17"))
args = parser.parse_args()

# 1. MOT17 holds each video once per detector, as in MOT17-02-DPM. Exclude the other two detectors.
excluded_suffixes = tuple(DETECTORS - {args.detector})
sequences = [sequence for sequence in find_sequences(args.dataset) if not sequence.name.endswith(excluded_suffixes)]
if not sequences:
    parser.error(f"{args.dataset} has no {args.detector} sequences")

# 2. Boxes are matched from frame to frame into short tracklets, which are linked by their mean embeddings.
summary = rtl_plugin.track(
    [sequence.folder for sequence in sequences],
    out=args.out,
    embedder=args.model,
    settings=replace(settings, max_distance=args.max_distance, feature_step=args.feature_step),
    device=args.device,
    cache=args.out / "cache",
)
print(summary)

# 3. Score the result files by the benchmark's rules. MOT17/test has no labels.
if labeled_sequences := [sequence for sequence in sequences if sequence.labels_path]:
    scorer = Scorer.of(labeled_sequences)
    results = {sequence.name: read_results(args.out / f"{sequence.name}.txt") for sequence in labeled_sequences}
    accumulators = {
        name if class_name == "pedestrian" else f"{name} {class_name}": accumulator
        for name, tracks in results.items()
        for class_name, accumulator in build_accumulators(scorer, name, tracks).items()
    }
    metrics_host = motmetrics.metrics.create()
    clear_summary = metrics_host.compute_many(
        list(accumulators.values()),
        names=list(accumulators),
        metrics=motmetrics.metrics.motchallenge_metrics,
        generate_overall=len(accumulators) > 1,
    )
    print("\nmotmetrics (its MOTP is 1 - IoU; docs/scoring.md lists the other differences)")
    print(motmetrics.io.render_summary(clear_summary, metrics_host.formatters, motmetrics.io.motchallenge_metric_names))
    print("\nTrackEval")
    print(scorer(results))
