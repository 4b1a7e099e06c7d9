"""Augmentations for datasets with few identities and few cameras.

`images` is always an (N, H, W, 3) BGR uint8 batch and is modified in place. The order of the draws from `rng`
determines the result of a seed, so a change of that order changes trained weights.
"""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from ..core.cropping import extract_crops

# Rows of a standing person, as fractions of the box height from the top.
_SHOULDER_ROW = 0.16
_WAIST_ROW = 0.52
_ANKLE_ROW = 0.94
# Rows so far outside the box that the soft edge of a mask does not reach into it.
_ABOVE_BOX = -1.0
_BELOW_BOX = 2.0


def jitter_box(box: np.ndarray, rng: Generator) -> np.ndarray:
    """Return the (4,) xyxy `box` with each side moved by noise that resembles the localization error of a detector."""
    side_lengths = np.tile(box[2:] - box[:2], 2)
    return box + side_lengths * np.clip(rng.normal(0, [0.08, 0.025, 0.08, 0.035]), -0.2, 0.2)


def synthesize_identities(images: np.ndarray, person_ids: np.ndarray, rng: Generator) -> np.ndarray:
    """Change the lower body or the clothing colors of some identities, consistently in all of their images.

    Args:
        images: The batch.
        person_ids: (N,) identity of each image.
        rng: The source of randomness.

    Returns:
        (N,) mask of the modified images, which no longer match their class label.
    """
    original_images = images.copy()
    size = images.shape[1:3]
    torso_mask = _make_body_mask(size, _SHOULDER_ROW, _WAIST_ROW)
    leg_mask = _make_body_mask(size, _WAIST_ROW, _ANKLE_ROW)
    lower_half_mask = _make_row_mask(size, _WAIST_ROW, _BELOW_BOX)
    is_modified = np.zeros(len(images), bool)
    for person_id in np.unique(person_ids):
        indices = np.flatnonzero(person_ids == person_id)
        is_selected = rng.random(4) < (0.3, 0.3, 0.3, 0.15)
        swap_lower_half, permute_channels, recolor_torso, recolor_legs = is_selected
        if swap_lower_half:
            source_indices = np.resize(np.flatnonzero(person_ids == rng.choice(person_ids)), len(indices))
            for index, source_index in zip(indices, source_indices, strict=True):
                images[index] = _blend_images(images[index], original_images[source_index], lower_half_mask)
        if permute_channels:
            images[indices] = images[indices][..., rng.permutation(3)]
        for mask, recolor in ((torso_mask, recolor_torso), (leg_mask, recolor_legs)):
            if recolor:
                tone_curve = _sample_tone_curve(rng, gamma_std=0.35, gain_std=0.2, tint_std=0.15)
                for index in indices:
                    images[index] = _blend_images(images[index], cv2.LUT(images[index], tone_curve), mask)
        is_modified[indices] = is_selected.any()
    return is_modified


def swap_backgrounds(images: np.ndarray, rng: Generator) -> None:
    """Replace the pixels outside the mean body outline with those of another image, with probability 0.4."""
    original_images = images.copy()
    background_mask = 1 - _make_body_mask(images.shape[1:3], _ABOVE_BOX, _BELOW_BOX, width_scale=1.15)
    for index in _sample_indices(len(images), 0.4, rng):
        images[index] = _blend_images(images[index], original_images[rng.integers(len(images))], background_mask)


def add_occluders(images: np.ndarray, rng: Generator) -> None:
    """Paste a person from the batch in front, to one side or lower in the box, with probability 0.25."""
    original_images = images.copy()
    height, width = images.shape[1:3]
    body_mask = _make_body_mask((height, width), _ABOVE_BOX, _BELOW_BOX)
    for index in _sample_indices(len(images), 0.25, rng):
        scale = rng.uniform(0.9, 1.6)
        direction = rng.choice([-1, 1])
        x_offset = rng.uniform(0.45, 0.8)
        y_offset = rng.uniform(-0.05, 0.3)
        if rng.random() < 0.3:  # The occluder is closer to the camera.
            x_offset = rng.uniform(0, 0.4)
            y_offset = rng.uniform(0.4, 0.7)
        left = (0.5 + direction * x_offset * scale**0.5 - scale / 2) * width
        affine_matrix = np.array([[scale, 0, left], [0, scale, y_offset * height]])
        occluder = cv2.warpAffine(original_images[rng.integers(len(images))], affine_matrix, (width, height))
        occluder_mask = cv2.warpAffine(body_mask, affine_matrix, (width, height))
        images[index] = _blend_images(images[index], occluder, occluder_mask)


def simulate_cameras(images: np.ndarray, camera_ids: np.ndarray, rng: Generator) -> None:
    """Change saturation, exposure and white balance once for each of the (N,) `camera_ids`.

    All images of a camera get the same change, so color remains a valid cue within a camera.
    """
    for camera_id in np.unique(camera_ids):
        saturation = np.exp(rng.normal(-0.05, 0.25))
        tone_curve = _sample_tone_curve(rng, gamma_std=0.2, gain_std=0.15, tint_std=0.04)
        color_matrix = saturation * np.eye(3) + (1 - saturation) / 3
        for index in np.flatnonzero(camera_ids == camera_id):
            images[index] = cv2.LUT(cv2.transform(images[index], color_matrix), tone_curve)


def vary_lighting(images: np.ndarray, rng: Generator) -> None:
    """Apply a small change of gamma, gain and tint to each image, with probability 0.7."""
    for index in _sample_indices(len(images), 0.7, rng):
        tone_curve = _sample_tone_curve(rng, gamma_std=0.08, gain_std=0.12, tint_std=0.012)
        images[index] = cv2.LUT(images[index], tone_curve)


def reduce_resolution(images: np.ndarray, rng: Generator) -> None:
    """Resample each image through a height of 32 to 79 pixels, with probability 0.3."""
    height, width = images.shape[1:3]
    image_box = np.array([[0, 0, width, height]])
    for index in _sample_indices(len(images), 0.3, rng):
        reduced_height = int(rng.integers(32, 80))
        reduced_image = extract_crops(images[index], image_box, (reduced_height, round(reduced_height * 0.38)))[0]
        images[index] = cv2.resize(reduced_image, (width, height))


def _sample_indices(count: int, probability: float, rng: Generator) -> np.ndarray:
    return np.flatnonzero(rng.random(count) < probability)


def _blend_images(background: np.ndarray, foreground: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return cv2.blendLinear(background, foreground, 1 - alpha, alpha)


def _sample_tone_curve(rng: Generator, gamma_std: float, gain_std: float, tint_std: float) -> np.ndarray:
    """Return a (256, 1, 3) lookup table. The deviations are of logarithms, and `tint_std` applies per channel."""
    gammas = np.exp(rng.normal(0, gamma_std) + rng.normal(0, tint_std / 2, 3))
    gains = np.exp(rng.normal(0, gain_std) + rng.normal(0, tint_std, 3))
    levels = np.linspace(0, 1, 256)[:, None, None] ** gammas
    return (255 * levels * gains).clip(0, 255).astype(np.uint8)


@cache
def _make_row_mask(size: tuple[int, int], top: float, bottom: float) -> np.ndarray:
    """Return a soft (H, W) mask of the rows from `top` to `bottom`, which are fractions of the height."""
    rows = np.linspace(0, 1, size[0])[:, None].repeat(size[1], 1)
    return (np.minimum(rows - top, bottom - rows) / 0.06 + 0.5).clip(0, 1).astype(np.float32)


@cache
def _make_body_mask(size: tuple[int, int], top: float, bottom: float, width_scale: float = 1.0) -> np.ndarray:
    """Return a soft (H, W) mask of the mean outline of a pedestrian, limited to the rows from `top` to `bottom`."""
    rows = np.linspace(0, 1, size[0])
    half_widths = np.interp(rows, [0, 0.12, 0.22, 0.5, 0.7, 1], [0.14, 0.2, 0.36, 0.38, 0.3, 0.33])
    signed_distances = width_scale * half_widths[:, None] - abs(np.linspace(-0.5, 0.5, size[1]))
    return (signed_distances / 0.12 + 0.5).clip(0, 1).astype(np.float32) * _make_row_mask(size, top, bottom)
