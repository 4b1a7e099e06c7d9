import torch

from rtl_plugin.models.network import ReidNetwork
from rtl_plugin.training import engines


def test_stage_1_runs_base_once_per_image_with_same_result(train_model, tmp_path, monkeypatch):
    compute_feature_maps = ReidNetwork.compute_feature_maps
    image_counts = []

    def count_training_images(model, images):
        image_counts.append(len(images) * model.training)
        return compute_feature_maps(model, images)

    monkeypatch.setattr(ReidNetwork, "compute_feature_maps", count_training_images)
    text = "rtl.epochs [1,0,0,0] train.steps_per_epoch 40 train.precision fp32 train.optim sgd"
    cached = train_model(text)
    assert sum(image_counts) <= 2 * cached.batch_loader.image_count  # Each image and its flip, of 320 samples.
    image_counts.clear()
    monkeypatch.setattr(engines, "is_cacheable", lambda *_: False)
    uncached = train_model(text, "data.save_dir", tmp_path / "uncached")
    assert sum(image_counts) == 320
    torch.testing.assert_close(cached.model.state_dict(), uncached.model.state_dict(), rtol=1e-3, atol=1e-4)
