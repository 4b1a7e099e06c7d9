import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torchvision.models import resnet18

import rtl_plugin
from rtl_plugin.core.errors import InputError
from rtl_plugin.models.registry import MODEL_BUILDERS
from rtl_plugin.models.residual import has_units
from rtl_plugin.models.torchreid_imports import MODEL_FACTORY, torchreid
from rtl_plugin.training import register_model


@pytest.fixture(autouse=True)
def register_plugin():
    rtl_plugin.register()


@pytest.fixture
def datamanager(crop_root):
    return torchreid.data.ImageDataManager(
        str(crop_root),
        "mot_crops",
        height=32,
        width=16,
        workers=0,
        use_gpu=False,
        batch_size_train=4,
        train_sampler="RandomIdentitySampler",
        num_instances=2,
    )


def build_extractor(model_name, path, **options):
    return torchreid.utils.FeatureExtractor(model_name, str(path), device="cpu", verbose=False, **options)


def test_registration_is_idempotent_and_keeps_torchreid_models():
    factory_before = dict(MODEL_FACTORY)
    rtl_plugin.register()
    assert factory_before == MODEL_FACTORY
    assert MODEL_FACTORY["resnet50"] is torchreid.models.resnet50
    assert issubclass(torchreid.engine.ImageSiameseEngine, torchreid.engine.Engine)
    assert torchreid.losses.ContrastiveLoss().margin == 1
    with pytest.raises(InputError, match="already has"):
        register_model("resnet50", lambda **_: None)


@pytest.mark.parametrize("name", sorted(set(MODEL_BUILDERS) - {"rtl_osnet_x1_0"}))
def test_model_outputs_follow_torchreid_convention(name):
    model = torchreid.models.build_model(name, 5, loss="triplet", pretrained=False)
    images = torch.randn(2, 3, 80, 80)
    with torch.no_grad():
        logits, features = model(images)
        embedding = features[0] if isinstance(features, list) else features
        assert model.eval()(images).shape == embedding.shape
    assert {part.shape for part in (logits if isinstance(logits, list) else [logits])} == {(2, 5)}
    assert has_units(model) == name.startswith("rtl_")


def test_model_with_branches_trains_under_torchreid_triplet_engine(datamanager):
    model = torchreid.models.build_model("rtl_resnet18_parts", 2, loss="triplet", pretrained=False)
    optimizer = torchreid.optim.build_optimizer(model)
    engine = torchreid.engine.ImageTripletEngine(datamanager, model, optimizer, use_gpu=False)
    initial_value = model.state_dict()["head.places"].clone()
    engine.forward_backward({"img": torch.randn(4, 3, 96, 40), "pid": torch.tensor([0, 0, 1, 1])})
    assert not torch.equal(model.state_dict()["head.places"], initial_value)


@pytest.mark.parametrize(
    ("loss", "engine_name"), [("softmax", "ImageSoftmaxEngine"), ("triplet", "ImageTripletEngine")]
)
def test_vgg_trains_under_torchreid_engine(datamanager, loss, engine_name):
    model = torchreid.models.build_model("rtl_vgg16", datamanager.num_train_pids, loss=loss, pretrained=False)
    model.base.requires_grad_(False)  # Shortens the backward pass.
    optimizer = torchreid.optim.build_optimizer(model)
    engine = getattr(torchreid.engine, engine_name)(datamanager, model, optimizer, use_gpu=False)
    initial_value = model.head.embed[0][0].weight.clone()
    engine.forward_backward(next(iter(datamanager.train_loader)))
    assert not torch.equal(model.head.embed[0][0].weight, initial_value)


def test_engine_accepts_torchreid_objects_and_feature_extractor_reads_its_files(datamanager, tmp_path):
    model = torchreid.models.build_model("rtl_resnet18", datamanager.num_train_pids, pretrained=False)
    optimizer = torchreid.optim.build_optimizer(model)
    config = {"train": {"steps_per_epoch": 1}}
    engine = torchreid.engine.ImageRTLEngine(datamanager, torch.nn.DataParallel(model), optimizer, None, False, config)
    engine.run(save_dir=str(tmp_path), max_epoch=3)

    images = torch.randn(2, 3, 32, 16)
    extractor = build_extractor("rtl_resnet18", tmp_path / "model/model-last.pth.tar", image_size=(32, 16))
    torch.testing.assert_close(extractor(images), model.eval()(images), rtol=1e-3, atol=1e-3)
    extractor = build_extractor("rtl_resnet18", tmp_path / "model/model-best.pth.tar", image_size=(32, 16))
    assert extractor([np.zeros((9, 5, 3), np.uint8)]).shape == (1, 512)
    with pytest.raises(InputError, match="units without their base"):
        build_extractor("rtl_resnet18", tmp_path / "model/units.safetensors")
    with pytest.raises(Exception, match=r"items|load"):  # torchreid's loader must also fail, not leave the base random.
        torchreid.utils.load_pretrained_weights(model, str(tmp_path / "model/units.safetensors"))


def test_feature_extractor_resizes_to_recorded_size_and_rejects_other_model(train_model, last_checkpoint):
    train_model("data.height 48 train.max_epoch 1")
    image = np.zeros((48, 16, 3), np.uint8)
    image[:10] = 200
    image[20:, :, 0] = 150
    expected = build_extractor("tiny", last_checkpoint, image_size=(48, 16))([image])
    extractor = build_extractor("tiny", last_checkpoint)
    input_sizes = []
    extractor.model.base.register_forward_pre_hook(lambda _, inputs: input_sizes.append(inputs[0].shape[2:]))
    assert torch.cosine_similarity(extractor([image]), expected) > 0.98
    assert input_sizes == [(48, 16)]
    with pytest.raises(InputError, match="another model"):
        build_extractor("rtl_resnet18", last_checkpoint)


def test_registration_example_writes_units_file(crop_root, tmp_path, monkeypatch):
    save_file(resnet18().state_dict(), tmp_path / "resnet18.tv_in1k.safetensors")
    monkeypatch.setenv("RTL_WEIGHTS_DIR", str(tmp_path))
    monkeypatch.setattr(sys, "argv", ["example", str(crop_root)])
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "register_in_torchreid.py"), run_name="__main__")
    assert rtl_plugin.load_embedder(tmp_path / "log/example/model/units.safetensors").info.size == (96, 32)
