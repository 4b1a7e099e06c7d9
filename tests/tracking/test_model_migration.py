"""Tracker models of format versions 1 and 2. `version2.safetensors` is the permissive model as version 2 stored it."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from rtl_plugin import Tracker
from rtl_plugin.evaluation import Scorer
from rtl_plugin.io.sequences import MotSequence
from rtl_plugin.tracking.kalman import GAIN_OUTPUTS
from rtl_plugin.tracking.model_migration import migrate_from_version_2
from rtl_plugin.tracking.networks import load_tracker_model
from rtl_plugin.tracking.settings import TrackSettings
from tests.tracking.scenes import generate_crowd, track_video

VERSION_1_PATH = Path(__file__).with_name("version1.safetensors")
VERSION_2_PATH = Path(__file__).with_name("version2.safetensors")
# The input columns that the earliest files of version 1 lack.
LATE_INPUT_COLUMNS = {
    "geometry": [36],
    "context": [36],
    "gain": [36],
    "report": [20],
    "appearance": [16, 17],
    "rejoin": [36, 58, 59],
    "link": [41, 42, 43, 44, 45],
}


@pytest.mark.parametrize(
    ("network_name", "stored_name", "expected_name"),
    [
        ("geometry", "gap", "time_since_update"),
        ("link", "gap", "gap_duration"),
        ("geometry", "jitter_height", "innovation_magnitude_height"),
        ("geometry", "velocity_x", "velocity_x"),
        ("appearance", "likeness", "normalized_similarity"),
        ("appearance", "likeness_belief", "similarity_marginal_logit"),
        ("appearance", "crop_height", "crop_height"),
        ("link", "before_scatter_x", "before_fit_residual_x"),
        ("keep", "presence_before", "existence_before"),
        ("smooth", "local_step3_y", "local_residual3_y"),
    ],
)
def test_version_2_input_is_renamed(network_name, stored_name, expected_name):
    layout = migrate_from_version_2({network_name: {"inputs": [stored_name], "outputs": ["logit"]}})
    assert layout == {network_name: {"inputs": [expected_name], "outputs": ["logit"]}}


def test_version_2_outputs_are_renamed():
    model = load_tracker_model(VERSION_2_PATH)
    assert model.gain.outputs == GAIN_OUTPUTS
    assert model.smooth.outputs[:2] == ("level0_x", "level0_y")


@pytest.mark.parametrize("path", [VERSION_1_PATH, VERSION_2_PATH])
def test_migration_keeps_input_names_distinct(path):
    for network in vars(load_tracker_model(path)).values():
        assert len(set(network.inputs)) == len(network.inputs)


def test_version_2_weights_are_unchanged(tmp_path):
    load_tracker_model(VERSION_2_PATH).save(tmp_path / "model")
    np.testing.assert_equal(load_file(tmp_path / "model"), load_file(VERSION_2_PATH))


@pytest.mark.parametrize("offline", [False, True])
def test_version_2_model_tracks_each_person_of_crowd(offline):
    table = track_video(generate_crowd(0), settings=TrackSettings(model=VERSION_2_PATH), offline=offline)
    assert set(table.ids[table.frames == 11]) & set(table.ids[table.frames == 40]) == set(range(1, 9))


@pytest.mark.parametrize(("offline", "released_hota"), [(False, 54.18), (True, 56.59)])
def test_version_1_model_keeps_its_released_accuracy(make_real_sequence, offline, released_hota):
    sequence = MotSequence.open(make_real_sequence("TUD-Stadtmitte"))
    detections = sequence.read_detections()
    rows = np.column_stack([detections.boxes, detections.scores])
    detections_by_frame = [rows[detections.frames == number] for number in range(1, sequence.frame_count + 1)]
    table = track_video(detections_by_frame, 25, settings=TrackSettings(model=VERSION_1_PATH), offline=offline)
    assert Scorer.of([sequence])({sequence.name: table}).pooled["HOTA"] > released_hota - 1


@pytest.mark.parametrize("removed_columns", [{}, LATE_INPUT_COLUMNS], ids=["latest", "earliest"])
def test_version_1_model_tracks_crowd(tmp_path, removed_columns):
    tensors = load_file(VERSION_1_PATH)
    for name, columns in removed_columns.items():
        tensors[f"{name}.0"] = np.delete(tensors[f"{name}.0"], columns, axis=1).copy()
    save_file(tensors, tmp_path / "model", {"format": "rtl-tracker", "version": "1"})
    tracker = Tracker(embedder=None, model=tmp_path / "model")
    ids_by_frame = [set(tracker.update(detections).ids) for detections in generate_crowd(0)]
    assert len(ids_by_frame[10] & ids_by_frame[-1]) >= 6
