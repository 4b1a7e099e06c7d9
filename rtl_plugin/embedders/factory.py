"""Construction of the embedder that a spec names."""

from collections.abc import Sequence
from typing import Any

from ..core.errors import InputError
from .base import Embedder
from .spec import UNTRAINED_EMBEDDERS, EmbedderSpec, SpecKind, is_motion_only, is_onnx_file, resolve_spec


def load_embedder(
    spec: Any = None,
    *,
    model: str = "",
    tap: str = "",
    size: tuple[int, int] | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    device: str = "cpu",
    threads: int | None = None,
) -> Embedder:
    """Load an embedder: a callable that maps a BGR frame and (N, 4) boxes to (N, D) unit vectors.

    Our files record their model, tap, size and normalization. For other ONNX files, the graph determines them where
    it can. The remaining values default to torchreid's.

    Args:
        spec: One of the following. A string may also have the form `MODEL=FILE` or `FILE@TAP`.

            - None, "bundled" or "default": the packaged embedder, which needs neither PyTorch nor a download.
            - An .onnx file: from `rtl export`, or a third-party re-identification model.
            - A weight file: one of our checkpoints or units files, or a torchreid checkpoint.
            - "OWNER/NAME": a Hugging Face repository that holds a units.safetensors.
            - "colour", "lbp" or "hog": a hand-crafted descriptor.
            - "timm:NAME", or a name in torchreid's model factory: that model with its ImageNet weights.
            - An `nn.Module`, which is copied.
            - An embedder or any other callable of (frame, boxes), which is returned unchanged.
        model: The architecture, for weights that fit several.
        tap: The layer whose output is the embedding.
        size: Input (height, width) in pixels.
        mean: Per-channel mean that is subtracted from RGB values in 0..1.
        std: Per-channel standard deviation by which the result is divided.
        device: "cpu", "cuda", "cuda:N" or "mps". An int8 model, such as the bundled one, always runs on the CPU.
        threads: Maximum number of CPU threads. None uses every core.

    Raises:
        InputError: `spec` names no usable embedder, or an option does not apply to it.
    """
    if callable(spec) and not hasattr(spec, "state_dict"):  # A torch module is callable too.
        return spec
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, not {threads}")
    source, overrides = resolve_spec(spec, model=model, tap=tap, size=size, mean=mean, std=std)
    if isinstance(source, str) and source in UNTRAINED_EMBEDDERS:
        if overrides:
            raise InputError(f"{source} is not a network, so it takes no {', '.join(overrides)}")
        return UNTRAINED_EMBEDDERS[source]()
    if is_onnx_file(source):
        from .onnx_model import OnnxEmbedder

        return OnnxEmbedder(source, device, threads, **overrides)

    from .restore import restore_model
    from .torch_model import TorchEmbedder

    return TorchEmbedder(*restore_model(source, overrides), device, threads)


def load_tracker_embedder(spec: Any, device: str = "cpu", threads: int | None = None) -> Embedder | None:
    """Load a tracker's `embedder` argument as `load_embedder` does, but return None for None and "none"."""
    if is_motion_only(spec):
        return None
    if isinstance(spec, str) and EmbedderSpec.parse(spec).kind is SpecKind.BUNDLED:
        threads = 1  # Waking a second thread costs more than the two or three crops of a frame.
    return load_embedder(spec, device=device, threads=threads)
