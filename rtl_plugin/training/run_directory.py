"""The files of a run in `data.save_dir`, and the overwrite rule for each of them.

Weight files have fixed names, so a conflict is an error before training starts. The config and the score log take
the next free name instead, because users keep and edit their own files under those names.
"""

import json
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from ..core.configs import format_yaml
from ..core.errors import InputError
from ..core.files import write_atomically
from ..core.output_files import (
    STATE_DIRECTORY_NAME,
    check_output_path,
    check_replaceable,
    compute_checksum,
    write_output,
)
from ..models.info import UNITS_FILE_NAME
from ..models.weights import read_weights
from .config_schema import TrainingConfig

logger = logging.getLogger(__name__)

COMMAND_NAME = "train"
SAVE_DIRECTORY_OPTION = "data.save_dir"
MODEL_DIRECTORY_NAME = "model"
LAST_CHECKPOINT_NAME = "model-last.pth.tar"
BEST_CHECKPOINT_NAME = "model-best.pth.tar"
NUMBERED_CHECKPOINT_PREFIX = "model.pth.tar-"


def check_no_earlier_run(save_directory: Path, resume_path: str | Path) -> None:
    """Raise `InputError` if `save_directory` has checkpoints, unless `resume_path` is in its model directory."""
    checkpoint_paths = list((save_directory / MODEL_DIRECTORY_NAME).glob("model*.pth.tar*"))
    if checkpoint_paths and not _is_resumed_in_place(save_directory, resume_path):
        latest_path = max(checkpoint_paths, key=lambda path: (path.name == LAST_CHECKPOINT_NAME, path.stat().st_mtime))
        raise InputError(
            f"{save_directory} holds an earlier run: continue it with `model.resume {latest_path}`, "
            f"or choose another {SAVE_DIRECTORY_OPTION}"
        )


def check_weight_files(save_directory: Path, resume_path: str | Path, start_epoch: int) -> None:
    """Apply the overwrite rule to each weight file that a run from `start_epoch` can write.

    A file has no checksum if version 0.1.0 wrote it, or if the process was killed while saving it. A run that resumes
    in `save_directory` accepts such a file if it has the metadata of this package.

    Args:
        save_directory: The value of `data.save_dir`.
        resume_path: The checkpoint that the run resumes from, or an empty string.
        start_epoch: The number of completed epochs.

    Raises:
        InputError: A file was modified after it was written, or was not written by a training run.
    """
    paths = sorted((save_directory / MODEL_DIRECTORY_NAME).glob("*"))
    manifest = _WeightManifest(save_directory)
    is_resumed = _is_resumed_in_place(save_directory, resume_path)
    if is_resumed and not manifest.entries:
        manifest.entries = dict.fromkeys(path.name for path in paths)
    for path in paths:
        epoch_text = path.name.removeprefix(NUMBERED_CHECKPOINT_PREFIX)
        is_later_checkpoint = epoch_text != path.name and epoch_text.isdecimal() and int(epoch_text) > start_epoch
        if is_later_checkpoint or path.name in (LAST_CHECKPOINT_NAME, BEST_CHECKPOINT_NAME, UNITS_FILE_NAME):
            is_unverified = path.name in manifest.entries and manifest.entries[path.name] is None
            if is_resumed and is_unverified and _has_plugin_metadata(path):
                manifest.record_file(path)
            manifest.check_file(path)


@contextmanager
def replace_weight_file(save_directory: Path, name: str) -> Iterator[Path]:
    """Yield the path of the weight file `name` for the block to write atomically, and record its checksum afterwards.

    Raises:
        InputError: The file exists, and the overwrite rule protects it.
    """
    path = save_directory / MODEL_DIRECTORY_NAME / name
    manifest = _WeightManifest(save_directory)
    manifest.check_file(path)
    manifest.write_entry(name, None)
    yield path
    manifest.record_file(path)


class _WeightManifest:
    """The checksum, size and modification time of each weight file by name. An entry is None while it is unverified."""

    def __init__(self, save_directory: Path) -> None:
        self._path = save_directory / STATE_DIRECTORY_NAME / "weights.json"
        try:
            self.entries: dict[str, dict[str, Any] | None] = json.loads(self._path.read_bytes())
        except FileNotFoundError, ValueError:
            self.entries = {}

    def check_file(self, path: Path) -> None:
        entry = self.entries.get(path.name) or {}
        if not (path.exists() and entry.get("stat") == _read_size_and_time(path)):  # Saves a checksum in each epoch.
            check_replaceable(path, entry.get("checksum"), SAVE_DIRECTORY_OPTION)

    def record_file(self, path: Path) -> None:
        self.write_entry(path.name, {"checksum": compute_checksum(path), "stat": _read_size_and_time(path)})

    def write_entry(self, name: str, entry: dict[str, Any] | None) -> None:
        self.entries[name] = entry
        with write_atomically(self._path) as temporary_path:
            temporary_path.write_text(json.dumps(self.entries))


def _read_size_and_time(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def _is_resumed_in_place(save_directory: Path, resume_path: str | Path) -> bool:
    model_directory = (save_directory / MODEL_DIRECTORY_NAME).resolve()
    return bool(resume_path) and Path(resume_path).expanduser().absolute().parent.resolve() == model_directory


def _has_plugin_metadata(path: Path) -> bool:
    try:
        return bool(read_weights(path).metadata)
    except InputError:
        return False


def write_config(save_directory: Path, config: TrainingConfig) -> None:
    """Write `config` to `config.yaml`, or to `config-2.yaml` and so on if the overwrite rule protects that file."""
    path = _find_writable_path(save_directory / "config.yaml", "config-{}.yaml")
    with write_output(path, COMMAND_NAME, SAVE_DIRECTORY_OPTION) as temporary_path:
        temporary_path.write_text(format_yaml(config.model_dump(mode="json")), encoding="utf-8")


def append_score_log(save_directory: Path, text: str) -> None:
    """Append `text` to `test.log`, or to `test.log-2` and so on if the overwrite rule protects that file.

    torchreid's `tools/parse_test_res.py` reads the last scores of a file that matches `test.log*`.
    """
    path = _find_writable_path(save_directory / "test.log", "test.log-{}")
    with write_output(path, COMMAND_NAME, SAVE_DIRECTORY_OPTION) as temporary_path:
        temporary_path.write_bytes((path.read_bytes() if path.exists() else b"") + os.fsencode(text))


def _find_writable_path(preferred_path: Path, name_template: str) -> Path:
    """Return the first of `preferred_path` and its numbered alternatives that is absent or an unchanged output."""
    path = preferred_path
    for number in count(2):
        try:
            check_output_path(path, COMMAND_NAME)
            break
        except InputError:
            path = preferred_path.with_name(name_template.format(number))
    if path != preferred_path and not path.exists():
        logger.info("keeping %s, which is not an unchanged output of a run, and writing %s", preferred_path, path.name)
    return path


def check_visrank_directories(save_directory: Path, dataset_names: Iterable[str]) -> dict[str, Path]:
    """Return the output directory of `test.visrank` for each dataset, as torchreid names it.

    Raises:
        InputError: A directory exists, and the overwrite rule protects it.
    """
    directories = {name: save_directory / f"visrank_{name}" for name in dataset_names}
    for directory in directories.values():
        check_output_path(directory, COMMAND_NAME, SAVE_DIRECTORY_OPTION)
    return directories
