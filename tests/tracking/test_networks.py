import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from rtl_plugin import RtlError, Tracker
from rtl_plugin.tracking.feature_table import FeatureTable
from rtl_plugin.tracking.networks import DEFAULT_MODEL_PATH, MLP, load_tracker_model
from rtl_plugin.tracking.settings import TrackSettings, load_settings
from tests.tracking.scenes import track_video

VERSION_1_PATH = Path(__file__).with_name("version1.safetensors")
DETECTIONS = [[0, 0, 40, 100, 0.9]]


@pytest.mark.parametrize("extra_columns", [{}, {"unused": 9}])
def test_network_selects_inputs_by_name(extra_columns):
    network = MLP.from_linear_weights(1, iou=2, age=-1)
    features = FeatureTable.from_columns(2, **extra_columns, age=3, iou=np.array([0, 1]))
    assert network.compute_logits(features).tolist() == [-2, 0]


def test_missing_output_is_zero():
    outputs = MLP.from_linear_weights(5).predict(FeatureTable.from_columns(1, iou=1), ("missing", "logit"))
    assert outputs["missing"].tolist() == [0]
    assert outputs["logit"].tolist() == [5]


def test_unknown_feature_asks_for_upgrade(tmp_path):
    replace(load_tracker_model(), report=MLP.from_linear_weights(0, halo=1)).save(tmp_path / "model")
    with pytest.raises(RtlError, match=r"'halo'.*upgrade"):
        Tracker(embedder=None, model=tmp_path / "model").update(DETECTIONS)


def test_model_may_read_features_that_packaged_models_exclude():
    network = MLP.from_linear_weights(5, aspect_ratio=1)
    settings = TrackSettings(model=replace(load_tracker_model(), report=network, keep=network))
    assert track_video([DETECTIONS] * 10, settings=settings, offline=True).ids.tolist() == [1] * 10


@pytest.mark.parametrize("source_path", [DEFAULT_MODEL_PATH, VERSION_1_PATH])
def test_saved_model_gives_same_outputs(tmp_path, source_path):
    original_model = load_tracker_model(source_path)
    original_model.save(tmp_path / "model")
    for name, network in vars(load_tracker_model(tmp_path / "model")).items():
        features = FeatureTable(network.inputs, np.random.default_rng(0).random((len(network.inputs), 5), np.float32))
        original_network = getattr(original_model, name)
        expected = original_network.predict(features, original_network.outputs)
        assert np.array_equal(network.predict(features, network.outputs).values, expected.values)
    with safe_open(tmp_path / "model", "np") as file:
        assert file.metadata()["version"] == "3"
        assert "iou" in json.loads(file.metadata()["networks"])["geometry"]["inputs"]


def test_write_failure_raises_os_error(tmp_path):
    resource = pytest.importorskip("resource")
    tracker_model = load_tracker_model()
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, hard_limit))
    try:
        with pytest.raises(OSError):
            tracker_model.save(tmp_path / "model")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


def test_saved_model_follows_umask(tmp_path):
    load_tracker_model().save(tmp_path / "model")
    (tmp_path / "reference").touch()
    assert (tmp_path / "model").stat().st_mode == (tmp_path / "reference").stat().st_mode


@pytest.mark.parametrize(
    ("removed_tensor", "version", "message"),
    [
        (None, None, "not a tracker model"),
        (None, "4", "upgrade"),
        (None, "3", "damaged"),
        (None, "2", "damaged"),
        ("gain.0", "1", "damaged"),
        ("report.0", "1", "damaged"),
    ],
)
def test_invalid_model_file_is_refused(tmp_path, removed_tensor, version, message):
    tensors = {name: tensor for name, tensor in load_file(VERSION_1_PATH).items() if name != removed_tensor}
    save_file(tensors, tmp_path / "model", version and {"format": "rtl-tracker", "version": version})
    with pytest.raises(RtlError, match=message):
        Tracker(embedder=None, model=tmp_path / "model")


def test_permissive_model_loads_no_trained_embedder(run_rtl, scene, tmp_path, monkeypatch):
    monkeypatch.setattr("onnxruntime.InferenceSession", None)
    assert load_settings("permissive") == TrackSettings(model="permissive")
    assert Tracker(model="permissive").embedder.info.name == "colour"
    exit_code, _, _ = run_rtl("track", scene, "--out", tmp_path, "--config", "permissive")
    assert exit_code == 0
    assert len((tmp_path / "scene.txt").read_text().split()) > 60
