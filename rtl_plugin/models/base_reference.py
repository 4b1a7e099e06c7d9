"""The record of which base weights a set of residual units was trained on."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Metadata keys. Each path key has a counterpart with _RELATIVE_SUFFIX.
UNITS_CHECKSUM_KEY = "base_sha256"  # Only units files have this key.
INITIAL_CHECKSUM_KEY = "first_base"  # In checkpoints: the base at the start of training.
CHECKPOINT_PATH_KEY = "base_checkpoint"
_PRETRAINED_PATH_KEY = "base_file"
_RELATIVE_SUFFIX = "_relative"


@dataclass(frozen=True)
class BaseReference:
    """Identifies base weights, and lists where to find them. Without paths, they are the default ImageNet weights.

    Attributes:
        checksum: `compute_base_checksum` of the model, or "" if it is unknown.
        checkpoint_paths: Candidate paths of the `model.load_weights` file, in search order.
        pretrained_paths: Candidate paths of the `model.pretrained` file, in search order.
    """

    checksum: str = ""
    checkpoint_paths: tuple[Path, ...] = ()
    pretrained_paths: tuple[Path, ...] = ()

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any], file_path: Path) -> BaseReference:
        """Read the reference from the `metadata` of the checkpoint or units file at `file_path`.

        The search order is the recorded relative path, the recorded absolute path, and the file's own directory.
        """
        return cls(
            checksum=metadata.get(UNITS_CHECKSUM_KEY, metadata.get(INITIAL_CHECKSUM_KEY, "")),
            checkpoint_paths=_list_candidate_paths(metadata, CHECKPOINT_PATH_KEY, file_path),
            pretrained_paths=_list_candidate_paths(metadata, _PRETRAINED_PATH_KEY, file_path),
        )

    def to_metadata(self, directory: Path, checksum_key: str = INITIAL_CHECKSUM_KEY) -> dict[str, str]:
        """Return the metadata entries for a file in `directory`, with the checksum under `checksum_key`."""
        metadata = {checksum_key: self.checksum}
        for key, paths in (CHECKPOINT_PATH_KEY, self.checkpoint_paths), (_PRETRAINED_PATH_KEY, self.pretrained_paths):
            metadata[key] = ""
            if paths:
                path = next(filter(Path.is_file, paths), paths[0])
                metadata[key] = str(path)
                with suppress(ValueError):  # There is no relative path between Windows drives.
                    metadata[key + _RELATIVE_SUFFIX] = Path(os.path.relpath(path, directory.resolve())).as_posix()
        return metadata


def resolve_directory(path: str | Path) -> Path:
    """Return `path` as an absolute path with its directory resolved.

    The file itself may remain a symbolic link, because its suffix selects the reader and hub cache blobs have none.
    """
    path = Path(path).expanduser()
    return path.parent.resolve() / path.name


def _list_candidate_paths(metadata: Mapping[str, Any], key: str, file_path: Path) -> tuple[Path, ...]:
    if not metadata.get(key):
        return ()
    absolute_path = Path(metadata[key])
    relative_path = Path(metadata.get(key + _RELATIVE_SUFFIX, absolute_path))
    paths = (file_path.resolve().parent / relative_path, absolute_path, file_path.parent / relative_path.name)
    return tuple(dict.fromkeys(map(resolve_directory, paths)))
