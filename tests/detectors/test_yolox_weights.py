import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.detectors import load_detector, resolve_detector
from rtl_plugin.detectors.yolox_weights import fetch_yolox_weights


def test_default_model_is_downloaded_once(release_server):
    assert resolve_detector(None) == "yolox-nano"
    assert resolve_detector(None) == "yolox-nano"
    assert release_server.request_paths == ["/yolox_nano.onnx"]


def test_downloaded_file_mode_follows_umask(release_server):
    assert fetch_yolox_weights("yolox-nano").stat().st_mode == release_server.file_path.stat().st_mode


def test_corrupt_file_is_downloaded_again(release_server):
    fetch_yolox_weights("yolox-nano").write_bytes(b"truncated")
    assert fetch_yolox_weights("yolox-nano").read_bytes() == release_server.content


def test_corrupt_file_that_cannot_be_downloaded_is_rejected(release_server):
    fetch_yolox_weights("yolox-nano").write_bytes(b"truncated")
    release_server.file_path.unlink()
    with pytest.raises(InputError, match=r"corrupt or not the published file.*HTTPError"):
        fetch_yolox_weights("yolox-nano")


def test_download_with_wrong_checksum_is_discarded(release_server, cache_directory):
    release_server.file_path.write_bytes(b"<html>Sign in to this network</html>")
    with pytest.raises(InputError, match="SHA-256 is wrong"):
        load_detector("yolox-nano")
    assert not list(cache_directory.iterdir())


def test_file_in_weights_directory_is_not_verified(release_server, tmp_path, monkeypatch):
    monkeypatch.setenv("RTL_WEIGHTS_DIR", str(tmp_path))
    (tmp_path / "yolox_s.onnx").write_bytes(b"fine-tuned")
    assert fetch_yolox_weights("yolox-s").read_bytes() == b"fine-tuned"
    assert not release_server.request_paths
    with pytest.raises(InputError, match=r"cannot load .*yolox_s\.onnx"):
        load_detector("yolox-s")
