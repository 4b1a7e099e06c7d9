import pytest
from huggingface_hub import constants

from rtl_plugin.core.errors import InputError
from rtl_plugin.models.pretrained import fetch_pretrained_weights


@pytest.fixture
def local_path(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setenv("RTL_WEIGHTS_DIR", str(tmp_path))
    return tmp_path / "vgg16.tv_in1k.safetensors"


def test_failed_download_names_cause_url_and_local_path(local_path):
    with pytest.raises(InputError, match=r"OFFLINE.*timm/vgg16\.tv_in1k/resolve/main/model\.safetensors") as error:
        fetch_pretrained_weights("timm/vgg16.tv_in1k")
    assert str(local_path) in str(error.value)


def test_local_file_takes_precedence(local_path):
    local_path.touch()
    assert fetch_pretrained_weights("timm/vgg16.tv_in1k") == local_path
