import shutil

import pytest

from rtl_plugin.cli.demo_scene import write_scene
from rtl_plugin.evaluation import evaluate
from rtl_plugin.fitting.clips import read_datasets
from rtl_plugin.tracking.networks import load_tracker_model


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Training sequences with all inputs, without frames, and with only labels of another class; and a test one."""
    root = tmp_path_factory.mktemp("fit")
    for seed, name in enumerate(["train/complete", "train/no-frames", "train/labels", "test"]):
        write_scene(root / name, seconds=3, seed=seed)
    for relative_path in ("no-frames/img1", "labels/img1", "labels/det"):
        shutil.rmtree(root / "train" / relative_path)
    labels_path = root / "train/labels/gt/gt.txt"
    rows = labels_path.read_text().split()
    labels_path.write_text("".join(",".join([*row.split(",")[:6], "1,37,1\n"]) for row in rows))
    return root


def test_clips_hold_only_available_inputs(dataset):
    (clips,) = read_datasets([(dataset / "train", lambda frame, boxes: boxes)])
    availability = {clip.name: (clip.detections is not None, clip.embeddings is not None) for clip in clips}
    assert availability == {"complete": (True, True), "no-frames": (True, False), "labels": (False, False)}


def test_fitted_model_tracks_unseen_sequence(run_rtl, dataset, tmp_path):
    model_path = tmp_path / "fitted.safetensors"
    assert run_rtl("fit", dataset / "train", "--out", model_path, "--frames", 700)[0] == 0
    assert "innovation_magnitude_x" in load_tracker_model(model_path).geometry.inputs
    config_path = tmp_path / "fitted.yaml"
    config_path.write_text("model: fitted.safetensors")
    for name, options in (("online", []), ("offline", ["--offline"])):
        assert run_rtl("track", dataset / "test", "--out", tmp_path / name, "--config", config_path, *options)[0] == 0
        assert evaluate(dataset / "test", tmp_path / name).pooled["HOTA"] > 60


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--leave-out", "scene"], "every sequence"),
        (["--leave-out", "scnee"], "did you mean"),
        (["--frames", 0], "above 0"),
        (["--generated", -1], "nothing to fit"),
        (["--motion-only", "unlabeled"], "no labeled objects"),
        (["--out", "units.safetensors"], "not a recorded output"),
    ],
)
def test_invalid_request_is_refused_before_decoding(run_rtl, scene, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rtl_plugin.io.sequences.read_image", None)
    (tmp_path / "unlabeled/gt").mkdir(parents=True)
    (tmp_path / "unlabeled/gt/gt.txt").write_text("")
    (tmp_path / "units.safetensors").write_text("user data")
    exit_code, _, stderr = run_rtl("fit", scene, "--out", "model.safetensors", *options)
    assert exit_code
    assert message in stderr
    assert not (tmp_path / "model.safetensors").exists()
    assert (tmp_path / "units.safetensors").read_text() == "user data"
