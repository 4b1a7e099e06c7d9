"""The format of cache and manifest files: an `.npz` file of arrays and versioned JSON metadata, without pickles."""

import json
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.lib.format import read_array

from ..core.files import write_atomically

FORMAT_VERSION = 2
_METADATA_KEY = "facts"  # Stored in existing files.


def save_archive(path: Path, metadata: dict[str, Any], **arrays: Any) -> None:
    """Atomically write JSON-serializable `metadata` and the named `arrays` to `path`."""
    arrays[_METADATA_KEY] = json.dumps({**metadata, "version": FORMAT_VERSION}).encode()
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, **arrays)


def load_archive(path: Path, *names: str) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
    """Read a file that `save_archive` wrote.

    Args:
        path: The file.
        names: The arrays to read.

    Returns:
        The metadata and the arrays by name, or None if the file is absent, corrupt or of another version.
    """
    try:
        with ZipFile(path) as archive:  # `np.load` may stop before the end of a member, where its CRC is verified.
            arrays = {name: read_array(BytesIO(archive.read(f"{name}.npy"))) for name in (_METADATA_KEY, *names)}
        metadata = json.loads(arrays.pop(_METADATA_KEY).item())
    except Exception:  # The exception type depends on which byte is corrupt.
        return None
    return (metadata, arrays) if metadata.pop("version", None) == FORMAT_VERSION else None
