import huggingface_hub
import numpy as np
import onnx
import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.detectors import compute_detector_digest, detector_digest


@pytest.fixture
def script_path(tmp_path):
    """A script that declares the file `best.pt`, and exits if it is run."""
    path = tmp_path / "custom.py"
    path.write_text("DETECTOR_FILES = ['best.pt']\nraise SystemExit('the script must not run')")
    (tmp_path / "best.pt").write_text("initial")
    return path


def assert_digest_depends_on_file(spec, path):
    initial_digest = compute_detector_digest(spec)
    assert initial_digest is not None
    assert compute_detector_digest(spec) == initial_digest
    path.write_text("modified content")
    assert compute_detector_digest(spec) not in (initial_digest, None)


@pytest.mark.parametrize("spec", ["json:loads", list, "missing.onnx", "yolox-s"])
def test_unknown_inputs_have_no_digest(spec):
    assert compute_detector_digest(spec) is None


@pytest.mark.parametrize("source_code", ["def detect(frame): ...", "DETECTOR_FILES = ["])
def test_script_without_valid_declaration_has_no_digest(script_path, source_code):
    script_path.write_text(source_code)
    assert compute_detector_digest(f"{script_path}:detect") is None


def test_script_digest_covers_declared_file(script_path):
    assert_digest_depends_on_file(f"{script_path}:detect", script_path.with_name("best.pt"))


def test_script_digest_covers_function_name(script_path):
    assert compute_detector_digest(f"{script_path}:detect") != compute_detector_digest(f"{script_path}:other")


@pytest.mark.parametrize(
    ("declaration", "message"),
    [("[WEIGHTS]", "literal strings"), ("glob('*.pt')", "literal list"), ("['last.pt']", r"no file .*last\.pt")],
)
def test_invalid_declaration_is_rejected(script_path, declaration, message):
    script_path.write_text(f"DETECTOR_FILES = {declaration}")
    with pytest.raises(InputError, match=message):
        compute_detector_digest(f"{script_path}:detect")


def test_hub_digest_covers_revision(monkeypatch):
    pytest.importorskip("transformers")

    def compute_digest_at(commit):
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, name: f"snapshots/{commit}/{name}")
        return compute_detector_digest("owner/model")

    assert compute_digest_at("1f3a") == compute_digest_at("1f3a")
    assert compute_digest_at("1f3a") != compute_digest_at("9c0d")


def test_onnx_digest_covers_external_data(tmp_path):
    weights = onnx.numpy_helper.from_array(np.zeros(1000, np.float32), "weights")
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], [weights]))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.onnx.data")
    assert_digest_depends_on_file(tmp_path / "m.onnx", tmp_path / "m.onnx.data")


def test_named_model_digest_covers_its_file(tmp_path, monkeypatch):
    monkeypatch.setenv("RTL_WEIGHTS_DIR", str(tmp_path))
    (tmp_path / "yolox_s.onnx").write_text("initial")
    assert_digest_depends_on_file("yolox-s", tmp_path / "yolox_s.onnx")


def test_default_digest_covers_detector_code(tmp_path, monkeypatch):
    monkeypatch.setenv("RTL_WEIGHTS_DIR", str(tmp_path))
    monkeypatch.setattr(detector_digest, "_SOURCE_DIRECTORY", tmp_path)
    (tmp_path / "yolox_nano.onnx").write_text("weights")
    (tmp_path / "yolox.py").write_text("initial")
    assert_digest_depends_on_file(None, tmp_path / "yolox.py")
