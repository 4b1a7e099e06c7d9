"""Lookup, parsing and formatting of the YAML configs of training and of the tracker."""

from importlib import resources
from pathlib import Path
from typing import Any, ClassVar

import yaml
from yamlcore import CoreDumper, CoreLoader

from .errors import InputError, format_suggestion


def find_config(name: str | Path, subdirectory: str = "") -> Path:
    """Return the path of a config file.

    Args:
        name: An existing file, or a packaged config as `paper`, `paper.yaml` or `configs/track/paper.yaml`.
        subdirectory: The directory under `configs` that holds the packaged configs of this kind.

    Raises:
        InputError: `name` is neither a file nor a packaged config.
    """
    path = Path(name)
    if path.is_file():
        return path
    directory = Path(str(resources.files("rtl_plugin") / "configs" / subdirectory))
    packaged_paths = {config_path.stem: config_path for config_path in directory.glob("*.yaml")}
    if path.stem in packaged_paths and path.parent in (Path(), Path("configs", subdirectory)):
        return packaged_paths[path.stem]
    raise InputError(f"no config {str(name)!r}: {format_suggestion(path.stem, packaged_paths)}")


class _TextLoader(CoreLoader):
    """Resolves only null implicitly, so that every other scalar stays a string."""

    yaml_implicit_resolvers: ClassVar = {
        first_character: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for first_character, resolvers in CoreLoader.yaml_implicit_resolvers.items()
    }


def parse_yaml(text: str | bytes, source: object, *, as_text: bool = False) -> Any:
    """Parse `text` with the YAML 1.2 core schema: `0010` is ten, and `no`, `12:30` and `2024-01-05` are strings.

    Args:
        text: The YAML document.
        source: The file or key that `text` comes from.
        as_text: Whether numbers and booleans stay the strings that were written, for a schema to convert.

    Raises:
        InputError: `text` is invalid or repeats a key. The message names `source`.
    """
    try:
        return yaml.load(text, _TextLoader if as_text else CoreLoader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from error


def format_yaml(values: Any) -> str:
    """Return YAML 1.2 text that `parse_yaml` reads back as `values`, with keys in their given order."""
    return yaml.dump(values, Dumper=CoreDumper, sort_keys=False, allow_unicode=True)
