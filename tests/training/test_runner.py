import pytest

from rtl_plugin.core.errors import InputError


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train.batch_size 200", "only 54 training images"),
        ("loss.name contrastive train.batch_size 40", "needs 20 identities but the training set has 9"),
        ("sampler.train_sampler RandomIdentitySampler train.batch_size 7", "not a multiple"),
        ("loss.name contrastive sampler.num_instances 1", "pair loss needs"),
        ("model.resume missing.pth", "no weights file"),
        ("model.load_weights missing.pth", "no weights file"),
        ("model.name rtl_vgg61", "did you mean 'rtl_vgg16'"),
        ("data.sources mot_crop", "did you mean 'mot_crops'"),
        ("data.sources market1501", "Market1501 is not at"),
        ("model.name hacnn", "32x16"),
        ("data.root missing", "not a directory"),
        ("model.name squeezenet1_1 rtl.epochs [1,1,0,0] data.width 32", "stage 2 trains the units"),
        ("rtl.staged false train.fixbase_epoch 1 train.open_layers haed", "did you mean 'head'"),
        ("model.name squeezenet1_1 loss.name contrastive train.fixbase_epoch 1 data.width 32", "only the classifier"),
        ("test.evaluate true", "no weights to evaluate"),
        ("test.visrank true", "needs test.evaluate"),
    ],
)
def test_invalid_run_raises_input_error_and_writes_no_weights(train_model, save_directory, text, message):
    with pytest.raises(InputError, match=message):
        train_model(text)
    assert not (save_directory / "model").exists()


def test_evaluation_uses_recorded_settings_unless_typed(train_model, last_checkpoint):
    trained = train_model("data.height 48 data.width 24 model.tap base data.norm_mean [0,0,0] train.max_epoch 1")
    for key in ("model.load_weights", "model.resume"):
        evaluated = train_model("test.evaluate true", key, last_checkpoint)
        assert evaluated.info == trained.info
        assert evaluated.scores == trained.scores
    info = train_model("test.evaluate true data.height 32 model.tap embedding model.load_weights", last_checkpoint).info
    assert (info.size, info.tap) == ((32, 24), "embedding")


def test_onnx_file_as_weights_is_named(train_model, run_rtl, tmp_path):
    (tmp_path / "model.onnx").touch()
    with pytest.raises(InputError, match=r"is an ONNX model.*rtl compare"):
        train_model("test.evaluate true model.load_weights", tmp_path / "model.onnx")
    assert "is an ONNX model" in run_rtl("export", "bundled", "--out", tmp_path / "export.onnx")[2]
