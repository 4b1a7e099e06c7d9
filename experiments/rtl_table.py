"""Table 1 of "Residual Transfer Learning for Multiple Object Tracking": RTL against fine-tuning, at every tap.

    python experiments/rtl_table.py MOT17/train SECOND_HALVES --out runs/rtl-table [--config rtl_vgg16_paper]

The paper's tracker runs with the features of each tap (output layer). One forward pass of a crop serves all taps.
"""

import argparse
import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from common import (
    create_fine_tuning_config,
    create_parser,
    create_retrieval_config,
    format_markdown_table,
    prepare_data_root,
    train_or_resume,
)
from torch import Tensor, nn

import rtl_plugin
from rtl_plugin.embedders import Embedder
from rtl_plugin.embedders.restore import restore_model
from rtl_plugin.embedders.torch_model import TorchEmbedder
from rtl_plugin.evaluation import evaluate
from rtl_plugin.evaluation.compared_embedders import ComparedEmbedder
from rtl_plugin.evaluation.comparison import compare_embedders
from rtl_plugin.io.sequences import find_sequences
from rtl_plugin.models.backbones import POOL4_INDEX, VGG_PART_COUNT, RtlVgg16
from rtl_plugin.models.heads import compute_stripe_means
from rtl_plugin.tracking.settings import load_settings
from rtl_plugin.training.config import load_config

TRACKING_METRICS = ("MT", "ML", "MOTA", "MOTP", "FP", "FN", "IDSw", "Frag", "HOTA", "IDF1")
NETWORK_NAMES = ("RTL", "Fine-tuned", "ImageNet")
POOLED_DIMENSION = VGG_PART_COUNT * 512
TAP_SLICES = {
    "pool4": slice(POOLED_DIMENSION),
    "pool5": slice(POOLED_DIMENSION, 2 * POOLED_DIMENSION),
    "fc7": slice(2 * POOLED_DIMENSION, None),
}


class ConcatenatedTaps(nn.Module):
    """Returns the features of all taps of `model`, concatenated as `TAP_SLICES` describes."""

    def __init__(self, model: RtlVgg16) -> None:
        super().__init__()
        self.model = model
        self.model.tap = "pool4"

    def forward(self, images: Tensor) -> Tensor:
        pool4 = self.model.compute_feature_maps(images)
        pool5 = self.model.base.features[POOL4_INDEX + 1 :](pool4)
        stripe_means = [compute_stripe_means(feature_map, VGG_PART_COUNT) for feature_map in (pool4, pool5)]
        return torch.cat([*stripe_means, self.model.head(pool5)], 1)


class CachedTapEmbedder(Embedder):
    """One tap of `network`, which runs `ConcatenatedTaps`. Its taps share `cache`, the outputs by crop digest."""

    def __init__(self, network: TorchEmbedder, tap: str, cache: dict[bytes, np.ndarray]) -> None:
        self.network = network
        self.cache = cache
        self.info = replace(network.info, tap=tap)

    @property
    def fingerprint(self) -> str:
        return f"{self.network.fingerprint}@{self.info.tap}"

    def compute_features(self, crops: np.ndarray) -> np.ndarray:
        digests = [hashlib.sha256(crop.tobytes()).digest() for crop in crops]
        if uncached_indices := {digest: index for index, digest in enumerate(digests) if digest not in self.cache}:
            features = self.network.compute_features(crops[list(uncached_indices.values())])
            self.cache.update(zip(uncached_indices, features, strict=True))
        return np.stack([self.cache[digest][TAP_SLICES[self.info.tap]] for digest in digests])


def prepare_network(network_name: str, args: argparse.Namespace) -> tuple[str | Path, tuple[str, ...]]:
    """Train the network if necessary, and return its model name or checkpoint, and the taps to measure."""
    config = load_config(args.config, args.set)
    if network_name == "ImageNet":
        return config.model.name, RtlVgg16.taps[:-1]  # The last tap follows the untrained heads.
    if network_name == "RTL":
        return train_or_resume(config, prepare_data_root(args), args.out / "rtl"), RtlVgg16.taps
    baseline = create_fine_tuning_config(config, args.baseline_rate or config.rtl.lr[2] / 10, args.baseline_epochs)
    return train_or_resume(baseline, prepare_data_root(args), args.out / "plain"), RtlVgg16.taps


def measure_tracking(row_name: str, embedder: Embedder | None, args: argparse.Namespace) -> dict[str, object]:
    """Run the paper's tracker on `args.test`, and return a table row with `TRACKING_METRICS`."""
    output_directory = args.out / row_name.replace(" ", "-")
    settings = replace(load_settings("paper"), feature_step=args.feature_step)
    rtl_plugin.track(args.test, output_directory, embedder=embedder, settings=settings)
    scores = evaluate(args.test, output_directory).pooled
    return {"Features": row_name, **{metric: scores[metric] for metric in TRACKING_METRICS}}


def measure_network(network_name: str, args: argparse.Namespace) -> list[dict[str, object]]:
    """Return a table row with the tracking metrics and the mAP of each tap."""
    weights, taps = prepare_network(network_name, args)
    model, info = restore_model(weights, {"tap": ""})
    network = TorchEmbedder(ConcatenatedTaps(model), info, args.device)
    cache: dict[bytes, np.ndarray] = {}
    embedders = [ComparedEmbedder(f"{network_name} {tap}", CachedTapEmbedder(network, tap, cache)) for tap in taps]
    sequences = find_sequences(args.test, require_labels=True)
    results = compare_embedders(sequences, embedders, create_retrieval_config(exclude_initial_people=True))
    return [
        measure_tracking(compared.name, compared.embedder, args) | {"mAP": result.compute_metrics()["mAP"]}
        for compared, result in zip(embedders, results, strict=True)
    ]


def main() -> None:
    parser = create_parser(__doc__, "rtl_vgg16")
    parser.add_argument("--feature-step", type=int, default=1, help="as in configs/track/paper.yaml")
    parser.add_argument("--baseline-epochs", type=int, help="after stage 1; default: those of RTL's stages 2 to 4")
    parser.add_argument("--baseline-rate", type=float, help="default: a tenth of the rate of stage 3")
    parser.add_argument(
        "--networks", nargs="+", choices=NETWORK_NAMES, default=NETWORK_NAMES, help="a subset, for parallel processes"
    )
    args = parser.parse_args()
    rows = [measure_tracking("No appearance", None, args) | {"mAP": None}] if "ImageNet" in args.networks else []
    for network_name in args.networks:
        rows += measure_network(network_name, args)
    print(format_markdown_table(rows))


if __name__ == "__main__":
    main()
