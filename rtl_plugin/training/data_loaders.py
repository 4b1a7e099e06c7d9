"""The training and evaluation loaders of the engines, built from the contents of a torchreid data manager."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

from ..core.errors import InputError
from ..evaluation.ranking import check_matches
from ..models import torchreid_imports
from .batches import BatchDataset, BatchLoader, BatchRequest
from .config_schema import TrainingConfig
from .distributed import get_rank, get_world_size
from .samplers import IdentitySampler, SeededSampler


class TrainLoader:
    """The batches of each epoch. They depend only on `train.seed` and the epoch, which makes resuming exact.

    The batch size is the total over all processes. Each process loads an equal slice that splits no identity.

    Args:
        datamanager: Supplies the batch size, sampler, transform, input size and worker count.
        items: The training items.
        config: Supplies the seed, the step count, the transforms and the `sampler` section.
        requires_pairs: Whether the loss needs positive and negative pairs in each slice.

    Attributes:
        image_count: The number of training images.
        identity_count: The number of training identities.
        steps_per_epoch: The number of batches in an epoch.

    Raises:
        InputError: The batch size does not fit the data, the sampler or the number of processes.
    """

    def __init__(self, datamanager: Any, items: Sequence[tuple], config: TrainingConfig, requires_pairs: bool) -> None:
        torchreid_loader = datamanager.train_loader
        batch_size = torchreid_loader.batch_size
        if batch_size > len(items):
            raise InputError(f"train.batch_size is {batch_size}, but there are only {len(items)} training images")
        self.image_count = len(items)
        self.identity_count = len({item[1] for item in items})
        self.steps_per_epoch = config.train.steps_per_epoch or len(items) // batch_size
        self._seed = config.train.seed
        self._sampler = _build_sampler(torchreid_loader, items, config, requires_pairs)
        self._requests: list[BatchRequest] = []  # Refilled in place for each epoch, so that the workers persist.
        size = (datamanager.height, datamanager.width)
        dataset = BatchDataset(items, size, datamanager.transform_tr, config.data.transforms)
        self._loader = _build_loader(dataset, self._requests, torchreid_loader, has_persistent_workers=True)

    def load_epoch(self, epoch: int) -> DataLoader:
        """Return the loader of this process's slices of the batches of the zero-based `epoch`."""
        batches = self._sampler.generate_batches(np.random.default_rng([self._seed, epoch]))
        self._requests.clear()
        for step, indices in enumerate(islice(batches, self.steps_per_epoch)):
            slice_size = len(indices) // get_world_size()
            start = get_rank() * slice_size
            self._requests.append(BatchRequest(indices[start : start + slice_size], self.compute_seed(epoch, step)))
        return self._loader

    def compute_seed(self, epoch: int, step: int) -> int:
        """Return the seed of one step of this process."""
        return int(np.random.SeedSequence([self._seed, epoch, step, get_rank()]).generate_state(1)[0])


def _build_sampler(
    torchreid_loader: DataLoader, items: Sequence[tuple], config: TrainingConfig, requires_pairs: bool
) -> IdentitySampler | SeededSampler:
    sampler: Any = torchreid_loader.sampler
    sampler_name = type(sampler).__name__
    batch_size = torchreid_loader.batch_size or 1
    if not requires_pairs and "RandomIdentitySampler" not in (config.sampler.train_sampler, sampler_name):
        _check_slice_size(batch_size, instance_count=1)
        if config.data.validation_fraction:  # The indices of `sampler` include the held-out items.
            torchreid_samplers = torchreid_imports.data.sampler
            if sampler_name not in torchreid_samplers.AVAI_SAMPLERS:
                raise InputError(f"data.validation_fraction does not support the custom sampler {sampler_name}")
            counts = {"num_cams": getattr(sampler, "n_domain", 1), "num_datasets": getattr(sampler, "n_dataset", 1)}
            sampler = torchreid_samplers.build_train_sampler(items, sampler_name, batch_size, **counts)
        return SeededSampler(sampler, batch_size)

    instance_count = getattr(sampler, "num_instances", config.sampler.num_instances)
    if requires_pairs and not 2 <= instance_count <= batch_size // (2 * get_world_size()):
        raise InputError(
            "a pair loss needs 2 or more identities for each process and 2 or more images of each, but "
            f"train.batch_size is {batch_size} and sampler.num_instances is {instance_count}"
        )
    person_ids = [item[1] for item in items]
    camera_ids = [item[2] for item in items]
    identity_sampler = IdentitySampler(person_ids, camera_ids, batch_size, instance_count, config.sampler.same_scene)
    _check_slice_size(batch_size, instance_count)
    return identity_sampler


def _check_slice_size(batch_size: int, instance_count: int) -> None:
    if batch_size % (instance_count * get_world_size()):
        raise InputError(f"train.batch_size {batch_size} does not divide among {get_world_size()} processes")


def build_evaluation_loaders(datamanager: Any, items_by_split: Mapping[str, Sequence[tuple]]) -> dict[str, DataLoader]:
    """Return the loaders of one evaluation dataset.

    Args:
        datamanager: Supplies the test transform, test batch size, input size and worker count.
        items_by_split: The items under the keys "query" and "gallery". The result has the same keys.

    Raises:
        InputError: No query has a match in the gallery.
    """
    check_matches(*(np.array([item[1:3] for item in items_by_split[split]]) for split in ("query", "gallery")))
    torchreid_loader = datamanager.test_loader[datamanager.targets[0]]["query"]
    batch_size = torchreid_loader.batch_size
    loaders = {}
    for split, items in items_by_split.items():
        dataset = BatchDataset(items, (datamanager.height, datamanager.width), datamanager.transform_te)
        indices = range(len(items))
        requests = [BatchRequest(indices[start : start + batch_size], seed=0) for start in indices[::batch_size]]
        loaders[split] = _build_loader(dataset, requests, torchreid_loader, has_persistent_workers=False)
    return loaders


def _build_loader(
    dataset: BatchDataset, requests: list[BatchRequest], torchreid_loader: DataLoader, has_persistent_workers: bool
) -> DataLoader:
    return BatchLoader(
        dataset,
        batch_size=None,
        sampler=requests,
        num_workers=torchreid_loader.num_workers,
        pin_memory=torchreid_loader.pin_memory,
        persistent_workers=has_persistent_workers and torchreid_loader.num_workers > 0,
    )
