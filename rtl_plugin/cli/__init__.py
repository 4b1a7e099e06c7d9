"""The `rtl` command.

Each subcommand is a module of this package. Its docstring is its help text, and it defines `add_arguments(parser)`
and `run_command(args)`, which returns an exit code or None.
"""

import argparse
import logging
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module
from io import TextIOWrapper
from typing import NoReturn

from .. import __version__
from ..core.errors import InputError, RtlError, format_os_error, format_suggestion
from ..core.redaction import RedactingWriter, find_passwords, redact_credentials

COMMAND_SUMMARIES = {
    "demo": "track and score a generated scene; needs no data",
    "track": "track people in videos, image directories, MOT sequences or live sources",
    "render": "make the video and the report from any tracker's MOT result",
    "eval": "score one or several results against labels",
    "cvat": "write a result as a zip file that CVAT imports",
    "crops": "convert a MOTChallenge dataset to a re-identification dataset",
    "train": "train an embedder from a torchreid config",
    "run": "run your own torchreid scripts/main.py with this package's models and engines",
    "export": "export a trained embedder to ONNX",
    "compare": "compare embedders on labeled sequences",
    "adapt": "adapt the embedder to your camera, without labels",
    "fit": "refit the tracker on labeled sequences",
}
_OPENCV_SYSTEM_LIBRARIES = ("libGL.so", "libglib", "libgthread", "libxcb")
_INTERRUPTED_EXIT_CODE = 130


class _ArgumentParser(argparse.ArgumentParser):
    """Reports a usage error in one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


class _LogFormatter(logging.Formatter):
    """Shows the level only for warnings and errors."""

    def format(self, record: logging.LogRecord) -> str:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return prefix + record.getMessage()


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand. URL passwords are removed from everything that it prints.

    Args:
        argv: The arguments after the program name. The default is `sys.argv[1:]`.

    Returns:
        The exit code: 0 on success, 1 after an error, 130 after Ctrl-C.

    Raises:
        SystemExit: After `--help`, `--version` or a usage error.
    """
    arguments = sys.argv[1:] if argv is None else argv
    passwords = find_passwords(arguments)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file name may contain any bytes.
    with _redact_output(passwords), _log_to_stderr():
        try:
            args = _parse_arguments(arguments)
            if str(getattr(args, "out", None)) == "-":
                raise InputError("--out takes a path, not -. For tracks on standard output, use rtl track --jsonl")
            return args.run_command(args) or 0
        except KeyboardInterrupt:
            print("rtl: interrupted", file=sys.stderr)
            return _INTERRUPTED_EXIT_CODE
        except Exception as error:
            if (message := _format_error(error, passwords)) is None:
                raise
            print(message, file=sys.stderr)
            return 1


def _format_error(error: Exception, passwords: Sequence[str]) -> str | None:
    """Return one line for an error that the user can correct, or a traceback that needs redaction, or else None."""
    if isinstance(error, RtlError | OSError):
        message = format_os_error(error) if isinstance(error, OSError) else str(error)
        return f"rtl: error: {' '.join(message.splitlines())}"
    if isinstance(error, ImportError) and any(library in str(error) for library in _OPENCV_SYSTEM_LIBRARIES):
        return f"rtl: error: {error}. OpenCV needs it: apt-get install libgl1 libglib2.0-0"
    traceback_text = "".join(traceback.format_exception(error)).rstrip()
    return traceback_text if redact_credentials(traceback_text, passwords) != traceback_text else None


def _parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    """Import only the module of the requested subcommand, because some import torch."""
    parser = _ArgumentParser(prog="rtl", description="Train person embedders, and track people with them.")
    parser.add_argument("--version", action="version", version=f"rtl-plugin {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    requested_name = arguments[0] if arguments and not arguments[0].startswith("-") else None
    if requested_name is not None and requested_name not in COMMAND_SUMMARIES:
        parser.error(f"no command {requested_name!r}: {format_suggestion(requested_name, COMMAND_SUMMARIES)}")
    for name, summary in COMMAND_SUMMARIES.items():
        subparser = subparsers.add_parser(name, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter)
        if name == requested_name:
            module = import_module(f"{__name__}.{name}")
            subparser.description = module.__doc__
            module.add_arguments(subparser)
            subparser.set_defaults(run_command=module.run_command)
    return parser.parse_args(arguments or ["--help"])


@contextmanager
def _redact_output(passwords: Sequence[str]) -> Iterator[None]:
    with ExitStack() as stack:
        for stream, redirect in ((sys.stdout, redirect_stdout), (sys.stderr, redirect_stderr)):
            if stream is not None:  # None if the process started with that descriptor closed.
                stack.enter_context(redirect(RedactingWriter(stream, passwords)))
        yield


@contextmanager
def _log_to_stderr() -> Iterator[None]:
    logger = logging.getLogger("rtl_plugin")
    handler = logging.StreamHandler()
    handler.setFormatter(_LogFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
