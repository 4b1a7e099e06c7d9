"""Decoding and augmentation of batches. A batch depends on its indices and seed, and not on the worker process."""

import copy
import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from ..core.cropping import compute_inner_box, extract_crops
from ..core.errors import InputError
from ..io.crop_sets import read_image_margin
from ..io.images import read_image
from . import augmentation
from .losses import IGNORED_LABEL

MAX_IMAGE_CACHE_BYTES = 2**30  # For each dataset in each process.


class BatchRequest(NamedTuple):
    """The item indices of one batch, and the seed of its augmentations."""

    indices: Sequence[int]
    seed: int


class BatchDataset(Dataset):
    """A dataset that is indexed by a `BatchRequest` and returns a complete batch.

    A batch is torchreid's dict of `img` (N, 3, H, W), `pid` (N,) and `camid` (N,), and also has `label` (N,). That
    equals `pid`, except that it is `IGNORED_LABEL` for the images that the `new_people` transform has modified.

    Args:
        items: torchreid's (path, person id, camera id, ...) tuples.
        size: The (height, width) of the crops, in pixels.
        transform: torchreid's transform from a PIL image to a tensor. It runs last.
        transform_names: The value of `data.transforms`, which selects the functions of `augmentation`.
    """

    def __init__(
        self, items: Sequence[tuple], size: tuple[int, int], transform: Any, transform_names: Sequence[str] = ()
    ) -> None:
        self._items = items
        self._size = size
        self._transform = copy.deepcopy(transform)
        self._transform_names = transform_names
        paths_by_directory = {Path(item[0]).parent: item[0] for item in items}
        self._margins_by_directory = {
            directory: read_image_margin(path) for directory, path in paths_by_directory.items()
        }
        self._image_cache: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._cached_byte_count = 0

    def __getitem__(self, request: BatchRequest) -> dict[str, torch.Tensor] | Exception:
        try:
            return self._build_batch(*request)
        except (InputError, OSError) as error:
            return error  # `BatchLoader` raises it. PyTorch would add the worker's traceback to the message.

    def _build_batch(self, indices: Sequence[int], seed: int) -> dict[str, torch.Tensor]:
        rng = np.random.default_rng(seed)
        person_ids = np.array([self._items[index][1] for index in indices])
        camera_ids = np.array([self._items[index][2] for index in indices])
        images = np.stack([self._extract_crop(index, rng) for index in indices])
        is_synthetic = self._augment_images(images, person_ids, camera_ids, rng)
        random.seed(seed)  # torchreid's transforms use the global generators of Python and PyTorch.
        torch.default_generator.manual_seed(seed)
        pil_images = [Image.fromarray(image[..., ::-1]) for image in images]
        transform = _fill_patch_pool(self._transform, pil_images)
        return {
            "img": torch.stack([transform(image) for image in pil_images]),
            "pid": torch.from_numpy(person_ids).long(),
            "camid": torch.from_numpy(camera_ids).long(),
            "label": torch.from_numpy(np.where(is_synthetic, IGNORED_LABEL, person_ids)).long(),
        }

    def _extract_crop(self, index: int, rng: np.random.Generator) -> np.ndarray:
        image, box = self._image_cache.get(index) or self._read_item(index)
        if "box_jitter" in self._transform_names:
            box = augmentation.jitter_box(box, rng)
        return extract_crops(image, box[None], self._size)[0]

    def _read_item(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the decoded image, and the box of the person inside the margin of its crop set."""
        path = Path(self._items[index][0])
        image = read_image(path)
        box = compute_inner_box(image, self._margins_by_directory[path.parent])
        if self._cached_byte_count < MAX_IMAGE_CACHE_BYTES:
            self._image_cache[index] = (image, box)
            self._cached_byte_count += image.nbytes
        return image, box

    def _augment_images(
        self, images: np.ndarray, person_ids: np.ndarray, camera_ids: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Augment `images` in place, and return the (N,) mask of those that show a synthetic identity."""
        is_synthetic = np.zeros(len(images), bool)
        if "new_people" in self._transform_names:
            is_synthetic = augmentation.synthesize_identities(images, person_ids, rng)
        if "background" in self._transform_names:
            augmentation.swap_backgrounds(images, rng)
        if "occlusion" in self._transform_names:
            augmentation.add_occluders(images, rng)
        if "new_camera" in self._transform_names:
            augmentation.simulate_cameras(images, camera_ids, rng)
        if "lighting" in self._transform_names:
            augmentation.vary_lighting(images, rng)
        if "low_resolution" in self._transform_names:
            augmentation.reduce_resolution(images, rng)
        return is_synthetic


def _fill_patch_pool(transform: Any, images: list[Image.Image]) -> Any:
    """Return a copy of `transform` whose `RandomPatch` step pastes patches of `images`.

    By default the step collects patches of 100 earlier images, which makes a batch depend on its worker's history.
    """
    transform = copy.deepcopy(transform)
    for step in getattr(transform, "transforms", ()):
        if hasattr(step, "patchpool"):
            step.min_sample_size = math.inf  # The step collects patches and pastes none.
            for image in images:
                step(image)
            step.min_sample_size = 1
    return transform


class BatchLoader(DataLoader):
    """A loader of a `BatchDataset` that raises the errors which the dataset returns."""

    def __iter__(self) -> Any:
        for batch in super().__iter__():
            if isinstance(batch, Exception):
                raise batch
            yield batch
