"""Registration of the models, datasets, loss and engines of this package in torchreid."""

import sys
from collections.abc import Iterable
from functools import partial

from torch import Tensor, nn
from torch.nn import functional as F

from ..core.errors import InputError
from ..core.patching import patch_attribute
from ..models import torchreid_imports
from ..models.info import ModelInfo
from ..models.network import select_tap
from ..models.registry import TIMM_PREFIX, register_models, register_timm_model
from ..models.weights import load_weights, read_weights
from .datasets import register_datasets
from .engines import ImageRTLEngine
from .losses import ContrastiveLoss
from .siamese_engine import ImageSiameseEngine


def register_extensions(timm_models: Iterable[str] = ()) -> None:
    """Implement `rtl_plugin.register`, which documents `timm_models`."""
    register_models()
    for name in timm_models:
        if not name.startswith(TIMM_PREFIX):
            raise InputError(f"register expects timm model names such as '{TIMM_PREFIX}resnet18', got {name!r}")
        register_timm_model(name)
    register_datasets()
    torchreid_imports.losses.ContrastiveLoss = ContrastiveLoss
    torchreid_imports.engine.ImageRTLEngine = ImageRTLEngine
    torchreid_imports.engine.ImageSiameseEngine = ImageSiameseEngine
    extractor_module = sys.modules[torchreid_imports.utils.FeatureExtractor.__module__]
    vars(extractor_module)["load_pretrained_weights"] = _load_extractor_weights


def _load_extractor_weights(model: nn.Module, path: str) -> None:
    """Load `path` for torchreid's `FeatureExtractor` without unpickling code, and apply its recorded size and tap."""
    weights = read_weights(path)
    if weights.is_units_file:
        raise InputError(
            f"{path} holds units without their base, which would stay random: use rtl_plugin.load_embedder"
        )
    load_pretrained_weights = torchreid_imports.utils.load_pretrained_weights
    with patch_attribute(sys.modules[load_pretrained_weights.__module__], "load_checkpoint", lambda _: weights.tensors):
        load_pretrained_weights(model, path)
    if weights.metadata:
        load_weights(model, weights)  # Rejects the weights of another model. torchreid loads any matching subset.
        info = ModelInfo.from_dict(weights.metadata)
        select_tap(model, info.tap)
        model.register_forward_pre_hook(partial(_resize_input, info.size))


def _resize_input(size: tuple[int, int], model: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    (images,) = inputs
    return images if images.shape[2:] == size else F.interpolate(images, size, mode="bilinear", antialias=True)
