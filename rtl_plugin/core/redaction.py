"""Removal of URL passwords from text. The CLI applies it to everything that it prints."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath
from typing import Any, TextIO

_MASK = "***"
_URL_PASSWORD = re.compile(r'(:/+[^\s:/@"]*:)[^\s"]*(?=@)')
_SECRET_PARAMETER = re.compile(
    r"""((?:[?&/_](?:password|passwd|pwd)|[?&](?:pass|token|key|secret))=)[^\s&"']+""", re.IGNORECASE
)
# Also matches a scheme with a mistyped separator, such as "rtsp:/", "rtsp//" or "rtsp;\\".
_SCHEME = re.compile(r"\w\w[:;][/\\]+|\b(?:rtsp|rtmp|http)s?(?:[:;]|[/\\]{2})[/\\]*", re.IGNORECASE)
_DRIVE_LETTER = re.compile(r"[A-Za-z]:[/\\]")
_HOST_AND_PORT = re.compile(r"(?:\[[^\]]*\]|[^:/?]*)(?::\d{1,5})?(?:[/?]|$)")


def find_passwords(arguments: Iterable[str]) -> list[str]:
    """Return the substrings of command-line arguments that may be URL passwords, longest first.

    The URLs may be malformed: quoted, without a scheme or an "@", or split into several arguments by a space. Each
    substring includes an adjacent ":" or "@", so that a short password does not match unrelated text.
    """
    passwords = set()
    is_url_unterminated = False
    for argument in arguments:
        if os.path.exists(argument) or _DRIVE_LETTER.match(argument):
            continue
        scheme = _SCHEME.search(argument)
        remainder = argument[scheme.end() :] if scheme else argument
        if "@" in remainder:
            user_info = remainder[: remainder.rindex("@") + 1]
            passwords |= {user_info[colon.end() :] for colon in re.finditer(":", user_info)}
            if is_url_unterminated or (scheme and ":" not in user_info):
                passwords.add(user_info)
            is_url_unterminated = False
        elif scheme and ":" in remainder and not _HOST_AND_PORT.match(remainder):
            passwords.add(remainder[remainder.index(":") :])
            is_url_unterminated = True
    # A message may quote an argument with `repr`, or after conversion to a path.
    spellings = {text for password in passwords for text in (password, repr(password)[1:-1], str(PurePath(password)))}
    return sorted(spellings - {"@", ":"}, key=len, reverse=True)


def redact_credentials(text: str, passwords: Sequence[str] = ()) -> str:
    """Return `text` with passwords replaced by `***`.

    Args:
        text: Any text. Passwords of well-formed URLs, and query parameters such as `token=`, are always replaced.
        passwords: Further substrings to replace, from `find_passwords`.
    """
    for password in passwords:
        text = text.replace(password, f"{_MASK}@" if password.endswith("@") else f":{_MASK}")
    if "@" in text:
        text = _URL_PASSWORD.sub(rf"\1{_MASK}", text)
    return _SECRET_PARAMETER.sub(rf"\1{_MASK}", text) if "=" in text else text


class RedactingWriter:
    """A proxy for a text stream that applies `redact_credentials` to each write.

    Args:
        stream: The stream to write to.
        passwords: Substrings to replace, from `find_passwords`.
    """

    def __init__(self, stream: TextIO, passwords: Sequence[str]) -> None:
        self._stream = stream
        self._passwords = passwords

    def write(self, text: str) -> int:
        self._stream.write(redact_credentials(text, self._passwords))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
