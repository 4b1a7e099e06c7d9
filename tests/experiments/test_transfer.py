import importlib
import math
from pathlib import Path

import pytest


@pytest.fixture
def transfer_module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    return importlib.import_module("transfer")


@pytest.mark.parametrize("optimal_rate", [0.001 / 27, 0.001, 0.009])
def test_search_brackets_optimal_rate(transfer_module, optimal_rate):
    scored_rates = []

    def compute_score(rate):
        scored_rates.append(rate)
        return -abs(math.log(rate / optimal_rate))

    assert transfer_module.search_learning_rate(0.001, compute_score) == pytest.approx(optimal_rate)
    assert min(scored_rates) < optimal_rate / 2
    assert max(scored_rates) > 2 * optimal_rate


def test_completed_run_stays_cached_after_interruption(transfer_module, tmp_path):
    def raise_interrupt():
        raise KeyboardInterrupt

    cache = transfer_module.ResultCache(tmp_path / "results.json")
    cache.get_or_compute("first", lambda: {"mAP": 1.0})
    with pytest.raises(KeyboardInterrupt):
        cache.get_or_compute("second", raise_interrupt)
    reloaded_cache = transfer_module.ResultCache(tmp_path / "results.json")
    assert reloaded_cache.get_or_compute("first", lambda: {"mAP": 3.0}) == {"mAP": 1.0}
    assert reloaded_cache.get_or_compute("second", lambda: {"mAP": 2.0}) == {"mAP": 2.0}
