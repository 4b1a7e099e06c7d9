import pytest

from rtl_plugin.core.errors import InputError
from rtl_plugin.training.config import load_config
from rtl_plugin.training.ineffective_keys import check_run_keys


@pytest.mark.parametrize(
    "text",
    ["train.lr_scheduler cosine", "train.fixbase_epoch 2", "video.seq_len 4", "rtl.cosine true rtl.staged false"],
)
def test_ineffective_key_is_error_if_typed_and_warning_if_in_file(caplog, text):
    config = load_config(None, text.split())
    key = text.split()[0]
    with pytest.raises(InputError, match=f"{key} would have no effect"):
        check_run_keys(config, config.rtl.staged, typed_keys=[key])
    check_run_keys(config, config.rtl.staged)
    assert f"{key} has no effect" in caplog.text


def test_typed_key_that_stages_supersede_is_warning(caplog):
    config = load_config(None, ["train.max_epoch", "4", "rtl.epochs", "[1,0,0,0]"])
    check_run_keys(config, is_staged=True, typed_keys=["train.max_epoch", "rtl.epochs"])
    assert "train.max_epoch has no effect" in caplog.text
