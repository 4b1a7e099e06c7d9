"""The outcome of each job, the summary of a run, and the conversion of exceptions to messages."""

import traceback
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import RtlError, format_os_error

_MAX_LISTED_SOURCES = 20  # With more sources, the summary prints only totals.
_MAX_LISTED_NAMES = 3


@dataclass(frozen=True)
class JobOutcome:
    """The outcome for one source.

    Attributes:
        name: The name of the source in the output directory.
        error_message: Why the job failed, or None.
        is_skipped: An earlier run had finished the source with the same inputs.
        frame_count: The number of frames processed.
        track_count: The number of distinct track ids.
        paths: The output files, beginning with the MOT text if there is one.
        stem: The common prefix of their names, such as `clip` or `clip.part`.
        is_complete: The files cover the entire source.
        warnings: Messages for the user.
    """

    name: str
    error_message: str | None = None
    is_skipped: bool = False
    frame_count: int = 0
    track_count: int = 0
    paths: tuple[Path, ...] = ()
    stem: str = ""
    is_complete: bool = False
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class RunSummary:
    """The outcome of a run. `str` gives the text that `rtl track` prints.

    Attributes:
        output_directory: The directory as the user passed it.
        outcomes: One for each source, in input order.
        is_interrupted: A signal stopped the run before its recorded sources ended.
        seconds: Elapsed time.
        paths: The files that cover all sources: the report and the submission.
        scores: The score table, if the report has one.
    """

    output_directory: Path
    outcomes: list[JobOutcome]
    is_interrupted: bool = False
    seconds: float = 0
    paths: list[Path] = field(default_factory=list)
    scores: str = ""

    @property
    def error_messages(self) -> list[str]:
        """One line for each distinct error, with the names of the sources that it affects."""
        names_by_message = defaultdict(list)
        for outcome in self.outcomes:
            if outcome.error_message:
                names_by_message[outcome.error_message].append(outcome.name)
        return [
            message if len(names) == 1 and names[0] in message else f"{_format_names(names)}: {message}"
            for message, names in names_by_message.items()
        ]

    def __str__(self) -> str:
        outcomes = [outcome for outcome in self.outcomes if outcome.paths]
        lines = [self.scores, ""] if self.scores else []
        if len(outcomes) <= _MAX_LISTED_SOURCES:
            lines += map(_format_outcome, outcomes)
        finished_count = sum(outcome.error_message is None for outcome in outcomes)
        totals = f"Finished {finished_count} of {len(self.outcomes)} in {self.seconds:.1f} s"
        if skipped_count := sum(outcome.is_skipped for outcome in outcomes):
            totals += f", {skipped_count} of them by an earlier run (--force repeats them)"
        lines.append(f"{totals}. Files: {self.output_directory}")
        lines += [f"  {path}" for path in self.paths]
        return "\n".join(lines)


def format_error(error: BaseException) -> str:
    """Return a one-line message for `error`, followed by its notes.

    An exception that is neither an `RtlError` nor an `OSError` is shown with its type and source location.
    """
    text = format_os_error(error, "--out") if isinstance(error, OSError) else str(error)
    message = " ".join(text.split())
    if not isinstance(error, RtlError | OSError):
        message = f"{type(error).__name__}: {message}"
        if stack := traceback.extract_tb(error.__traceback__):
            message += f" ({stack[-1].filename}, line {stack[-1].lineno})"
    return "; ".join([message, *getattr(error, "__notes__", ())])


def _format_outcome(outcome: JobOutcome) -> str:
    status = ""
    if not outcome.is_complete:
        status = " (INCOMPLETE)" if outcome.error_message else " (the start only)"
    file_names = ", ".join(path.name for path in outcome.paths)
    return f"{outcome.name}{status}: {outcome.track_count} tracks in {outcome.frame_count} frames -> {file_names}"


def _format_names(names: list[str]) -> str:
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
