"""A complete run: plan one job for each source, execute the jobs, then write the report and the submission."""

import logging
import time
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import RtlError
from ..core.files import remove_stale_temporary_files
from ..core.output_files import STATE_DIRECTORY_NAME
from .executors import WorkerDiedError, get_future_result, open_executor, poll_futures
from .job_runner import run_job
from .jobs import Job
from .options import Options
from .planning import Address, plan_jobs
from .progress import ProgressReporter, RunProgress, StopRequestedError
from .run_outputs import write_run_outputs
from .summary import JobOutcome, RunSummary, format_error

log = logging.getLogger(__name__)


def track(
    sources: Address | Iterable[Address],
    out: str | Path = "runs/track",
    *,
    jobs: int | None = 1,
    cluster: str | None = None,
    **options: Any,
) -> RunSummary:
    """Run `rtl track` from Python.

    Args:
        sources: One or more paths, URLs or webcam indices.
        out: The output directory.
        jobs: The number of local workers. With 1 the calling process does the work; None selects it by CPU count.
        cluster: The address of a Dask scheduler.
        options: The fields of `Options`.

    Returns:
        The summary, which prints as that of the command.

    Raises:
        RtlError: The request is invalid, or a source failed. In that case the other sources are finished first.
        KeyboardInterrupt: A signal stopped the run. The partial results are saved first.
    """
    addresses = [sources] if isinstance(sources, str | Path | int) else sources
    summary = run_sources(addresses, out, Options(**options), jobs, cluster)
    if summary.is_interrupted:
        raise KeyboardInterrupt
    if summary.error_messages:
        raise RtlError("; ".join(summary.error_messages))
    return summary


def run_sources(
    addresses: Iterable[Address],
    output_directory: str | Path,
    options: Options,
    worker_count: int | None = 1,
    cluster: str | None = None,
    result_path: Path | None = None,
) -> RunSummary:
    """Track or render sources. The error of a source is not raised, but stored in its outcome.

    Args:
        addresses: Paths, URLs or webcam indices.
        output_directory: Created if it does not exist.
        options: The options of the run.
        worker_count: The number of local workers; None selects it by CPU count.
        cluster: The address of a Dask scheduler.
        result_path: MOT text, or a directory with `<name>.txt` for each source, to render instead of tracking.

    Raises:
        RtlError: The request is invalid, or `output_directory` cannot be written.
    """
    start_time = time.monotonic()
    absolute_directory = Path(output_directory).expanduser().absolute()
    jobs, worker_count = plan_jobs(addresses, absolute_directory, options, worker_count, cluster, result_path)
    progress = RunProgress(len(jobs))
    error_messages: list[str] = []
    try:
        (absolute_directory / STATE_DIRECTORY_NAME).mkdir(parents=True, exist_ok=True)
        remove_stale_temporary_files(absolute_directory)
        remove_stale_temporary_files(absolute_directory / STATE_DIRECTORY_NAME)
        with open_executor(progress, worker_count, cluster) as executor, progress.handle_signals():
            outcomes = _execute_jobs(executor, jobs, progress, is_cluster=bool(cluster))
            is_interrupted = progress.stop_flag.value and not jobs[0].source.is_live  # A signal ends a live run.
            summary = RunSummary(Path(output_directory), outcomes, is_interrupted)
            error_messages = summary.error_messages
            summary = write_run_outputs(summary, jobs)
    except OSError as error:
        message = f"cannot write to {output_directory}: {format_error(error)}"
        raise RtlError("; ".join([message, *error_messages])) from error
    return replace(summary, seconds=time.monotonic() - start_time)


def _execute_jobs(executor: Executor, jobs: list[Job], progress: RunProgress, is_cluster: bool) -> list[JobOutcome]:
    outcomes: dict[int, JobOutcome] = {}

    def execute_batch(job_indices: list[int]) -> list[int]:
        """Store the outcomes of these jobs, and return the indices of those whose worker died."""
        futures = {
            index: executor.submit(run_job, jobs[index], ProgressReporter(progress, index)) for index in job_indices
        }
        crashed_indices = []
        for index in poll_futures(futures, progress):
            progress.frame_counts[index] = jobs[index].total_frame_count
            try:
                if futures[index].cancelled():
                    raise StopRequestedError
                outcomes[index] = get_future_result(futures[index], is_cluster)
            except Exception as error:  # Also a job that cannot be pickled, as with a lambda for a detector.
                outcomes[index] = JobOutcome(jobs[index].name, format_error(error))
                if isinstance(error, WorkerDiedError):
                    crashed_indices.append(index)
        return crashed_indices

    with progress.show_bar(sum(job.total_frame_count for job in jobs) or None):
        longest_first = sorted(range(len(jobs)), key=lambda index: -jobs[index].expected_frame_count)
        crashed_indices = execute_batch(longest_first)
        if len(crashed_indices) > 1:  # Dask also fails the jobs that were only queued on the worker that died.
            for index in sorted(crashed_indices):
                execute_batch([index])
    ordered_outcomes = [outcomes[index] for index in range(len(jobs))]
    for outcome in ordered_outcomes:
        for warning in outcome.warnings:
            log.warning("%s", warning)
    return ordered_outcomes
