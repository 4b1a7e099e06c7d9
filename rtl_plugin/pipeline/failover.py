"""Continued tracking into the system's temporary directory, which is often on another disk, when output fails."""

import logging
import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from ..core.files import DurableFile
from ..core.tracks import TrackTable
from ..io.mot import format_result_rows, write_results
from ..report.frame_result import FrameResult, FrameWriter

log = logging.getLogger(__name__)


class FailoverWriter:
    """Passes results to `writer` until it raises `OSError`, then writes only MOT text, to a temporary directory.

    Args:
        writer: Writes to the output directory.
        mot_path: The MOT text file of `writer`. Its rows from before the failure are copied.
    """

    def __init__(self, writer: FrameWriter, mot_path: Path) -> None:
        self._writer = writer
        self._mot_path = mot_path
        self._error: OSError | None = None
        self._failover_path: Path | None = None
        self._failover_file: DurableFile | None = None

    def write(self, result: FrameResult) -> None:
        """Write `result`. Raises the original `OSError` if the temporary directory fails too."""
        if not self._error:
            try:
                self._writer.write(result)
            except OSError as error:
                self._fail_over(error, result.frame.number)
        if self._failover_file:
            with self._handle_failover_error():
                self._failover_file.append(format_result_rows(result.tracks))

    def close(self) -> None:
        try:
            self._writer.close()
        except OSError as error:
            if not self._error:
                self._fail_over(error)
        if self._failover_file:
            with self._handle_failover_error():
                self._failover_file.close()

    def finish(
        self, write_final_files: Callable[[], None] = lambda: None, revised_tracks: TrackTable | None = None
    ) -> None:
        """After `close`, call `write_final_files` unless output has failed already.

        Args:
            write_final_files: Writes to the output directory.
            revised_tracks: The final tracks, if they differ from the rows that were written frame by frame.

        Raises:
            OSError: Output failed, now or earlier. A note names the file that holds the tracks.
        """
        if not self._error:
            try:
                write_final_files()
            except OSError as error:
                self._fail_over(error)
        if not self._error:
            return
        if self._failover_path and self._failover_file:
            with self._handle_failover_error():
                self._failover_file.close()
                if revised_tracks is not None:
                    write_results(self._failover_path, revised_tracks)
            self._error.add_note(f"the tracks are saved in {self._failover_path}")
        raise self._error

    def _fail_over(self, error: OSError, first_missing_frame: float = math.inf) -> None:
        self._error = error
        with self._handle_failover_error():
            self._failover_path = Path(tempfile.mkdtemp(prefix="rtl-")) / self._mot_path.name
            log.warning("cannot write to %s; continuing in %s", self._mot_path.parent, self._failover_path)
            self._failover_file = DurableFile(self._failover_path)
            with suppress(FileNotFoundError), self._mot_path.open("rb") as rows:
                for row in takewhile(lambda row: int(row.split(b",")[0]) < first_missing_frame, rows):
                    self._failover_file.append(row)

    @contextmanager
    def _handle_failover_error(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            assert self._error
            if self._failover_file:
                with suppress(OSError):
                    self._failover_file.close()
                self._failover_file = None
            self._error.add_note(f"the temporary directory failed too, so only {self._mot_path} has tracks")
            raise self._error from None
