"""Generators of the item indices of training batches."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from ..core.errors import InputError


class IdentitySampler:
    """The sampler of the RTL paper: each batch has P identities with K images each.

    Identities are drawn in shuffled rounds. Each occurs once per round regardless of its image count, so tracks of
    unequal length do not shorten an epoch as they do in torchreid's `RandomIdentitySampler`.

    Args:
        person_ids: The identity of each item.
        camera_ids: The camera or video of each item. An identity is assigned to its lowest camera id.
        batch_size: P times K.
        instance_count: K, the number of images of each identity in a batch.
        camera_group_size: The number of consecutive identities from one camera. Values above 1 keep the model from
            separating identities by their background.

    Raises:
        InputError: `batch_size` is not a multiple of `instance_count`, or there are fewer than P identities.
    """

    def __init__(
        self,
        person_ids: Sequence[int],
        camera_ids: Sequence[int],
        batch_size: int,
        instance_count: int,
        camera_group_size: int = 1,
    ) -> None:
        self._instance_count = instance_count
        self._identities_per_batch = batch_size // instance_count
        self._camera_group_size = camera_group_size
        self._indices_by_person: dict[int, list[int]] = defaultdict(list)
        for index, person_id in enumerate(person_ids):
            self._indices_by_person[person_id].append(index)
        self._person_ids_by_camera: dict[int, list[int]] = defaultdict(list)
        for person_id, indices in self._indices_by_person.items():
            self._person_ids_by_camera[min(camera_ids[index] for index in indices)].append(person_id)

        identity_count = len(self._indices_by_person)
        if batch_size % instance_count:
            raise InputError(
                f"train.batch_size {batch_size} is not a multiple of sampler.num_instances {instance_count}"
            )
        if identity_count < self._identities_per_batch:
            raise InputError(
                f"a batch needs {self._identities_per_batch} identities but the training set has {identity_count}: "
                f"set train.batch_size to {identity_count * instance_count} or less"
            )

    def generate_batches(self, rng: np.random.Generator) -> Iterator[list[int]]:
        """Yield the item indices of batches indefinitely. The images of an identity are adjacent."""
        queue: list[int] = []
        while True:
            if len(set(queue)) < self._identities_per_batch:
                queue += self._sample_round(rng)
            person_ids = list(dict.fromkeys(queue))[: self._identities_per_batch]
            for person_id in person_ids:
                queue.remove(person_id)
            yield [index for person_id in person_ids for index in self._sample_instances(person_id, rng)]

    def _sample_round(self, rng: np.random.Generator) -> list[int]:
        """Return each identity once, in shuffled groups that share a camera."""
        groups = []
        for person_ids in self._person_ids_by_camera.values():
            shuffled_ids = rng.permutation(person_ids).tolist()
            for start in range(0, len(shuffled_ids), self._camera_group_size):
                groups.append(shuffled_ids[start : start + self._camera_group_size])
        return [person_id for group_index in rng.permutation(len(groups)) for person_id in groups[group_index]]

    def _sample_instances(self, person_id: int, rng: np.random.Generator) -> list[int]:
        """Return one image from each of K equal segments of the track, since adjacent frames are near duplicates."""
        indices = self._indices_by_person[person_id]
        segment_positions = np.arange(self._instance_count) + rng.random(self._instance_count)
        return [indices[int(position)] for position in segment_positions * len(indices) / self._instance_count]


class SeededSampler:
    """A torchreid or PyTorch sampler with the interface of `IdentitySampler`.

    Args:
        sampler: Yields the item indices of one pass, using the global random generators.
        batch_size: The number of indices in a batch. A batch may span two passes.
    """

    def __init__(self, sampler: Iterable[int], batch_size: int) -> None:
        self._sampler = sampler
        self._batch_size = batch_size

    def generate_batches(self, rng: np.random.Generator) -> Iterator[list[int]]:
        """Seed the global random generators from `rng`, then yield the item indices of batches indefinitely."""
        seed = int(rng.integers(2**32))
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        indices: list[int] = []
        while True:
            indices += map(int, self._sampler)
            batched_count = len(indices) - len(indices) % self._batch_size
            for start in range(0, batched_count, self._batch_size):
                yield indices[start : start + self._batch_size]
            del indices[:batched_count]
