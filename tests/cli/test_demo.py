from functools import partial

import pytest

from rtl_plugin import pipeline
from rtl_plugin.cli import demo_scene

pytest.importorskip("trackeval")


@pytest.fixture
def run_short_demo(run_rtl, monkeypatch, tmp_path):
    """Return a function that runs `rtl demo` in `tmp_path`, with a scene of 2 frames and without tracking."""
    monkeypatch.setattr(demo_scene, "write_scene", partial(demo_scene.write_scene, seconds=0.08))
    monkeypatch.setattr(pipeline, "track", lambda *_, **__: "")
    return partial(run_rtl, "demo", "--out", tmp_path)


def test_demo_tracks_generated_scene_accurately(run_rtl, tmp_path):
    exit_code, stdout, _ = run_rtl("demo", "--out", tmp_path)
    assert exit_code == 0
    assert "not real footage" in stdout
    (score_row,) = (line.split() for line in stdout.splitlines() if line.startswith("generated-scene "))
    assert float(score_row[1]) > 75  # HOTA.
    assert (tmp_path / "generated-scene.mp4").exists()
    assert (tmp_path / "report.html").exists()


def test_demo_replaces_its_unchanged_scene(run_short_demo):
    assert run_short_demo()[0] == 0
    assert run_short_demo()[0] == 0


@pytest.mark.parametrize(("has_earlier_run", "message"), [(False, "not a recorded output"), (True, "was modified")])
def test_demo_preserves_user_files_in_scene_directory(run_short_demo, tmp_path, has_earlier_run, message):
    if has_earlier_run:
        run_short_demo()
    labels_path = tmp_path / "generated-scene" / "gt" / "gt.txt"
    labels_path.parent.mkdir(parents=True, exist_ok=True)
    labels_path.write_text("edited")
    exit_code, _, stderr = run_short_demo()
    assert exit_code == 1
    assert message in stderr
    assert labels_path.read_text() == "edited"
