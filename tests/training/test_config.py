from contextlib import suppress
from importlib import resources

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin.core.errors import InputError
from rtl_plugin.training.config import ANNOTATIONS_BY_KEY, divide_epochs, flatten_config, load_config, split_overrides
from rtl_plugin.training.config_schema import TrainingConfig
from rtl_plugin.training.ineffective_keys import check_run_keys

PACKAGED_PATHS = sorted((resources.files("rtl_plugin") / "configs").glob("*.yaml"))
SECTION_KEYS = sorted({key.rpartition(".")[0] for key in ANNOTATIONS_BY_KEY} - {""})

CONVERSIONS = [
    ("train.lr", "1", 1.0),
    ("train.lr", "3e-4", 0.0003),
    ("train.seed", "0010", 10),
    ("train.optim", "ADAM", "adam"),
    ("sampler.train_sampler", "randomidentitysampler", "RandomIdentitySampler"),
    ("data.k_tfm", "1", 1),
    ("test.evaluate", "false", False),
    ("test.evaluate", "True", True),
    ("test.evaluate", "yes", True),
    ("rtl.staged", "OFF", False),
    ("model.pretrained", "FALSE", False),
    ("model.pretrained", "no", False),
    ("model.pretrained", "vgg.pth", "vgg.pth"),
    *(("data.save_dir", text, text) for text in ("007", "008", "1e-3", "1.10", "no", "true", "2024-01-05", "(old)")),
    ("data.sources", "market1501", ["market1501"]),
    ("data.sources", "['a', 'b']", ["a", "b"]),
    ("data.sources", "[007, on]", ["007", "on"]),
    ("train.stepsize", "(20, 40)", [20, 40]),
    ("rtl.lr", "[1e-1, 0.1, 1, 1e-4]", [0.1, 0.1, 1, 1e-4]),
]


def get_value(config, key):
    return flatten_config(config.model_dump())[key]


@pytest.mark.parametrize("path", PACKAGED_PATHS, ids=lambda path: path.stem)
def test_packaged_config_loads_by_name_and_has_no_ineffective_key(path, caplog):
    config = load_config(path.stem)
    assert config == load_config(path)
    assert config != TrainingConfig()
    check_run_keys(config, is_staged=bool(config.rtl.epochs))
    assert not caplog.messages


def test_paper_config_has_published_schedule():
    config = load_config("rtl_vgg16_paper")
    assert [count * config.train.steps_per_epoch for count in config.rtl.epochs] == [5000, 5000, 10_000, 10_000]
    assert config.rtl.lr == [0.1, 0.1, 0.01, 1e-4]
    assert (config.train.batch_size, config.sampler.num_instances, config.sgd.momentum) == (128, 2, 0.9)


@pytest.mark.parametrize(("key", "text", "expected"), CONVERSIONS)
def test_text_is_converted_to_type_of_key_in_overrides_and_files(tmp_path, key, text, expected):
    assert get_value(load_config(None, [key, text]), key) == expected
    assert get_value(load_config(None, [f"{key}={text}"]), key) == expected
    section, name = key.split(".")
    (tmp_path / "config.yaml").write_text(f"{section}:\n  {name}: {text}\n")
    assert get_value(load_config(tmp_path / "config.yaml"), key) == expected


def test_override_forms_mix_and_section_name_selects_its_name_key():
    config = load_config(None, ["model=rtl_vgg16", "data.root", "a=b", "loss=contrastive", "data.save_dir=lr=1"])
    assert (config.model.name, config.loss.name) == ("rtl_vgg16", "contrastive")
    assert (config.data.root, config.data.save_dir) == ("a=b", "lr=1")


def test_overrides_are_separated_from_flags():
    command_line = "-s model b use_gpu no model=x test.eval_freq -1 --root a=b"
    flag_words, override_words = split_overrides(command_line.split())
    assert flag_words == ["-s", "model", "b", "--root", "a=b"]
    assert override_words == ["use_gpu", "no", "model=x", "test.eval_freq", "-1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train.max_epochs 3", "did you mean 'train.max_epoch'"),
        ("lr 3", "no config key 'lr': did you mean 'train.lr' or 'rtl.lr'"),
        ("loss.name contrastiv", "'contrastive'"),
        ("data.transforms random_flop", "did you mean 'random_flip'"),
        ("train.lr nan", "train.lr"),
        ("rtl.epochs [1,2]", "four values"),
        ("train.lr", "'train.lr' has no value"),
    ],
)
def test_invalid_override_is_named(text, message):
    with pytest.raises(InputError, match=message):
        load_config(None, text.split())


def test_repeated_section_is_rejected(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("train:\n  lr: 0.1\ntest:\ntrain:\n  seed: 2\n")
    with pytest.raises(InputError, match=r"duplicate key.*line 4"):
        load_config(path)


def test_merged_mapping_is_overridden_by_explicit_key(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("train:\n  <<: {lr: 0.1, seed: 3}\n  seed: 2\n")
    train = load_config(path).train
    assert (train.lr, train.seed) == (0.1, 2)


def test_file_with_bom_crlf_and_empty_values_loads(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_bytes("\ufefftrain:\r\n  lr: 3e-4\r\ntest:\r\nmodel:\r\n  resume:\r\n".encode())
    assert load_config(path) == TrainingConfig()


def test_typed_rate_and_epoch_count_rescale_stages_of_file():
    config = load_config("rtl_resnet18", ["train.lr", "0.02", "train.max_epoch=12"])
    assert config.rtl.epochs == [2, 2, 4, 4]
    assert config.rtl.lr == pytest.approx([0.02, 0.01, 0.01, 0.002])


@given(st.integers(1, 500), st.lists(st.integers(0, 40), min_size=4, max_size=4).filter(any))
def test_divided_epochs_keep_total_and_ratio(total, ratio):
    epoch_counts = divide_epochs(total, ratio)
    assert sum(epoch_counts) == total
    assert epoch_counts == pytest.approx([total * weight / sum(ratio) for weight in ratio], abs=0.999)


@given(st.sampled_from([*ANNOTATIONS_BY_KEY, *SECTION_KEYS]), st.text("[](){},:-.0123456789eatrue&*!' ", max_size=12))
def test_arbitrary_override_gives_config_or_input_error(key, text):
    with suppress(InputError):
        assert isinstance(load_config("bundled", [key, text]), TrainingConfig)


@given(tokens=st.lists(st.sampled_from(["train:", "  lr:", " 1", "\n", "- ", "[", "]", "\t", "&a", "*a", "1:", "\0"])))
def test_arbitrary_file_gives_config_or_input_error(tmp_path_factory, tokens):
    path = tmp_path_factory.getbasetemp() / "arbitrary.yaml"
    path.write_text("".join(tokens))
    with suppress(InputError):
        assert isinstance(load_config(path), TrainingConfig)
