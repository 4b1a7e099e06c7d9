"""Minimum accuracy on short real sequences that no model was fitted to."""

from dataclasses import replace

import numpy as np
import pytest

from rtl_plugin.cli import main
from rtl_plugin.evaluation import Scorer, evaluate
from rtl_plugin.fitting.episodes import compute_head_boxes
from rtl_plugin.io.mot import read_labels
from tests.tracking.scenes import track_video


@pytest.fixture(scope="module")
def measure_hota(make_real_sequence, tmp_path_factory):
    def measure(source, options):
        sequence = make_real_sequence(*source)
        output_directory = tmp_path_factory.mktemp("tracks")
        assert main(["track", str(sequence), "--out", str(output_directory), *options.split()]) == 0
        return evaluate(sequence, output_directory).pooled["HOTA"]

    return measure


@pytest.mark.parametrize(
    ("options", "min_hota"), [("", 57), ("--offline", 60), ("--embedder none", 52), ("--detect-fps 3 --offline", 64)]
)
def test_hota_on_tud_stadtmitte(measure_hota, options, min_hota):
    assert measure_hota(("TUD-Stadtmitte",), options) > min_hota


@pytest.mark.parametrize("source", [("TUD-Stadtmitte", "ACF", 179), ("MOT17-05", "DPM", 200)])
def test_uncalibrated_scores_need_no_option(measure_hota, source):
    paper_hota = measure_hota(source, "--config paper")
    assert paper_hota > 18
    assert measure_hota(source, "") > paper_hota


def test_head_boxes_without_frames_have_few_id_switches(shared_data):
    labels = read_labels(shared_data / "labels" / "MOT17-13" / "gt.txt")
    labels = labels[np.isin(labels.ids, labels.select_scored().ids)]
    labels = replace(labels, boxes=compute_head_boxes(labels.boxes))
    table = track_video([labels.boxes[labels.frames == number] for number in range(1, labels.frames.max() + 1)], fps=25)
    assert Scorer({"heads": labels})({"heads": table}).pooled["IDSw"] <= 64
