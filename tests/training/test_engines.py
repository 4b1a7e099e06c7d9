import re

import pytest

from rtl_plugin.models import torchreid_imports
from rtl_plugin.models.registry import build_model
from rtl_plugin.models.weights import read_weights
from rtl_plugin.training.config import load_config
from rtl_plugin.training.engines import DivergenceError, ImageRTLEngine
from rtl_plugin.training.runner import build_datamanager
from rtl_plugin.training.siamese_engine import ImageSiameseEngine


@pytest.mark.parametrize(
    "text",  # The margins are large enough that the loss is not 0 after the first epoch.
    ["loss softmax", "loss contrastive loss.contrastive.margin 1.4", "loss triplet loss.triplet.margin 10"],
)
def test_training_lowers_loss(train_model, caplog, text):
    with caplog.at_level("INFO", "rtl_plugin"):
        train_model(f"{text} rtl.epochs [0,0,0,8] train.steps_per_epoch 5 train.lr 0.2")
    losses = [float(value) for value in re.findall(r"stage 4: loss ([\d.]+)", caplog.text)]
    assert losses[-1] < 0.7 * losses[0], losses


def test_each_branch_of_model_receives_gradients(train_model):
    text = "model.name rtl_resnet18_parts loss.name contrastive rtl.epochs [1,0,0,0] train.steps_per_epoch 3"
    parameters = dict(train_model(text).model.head.named_parameters())
    assert all(value.grad.any() for name, value in parameters.items() if name.endswith(("0.weight", "places")))


def test_siamese_engine_trains_torchreid_model(train_model):
    engine = train_model("model.name osnet_x0_25 loss.name contrastive loss.contrastive.weight_x 1 train.max_epoch 1")
    assert isinstance(engine, ImageSiameseEngine)
    assert engine.model.conv1.conv.weight.grad.any()
    assert engine.model.classifier.weight.grad.any()


def test_non_finite_loss_stops_training_before_optimizer_step(train_model, last_checkpoint):
    with pytest.raises(DivergenceError, match=r"diverged at step \d of epoch 2.*Lower the rate"):
        train_model("train.optim sgd rtl.epochs [1,1,0,0] rtl.lr [0.01,1e30,1,1] train.steps_per_epoch 5")
    assert all(value.isfinite().all() for value in read_weights(last_checkpoint).tensors.values())


def test_engine_warns_of_keys_that_it_does_not_read(training_overrides, caplog):
    datamanager = build_datamanager(load_config(None, training_overrides))
    model = build_model("tiny", datamanager.num_train_pids)
    config = {"train": {"lr": 0.1, "steps_per_epoch": 1}}
    ImageRTLEngine(datamanager, model, torchreid_imports.optim.build_optimizer(model), None, False, config)
    assert [message.partition(":")[0] for message in caplog.messages] == ["train.lr has no effect"]
