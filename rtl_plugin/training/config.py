"""Loading of a training config from a YAML file and command-line overrides.

Values stay text until pydantic converts them to the type of their key, so `data.save_dir 007` keeps its zeros.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..core.configs import find_config, parse_yaml
from ..core.errors import InputError, format_suggestion
from ..io.text import read_text
from .config_schema import ConfigSection, TrainingConfig

PAPER_EPOCH_RATIO = (1, 1, 2, 2)
_KEY_SHORTHANDS = {"model": "model.name", "loss": "loss.name"}
_YAML_MERGE_KEY = "<<"


def _iterate_annotations(section: type[ConfigSection], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, field in section.model_fields.items():
        if isinstance(field.default, ConfigSection):
            yield from _iterate_annotations(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field.annotation


ANNOTATIONS_BY_KEY = dict(_iterate_annotations(TrainingConfig))


def load_config(file: str | Path | None = None, overrides: Sequence[Any] = ()) -> TrainingConfig:
    """Return the config of `file` with `overrides` applied.

    Args:
        file: A YAML file, the name of a packaged config, or None for the defaults.
        overrides: Command-line words, as `KEY VALUE` pairs or `KEY=VALUE`.

    Raises:
        InputError: The file cannot be read, a key is unknown, or a value is invalid.
    """
    return apply_overrides(read_config_file(file) if file else {}, overrides)


def read_config_file(file: str | Path) -> dict[str, Any]:
    """Return the unvalidated sections of a YAML file or packaged config. Scalars are strings, or None if empty."""
    path = find_config(file)
    values = parse_yaml(read_text(path), path, as_text=True)
    if not isinstance(values, dict):
        raise InputError(f"{path} must be a mapping of sections such as `model:` and `train:`")
    try:
        return _resolve_merge_keys(values)
    except RecursionError as error:
        raise InputError(f"{path} has an alias that contains itself") from error


def _resolve_merge_keys(values: dict[str, Any]) -> dict[str, Any]:
    """Apply `<<`, which torchreid's YAML 1.1 parser supports and YAML 1.2 treats as an ordinary key."""
    resolved = {key: _resolve_merge_keys(value) if isinstance(value, dict) else value for key, value in values.items()}
    if isinstance(resolved.get(_YAML_MERGE_KEY), dict):
        return resolved.pop(_YAML_MERGE_KEY) | resolved
    return resolved


def apply_overrides(values: Mapping[str, Any], overrides: Sequence[Any]) -> TrainingConfig:
    """Return the config of the nested `values` with the command-line words `overrides` applied."""
    merged_values = dict(values)
    values_by_key = parse_overrides(overrides)
    for key, value in values_by_key.items():
        *section_names, name = key.split(".")
        section = merged_values
        for section_name in section_names:
            existing = section.get(section_name)
            section[section_name] = dict(existing) if isinstance(existing, dict) else {}
            section = section[section_name]
        section[name] = value
    config = validate_config(merged_values)
    rescale_stages(config, values_by_key)
    return config


def parse_overrides(words: Sequence[Any]) -> dict[str, Any]:
    """Return the unconverted value of each dotted key in `words`, which mix `KEY VALUE` and `KEY=VALUE`.

    The keys `model` and `loss` are short for `model.name` and `loss.name`. The last value of a repeated key is used.

    Raises:
        InputError: The last key has no value.
    """
    values_by_key = {}
    remaining_words = list(words)
    while remaining_words:
        key, separator, value = str(remaining_words.pop(0)).partition("=")
        if not separator:
            if not remaining_words:
                raise InputError(f"the override {key!r} has no value: expected KEY VALUE or KEY=VALUE")
            value = remaining_words.pop(0)
        values_by_key[_KEY_SHORTHANDS.get(key, key)] = value
    return values_by_key


def split_overrides(words: Sequence[str], starts_with_override: bool = False) -> tuple[list[str], list[str]]:
    """Separate the flags and their arguments from the overrides, which argparse would append to a flag such as `-s`.

    Args:
        words: Command-line words. Overrides start at a known config key and end at the next flag.
        starts_with_override: Whether the first word is a key even if it is unknown.

    Returns:
        The words of the flags, and the words of the overrides.
    """
    flag_words: list[str] = []
    override_words: list[str] = []
    is_override = starts_with_override
    remaining_words = list(words)
    while remaining_words:
        word = remaining_words.pop(0)
        key, separator, _ = word.partition("=")
        is_known_key = key in ANNOTATIONS_BY_KEY or bool(separator and key in _KEY_SHORTHANDS)
        is_override = (is_override or is_known_key) and not word.startswith("-")
        (override_words if is_override else flag_words).append(word)
        if is_override and not separator and remaining_words:
            override_words.append(remaining_words.pop(0))
    return flag_words, override_words


def validate_config(values: Mapping[str, Any] | TrainingConfig | None) -> TrainingConfig:
    """Return the config of the nested `values`, with defaults for the missing keys.

    Raises:
        InputError: A key is unknown, or a value is invalid. The message names the dotted key.
    """
    try:
        return TrainingConfig.model_validate(values or {})
    except ValidationError as error:
        details = error.errors()[0]
        key = ".".join(str(part) for part in details["loc"])
        if details["type"] == "extra_forbidden":
            section_keys = {known_key.rpartition(".")[0] for known_key in ANNOTATIONS_BY_KEY} - {""}
            raise make_unknown_key_error(key, [*ANNOTATIONS_BY_KEY, *section_keys]) from error
        raise make_value_error(key, error) from error


def make_unknown_key_error(key: str, known_keys: Collection[str]) -> InputError:
    """Return the error for `key`. It suggests the keys that end in `key`, or else the most similar key."""
    qualified_keys = [known_key for known_key in known_keys if known_key.endswith(f".{key}")]
    if qualified_keys:
        return InputError(f"no config key {key!r}: did you mean {' or '.join(map(repr, qualified_keys))}?")
    return InputError(f"no config key {key!r}: {format_suggestion(key, known_keys)}")


def make_value_error(key: str, error: ValidationError) -> InputError:
    """Return the one-line form of pydantic's `error` for the value of `key`."""
    details = error.errors()[0]
    reason = details["msg"].removeprefix("Value error, ")
    return InputError(f"config key {key} cannot be {details['input']!r:.80}: {reason}")


def rescale_stages(config: TrainingConfig, typed_keys: Collection[str]) -> None:
    """Scale `rtl.lr` and `rtl.epochs`, in place, to a `train.lr` or `train.max_epoch` among `typed_keys`.

    The stages keep their proportions. The highest learning rate of a stage that has epochs becomes `train.lr`.
    """
    rtl = config.rtl
    if rtl.lr and "train.lr" in typed_keys and "rtl.lr" not in typed_keys:
        epoch_counts = rtl.epochs or PAPER_EPOCH_RATIO
        max_rate = max(rate for rate, epoch_count in zip(rtl.lr, epoch_counts, strict=True) if epoch_count)
        rtl.lr = [config.train.lr * (rate / max_rate) for rate in rtl.lr]
    if rtl.epochs and "train.max_epoch" in typed_keys and "rtl.epochs" not in typed_keys:
        rtl.epochs = divide_epochs(config.train.max_epoch, rtl.epochs)


def divide_epochs(epoch_count: int, ratio: Sequence[int]) -> list[int]:
    """Return integers in the proportions of `ratio` that sum to `epoch_count`. Stage boundaries are rounded up."""
    boundaries = [-(-epoch_count * partial_sum // sum(ratio)) for partial_sum in accumulate(ratio, initial=0)]
    return [end - start for start, end in pairwise(boundaries)]


def flatten_config(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the leaves of the nested `values` by dotted key."""
    values_by_key: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            values_by_key |= flatten_config(value, f"{prefix}{name}.")
        else:
            values_by_key[f"{prefix}{name}"] = value
    return values_by_key
