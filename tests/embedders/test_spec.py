from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin import load_embedder
from rtl_plugin.core.errors import InputError
from rtl_plugin.embedders import compute_spec_digest, make_spec_absolute
from rtl_plugin.embedders.spec import EmbedderSpec, SpecKind
from rtl_plugin.models.registry import build_model
from rtl_plugin.models.weights import describe_base, save_units


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "default").mkdir()
    for name in ("a.pth", "lr=1@home", "weights"):
        (tmp_path / name).write_text(name)
    return tmp_path


@pytest.fixture
def publish_units(working_directory, monkeypatch):
    """Return a function that stores units as the latest revision of owner/lobby in an offline hub cache."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(working_directory / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository_directory = working_directory / "hub" / "models--owner--lobby"

    def publish_revision(model, base, revision):
        for name in ("refs", f"snapshots/{revision}"):
            (repository_directory / name).mkdir(parents=True, exist_ok=True)
        blob_path = repository_directory / "blobs" / revision
        save_units(model, blob_path, {"name": model.rtl_name}, base)
        (repository_directory / "snapshots" / revision / "units.safetensors").symlink_to(blob_path)
        (repository_directory / "refs" / "main").write_text(revision)

    return publish_revision


@pytest.mark.parametrize(
    ("text", "expected_fields"),
    [
        ("None", (SpecKind.NONE, "none")),
        ("default", (SpecKind.BUNDLED, "default")),
        ("HOG", (SpecKind.UNTRAINED, "hog")),
        ("rtl_vgg16@pool4", (SpecKind.MODEL, "rtl_vgg16", "", "pool4")),
        ("timm:resnet18.a1_in1k", (SpecKind.MODEL, "timm:resnet18.a1_in1k")),
        ("weights", (SpecKind.FILE, "weights")),
        ("resnet50=a.pth@base", (SpecKind.FILE, "a.pth", "resnet50", "base")),
        ("lr=1@home", (SpecKind.FILE, "lr=1@home")),
        ("lr=1@home@base", (SpecKind.FILE, "lr=1@home", "", "base")),
        ("resnet50=C:\\runs\\b.pth", (SpecKind.FILE, "C:\\runs\\b.pth", "resnet50")),
    ],
)
def test_parse_splits_model_source_and_tap(working_directory, text, expected_fields):
    assert EmbedderSpec.parse(text) == EmbedderSpec(*expected_fields)


@given(st.text("ab=@/.:~ ", max_size=10))
def test_formatting_inverts_parsing(text):
    assert str(EmbedderSpec.parse(text)) == text


@pytest.mark.parametrize(
    "text", ["default/typo", "no/b.pth", "no/model.pth.tar-60", "no/a.onnx", "a/b/c", "./a", "~/a"]
)
def test_mistyped_path_is_not_repository(working_directory, text):
    assert EmbedderSpec.parse(text).kind is SpecKind.FILE


def test_absolute_spec_has_same_digest_in_another_directory(working_directory, monkeypatch):
    specs = ["resnet50=a.pth@base", "a.pth@base", Path("a.pth"), "lr=1@home", "default", "rtl_vgg16", None]
    digests = [compute_spec_digest(spec) for spec in specs]
    absolute_specs = [make_spec_absolute(spec) for spec in specs]
    assert len(set(digests)) == len(specs)
    assert absolute_specs[0] == f"resnet50={working_directory / 'a.pth'}@base"
    monkeypatch.chdir(working_directory / "default")
    assert [compute_spec_digest(spec) for spec in absolute_specs] == digests


def test_digest_depends_on_file_content(working_directory):
    original_digest = compute_spec_digest("a.pth@base")
    (working_directory / "a.pth").write_text("other")
    assert compute_spec_digest("a.pth@base") != original_digest


def test_bundled_keywords_have_same_digest():
    assert compute_spec_digest("bundled") == compute_spec_digest("default")


def test_function_has_no_digest():
    assert compute_spec_digest(lambda frame, boxes: boxes) is None


def test_repository_spec_loads_latest_revision(publish_units):
    model = build_model("rtl_resnet18_parts", 1, pretrained=False)
    torch.save(model.state_dict(), "base.pth")
    base = describe_base(model, weights_path="base.pth")
    digests = set()
    for revision in ("a" * 40, "b" * 40):
        model.head.places.data += 1
        publish_units(model, base, revision)
        assert load_embedder("owner/lobby").fingerprint == load_embedder(model).fingerprint
        digests.add(compute_spec_digest("owner/lobby"))
    assert len(digests) == 2
    assert load_embedder("owner/lobby@base").dimension == 3072


def test_repository_spec_is_already_absolute(working_directory):
    assert make_spec_absolute("owner/lobby@base") == "owner/lobby@base"


def test_unavailable_repository_is_named(publish_units):
    with pytest.raises(InputError, match=r"owner/other is not a file, and no units\.safetensors.*HF_HUB_OFFLINE"):
        load_embedder("owner/other")
