import re

import numpy as np
import pytest
import torch

from rtl_plugin.core.errors import InputError
from rtl_plugin.models import torchreid_imports
from rtl_plugin.training.evaluator import EvaluationOptions, evaluate_datasets


class FakeDataManager:
    sources = ("source",)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_scores_equal_torchreid_scores_without_its_distance_matrix(monkeypatch, metric):
    rng = np.random.default_rng(0)
    query, gallery = (
        {
            "img": torch.from_numpy(rng.normal(size=(count, 8))).float(),
            "pid": rng.integers(0, 10, count),
            "camid": rng.integers(0, 3, count),
        }
        for count in (30, 200)
    )
    distances = torchreid_imports.metrics.compute_distance_matrix(query["img"], gallery["img"], metric).numpy()
    cmc, mean_ap = torchreid_imports.metrics.evaluate_rank(
        distances, query["pid"], gallery["pid"], query["camid"], gallery["camid"]
    )
    monkeypatch.delattr(torchreid_imports.metrics, "compute_distance_matrix")
    loaders = {"source": {"query": [query], "gallery": [gallery]}}
    scores = evaluate_datasets(FakeDataManager(), loaders, lambda images: images, EvaluationOptions(metric), "", "")
    assert scores == {"source": {"mAP": pytest.approx(mean_ap), "rank1": pytest.approx(cmc[0])}}


def test_score_log_has_test_scores_in_torchreid_format(train_model, save_directory):
    scores = train_model("rtl.staged false test.eval_freq 2 data.validation_fraction 0.2").scores["mot_crops"]
    (path,) = save_directory.glob("test.log*")
    text = path.read_text()
    assert re.findall(r"Epoch \d+", text) == ["Epoch 2", "Epoch 4"]
    assert re.findall(r"mAP: ([\d.]+%)", text)[1:] == [f"{scores['mAP']:.1%}"]
    assert re.findall(r"Rank-1  : ([\d.]+%)", text)[1:] == [f"{scores['rank1']:.1%}"]
    assert text.endswith("Rank-20 : 100.0%\n\n")


def test_evaluation_reproduces_scores_and_replaces_only_its_own_ranked_images(
    train_model, save_directory, last_checkpoint
):
    trained_scores = train_model().scores
    assert train_model("test.evaluate true model.load_weights", last_checkpoint).scores == trained_scores
    text = "test.evaluate true test.rerank true test.visrank true test.visrank_topk 3 model.load_weights"
    for _ in range(2):
        train_model(text, last_checkpoint)
    image_path, *_ = (save_directory / "visrank_mot_crops").iterdir()
    image_path.write_text("edited")
    with pytest.raises(InputError, match="visrank_mot_crops was modified"):
        train_model(text, last_checkpoint)
    assert image_path.read_text() == "edited"
