"""Frame validation, and the color statistics that ImageNet networks expect."""

from typing import Any

import cv2
import numpy as np

from .errors import InputError

# Statistics of RGB values in 0..1.
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
_CONVERSIONS_BY_CHANNEL_COUNT = {1: cv2.COLOR_GRAY2BGR, 4: cv2.COLOR_BGRA2BGR}


def convert_to_bgr(frame: Any) -> np.ndarray:
    """Return a gray, BGR or BGRA uint8 `frame` as (height, width, 3) BGR. A BGR frame is not copied.

    Raises:
        InputError: `frame` has another type or shape, or is empty.
    """
    image = np.asarray(frame)
    channel_count = image.shape[2] if image.ndim == 3 else 1
    if image.dtype != np.uint8 or image.ndim not in (2, 3) or channel_count not in (1, 3, 4) or not image.size:
        expected = "a gray, BGR or BGRA uint8 image, height x width x channels"
        raise InputError(f"a frame must be {expected}, not {image.dtype} of shape {image.shape}")
    return image if channel_count == 3 else cv2.cvtColor(image, _CONVERSIONS_BY_CHANNEL_COUNT[channel_count])
