"""Training with torchreid: registration, datasets, losses and the staged engines.

`runner.run_training` is the entry point of `rtl train`. `stages` defines the four stages of Residual Transfer Learning,
and `engines.ImageRTLEngine.run` is the training loop.
"""

from collections.abc import Callable
from typing import Any


def register(*timm_models: str) -> None:
    """Add the models, datasets, loss and engines of this package to torchreid. The call is idempotent.

    Args:
        *timm_models: Names such as "timm:resnet18". A timm model is added to the model factory only on request.

    Raises:
        InputError: A name does not start with "timm:", or timm has no such model.
    """
    from .registration import register_extensions

    register_extensions(timm_models)


def register_model(name: str, builder: Callable[..., Any]) -> None:
    """Add a custom model to torchreid's model factory.

    Args:
        name: The value of `model.name` that selects the model.
        builder: Returns the model, given the keywords `num_classes`, `loss`, `pretrained` and `use_gpu`.

    Raises:
        InputError: `name` is the name of a torchreid model.
    """
    from ..models.registry import add_model

    add_model(name, builder)
