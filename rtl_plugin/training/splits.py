"""Preparation of torchreid's training items: contiguous person ids and the validation split.

An item is a (path, person id, camera id, dataset id) tuple.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.patching import patch_attribute
from ..models import torchreid_imports

VALIDATION_NAME = "validation"  # The dataset name of the validation split in scores and logs.
_MIN_VALIDATION_IDENTITIES = 2
_VALIDATION_SEED = 0  # Independent of `train.seed`, so that all runs on a dataset are validated on the same images.
_QUERY_ONLY_CAMERA_ID = -1


class TrainingSplit(NamedTuple):
    """The items to train on, and the query and gallery items of the held-out identities, which may be empty."""

    train: Sequence[tuple]
    query: Sequence[tuple]
    gallery: Sequence[tuple]


def relabel_person_ids(items: Sequence[tuple]) -> list[tuple]:
    """Return `items` with the person ids mapped, in ascending order, to the class indices 0 to N - 1."""
    labels = {person_id: label for label, person_id in enumerate(sorted({item[1] for item in items}))}
    return [(item[0], labels[item[1]], *item[2:]) for item in items]


@contextmanager
def relabel_new_datasets() -> Iterator[None]:
    """Relabel the training items of each torchreid dataset that is constructed inside the block.

    torchreid offsets ids by the identity count when it combines datasets or splits, so ids with gaps would collide.
    """
    dataset_class = torchreid_imports.data.Dataset
    original_init = dataset_class.__init__

    def initialize_dataset(dataset: Any, train: Sequence[tuple], *args: Any, **kwargs: Any) -> None:
        original_init(dataset, relabel_person_ids(train), *args, **kwargs)

    with patch_attribute(dataset_class, "__init__", initialize_dataset):
        yield


def split_training_items(datamanager: Any, validation_fraction: float) -> TrainingSplit:
    """Return the training items of `datamanager` with valid class indices, and without the validation identities.

    Args:
        datamanager: A torchreid `ImageDataManager`.
        validation_fraction: The fraction of the identities to hold out. Any value above 0 holds out at least two.

    Raises:
        InputError: torchreid merged identities of different sources, or there are too few identities to hold out.
    """
    items = datamanager.train_loader.dataset.train
    if not all(0 <= item[1] < datamanager.num_train_pids for item in items):
        if len(datamanager.sources) > 1 and len({(item[1], item[3]) for item in items}) > datamanager.num_train_pids:
            raise InputError(
                f"the training person ids of the sources {datamanager.sources} have gaps, so torchreid gave different "
                "people the same id: number the people of each source from 0 to N - 1"
            )
        items = relabel_person_ids(items)
    if not validation_fraction:
        return TrainingSplit(items, [], [])

    items_by_person = defaultdict(list)
    for item in items:
        items_by_person[item[1]].append(item)
    candidate_ids = sorted(person_id for person_id, person_items in items_by_person.items() if len(person_items) > 1)
    held_out_count = max(round(validation_fraction * len(items_by_person)), _MIN_VALIDATION_IDENTITIES)
    if held_out_count >= len(candidate_ids):
        raise InputError(
            f"data.validation_fraction {validation_fraction} holds out {held_out_count} identities, but only "
            f"{len(candidate_ids)} have 2 or more images: lower it, or set it to 0"
        )
    held_out_ids = set(np.random.default_rng(_VALIDATION_SEED).permutation(candidate_ids)[:held_out_count].tolist())
    query = []
    gallery = []
    for person_id in sorted(held_out_ids):
        person_query, person_gallery = _split_identity(items_by_person[person_id])
        query += person_query
        gallery += person_gallery
    return TrainingSplit([item for item in items if item[1] not in held_out_ids], query, gallery)


def _split_identity(items: list[tuple]) -> tuple[list[tuple], list[tuple]]:
    """Return the query and gallery items of one identity.

    With several cameras, each supplies one query, and the evaluation protocol excludes the gallery images from the
    camera of the query. With one camera, the first image is the query and the second half of the track is the gallery.
    """
    queries_by_camera = {item[2]: item for item in reversed(items)}
    if len(queries_by_camera) > 1:
        return list(queries_by_camera.values()), items
    path, person_id, *_ = items[0]
    return [(path, person_id, _QUERY_ONLY_CAMERA_ID)], items[len(items) // 2 :]
