"""Table 1 of "Siamese Neural Network Based Appearance Model for Multi-Target Tracking", for each sequence.

    python experiments/siamese_table.py MOT17/train MOT15/train --out runs/siamese-table

"deep" is the complete Inception v3 with ImageNet weights, and "untrained" is the Siamese network before training.
"""

from dataclasses import replace

from common import create_parser, prepare_data_root, train_or_resume

from rtl_plugin.evaluation.compared_embedders import load_compared_embedder
from rtl_plugin.evaluation.comparison import compare_embedders
from rtl_plugin.evaluation.comparison_output import format_metrics_table, plot_distances
from rtl_plugin.io.sequences import find_sequences
from rtl_plugin.training.config import load_config


def main() -> None:
    args = create_parser(__doc__, "siamese_inception_v3").parse_args()
    config = load_config(args.config, args.set)
    checkpoint_path = train_or_resume(config, prepare_data_root(args), args.out / "siamese")
    specs = {
        "LBP": "lbp",
        "HOG": "hog",
        "deep": "deep",
        "untrained": f"deep:{config.model.name}",
        "Siamese": str(checkpoint_path),
        "random": "random",
    }
    input_sizes = {"untrained": (config.data.height, config.data.width)}
    embedders = [
        replace(load_compared_embedder(spec, size=input_sizes.get(name), device=args.device), name=name)
        for name, spec in specs.items()
    ]
    for sequence in find_sequences(args.test, require_labels=True):
        results = compare_embedders([sequence], embedders)
        print(f"\n{sequence.name}")
        print(format_metrics_table({result.name: result.compute_metrics() for result in results}))
        plot_distances(results, args.out / f"{sequence.name}.png")


if __name__ == "__main__":
    main()
