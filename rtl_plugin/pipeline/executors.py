"""Executors for jobs: this process, local processes, or Dask. A job that fails or kills its worker affects no other."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any

import cv2

from ..core.errors import InputError, RtlError, import_optional
from .progress import STOP_SIGNALS, RunProgress, set_worker_progress

_FUTURE_POLL_SECONDS = 0.05
_PARENT_POLL_SECONDS = 0.2


class WorkerDiedError(RtlError):
    """The process that ran a job was terminated."""


def compute_worker_thread_count(worker_count: int) -> int:
    """Return the number of CPUs for each of `worker_count` local workers."""
    return max((os.process_cpu_count() or 1) // worker_count, 1)


@contextmanager
def open_executor(progress: RunProgress, worker_count: int, cluster: str | None) -> Iterator[Executor]:
    """Yield an executor for the Dask scheduler at `cluster`, or else for `worker_count` local workers.

    Raises:
        InputError: There is no scheduler at `cluster`.
    """
    if not cluster:
        with IsolatedProcessExecutor(progress, worker_count) if worker_count > 1 else InlineExecutor() as executor:
            yield executor
        return
    try:
        client = import_optional("distributed", "cluster").Client(cluster, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler at {cluster}: {error}") from error
    executor = client.get_executor(pure=False)
    try:
        yield executor
    finally:
        executor.shutdown(wait=False)
        client.close()


def poll_futures(futures: dict[int, Future], progress: RunProgress) -> Iterator[int]:
    """Yield the key of each future when it is done, or is cancelled by a stop request.

    It polls because Ctrl-C cannot interrupt a blocking wait on Windows.
    """
    pending = dict(futures)
    while pending:
        for key, future in list(pending.items()):
            if future.done() or (progress.stop_flag.value and future.cancel()):
                del pending[key]
                yield key
        if pending:
            time.sleep(_FUTURE_POLL_SECONDS)


def get_future_result(future: Future, is_cluster: bool) -> Any:
    """Return `future.result()`. Raise `WorkerDiedError` if its local or Dask worker died."""
    error_type = import_optional("distributed", "cluster").KilledWorker if is_cluster else BrokenProcessPool
    try:
        return future.result()
    except error_type as error:
        message = "its worker process died on every attempt: out of memory, or a crash in a decoder or model"
        raise WorkerDiedError(message) from error


class InlineExecutor(Executor):
    """Runs each function in `submit`."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        future: Future = Future()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class IsolatedProcessExecutor(ThreadPoolExecutor):
    """Runs functions in `worker_count` processes, and retries a function once if its process dies.

    Each thread uses a pool of one process, because a death in a larger pool would fail all of its jobs.
    """

    def __init__(self, progress: RunProgress, worker_count: int) -> None:
        super().__init__(worker_count)
        self._progress = progress
        self._worker_thread_count = compute_worker_thread_count(worker_count)
        self._idle_pools: SimpleQueue[ProcessPoolExecutor] = SimpleQueue()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        return super().submit(self._run_with_retry, function, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        super().shutdown(wait, cancel_futures=cancel_futures)
        while not self._idle_pools.empty():
            self._idle_pools.get().shutdown()

    def _run_with_retry(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if hasattr(signal, "pthread_sigmask"):  # Workers inherit the mask, so Ctrl-C cannot kill them during startup.
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            return self._run_in_process(function, *args, **kwargs)
        except BrokenProcessPool:
            if self._progress.stop_flag.value:
                raise
            return self._run_in_process(function, *args, **kwargs)

    def _run_in_process(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            pool = self._idle_pools.get_nowait()
        except Empty:
            context = multiprocessing.get_context("spawn")
            pool = ProcessPoolExecutor(1, context, _initialize_worker, (self._progress, self._worker_thread_count))
        future = pool.submit(function, *args, **kwargs)
        if not isinstance(future.exception(), BrokenProcessPool):
            self._idle_pools.put(pool)
        return future.result()


def _initialize_worker(progress: RunProgress, thread_count: int) -> None:
    set_worker_progress(progress)
    cv2.setNumThreads(thread_count)
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)  # The parent forwards them through `progress`.
    threading.Thread(target=_exit_with_parent, args=(progress,), daemon=True).start()


def _exit_with_parent(progress: RunProgress) -> None:
    parent = multiprocessing.parent_process()
    while parent and parent.is_alive() and not progress.abort_flag.value:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)
