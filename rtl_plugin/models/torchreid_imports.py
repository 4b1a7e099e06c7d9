"""The only import of torchreid. The PyPI distribution has `torchreid.reid.X` where the GitHub one has `torchreid.X`."""

import io
import sys
import warnings
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "Cython evaluation")  # Concerns a ranking routine that our engines do not use.
    import torchreid

data = torchreid.data
engine = torchreid.engine
losses = torchreid.losses
metrics = torchreid.metrics
models = torchreid.models
optim = torchreid.optim
utils = torchreid.utils

Engine: Any = engine.Engine
ImageDataset: Any = data.ImageDataset
MODEL_FACTORY: dict[str, Any] = vars(models)["__model_factory"]
DATASET_REGISTRY: dict[str, Any] = vars(data.datasets)["__image_datasets"]


def alias_modules() -> None:
    """Make `from torchreid.utils import ...` work with both distributions, without importing any module twice."""
    for name, module in list(sys.modules.items()):
        if name.startswith("torchreid.reid."):
            sys.modules.setdefault(name.replace(".reid.", ".", 1), module)


def suppress_stdout() -> AbstractContextManager[object]:
    """Return a context that discards standard output, where torchreid prints its progress."""
    return redirect_stdout(io.StringIO())
