"""Crash-safe file writing, file locks, and digests for cache keys."""

import hashlib
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from uuid import uuid4

SYNC_INTERVAL_SECONDS = 0.5
_TEMPORARY_PREFIX = ".rtl-scratch-"


@contextmanager
def write_atomically(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path with the same file name, which replaces `path` only if the block finishes.

    Parent directories are created. The mode of the file follows the umask, whichever mode its writer set.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_stale_files_once(path.parent)
    with _lock_temporary_directory(path.with_name(_TEMPORARY_PREFIX + uuid4().hex)) as temporary_directory:
        temporary_directory.mkdir()
        temporary_path = temporary_directory / path.name
        yield temporary_path
        with suppress(PermissionError):  # Some file systems have no modes.
            temporary_path.chmod(temporary_directory.stat().st_mode & 0o666)
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)


def remove_stale_temporary_files(directory: Path) -> None:
    """Remove what `write_atomically` left in `directory` when its process was killed. Active writers keep theirs."""
    for temporary_directory in directory.glob(_TEMPORARY_PREFIX + "?" * 32):
        with suppress(OSError), _lock_temporary_directory(temporary_directory):
            pass


# Listing a directory for every file written to it would take quadratic time.
_remove_stale_files_once = lru_cache(maxsize=1024)(remove_stale_temporary_files)


@contextmanager
def _lock_temporary_directory(directory: Path) -> Iterator[Path]:
    """Hold the lock that marks `directory` as in use, then remove the directory and the lock file."""
    lock_path = directory.with_name(f"{directory.name}.lock")
    with acquire_file_lock(lock_path, timeout=0):
        try:
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)
            with suppress(OSError):  # Windows removes the lock file on release.
                lock_path.unlink()


@contextmanager
def acquire_file_lock(path: Path, timeout: float) -> Iterator[None]:
    """Hold an inter-process lock on `path`, which is released when the process ends.

    Raises:
        TimeoutError: Another process held the lock for `timeout` seconds. A negative `timeout` never expires.
    """
    from filelock import FileLock

    with FileLock(path, timeout=timeout):
        yield


class DurableFile:
    """A new file whose appends are all-or-nothing, and are synced to disk within `SYNC_INTERVAL_SECONDS`."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb", buffering=0)
        self._size = 0
        self._synced_size = 0
        self._close_event = threading.Event()
        # A thread syncs, because the writer may block on its source indefinitely.
        self._sync_thread = threading.Thread(target=self._sync_periodically, daemon=True)
        self._sync_thread.start()

    def append(self, content: bytes) -> None:
        """Append `content`. On `OSError` the file is truncated to its previous size."""
        try:
            self.overwrite(self._size, content)
        except OSError:
            self._file.truncate(self._size)
            raise
        self._size += len(content)

    def overwrite(self, offset: int, content: bytes) -> None:
        """Write `content` at byte `offset`."""
        self._file.seek(offset)
        while content:
            content = content[self._file.write(content) :]

    def close(self) -> None:
        if not self._file.closed:
            self._close_event.set()
            self._sync_thread.join()
            with self._file:
                os.fsync(self._file.fileno())

    def _sync_periodically(self) -> None:
        while not self._close_event.wait(SYNC_INTERVAL_SECONDS):
            if self._synced_size != self._size:
                self._synced_size = self._size
                with suppress(OSError):  # A failing disk also fails the next write, which reports the error.
                    os.fsync(self._file.fileno())


def compute_digest(*values: object) -> str:
    """Return a 20-digit hash of the `repr` of `values`. A `Path` contributes its location, size and mtime."""
    descriptions = [_describe_file(value) if isinstance(value, Path) else value for value in values]
    return hashlib.sha256(repr(descriptions).encode()).hexdigest()[:20]


def _describe_file(path: Path) -> tuple[object, ...]:
    if not path.exists():
        return (str(path),)
    status = path.stat()
    return str(path.absolute()), status.st_size, status.st_mtime_ns
