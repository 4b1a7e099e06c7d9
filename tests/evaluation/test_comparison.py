import json

import pytest


def test_random_vectors_have_high_contrastive_score_and_lowest_map(run_rtl, make_real_sequence, tmp_path):
    plot_path = tmp_path / "distances.png"
    arguments = [make_real_sequence(), "bundled", "lbp", "random", "--json", "--plot", plot_path]
    exit_code, output, _ = run_rtl("compare", *arguments)
    assert exit_code == 0
    metrics = json.loads(output)
    assert metrics["random"]["score"] == pytest.approx(0.707, abs=0.01)
    assert metrics["random"]["AUC"] == pytest.approx(50, abs=8)
    assert metrics["bundled"]["same person"] < metrics["bundled"]["score"] / 2
    assert metrics["bundled"]["mAP"] > metrics["lbp"]["mAP"]
    assert metrics["lbp"]["mAP"] > metrics["random"]["mAP"]
    assert plot_path.read_bytes().startswith(b"\x89PNG")
