import subprocess
import sys

import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.detectors import detector_loader, load_detector, resolve_detector
from rtl_plugin.detectors.detector_spec import FALLBACK_DETECTOR


@pytest.fixture
def script_path(tmp_path):
    path = tmp_path / "custom.py"
    path.write_text("def detect(frame): return [[0, 0, 5, 9, 1, 0], [0, 0, 5, 9, 1, 3]]")
    return path


@pytest.fixture
def installed_transformers(monkeypatch):
    monkeypatch.setattr(detector_loader, "find_spec", lambda _: True)


@pytest.mark.parametrize(("classes", "expected_class_ids"), [(None, [0, 3]), (["3"], [3])])
def test_function_in_script_is_loaded(script_path, red_frame, classes, expected_class_ids):
    assert load_detector(f"{script_path}:detect", classes)(red_frame).classes.tolist() == expected_class_ids


def test_misspelled_function_gets_suggestion(script_path):
    with pytest.raises(InputError, match="did you mean 'detect'"):
        load_detector(f"{script_path}:detcet")


def test_missing_script_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"no file .*missing\.py"):
        load_detector(f"{tmp_path}/missing.py:detect")


def test_failed_default_download_falls_back_with_one_warning(installed_transformers, cache_directory, caplog):
    assert resolve_detector(None) == FALLBACK_DETECTOR
    (message,) = caplog.messages
    assert "slower" in message
    assert f"/yolox_nano.onnx as {cache_directory / 'yolox_nano.onnx'}" in message
    assert "\n" not in message


def test_named_model_has_no_fallback(installed_transformers):
    with pytest.raises(InputError, match="yolox-nano could not be downloaded"):
        resolve_detector("yolox-nano")


def test_failed_default_download_without_transformers_names_both_remedies(monkeypatch):
    monkeypatch.setattr(detector_loader, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"save https.* as .*\[detect\]"):
        resolve_detector(None)


def test_default_falls_back_on_device_without_onnx_support(installed_transformers, release_server, caplog):
    assert resolve_detector(None, "mps") == FALLBACK_DETECTOR
    assert "cannot run on mps" in caplog.text


def test_default_detector_imports_onnx_lazily_and_torch_never(installed_nano_path):
    program = """
import sys, numpy
from rtl_plugin.detectors import load_detector
assert "onnx" not in sys.modules
load_detector()(numpy.zeros((9, 9, 3), "uint8"))
assert not {"torch", "transformers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
