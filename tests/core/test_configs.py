import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtl_plugin.core.configs import find_config, format_yaml, parse_yaml
from rtl_plugin.core.errors import InputError


@pytest.mark.parametrize(
    ("text", "expected"),
    [("0010", 10), ("1e-3", 0.001), ("2024-01-05", "2024-01-05"), ("2024_01", "2024_01"), ("12:30", "12:30")],
)
def test_scalars_follow_yaml_1_2(text, expected):
    assert parse_yaml(f"key: {text}", "config") == {"key": expected}


def test_repeated_key_is_refused():
    with pytest.raises(InputError, match=r"config\.yaml is not valid YAML.*duplicate key"):
        parse_yaml("train: {lr: 1}\ntrain: {seed: 2}", "config.yaml")


def test_python_tag_is_refused():
    with pytest.raises(InputError, match="not valid YAML"):
        parse_yaml("key: !!python/name:os.getcwd ''", "config.yaml")


@given(st.lists(st.text("0123456789eo.-_:x", max_size=6) | st.integers() | st.floats(allow_nan=False) | st.none()))
def test_formatted_values_parse_unchanged(values):
    assert parse_yaml(format_yaml(values), "config") == values


@pytest.mark.parametrize("name", ["paper", "paper.yaml", "configs/track/paper.yaml"])
def test_packaged_config_is_found_by_name(name):
    assert find_config(name, "track").parts[-3:] == ("configs", "track", "paper.yaml")
