"""The `.embeddings.npy` file: a structured array with one row for each track.

Its fields are `id`, `embedding`, `embedder` (a name for display) and `fingerprint` (which identifies the model).
Older files have only the first two.
"""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.lib.format import write_array_header_1_0

from ..core.files import DurableFile


class EmbeddingFile:
    """Writes an embeddings file that `numpy.load` can read after every append.

    Args:
        path: The file to create.
        embedder_name: The value of the `embedder` field.
        fingerprint: The value of the `fingerprint` field.
    """

    def __init__(self, path: Path, embedder_name: str, fingerprint: str) -> None:
        self._file = DurableFile(path)
        self._embedder_name = embedder_name
        self._fingerprint = fingerprint
        self._row_count = 0

    def append(self, embeddings: Mapping[int, np.ndarray]) -> None:
        """Append (D,) vectors by track id. An empty or NaN vector, of a track that was never embedded, is omitted."""
        rows = [
            (track_id, vector, self._embedder_name, self._fingerprint)
            for track_id, vector in embeddings.items()
            if np.abs(vector).sum() > 0
        ]
        if rows:
            self._append_rows(np.array(rows, self._build_dtype(len(rows[0][1]))))

    def close(self) -> None:
        """Close the file. Without any row, it holds an empty array."""
        try:
            if not self._row_count:
                self._append_rows(np.empty(0, self._build_dtype(0)))
        finally:
            self._file.close()

    def _build_dtype(self, dimension: int) -> np.dtype:
        return np.dtype(
            [
                ("id", "<i8"),
                ("embedding", "<f4", (dimension,)),
                ("embedder", f"<U{len(self._embedder_name)}"),
                ("fingerprint", f"<U{len(self._fingerprint)}"),
            ]
        )

    def _append_rows(self, rows: np.ndarray) -> None:
        if not self._row_count:
            self._file.append(_encode_header(rows.dtype, 0))
        self._file.append(rows.tobytes())
        self._row_count += len(rows)
        self._file.overwrite(0, _encode_header(rows.dtype, self._row_count))  # NumPy pads the header for any count.


def _encode_header(dtype: np.dtype, row_count: int) -> bytes:
    header = BytesIO()
    write_array_header_1_0(header, {"descr": dtype.descr, "fortran_order": False, "shape": (row_count,)})
    return header.getvalue()
