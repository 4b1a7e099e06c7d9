"""Training, embedding and tracking on a GPU. The tests are skipped without one."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import rtl_plugin
from rtl_plugin import load_embedder
from rtl_plugin.io.crop_sets import read_crops
from rtl_plugin.io.reid_datasets import read_identities
from rtl_plugin.models.registry import MODEL_BUILDERS, build_model
from rtl_plugin.models.weights import read_weights

pytestmark = pytest.mark.usefixtures("cuda")

ALL_STAGES = "use_gpu true rtl.epochs [1,1,1,1] train.save_freq 1"


def read_training_crops(crop_root, size):
    return read_crops([paths[0] for paths in read_identities(crop_root / "mot_crops" / "train").values()], size)


def compute_min_cosine(first_embedder, second_embedder, crops):
    return (first_embedder.embed_crops(crops) * second_embedder.embed_crops(crops)).sum(1).min()


@pytest.mark.parametrize("loss", ["softmax", "contrastive", "triplet"])
def test_model_trained_on_gpu_loads_and_exports_on_cpu(
    train_model, run_rtl, crop_root, last_checkpoint, tmp_path, loss
):
    engine = train_model(ALL_STAGES, "loss.name", loss, "data.workers", 1)
    assert next(engine.model.parameters()).is_cuda
    assert engine.scores["mot_crops"]["mAP"] > 0.5
    assert run_rtl("export", last_checkpoint, "--out", tmp_path / "model.onnx")[0] == 0
    crops = read_training_crops(crop_root, (32, 16))
    gpu_embedder = load_embedder(engine.model, device="cuda")
    for spec in (engine.model, last_checkpoint, tmp_path / "model.onnx"):
        assert compute_min_cosine(load_embedder(spec), gpu_embedder, crops) > 0.999
    assert next(engine.model.parameters()).is_cuda


def test_units_trained_on_gpu_match_base_on_cpu(train_model, crop_root, save_directory):
    engine = train_model("use_gpu true model.name shared model.pretrained true rtl.epochs [1,1,1,0]")
    units_embedder = load_embedder(save_directory / "model" / "units.safetensors")
    crops = read_training_crops(crop_root, (32, 16))
    assert compute_min_cosine(units_embedder, load_embedder(engine.model), crops) > 0.999


@pytest.mark.parametrize(("starts_on_gpu", "resumes_on_gpu"), [(True, True), (True, False), (False, True)])
def test_run_resumes_on_either_device(train_model, save_directory, tmp_path, starts_on_gpu, resumes_on_gpu):
    expected = train_model(ALL_STAGES, "use_gpu", starts_on_gpu).model.cpu().state_dict()
    path = save_directory / "model" / "model.pth.tar-3"
    engine = train_model(ALL_STAGES, "use_gpu", resumes_on_gpu, "model.resume", path, "data.save_dir", tmp_path / "new")
    actual = engine.model.cpu().state_dict()
    assert not torch.equal(actual["base.conv.weight"], read_weights(path).tensors["base.conv.weight"])
    torch.testing.assert_close(actual, expected, atol=1e-4 if starts_on_gpu == resumes_on_gpu else 0.1, rtol=0)


def test_torchrun_trains_with_nccl(training_overrides, last_checkpoint):
    command = [sys.executable, "-m", "torch.distributed.run", "--rdzv-backend", "c10d", "--rdzv-endpoint"]
    command += ["127.0.0.1:0", "--local-addr", "127.0.0.1", "-m", "rtl_plugin", "train", *training_overrides]
    process = subprocess.run([*command, *ALL_STAGES.split(), "model=rtl_resnet18"], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "on cuda:0" in process.stderr
    assert read_weights(last_checkpoint).training_state["epoch"] == 4


@pytest.mark.parametrize("name", [*MODEL_BUILDERS, "hacnn", "pcb_p4", "timm:vit_tiny_patch16_224"])
def test_gpu_embeddings_match_cpu_embeddings(crop_root, name):
    torch.manual_seed(0)
    model = build_model(name, 2, pretrained=False)
    cpu_embedder, gpu_embedder = (load_embedder(model, device=device) for device in ("cpu", "cuda:0"))
    crops = read_training_crops(crop_root, cpu_embedder.info.size)[:2]
    assert compute_min_cosine(cpu_embedder, gpu_embedder, crops) > 0.99


@pytest.mark.parametrize("use_checkpoint", [True, False])
def test_gpu_tracks_match_cpu_tracks(train_model, scene, last_checkpoint, tmp_path, use_checkpoint):
    train_model("train.max_epoch 1")
    embedder = last_checkpoint if use_checkpoint else "bundled"
    for device in ("cpu", "cuda"):
        rtl_plugin.track(scene, tmp_path / device, embedder=embedder, device=device)
    cpu_rows, gpu_rows = (np.loadtxt(tmp_path / device / "scene.txt", delimiter=",") for device in ("cpu", "cuda"))
    assert len(cpu_rows) > 30
    np.testing.assert_allclose(gpu_rows, cpu_rows, atol=1)
