"""The exceptions that user input can cause. The command line prints each as one line."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

from .redaction import redact_credentials

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)


class RtlError(Exception):
    """Base class of every exception that this package raises deliberately. Its message has no URL password."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(redact_credentials(arg) if isinstance(arg, str) else arg for arg in args))


class InputError(RtlError, ValueError):
    """An invalid file, array or setting. The message quotes the invalid value."""


class MissingExtraError(RtlError, ImportError):
    """An optional dependency is not installed."""


class InvalidBoxWarning(UserWarning):
    """The tracker skipped boxes that have no area or are not finite."""


def format_os_error(error: OSError, output_option: str = "output path") -> str:
    """Return the message of `error`, with the cause and the remedy if a storage limit was reached.

    Args:
        error: Any operating system error.
        output_option: What selects the output location, such as "--out".
    """
    if error.errno in _DISK_FULL_ERRNOS:
        return f"the disk is full ({error}): free disk space, or choose another {output_option}"
    if error.errno == errno.EFBIG:
        return f"a file reached the size limit ({error}): raise `ulimit -f`, or choose another file system"
    return str(error)


def import_optional(module_name: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise `MissingExtraError` with the command that installs `extra`."""
    try:
        return import_module(module_name)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{error.name} is not installed. In your clone of rtl-plugin, run: pip install ".[{extra}]"'
        ) from error


def format_suggestion(unknown_name: str, valid_names: Iterable[str]) -> str:
    """Return the end of an error message: the closest of `valid_names` to `unknown_name`, or else all of them."""
    names = sorted(valid_names)
    matches = get_close_matches(unknown_name, names, n=1)
    return f"did you mean {matches[0]!r}?" if matches else f"choose from {', '.join(names)}"
