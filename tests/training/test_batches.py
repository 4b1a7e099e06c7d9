from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from rtl_plugin.core.cropping import extract_crops
from rtl_plugin.io.sequences import MotSequence
from rtl_plugin.models import torchreid_imports
from rtl_plugin.training.batches import BatchDataset, BatchRequest
from rtl_plugin.training.config_schema import PLUGIN_TRANSFORMS, TORCHREID_TRANSFORMS
from rtl_plugin.training.datasets import CropSetDataset


def convert_to_bgr_tensor(image):
    return torch.from_numpy(np.asarray(image)[..., ::-1].copy())


def test_training_crop_equals_inference_crop(run_rtl, scene, tmp_path):
    run_rtl("crops", scene, "--out", tmp_path, "--margin", 0.3)
    items = CropSetDataset(tmp_path, verbose=False).train
    crops = BatchDataset(items, (64, 32), convert_to_bgr_tensor)[BatchRequest(range(len(items)), 0)]["img"].numpy()
    sequence = MotSequence.open(scene)
    labels = sequence.read_labels()
    errors = []
    for (path, *_), crop in zip(items, crops, strict=True):
        person_id = int(Path(path).parent.name[-5:])
        frame = int(Path(path).stem[-6:])
        box = labels.boxes[(labels.ids == person_id) & (labels.frames == frame)]
        errors.append(cv2.absdiff(crop, extract_crops(sequence.read_image(frame), box, (64, 32))[0]).mean())
    assert np.mean(errors) < 6  # JPEG and rounding errors. It exceeds 20 if the margin is not removed.


@pytest.mark.parametrize("name", PLUGIN_TRANSFORMS + TORCHREID_TRANSFORMS)
def test_transform_changes_batch_as_function_of_seed(crop_root, name):
    items = CropSetDataset(crop_root, verbose=False).train
    plain, augmented = (
        BatchDataset(items, (32, 16), torchreid_imports.data.transforms.build_transforms(32, 16, names)[0], names)
        for names in ([], [name])
    )
    request = BatchRequest(range(48 if name in PLUGIN_TRANSFORMS else 16), seed=7)
    images = augmented[request]["img"]
    assert not images.equal(plain[request]["img"])
    assert images.equal(augmented[request]["img"])
