"""Frame counts and stop requests, shared between a run and its local worker processes."""

import ctypes
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.sharedctypes import RawArray, RawValue

from ..core.errors import RtlError

log = logging.getLogger(__name__)

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_REFRESH_SECONDS = 0.2


class StopRequestedError(RtlError):
    """The user stopped a job: by a signal, or by closing the preview or the reader of standard output."""

    def __init__(self, message: str = "interrupted") -> None:
        super().__init__(message)


class RunProgress:
    """The state of `job_count` jobs in shared memory. It has no lock, so a killed worker cannot block the others.

    Attributes:
        frame_counts: The number of processed frames of each job.
        stop_flag: If set, jobs stop after the current frame and keep their results.
        abort_flag: If set, workers exit immediately.
    """

    def __init__(self, job_count: int) -> None:
        self.frame_counts = RawArray(ctypes.c_int64, job_count)
        self.stop_flag = RawValue(ctypes.c_bool, False)
        self.abort_flag = RawValue(ctypes.c_bool, False)

    @contextmanager
    def handle_signals(self) -> Iterator[None]:
        """Set `stop_flag` on any of `STOP_SIGNALS`, and abort on a further SIGINT.

        An ignored SIGTERM or SIGHUP, as under `nohup`, stays ignored.
        """

        def request_stop(signal_number: int, _: object) -> None:
            if self.stop_flag.value and signal_number == signal.SIGINT:
                self.abort_flag.value = True
                raise KeyboardInterrupt
            self.stop_flag.value = True

        previous_handlers = {}
        if threading.current_thread() is threading.main_thread():
            for signal_number in STOP_SIGNALS:
                if signal_number == signal.SIGINT or signal.getsignal(signal_number) != signal.SIG_IGN:
                    previous_handlers[signal_number] = signal.signal(signal_number, request_stop)
        try:
            yield
        finally:
            for signal_number, handler in previous_handlers.items():
                signal.signal(signal_number, handler)

    @contextmanager
    def show_bar(self, total_frame_count: int | None) -> Iterator[None]:
        """Show a progress bar if standard error is a terminal."""
        from tqdm import tqdm

        finished = threading.Event()

        def refresh_bar() -> None:
            is_stop_logged = False
            with tqdm(total=total_frame_count, unit=" frames", disable=None, leave=False, smoothing=0.05) as bar:
                while not finished.wait(_REFRESH_SECONDS):
                    bar.update(max(sum(self.frame_counts) - bar.n, 0))
                    if self.stop_flag.value and not is_stop_logged:
                        is_stop_logged = True
                        log.info("Stopping and saving the results. Press Ctrl-C again to quit immediately.")

        thread = threading.Thread(target=refresh_bar, daemon=True)
        thread.start()
        try:
            yield
        finally:
            finished.set()
            thread.join()


class ProgressReporter:
    """The access of job `job_index` to `progress`. Without `progress`, as on a cluster, it has no effect."""

    def __init__(self, progress: RunProgress | None = None, job_index: int = 0) -> None:
        self._progress = progress
        self._job_index = job_index

    def __reduce__(self) -> tuple[Callable[[int], ProgressReporter], tuple[int]]:
        return _create_worker_reporter, (self._job_index,)  # A process receives shared memory only when it starts.

    def count_frame(self) -> None:
        """Add one processed frame."""
        if self._progress:
            self._progress.frame_counts[self._job_index] += 1

    def is_stop_requested(self) -> bool:
        """Return whether the job should stop."""
        return bool(self._progress and self._progress.stop_flag.value)


_worker_progress: RunProgress | None = None


def set_worker_progress(progress: RunProgress) -> None:
    """Connect every `ProgressReporter` that this worker process unpickles to `progress`."""
    global _worker_progress
    _worker_progress = progress


def _create_worker_reporter(job_index: int) -> ProgressReporter:
    return ProgressReporter(_worker_progress, job_index)
