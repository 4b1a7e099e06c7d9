"""Download and loading of ImageNet weights."""

import os
import re
from collections.abc import Collection
from pathlib import Path

import torch
from torch import nn

from ..core.errors import InputError
from ..core.hub import HubError, download_hub_file
from .weights import load_state_strictly, read_weights, select_matching_tensors

Pretrained = bool | str | Path  # True for the default ImageNet weights, False for random weights, or a weight file.


def load_pretrained_base(
    base: nn.Module, source: str, pretrained: Pretrained, new_layer_names: Collection[str] = ()
) -> None:
    """Load ImageNet weights into `base`. Tensors for layers that `base` lacks are ignored.

    Args:
        base: The network to load.
        source: The hub repository or URL of the default weights.
        pretrained: True for `source`, False to load nothing, or a weight file.
        new_layer_names: Children of `base` that may be missing from the file.

    Raises:
        InputError: The weights are unavailable, or lack a tensor of `base`.
    """
    if not pretrained:
        return
    path = fetch_pretrained_weights(source) if pretrained is True else Path(pretrained)
    # torchvision's DenseNet files spell norm1 as norm.1.
    tensors = {
        re.sub(r"(denselayer\d+\.\w+)\.([12])\.", r"\1\2.", key): tensor
        for key, tensor in read_weights(path).tensors.items()
    }
    new_tensors = {key: tensor for key, tensor in base.state_dict().items() if key.partition(".")[0] in new_layer_names}
    load_state_strictly(base, new_tensors | select_matching_tensors(base, tensors), path)


def fetch_pretrained_weights(source: str) -> Path:
    """Return the local file of the hub repository or URL `source`, after downloading it if necessary.

    A file in `RTL_WEIGHTS_DIR`, by default PyTorch's checkpoint cache, takes precedence.

    Raises:
        InputError: The download failed. The message gives the URL and the expected local path.
    """
    is_url = source.startswith("https://")
    directory = Path(os.environ.get("RTL_WEIGHTS_DIR", Path(torch.hub.get_dir(), "checkpoints")))
    local_path = directory / (source.rpartition("/")[2] + ("" if is_url else ".safetensors"))
    if local_path.is_file():
        return local_path
    try:
        if not is_url:
            return download_hub_file(source, "model.safetensors")
        directory.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(source, str(local_path), hash_prefix=local_path.stem.rpartition("-")[2])
        return local_path
    except Exception as error:  # The errors of the HTTP clients share no base class.
        url = source if is_url else f"https://huggingface.co/{source}/resolve/main/model.safetensors"
        cause = error if isinstance(error, HubError) else type(error).__name__
        raise InputError(
            f"cannot download the pretrained weights ({cause}). Download {url} and save it as {local_path}"
        ) from error
