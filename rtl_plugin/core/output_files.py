"""The overwrite rule of every command: an existing path is replaced only if `rtl` wrote it and it is unchanged.

The evidence is a checksum in the `.rtl` directory beside the output. Without that evidence the path is the user's.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError
from .files import write_atomically

STATE_DIRECTORY_NAME = ".rtl"
_FILE_MANAGER_NAMES = frozenset({".DS_Store", "Thumbs.db", "desktop.ini"})  # Created by viewing a directory.
_CHECKSUM_LENGTH = 20


def compute_checksum(path: Path) -> str:
    """Return a checksum of the content of a file, or of the names and contents of all files under a directory."""
    if not path.is_dir():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:_CHECKSUM_LENGTH]
    digest = hashlib.sha256()
    for file_path in sorted(path.rglob("*")):
        if file_path.name not in _FILE_MANAGER_NAMES:
            checksum = compute_checksum(file_path) if file_path.is_file() else ""
            digest.update(os.fsencode(f"{file_path.relative_to(path).as_posix()}\0{checksum}\0"))
    return digest.hexdigest()[:_CHECKSUM_LENGTH]


def check_replaceable(path: Path, recorded_checksum: str | None, option: str = "--out") -> None:
    """Apply the overwrite rule to one path.

    Args:
        path: The file or directory that is about to be written.
        recorded_checksum: Its checksum when `rtl` wrote it, or None if there is no record.
        option: The option that selects `path`, for the error message.

    Raises:
        InputError: `path` exists, and has no record or has changed.
    """
    if not os.path.lexists(path):
        return
    remedy = f"move it, or choose another {option}"
    if recorded_checksum is None or not path.exists():
        raise InputError(f"{path} exists and is not a recorded output of this command: {remedy}")
    if compute_checksum(path) != recorded_checksum:
        raise InputError(f"{path} was modified after rtl wrote it: {remedy}")


def check_output_path(path: Path, command: str, option: str = "--out") -> None:
    """Raise `InputError` unless `path` is absent, or `command` wrote it and it is unchanged. Call it before any work.

    Args:
        path: The output file or directory.
        command: The subcommand that writes it, such as "export". One command never replaces the output of another.
        option: The option that selects `path`, for the error message.
    """
    record_path = _get_record_path(path, command)
    check_replaceable(path, record_path.read_text(errors="replace") if record_path.is_file() else None, option)


def record_output(path: Path, command: str) -> None:
    """Record the checksum of the file or directory `path`, so that `command` may replace it while it is unchanged."""
    with write_atomically(_get_record_path(path, command)) as temporary_path:
        temporary_path.write_text(compute_checksum(path))


@contextmanager
def write_output(path: Path, command: str, option: str = "--out") -> Iterator[Path]:
    """Yield a temporary path that becomes the recorded file `path` if the block finishes.

    The arguments are those of `check_output_path`, which runs before the block and again before the rename.
    """
    check_output_path(path, command, option)
    with write_atomically(path) as temporary_path:
        yield temporary_path
        check_output_path(path, command, option)
    record_output(path, command)


def _get_record_path(path: Path, command: str) -> Path:
    return path.parent / STATE_DIRECTORY_NAME / f"{path.name}.{command}.checksum"
