from types import SimpleNamespace

import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.models import torchreid_imports
from rtl_plugin.models.registry import build_model
from rtl_plugin.training.datasets import CropSetDataset
from rtl_plugin.training.engines import ImageRTLEngine
from rtl_plugin.training.splits import split_training_items


@pytest.fixture
def register_datasets(crop_root, monkeypatch):
    """Register "dense", whose training ids are 0 to 8, and "sparse", whose ids are those times 3."""
    crops = CropSetDataset(crop_root, verbose=False)

    for name, id_factor in (("dense", 1), ("sparse", 3)):

        class UserDataset(torchreid_imports.ImageDataset):
            def __init__(self, root="", id_factor=id_factor, **options):
                train = [(path, id_factor * person_id, camera_id) for path, person_id, camera_id, _ in crops.train]
                super().__init__(train, crops.query, crops.gallery, **options)

        monkeypatch.setitem(torchreid_imports.DATASET_REGISTRY, name, UserDataset)


def build_user_engine(sources):
    datamanager = torchreid_imports.data.ImageDataManager(
        sources=sources, height=32, width=16, batch_size_train=8, workers=0, use_gpu=False
    )
    model = build_model("shared", datamanager.num_train_pids)
    config = {"rtl": {"epochs": [1, 0, 0, 0]}}
    return ImageRTLEngine(datamanager, model, torchreid_imports.optim.build_optimizer(model), None, False, config)


def test_engine_trains_ids_with_gaps_like_contiguous_ids(
    training_overrides, register_datasets, tmp_path, assert_equal_weights
):
    dense, sparse = build_user_engine("dense"), build_user_engine("sparse")
    dense.run(tmp_path / "dense")
    sparse.run(tmp_path / "sparse")
    assert_equal_weights(sparse.model.state_dict(), dense.model.state_dict())


def test_engine_rejects_sources_whose_ids_torchreid_merged(training_overrides, register_datasets):
    with pytest.raises(InputError, match="gave different people the same id"):
        build_user_engine(["sparse", "dense"])


def test_command_keeps_identities_apart_across_sources_and_splits(train_model, register_datasets):
    engine = train_model("data.sources [sparse,dense] data.combineall true train.max_epoch 1")
    assert {item[1] for item in engine.datamanager.train_loader.dataset.train} == set(range(24))


@pytest.mark.parametrize("text", ["", "loss contrastive"])
def test_validation_identities_are_never_in_training_batch(train_model, text):
    engine = train_model(f"{text} data.validation_fraction 0.3 train.max_epoch 1 train.steps_per_epoch 6")
    trained_ids = {int(pid) for batch in engine.batch_loader.load_epoch(0) for pid in batch["pid"]}
    held_out_ids = {int(pid) for batch in engine.test_loader["validation"]["gallery"] for pid in batch["pid"]}
    assert len(held_out_ids) == 3
    assert trained_ids == set(range(9)) - held_out_ids


def make_datamanager(camera_ids):
    items = [
        (f"{person_id}_{index}", person_id, camera_id, 0)
        for person_id in range(4)
        for index, camera_id in enumerate(camera_ids)
    ]
    return SimpleNamespace(train_loader=SimpleNamespace(dataset=SimpleNamespace(train=items)), num_train_pids=4)


@pytest.mark.parametrize(
    ("camera_ids", "expected_query", "expected_gallery"),
    [([0, 0, 1, 1], {("0", 0), ("2", 1)}, set("0123")), ([5, 5, 5, 5], {("0", -1)}, set("23"))],
)
def test_validation_query_matches_other_camera_or_distant_frames(camera_ids, expected_query, expected_gallery):
    split = split_training_items(make_datamanager(camera_ids), 0.5)
    assert {(item[0][-1], item[2]) for item in split.query} == expected_query
    assert {item[0][-1] for item in split.gallery} == expected_gallery


def test_validation_split_needs_enough_identities():
    with pytest.raises(InputError, match="holds out 4 identities, but only 4"):
        split_training_items(make_datamanager([0, 1]), 0.9)
