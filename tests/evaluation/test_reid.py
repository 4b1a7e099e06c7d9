import json
import shutil
from itertools import product
from unittest.mock import ANY

import cv2
import numpy as np
import pytest

from rtl_plugin import load_embedder
from rtl_plugin.evaluation import reid
from rtl_plugin.io.crop_sets import read_crops


@pytest.fixture
def market_directory(tmp_path):
    """Market-1501's layout with 8 similar people, distractors and junk."""
    generator = np.random.default_rng(0)
    directory = tmp_path / "market1501" / "Market-1501-v15.09.15"
    person_colors = generator.uniform(90, 160, (10, 4, 2, 3))
    for split, person_ids, image_count in (
        ("bounding_box_train", [1], 2),
        ("query", range(1, 9), 2),
        ("bounding_box_test", range(-1, 9), 6),
    ):
        (directory / split).mkdir(parents=True)
        for person_id, index in product(person_ids, range(image_count)):
            colors = (person_colors[person_id] + generator.normal(0, 20, (4, 2, 3))).clip(0, 255).astype(np.uint8)
            prefix = f"{person_id:04d}" if person_id >= 0 else "-1"
            path = directory / split / f"{prefix}_c{index % 3 + 1}s1_{index:06d}_00.jpg"
            cv2.imwrite(str(path), cv2.resize(colors, (32, 64)))
    return directory


def compute_torchreid_metrics(data_root):
    from rtl_plugin.models import torchreid_imports

    dataset = torchreid_imports.DATASET_REGISTRY["market1501"](root=str(data_root), verbose=False)
    embedder = load_embedder()
    splits = (dataset.query, dataset.gallery)
    query, gallery = (
        embedder.embed_crops(read_crops([item[0] for item in split], embedder.info.size)) for split in splits
    )
    labels = [np.array([item[column] for item in split]) for column in (1, 2) for split in splits]
    cmc, mean_average_precision = torchreid_imports.metrics.evaluate_rank(-query @ gallery.T, *labels, max_rank=20)
    return {"mAP": 100 * mean_average_precision} | {f"rank-{rank}": 100 * cmc[rank - 1] for rank in (1, 5, 10, 20)}


def test_scores_equal_torchreid_in_every_layout(run_rtl, market_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(reid, "DECODE_BATCH_SIZE", 5)
    expected = compute_torchreid_metrics(tmp_path)
    assert 20 < expected["mAP"] < 95
    for original_name, split in (("query", "query"), ("bounding_box_test", "gallery")):
        for path in (market_directory / original_name).iterdir():
            person_directory = tmp_path / "pytorch" / split / path.name.split("_")[0]
            person_directory.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, person_directory)
    for dataset, *flags in (["market1501", "--root", tmp_path], [market_directory], [tmp_path / "pytorch"]):
        _, output, log = run_rtl("compare", dataset, "bundled", *flags, "--json")
        assert "16 queries of 8 people, in a gallery of 54" in log
        assert "camera" not in log
        assert json.loads(output)["bundled"] == pytest.approx(expected | {"crops/s": ANY}, abs=0.01)


def test_leave_one_out_keeps_distractors_only_in_gallery(market_directory):
    query, gallery = reid.read_test_images(market_directory / "bounding_box_test")
    assert len(query) == 48
    assert len(gallery) == 54


def test_leave_one_out_query_does_not_match_itself(run_rtl, tmp_path):
    colors = {"red": (0, 0, 200), "blue": (200, 0, 0)}
    for person, color_name in product(["ann", "bo b"], colors):
        (tmp_path / person).mkdir(exist_ok=True)
        cv2.imwrite(str(tmp_path / person / f"{color_name}.png"), np.full((64, 32, 3), colors[color_name], np.uint8))
    _, output, log = run_rtl("compare", tmp_path, "bundled", "--json")
    metrics = json.loads(output)["bundled"]
    assert metrics["rank-1"] == 0
    assert metrics["rank-5"] == 100
    assert "no camera id was read" in log


def test_invalid_arguments_and_images_are_reported(run_rtl, market_directory):
    assert "--gap is for sequences" in run_rtl("compare", market_directory, "bundled", "--gap", 0)[2]
    assert "did you mean 'market1501'" in run_rtl("compare", "market1510", "bundled")[2]
    assert "Market1501 is not at" in run_rtl("compare", "market1501", "bundled", "--root", market_directory)[2]
    corrupt_path = next((market_directory / "query").iterdir())
    corrupt_path.write_bytes(b"")
    assert f"{corrupt_path.name} is damaged" in run_rtl("compare", market_directory, "bundled")[2]
