import shutil
import sys

import pytest
import torch

from rtl_plugin.core.errors import InputError
from rtl_plugin.models.registry import build_model
from rtl_plugin.training.config import load_config
from rtl_plugin.training.config_schema import PLUGIN_TRANSFORMS, TORCHREID_TRANSFORMS
from rtl_plugin.training.runner import build_datamanager, build_engine, run_engine


def test_spawned_worker_gives_same_weights_as_main_process(train_model, tmp_path, assert_equal_weights):
    transforms = ",".join(TORCHREID_TRANSFORMS + PLUGIN_TRANSFORMS)
    expected = train_model(f"rtl.epochs [0,0,0,2] data.transforms [{transforms}]")
    config = expected.config.model_copy(deep=True)
    config.data.workers = 1
    config.data.save_dir = str(tmp_path / "spawned")
    start_method = torch.multiprocessing.get_start_method()
    torch.multiprocessing.set_start_method("spawn", force=True)
    try:
        datamanager = build_datamanager(config)
        torch.manual_seed(config.train.seed)
        engine = build_engine(config, datamanager, build_model("tiny", datamanager.num_train_pids, pretrained=False))
        run_engine(engine, config, evaluate=False)  # Each evaluation loader would start another interpreter.
    finally:
        torch.multiprocessing.set_start_method(start_method, force=True)
    assert_equal_weights(engine.model.state_dict(), expected.model.state_dict())


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_worker_runs_unpicklable_transform(training_overrides):
    config = load_config(None, [*training_overrides, "data.workers", 1, "train.max_epoch", 1])
    datamanager = build_datamanager(config)
    datamanager.transform_tr.transforms.insert(0, lambda image: image)
    engine = build_engine(config, datamanager, build_model("tiny", datamanager.num_train_pids))
    run_engine(engine, config)
    assert engine.scores["mot_crops"]["mAP"] > 0


def test_corrupt_image_in_worker_is_named_on_first_line_of_error(train_model, crop_root, tmp_path):
    root = shutil.copytree(crop_root, tmp_path / "copy")
    corrupt_path = next(root.glob("mot_crops/train/*/*.jpg"))
    corrupt_path.write_bytes(b"not an image")
    with pytest.raises(InputError, match=f"^[^\n]*{corrupt_path.name}"):
        train_model("data.workers 1 train.steps_per_epoch 0 train.batch_size 54 data.root", root)
