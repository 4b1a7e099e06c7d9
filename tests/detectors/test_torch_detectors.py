import json
import shutil

import numpy as np
import pytest
import torch
from torchvision import models

from rtl_plugin.core.errors import InputError
from rtl_plugin.core.hub import download_hub_file
from rtl_plugin.detectors import compute_detector_digest, load_detector
from rtl_plugin.detectors.detector_spec import FALLBACK_DETECTOR

PADDING_OPTIONS = {"do_pad": True, "pad_size": {"height": 64, "width": 64}}


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture
def save_hub_model(transformers, tmp_path):
    """Save a tiny model that always detects a person in the top left quarter of its input."""

    def save_hub_model(dtype=torch.float32, **processor_options):
        config = transformers.YolosConfig(
            hidden_size=8, num_hidden_layers=2, num_attention_heads=1, intermediate_size=8, image_size=[64, 64]
        )
        config.num_detection_tokens = 1
        config.id2label = {0: "person"}
        model = transformers.YolosForObjectDetection(config)
        set_constant_output(model.bbox_predictor.layers[-1], torch.logit(torch.tensor([0.25, 0.25, 0.5, 0.5])))
        set_constant_output(model.class_labels_classifier.layers[-1], torch.tensor([5.0, 0]))
        model.to(dtype).save_pretrained(tmp_path)
        processor_options = {"size": {"shortest_edge": 64, "longest_edge": 256}} | processor_options
        transformers.YolosImageProcessor(**processor_options).save_pretrained(tmp_path)
        return tmp_path

    return save_hub_model


@pytest.fixture
def save_detr_variant(transformers, tmp_path):
    """Save a tiny DETR variant whose 150 queries all detect a point-sized person and a higher-scoring car."""

    def save_detr_variant(prefix, **config_options):
        torch.manual_seed(0)
        backbone_config = transformers.ResNetConfig(
            embedding_size=4, hidden_sizes=[32], depths=[1], layer_type="basic", out_features=["stage1"]
        )
        config = getattr(transformers, f"{prefix}Config")(
            backbone_config=backbone_config,
            id2label={0: "person", 1: "car"},
            num_queries=150,
            d_model=32,
            encoder_layers=1,
            decoder_layers=2,
            encoder_ffn_dim=8,
            decoder_ffn_dim=8,
            **config_options,
        )
        model = getattr(transformers, f"{prefix}ForObjectDetection")(config)
        for module in model.modules():
            if isinstance(module, torch.nn.Embedding):
                torch.nn.init.normal_(module.weight, std=2)  # Gives each query a distinct reference point.
        is_deformable = prefix == "DeformableDetr"
        class_head = model.class_embed[0] if is_deformable else model.class_labels_classifier
        box_head = model.bbox_embed[0] if is_deformable else model.bbox_predictor
        set_constant_output(class_head, torch.tensor([1.0, 2.0]))
        set_constant_output(box_head.layers[-1], torch.tensor([0.0, 0, -12, -12]))
        model.save_pretrained(tmp_path)
        processor_class = getattr(transformers, f"{prefix}ImageProcessor")
        processor_class(size={"shortest_edge": 32, "longest_edge": 64}).save_pretrained(tmp_path)
        return tmp_path

    return save_detr_variant


@pytest.fixture
def kernel_requests(transformers, monkeypatch):
    """The calls of the transformers functions that download kernels, which are replaced with recorders."""
    requests = []
    for function_name in ("lazy_import_flash_attention", "kernelize"):
        monkeypatch.setattr(
            f"transformers.modeling_utils.{function_name}", lambda argument, **_: requests.append(argument)
        )
    return requests


def set_constant_output(layer, values):
    layer.weight.data.zero_()
    layer.bias.data = values


def update_json_file(path, update):
    values = json.loads(path.read_text())
    update(values)
    path.write_text(json.dumps(values))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_hub_model_runs_in_any_stored_precision(save_hub_model, red_frame, dtype, device):
    detections = load_detector(save_hub_model(dtype), device=device)(red_frame)
    np.testing.assert_allclose(detections.boxes, [[0, 0, 128, 64]], atol=0.5)


@pytest.mark.parametrize("size", [{"max_height": 64, "max_width": 64}, {"shortest_edge": 64, "longest_edge": 64}])
def test_boxes_of_padding_hub_model_are_relative_to_padded_size(save_hub_model, red_frame, size):
    directory = save_hub_model(size=size, **PADDING_OPTIONS)
    detector = load_detector(directory)
    for frame in (red_frame, red_frame.transpose(1, 0, 2)):
        np.testing.assert_allclose(detector(frame).boxes, [[0, 0, 128, 128]], atol=0.5)
    with pytest.raises(InputError, match="size cannot be set"):
        load_detector(directory, size=128)


@pytest.mark.parametrize(
    ("prefix", "config_options"), [("ConditionalDetr", {}), ("DeformableDetr", {"num_feature_levels": 1})]
)
def test_detr_variant_returns_every_query(save_detr_variant, red_frame, prefix, config_options):
    assert len(load_detector(save_detr_variant(prefix, **config_options))(red_frame)) == 150


@pytest.mark.parametrize("key", ["attn_implementation", "experts_implementation"])
def test_kernel_repository_in_config_is_not_requested(save_hub_model, kernel_requests, red_frame, key):
    directory = save_hub_model()
    update_json_file(directory / "config.json", lambda config: config.update({key: "kernels-community/example"}))
    assert len(load_detector(directory)(red_frame)) == 1
    assert kernel_requests == []


def test_quantized_hub_model_is_rejected(save_hub_model):
    directory = save_hub_model()
    update_json_file(directory / "config.json", lambda config: config.update(quantization_config={"quant_method": "x"}))
    with pytest.raises(InputError, match="it is quantized"):
        load_detector(directory)


def test_fallback_detects_labeled_people_with_and_without_padding(transformers, measure_recall, tmp_path):
    assert measure_recall(load_detector(FALLBACK_DETECTOR, size=320)) > 0.7
    for file_name in ("config.json", "model.safetensors"):
        (tmp_path / file_name).symlink_to(download_hub_file(FALLBACK_DETECTOR, file_name))
    processor_path = tmp_path / "preprocessor_config.json"
    shutil.copyfile(download_hub_file(FALLBACK_DETECTOR, processor_path.name), processor_path)
    padding_options = {"size": {"max_height": 448, "max_width": 448}, "pad_size": {"height": 448, "width": 448}}
    update_json_file(processor_path, lambda options: options.update(padding_options))
    assert measure_recall(load_detector(tmp_path)) > 0.7


def test_empty_model_directory_error_lists_required_files(transformers, tmp_path):
    with pytest.raises(InputError, match=r"model\.safetensors in a directory"):
        load_detector(tmp_path)


def test_hub_model_is_moved_to_device(save_hub_model, monkeypatch):
    directory = save_hub_model()
    devices = []
    monkeypatch.setattr(torch.nn.Module, "to", lambda model, device: devices.append(device))
    load_detector(directory, device="mps")
    assert devices == ["mps"]


def test_torchvision_detector_reads_weights_from_cache(tmp_path, monkeypatch, red_frame, device):
    def fail_download(*_, **__):
        raise OSError("no network")

    name = "fasterrcnn_mobilenet_v3_large_320_fpn"
    spec = f"torchvision:{name}"
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", fail_download)
    with pytest.raises(InputError, match=r"save https.*\.pth in .*checkpoints"):
        load_detector(spec)
    assert compute_detector_digest(spec) is None

    torch.manual_seed(0)
    model = models.get_model(name, weights_backbone=None)
    model.roi_heads.box_predictor.cls_score.bias.data[1] = 9  # Classifies every proposal as a person.
    file_name = models.get_model_weights(name).DEFAULT.url.rpartition("/")[2]
    torch.save(model.state_dict(), tmp_path / "hub" / "checkpoints" / file_name)
    detector = load_detector(spec, size=64, device=device)
    detections = detector(red_frame)
    assert {detector.names[class_id] for class_id in detections.classes} == {"person"}
    assert 128 < detections.boxes[:, 2].max() <= 256
    assert detections.boxes[:, 3].max() <= 128
    assert compute_detector_digest(spec) is not None
