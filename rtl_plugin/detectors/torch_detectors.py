"""Detectors that run on PyTorch: Hugging Face hub models, through transformers, and torchvision models."""

import inspect
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import cv2
import numpy as np
import torch
from torchvision import models

from ..core.errors import InputError, format_suggestion, import_optional
from ..core.hub import access_hub
from ..models.pickles import patch_torch_load
from .detector import MAX_ASPECT_RATIO, MIN_SCORE, apply_nms

HUB_SHORT_SIDE = 540  # DETR still detects people at this size, in less than half the time of its default of 800.


class HubDetector:
    """A transformers object detector, as a callable from a BGR frame to (N, 6) rows of box, score and class id.

    No code is requested from the hub.

    Args:
        name: A hub repository, or a directory with its files.
        size: Short side of the input in pixels. None uses the model's own, up to `HUB_SHORT_SIDE`.
        device: A PyTorch device.
        threads: Maximum thread count. None allows every core.

    Attributes:
        names: Class name by class id.

    Raises:
        InputError: The model cannot be loaded, or it does not support `size` or `device`.
        MissingExtraError: transformers is not installed.
    """

    def __init__(self, name: str, size: int | None, device: str, threads: int | None) -> None:
        self._processor, self._model = _load_hub_model(name)
        _prepare_for_inference(self._model, device, threads)
        self.names = {int(class_id): label for class_id, label in self._model.config.id2label.items()}
        self._has_top_k = "top_k" in inspect.signature(self._processor.post_process_object_detection).parameters
        is_padding = getattr(self._processor, "do_pad", False)
        self._pad_size = getattr(self._processor, "pad_size", None) if is_padding else None
        self._processor_options: dict[str, object] = {"do_pad": False} if self._pad_size else {}
        if not self._pad_size and self._processor.size.get("shortest_edge"):
            short_side = size or min(HUB_SHORT_SIDE, self._processor.size["shortest_edge"])
            self._processor_options["size"] = {
                "shortest_edge": short_side,
                "longest_edge": MAX_ASPECT_RATIO * short_side,
            }
        elif size:
            raise InputError(f"{name} has a fixed input size, so its size cannot be set")

    @torch.inference_mode()
    def __call__(self, frame: np.ndarray) -> np.ndarray:
        rgb_frame = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        batch = self._processor(images=rgb_frame, return_tensors="pt", **self._processor_options)["pixel_values"]
        padded_batch = self._pad_batch(batch)
        padded_frame_size = np.multiply(frame.shape[:2], padded_batch.shape[2:]) / batch.shape[2:]
        outputs = self._model(pixel_values=padded_batch.to(self._model.device))
        # `top_k` limits the (query, class) pairs over all classes, and defaults to 100 in several DETR variants.
        options = {"top_k": outputs.logits[0].numel()} if self._has_top_k else {}
        predictions = self._processor.post_process_object_detection(
            outputs, MIN_SCORE, target_sizes=[padded_frame_size.tolist()], **options
        )
        return _convert_prediction(predictions[0])

    def _pad_batch(self, batch: torch.Tensor) -> torch.Tensor:
        """Pad as the processor would, but without a pixel mask, as in the fine-tuning recipe of transformers.

        Boxes are then relative to the padded size. With a mask, some models return them relative to the unpadded size.
        """
        if not self._pad_size:
            return batch
        height, width = batch.shape[2:]
        right_padding = max(self._pad_size["width"] - width, 0)
        bottom_padding = max(self._pad_size["height"] - height, 0)
        return torch.nn.functional.pad(batch, (0, right_padding, 0, bottom_padding))


class TorchvisionDetector:
    """A torchvision detector with its COCO weights, as a callable from a BGR frame to (N, 6) rows.

    Args:
        name: A name from `torchvision.models.detection`.
        size: Short side of the input in pixels. None uses the model's own.
        device: A PyTorch device.
        threads: Maximum thread count. None allows every core.

    Attributes:
        names: Class name by class id.

    Raises:
        InputError: The model or its weights are unavailable, or it does not support `size` or `device`.
    """

    def __init__(self, name: str, size: int | None, device: str, threads: int | None) -> None:
        weights, weights_path = get_torchvision_weights(name)
        if size and name.startswith("ssd"):
            raise InputError(f"{name} has a fixed input size, so its size cannot be set")
        size_options = {"min_size": size, "max_size": MAX_ASPECT_RATIO * size} if size else {}
        try:
            with patch_torch_load():
                self._model = models.get_model(name, weights=weights, **size_options)
        except (OSError, RuntimeError, UnpicklingError) as error:
            raise InputError(
                f"cannot load the weights of {name} ({error}): save {weights.url} in {weights_path.parent}"
            ) from error
        _prepare_for_inference(self._model, device, threads)
        self._device = device
        self.names = dict(enumerate(weights.meta["categories"]))

    @torch.inference_mode()
    def __call__(self, frame: np.ndarray) -> np.ndarray:
        rgb_frame = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        image = torch.from_numpy(rgb_frame).to(self._device).permute(2, 0, 1) / 255
        return _convert_prediction(self._model([image])[0])


def get_torchvision_weights(name: str) -> tuple[models.WeightsEnum, Path]:
    """Return the default weights of the detector `name`, and their path in the torch hub cache.

    Raises:
        InputError: torchvision has no such detector.
    """
    detector_names = models.list_models(models.detection)
    if name not in detector_names:
        raise InputError(f"torchvision has no detector {name!r}: {format_suggestion(name, detector_names)}")
    weights = models.get_model_weights(name).DEFAULT
    return weights, Path(torch.hub.get_dir(), "checkpoints", weights.url.rpartition("/")[2])


def _load_hub_model(name: str) -> tuple[Any, Any]:
    """Return the image processor and the model, with every source of remote code disabled."""
    transformers = import_optional("transformers", "detect")
    transformers.logging.set_verbosity_error()
    try:
        with access_hub(name):
            processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            if getattr(config, "quantization_config", None):
                raise ValueError("it is quantized, and the quantizers of transformers can download code")
            # transformers downloads compiled kernels for an `attn_implementation` or `experts_implementation` in
            # config.json, and for `use_kernels`, whatever `trust_remote_code` is. None selects the built-in defaults.
            model, loading_info = transformers.AutoModelForObjectDetection.from_pretrained(
                name,
                config=config,
                trust_remote_code=False,
                attn_implementation=None,
                experts_implementation=None,
                use_kernels=False,
                output_loading_info=True,
            )
    except Exception as error:  # The hub client, transformers and the weight readers have no common base class.
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"cannot load the detector {name}: {cause}. To load a model offline, save its config.json, "
            "preprocessor_config.json and model.safetensors in a directory, and pass that as --detector"
        ) from error
    if missing_keys := sorted(loading_info["missing_keys"]):
        raise InputError(
            f"{name} is not a trained detector: it lacks {len(missing_keys)} weights, such as {missing_keys[0]}"
        )
    return processor, model


def _prepare_for_inference(model: torch.nn.Module, device: str, threads: int | None) -> None:
    """Move `model` to `device` in evaluation mode and in float32, whatever precision it was stored in."""
    if threads:
        torch.set_num_threads(threads)
    try:
        model.eval().float().to(device)
    except (AssertionError, RuntimeError) as error:
        raise InputError(f"PyTorch cannot use the device {device!r}: {error}") from error


def _convert_prediction(prediction: dict[str, torch.Tensor]) -> np.ndarray:
    """Convert the `boxes`, `scores` and `labels` of torchvision or transformers to (N, 6) rows, after NMS."""
    return apply_nms(np.column_stack([prediction[key].float().cpu().numpy() for key in ("boxes", "scores", "labels")]))
