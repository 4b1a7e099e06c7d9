"""Time stages 1 to 3 of rtl_vgg16: `rtl train` against float32 training with torchreid's stock loader and engine.

    python benchmarks/train_speed.py CROPS_ROOT [--quick]

The schedule has the paper's proportions: 10, 10 and 20 epochs, over one batch of images. Both sides train the same
parameters for the same steps, without checkpoints and evaluation. The last line of output is JSON.
"""

import argparse
import json
import time
from itertools import chain
from tempfile import TemporaryDirectory
from typing import Any

from torch import nn

from rtl_plugin.models import torchreid_imports, winograd
from rtl_plugin.models.registry import build_model
from rtl_plugin.training.config import load_config
from rtl_plugin.training.config_schema import TrainingConfig
from rtl_plugin.training.runner import build_datamanager, build_engine, run_engine
from rtl_plugin.training.stages import TRAINED_PARTS_BY_STAGE, set_trainable_parts


def build_single_batch_datamanager(config: TrainingConfig) -> Any:
    """Return a torchreid data manager whose training set is one batch."""
    datamanager = build_datamanager(config)
    del datamanager.train_loader.dataset.train[config.train.batch_size :]
    return datamanager


def time_plugin_training(config: TrainingConfig) -> float:
    """Return the training time in seconds with the plugin's engine."""
    datamanager = build_single_batch_datamanager(config)
    engine = build_engine(config, datamanager, build_model("rtl_vgg16", datamanager.num_train_pids, pretrained=False))
    start_time = time.perf_counter()
    run_engine(engine, config, evaluate=False, save_checkpoints=False)
    return time.perf_counter() - start_time


def time_stock_training(config: TrainingConfig) -> float:
    """Return the training time in seconds with torchreid's softmax engine and PyTorch's convolutions."""
    datamanager = build_single_batch_datamanager(config)
    model = build_model("rtl_vgg16", datamanager.num_train_pids, pretrained=False)
    for layer in model.modules():
        if isinstance(layer, winograd.Conv2d):
            layer.__class__ = nn.Conv2d
    optimizer = torchreid_imports.optim.build_optimizer(model)
    engine = torchreid_imports.engine.ImageSoftmaxEngine(datamanager, model, optimizer, use_gpu=False)
    start_time = time.perf_counter()
    for stage, epoch_count in enumerate(config.rtl.epochs, 1):
        set_trainable_parts(model, TRAINED_PARTS_BY_STAGE[stage])
        for _ in range(epoch_count):
            engine.forward_backward(next(iter(datamanager.train_loader)))
    return time.perf_counter() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", help="the --out directory of rtl crops")
    parser.add_argument("--quick", action="store_true", help="run two steps, as a smoke test")
    args = parser.parse_args()
    batch_size = 2 if args.quick else 8
    stage_epochs = [1, 0, 1, 0] if args.quick else [10, 10, 20, 0]
    with TemporaryDirectory() as save_directory:
        overrides = {
            "use_gpu": False,
            "data.root": args.root,
            "data.save_dir": save_directory,
            "data.workers": 0,
            "rtl.epochs": stage_epochs,
            "sampler.train_sampler": "RandomSampler",
            "train.batch_size": batch_size,
            "train.steps_per_epoch": 1,
            "train.optim": "adam",
            "train.lr": 0.0003,
        }
        config = load_config("rtl_vgg16_paper", list(chain.from_iterable(overrides.items())))
        plugin_seconds = time_plugin_training(config)
        stock_seconds = time_stock_training(config)
    results = {
        "crops": batch_size * sum(stage_epochs),
        "plain_seconds": stock_seconds,
        "our_seconds": plugin_seconds,
        "speedup": stock_seconds / plugin_seconds,
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
