import shutil

import cv2
import numpy as np
import pytest
import torch
from torch import nn

from rtl_plugin import load_embedder
from rtl_plugin.core.errors import InputError
from rtl_plugin.models.heads import StripeHead
from rtl_plugin.models.network import ReidNetwork
from rtl_plugin.training import exporting

CROPS = np.random.default_rng(0).integers(0, 256, (4, 32, 16, 3), np.uint8)


@pytest.fixture
def export_model(tmp_path):
    """Return a function that exports a small network, and returns its whitening check and its embeddings of CROPS."""
    torch.manual_seed(0)
    base = nn.Sequential(nn.Conv2d(3, 16, 3, 2), nn.ReLU())
    model = ReidNetwork(base, StripeHead(1, 16, stripes=2, width=16), "softmax", (32, 16))

    def export_and_embed(*arguments, **options):
        _, whitening_check = exporting.export_embedder([model], tmp_path / "a.onnx", *arguments, **options)
        return whitening_check, load_embedder(tmp_path / "a.onnx").embed_crops(CROPS)

    return export_and_embed


def copy_to_flat_directory(crop_root, directory, name_format):
    directory.mkdir()
    for index, path in enumerate(sorted(crop_root.glob("mot_crops/train/*/*"))):
        shutil.copy(path, directory / name_format.format(person_id=int(path.parent.name[4:]) + 1, index=index))
    return directory


def test_identities_are_read_from_market1501_file_names(export_model, crop_root, tmp_path):
    directory = copy_to_flat_directory(crop_root, tmp_path / "crops", "{person_id:04d}_c1s1_{index:06d}_00.jpg")
    shutil.copy(next(directory.iterdir()), directory / "-1_c1s1_000001_00.jpg")
    assert [len(paths) for paths in exporting.read_identities(directory).values()] == [6] * 9
    assert export_model(directory, whiten=True)[0].identity_count == 2


def test_whitening_check_uses_veri_test_split(export_model, tmp_path):
    generator = np.random.default_rng(0)
    for name, person_ids in ("image_train", range(1, 5)), ("image_query", range(5, 8)), ("image_test", range(5, 8)):
        (tmp_path / name).mkdir()
        for person_id in person_ids:
            for camera_id in (1, 2):
                image_path = tmp_path / name / f"{person_id:04d}_c{camera_id:03d}_00000100_0.jpg"
                cv2.imwrite(image_path, generator.integers(0, 256, (32, 16, 3), np.uint8))
    assert export_model(tmp_path / "image_train", whiten=True)[0].identity_count == 3


def test_whitening_rejects_unlabeled_images(export_model, crop_root, tmp_path):
    with pytest.raises(InputError, match="too few identity labels"):
        export_model(copy_to_flat_directory(crop_root, tmp_path / "crops", "{index}.jpg"), whiten=True)
    assert not (tmp_path / "a.onnx").exists()


def test_whitening_that_lowers_map_is_discarded_unless_unchecked(export_model, crop_root, monkeypatch):
    monkeypatch.setattr(exporting, "whiten_head", lambda model, *_: nn.init.zeros_(model.head.embed[0].weight))
    directory = crop_root / "mot_crops" / "train"
    _, plain_embeddings = export_model()
    check, embeddings = export_model(directory, whiten=True)
    assert check.identity_count == 3
    assert check.map_after < check.map_before
    np.testing.assert_allclose(embeddings, plain_embeddings, atol=1e-6)
    _, unchecked_embeddings = export_model(directory, whiten=True, check_whitening=False)
    assert not np.allclose(unchecked_embeddings, plain_embeddings, atol=0.01)


def test_whitening_that_raises_map_is_written(export_model, crop_root, monkeypatch):
    map_values = iter([50.0, 60.0])
    monkeypatch.setattr(exporting, "score_reid", lambda *_: {"mAP": next(map_values)})
    check, embeddings = export_model(crop_root, whiten=True)
    assert check == exporting.WhiteningCheck(identity_count=3, map_before=50.0, map_after=60.0)
    assert not np.allclose(embeddings, export_model()[1], atol=0.01)


def test_whitening_rejects_tap_before_projection(export_model, crop_root):
    with pytest.raises(InputError, match="no effect at the tap"):
        export_model(crop_root, whiten=True, tap="base")
