"""HTTP downloads for FFmpeg's HLS demuxer.

On its own, the demuxer ignores the CA file for segments, downloads from every variant, and silently skips a segment
that fails.
"""

import re
from base64 import b64encode
from http import HTTPStatus
from io import BytesIO
from urllib.parse import urljoin

import av
import requests

from ..core.errors import InputError
from .tls import check_certificate, find_ca_file

_VARIANT = re.compile(r"^#EXT-X-STREAM-INF:(?P<attributes>.*)\n(?:#.*\n|\s*\n)*(?P<uri>[^#\s].*)", re.MULTILINE)
_URI = re.compile(r'^[^#\s].*|(?<=URI=")[^"]+', re.MULTILINE)
_ENCRYPTED_PREFIX = "crypto+"


class HlsDownloader:
    """Downloads the playlists, keys and segments of one HLS source.

    Args:
        label: Name of the source for error messages, without credentials.
        timeout: Seconds without data after which a download fails.

    Attributes:
        first_error: The error of the first download that failed, or None.
    """

    def __init__(self, label: str, timeout: float) -> None:
        self.first_error: InputError | None = None
        self._label = label
        self._timeout = timeout
        self._session = requests.Session()

    def open_url(self, url: str, flags: int, options: dict[str, str]) -> BytesIO:
        """Return the content of `url`. This is the `io_open` callback of `av.open`.

        An exception cannot pass through FFmpeg, so a failure returns no bytes and sets `first_error`.

        Args:
            url: An HTTP(S) URL, with the prefix "crypto+" for an AES-128 segment.
            flags: FFmpeg's open mode, which is unused.
            options: FFmpeg's protocol options: a byte range (`offset`, `end_offset`), and the AES `key` and `iv`.
        """
        try:
            response = self._request_url(url.removeprefix(_ENCRYPTED_PREFIX), options)
        except InputError as error:
            self.first_error = self.first_error or error
            return BytesIO()
        content = response.content
        if "end_offset" in options and response.status_code != HTTPStatus.PARTIAL_CONTENT:  # `Range` was ignored.
            content = content[int(options.get("offset", 0)) : int(options["end_offset"])]
        if url.startswith(_ENCRYPTED_PREFIX):
            return BytesIO(_decrypt_segment(content, options["key"], options["iv"]))
        if content.startswith(b"#EXTM3U"):
            return BytesIO(_rewrite_playlist(content.decode(errors="replace"), response.url).encode())
        return BytesIO(content)

    def close(self) -> None:
        """Close the HTTP connections."""
        self._session.close()

    def _request_url(self, url: str, options: dict[str, str]) -> requests.Response:
        """Raise `InputError` on failure, outside the handler: the exceptions of `requests` contain the URL."""
        headers = {}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options.get('offset', 0)}-{int(options['end_offset']) - 1}"
        try:
            response = self._session.get(url, headers=headers, timeout=self._timeout, verify=find_ca_file() or True)
        except requests.Timeout:
            reason = f"the server did not respond within {self._timeout:g} s"
        except (OSError, ValueError) as error:
            reason = type(error).__name__
        else:
            if response.ok:
                return response
            reason = f"HTTP {response.status_code} {response.reason}"
        check_certificate(url, self._label, self._timeout)
        raise InputError(f"{self._label}: an HLS playlist or segment cannot be downloaded: {reason}")


def has_playlist_content_type(url: str, timeout: float) -> bool:
    """Return whether the server declares `url` as an HLS playlist. False if it does not respond within `timeout` s."""
    try:
        with requests.get(url, timeout=timeout, verify=find_ca_file() or True, stream=True) as response:
            return "mpegurl" in response.headers.get("Content-Type", "").lower()
    except OSError, ValueError:
        return False


def _rewrite_playlist(playlist: str, base_url: str) -> str:
    """Reduce a master playlist to its best variant, and make URIs absolute, since FFmpeg does not see redirects."""
    playlist = playlist.replace("\r\n", "\n")
    if variant := max(_VARIANT.finditer(playlist), key=lambda match: _rank_variant(match["attributes"]), default=None):
        playlist = f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1\n{variant['uri']}\n"
    return _URI.sub(lambda match: urljoin(base_url, match[0].strip()), playlist)


def _rank_variant(attributes: str) -> tuple[int, int]:
    """Return the pixel count and the bandwidth of a variant, each 0 if it is not stated."""
    resolution = re.search(r"RESOLUTION=(\d+)x(\d+)", attributes)
    bandwidth = re.search(r"(?<!-)BANDWIDTH=(\d+)", attributes)
    return int(resolution[1]) * int(resolution[2]) if resolution else 0, int(bandwidth[1]) if bandwidth else 0


def _decrypt_segment(content: bytes, key: str, initialization_vector: str) -> bytes:
    """Decrypt AES-128 with FFmpeg's `crypto` protocol. Its `data` demuxer returns the bytes unparsed."""
    url = f"crypto:data:application/octet-stream;base64,{b64encode(content).decode()}"
    with av.open(url, "r", "data", container_options={"key": key, "iv": initialization_vector}) as container:
        return b"".join(bytes(packet) for packet in container.demux())
