"""Manifests: the records of which files in an output directory `rtl` wrote, and from which inputs.

Only a manifest removes or replaces an output, and only under the overwrite rule of `core/output_files.py`.
"""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from ..core.errors import InputError
from ..core.files import acquire_file_lock, compute_digest
from ..core.output_files import STATE_DIRECTORY_NAME, check_replaceable, compute_checksum
from ..io.archive import load_archive, save_archive
from ..io.images import list_directory
from ..io.sources import ARCHIVE_DIRECTORY_NAME

_IN_PROGRESS = "being written"  # Stored in place of the checksum of a reserved file.
_SAMPLE_BYTES = 2**20


class Manifest(BaseModel):
    """The checksums of a set of output files.

    Attributes:
        path: The manifest file, in the state directory.
        files: Checksum by key. A key is a path relative to the output directory, or a name in the state directory.
        stat_digests: By key, a digest of the size and modification time at which the checksum was computed.
        warnings: Messages about files that were moved or removed. They are not saved.
    """

    path: Path = Field(exclude=True)
    files: dict[str, str] = {}
    stat_digests: dict[str, str] = {}
    warnings: list[str] = Field(default=[], exclude=True)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a manifest. One that is absent or corrupt lists no files."""
        archive = load_archive(path)
        return cls(path=path, **(archive[0] if archive else {}))

    @classmethod
    @contextmanager
    def lock(cls, path: Path, timeout: float = 2) -> Iterator[Self]:
        """Yield the manifest under an exclusive lock.

        Raises:
            InputError: Another run holds the lock for `timeout` seconds.
        """
        with ExitStack() as stack:
            try:
                stack.enter_context(acquire_file_lock(path.with_suffix(".lock"), timeout))
            except TimeoutError:
                raise InputError(f"another run is writing the same files in {path.parent.parent}") from None
            yield cls.load(path)

    @property
    def output_directory(self) -> Path:
        return self.path.parent.parent

    def save(self) -> None:
        """Write the manifest file."""
        save_archive(self.path, self.model_dump())

    def is_recorded(self, path: Path) -> bool:
        """Return whether `path` exists and is listed, whatever its content."""
        return self._get_key(path) in self.files and path.exists()

    def is_unchanged(self, path: Path, trust_stat: bool = False) -> bool:
        """Return whether `path` exists with its recorded content. `trust_stat` is as in `check_paths`."""
        if not self.is_recorded(path):
            return False
        return self._is_verified(path, trust_stat) or compute_checksum(path) == self.files[self._get_key(path)]

    def check_paths(self, paths: Iterable[Path], trust_stat: bool = False) -> None:
        """Apply the overwrite rule to those of `paths` that are outside the state directory.

        Args:
            paths: Files or directories that are to be replaced or removed.
            trust_stat: Do not read a file whose size and modification time are as recorded. This keeps a rerun fast
                with long videos; it is for checks after which nothing is deleted.

        Raises:
            InputError: A path exists, and is not recorded or was modified.
        """
        for path in paths:
            if path.parent != self.path.parent and not self._is_verified(path, trust_stat):
                check_replaceable(path, self.files.get(self._get_key(path)))

    def reserve_files(self, paths: list[Path]) -> None:
        """Check and list files that are about to be written, so that a crash leaves none of them unrecorded."""
        self.check_paths(paths)
        self.files |= dict.fromkeys(map(self._get_key, paths), _IN_PROGRESS)
        self.save()

    def record_checksums(self, paths: Iterable[Path]) -> None:
        """Record the current content of `paths`, drop the entries of missing files, and save."""
        for path in filter(Path.exists, paths):
            self.files[self._get_key(path)] = compute_checksum(path)
            self.stat_digests[self._get_key(path)] = _compute_stat_digest(path)
        directories = (self.output_directory, self.path.parent)
        for key in list(self.files):
            if not any((directory / key).exists() for directory in directories):
                del self.files[key]
                self.stat_digests.pop(key, None)
        self.save()

    def remove_files(self, paths: Iterable[Path]) -> None:
        """Remove those of `paths` that are recorded and unchanged."""
        for path in filter(self.is_unchanged, paths):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def archive_files(self, paths: Iterable[Path]) -> list[Path]:
        """Move results that cannot be reproduced to the first `earlier-results/<index>` that has none of their names.

        Paths that are not recorded and unchanged, or not directly in the output directory, are skipped.

        Returns:
            The new paths, which are recorded.
        """
        paths = [path for path in paths if path.parent == self.output_directory and self.is_unchanged(path)]
        if not paths:
            return []
        for index in count(1):
            archive_directory = self.output_directory / ARCHIVE_DIRECTORY_NAME / str(index)
            if not any((archive_directory / path.name).exists() for path in paths):
                break
        archive_directory.mkdir(parents=True, exist_ok=True)
        archived_paths = [path.rename(archive_directory / path.name) for path in paths]
        self.record_checksums(archived_paths)
        self.warnings.append(f"moved the earlier {', '.join(path.name for path in paths)} to {archive_directory}")
        return archived_paths

    def _get_key(self, path: Path) -> str:
        return path.name if path.parent == self.path.parent else path.relative_to(self.output_directory).as_posix()

    def _is_verified(self, path: Path, trust_stat: bool) -> bool:
        """Return whether `path` is known to be unchanged without its checksum."""
        if not self.is_recorded(path):
            return False
        key = self._get_key(path)
        if self.files[key] == _IN_PROGRESS:
            return True
        if key not in self.stat_digests:
            return self.files[key] == _compute_legacy_checksum(path)
        return trust_stat and self.stat_digests[key] == _compute_stat_digest(path)


class RunManifest(Manifest):
    """The manifest of the files that cover several sources: the reports and the submission.

    Attributes:
        reports: The source names in each report, by file name.
    """

    reports: dict[str, list[str]] = Field(default_factory=dict)

    @staticmethod
    def get_path(output_directory: Path) -> Path:
        """Return the path of the run manifest of `output_directory`."""
        return output_directory / STATE_DIRECTORY_NAME / "run.npz"


def compute_sample_digest(path: Path) -> str:
    """Return a digest of a file's size and first mebibyte, which distinguishes videos without reading them."""
    with path.open("rb") as file:
        return compute_digest(path.stat().st_size, file.read(_SAMPLE_BYTES))


def _compute_stat_digest(path: Path) -> str:
    file_paths = sorted(path.rglob("*")) if path.is_dir() else [path]
    stats = [(file_path.name, file_path.lstat()) for file_path in file_paths]
    return compute_digest([(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats])


def _compute_legacy_checksum(path: Path) -> str | None:
    """Return what a manifest without `stat_digests` holds for a directory or video. Other checksums are unchanged."""
    if path.is_dir():
        file_paths = [file_path for file_path in list_directory(path) if file_path.name != "Thumbs.db"]
        return compute_digest([(file_path.name, file_path.stat().st_size) for file_path in file_paths])
    return compute_sample_digest(path) if path.suffix == ".mp4" else None
