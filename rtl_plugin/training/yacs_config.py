"""The yacs config of a user's script under `rtl run`: the script's keys and the added keys, with one value parser."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, Literal, get_origin

from pydantic import TypeAdapter, ValidationError

from ..core.configs import parse_yaml
from .config import (
    ANNOTATIONS_BY_KEY,
    flatten_config,
    make_unknown_key_error,
    make_value_error,
    parse_overrides,
    read_config_file,
    rescale_stages,
    validate_config,
)
from .config_schema import ConfigSection, TrainingConfig, normalize_value


def extend_yacs_config(script_defaults: Any, typed_keys: list[str]) -> Any:
    """Return the `CfgNode` `script_defaults` with the added keys, parsing files and overrides as `rtl train` does.

    Args:
        script_defaults: The result of the script's `get_default_config`. Its values take precedence.
        typed_keys: Receives the keys that the script passes to `merge_from_list`.
    """

    class ExtendedConfig(type(script_defaults)):  # type: ignore[misc]
        def merge_from_file(self, file: str) -> None:
            set_yacs_values(self, flatten_config(read_config_file(file)))

        def merge_from_list(self, words: Sequence[Any]) -> None:
            values_by_key = parse_overrides([word for word in words if word != "--"])
            typed_keys.extend(values_by_key)
            set_yacs_values(self, values_by_key)

    return ExtendedConfig(_merge_sections(TrainingConfig().model_dump(mode="json"), script_defaults))


def set_yacs_values(node: Any, values_by_key: Mapping[str, Any]) -> None:
    """Convert each of `values_by_key` to the type of its dotted key, and assign it in the `CfgNode` `node`.

    Raises:
        InputError: A key is not in `node`, or a value does not have the type of its key.
    """
    current_values = flatten_config(node)
    for key, value in values_by_key.items():
        is_section = any(known_key.startswith(f"{key}.") for known_key in current_values)
        if is_section and value is None:
            continue
        if key not in current_values:
            raise make_unknown_key_error(key, current_values)
        *section_names, name = key.split(".")
        try:
            reduce(getattr, section_names, node)[name] = _convert_value(key, value, current_values[key])
        except ValidationError as error:
            raise make_value_error(key, error) from error


def _convert_value(key: str, value: Any, current_value: Any) -> Any:
    """Return `value` as the type of `key` in the schema or, for a key of the script, the type of `current_value`."""
    annotation = ANNOTATIONS_BY_KEY.get(key, type(current_value))
    if value is None and annotation is str:
        return ""
    value = normalize_value(value, annotation)
    if get_origin(annotation) is Literal:
        return value  # The script may support more choices than the schema.
    if annotation in (list, tuple) and not any(isinstance(element, str) for element in current_value):
        return annotation(_infer_type(element, key) for element in value)
    if current_value is None:
        return _infer_type(value, key)
    return TypeAdapter(annotation).validate_python(value)


def _infer_type(value: Any, key: str) -> Any:
    """Apply the YAML 1.2 core schema to the text in `value`, for a key whose default implies no element type."""
    if isinstance(value, list):
        return [_infer_type(element, key) for element in value]
    return parse_yaml(value, key) if isinstance(value, str) and value else value


def _merge_sections(defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**defaults, **overrides}
    for name, section in overrides.items():
        if isinstance(defaults.get(name), Mapping):
            merged[name] = _merge_sections(defaults[name], section)
    return merged


def convert_yacs_config(node: Any, typed_keys: Sequence[str]) -> TrainingConfig:
    """Return the validated config of the `CfgNode` `node`, without the keys that only the script defines."""
    config = validate_config(_select_schema_keys(node, TrainingConfig()))
    rescale_stages(config, typed_keys)
    return config


def _select_schema_keys(node: Mapping[str, Any], section: ConfigSection) -> dict[str, Any]:
    return {
        name: _select_schema_keys(node[name], default) if isinstance(default, ConfigSection) else node[name]
        for name, default in section
    }
