"""Print the storage and compute cost of residual units for each packaged model, as a Markdown table.

    python benchmarks/unit_costs.py [MODEL ...]

The counts depend only on the architecture, so nothing is downloaded. They exclude the classifier, whose size depends
on the dataset. GMAC counts the convolutions and matrix products of one crop at the model's default input size.
"""

import argparse
from collections import Counter

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from rtl_plugin.models.info import ModelInfo
from rtl_plugin.models.registry import MODEL_BUILDERS, build_model, get_input_size
from rtl_plugin.models.residual import get_weight_groups, remove_units
from rtl_plugin.models.weights import is_inference_key

COLUMNS = (
    "Model",
    "Input",
    "Base (M)",
    "Units (M)",
    "Head (M)",
    "Units and head / all weights",
    "Units and head / model without units",
    "GMAC without units",
    "GMAC with units",
    "Extra compute",
)


def count_weights(model: nn.Module) -> Counter[str]:
    """Return the number of stored values in the groups "base", "units" and "head"."""
    groups = get_weight_groups(model)
    counts: Counter[str] = Counter()
    for key, tensor in model.state_dict().items():
        if is_inference_key(key):
            counts[groups[key]] += tensor.numel()
    return counts


def count_gmac(model: nn.Module, input_size: tuple[int, int]) -> float:
    """Return the multiply-accumulate operations of one forward pass in eval mode, in billions."""
    with FlopCounterMode(display=False) as counter:  # The weights are trainable, so VGG uses direct convolution.
        model.eval()(torch.zeros(1, 3, *input_size))
    return counter.get_total_flops() / 2e9


def measure_model(name: str) -> list[str]:
    """Return the cells of the table row for the model `name`."""
    model = build_model(name, 1, pretrained=False)
    height, width = get_input_size(model) or ModelInfo().size
    counts = count_weights(model)
    stored_count = counts["units"] + counts["head"]
    gmac_with_units = count_gmac(model, (height, width))
    remove_units(model)
    gmac_without_units = count_gmac(model, (height, width))
    return [
        f"`{name}`",
        f"{height}x{width}",
        *(f"{counts[group] / 1e6:.2f}" for group in ("base", "units", "head")),
        f"{stored_count / counts.total():.0%}",
        f"{stored_count / (counts['base'] + counts['head']):.0%}",
        f"{gmac_without_units:.3f}",
        f"{gmac_with_units:.3f}",
        f"{gmac_with_units / gmac_without_units - 1:+.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", help="model names, such as timm:resnet18; default: every rtl_* model")
    names = parser.parse_args().models or [name for name in MODEL_BUILDERS if name.startswith("rtl_")]
    for cells in (COLUMNS, ["---"] * len(COLUMNS), *map(measure_model, names)):
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
