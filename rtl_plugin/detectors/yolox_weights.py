"""Download and verification of Megvii's YOLOX model files."""

import logging
import os
from pathlib import Path

from platformdirs import user_cache_path

from ..core.errors import InputError
from ..core.files import write_atomically

logger = logging.getLogger(__name__)

RELEASE_URL = "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0"
SHA256_BY_NAME = {
    "yolox-nano": "c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
    "yolox-tiny": "427cc366d34e27ff7a03e2899b5e3671425c262ea2291f88bb942bc1cc70b0f7",
    "yolox-s": "c5c2d13e59ae883e6af3b45daea64af4833a4951c92d116ec270d9ddbe998063",
}
_READ_TIMEOUT_SECONDS = 15


def fetch_yolox_weights(name: str) -> Path:
    """Return the path of a YOLOX model file, and download it if it is missing or its SHA-256 is wrong.

    A file that exists in `RTL_WEIGHTS_DIR` is returned unverified. `RTL_YOLOX_URL` replaces `RELEASE_URL`.

    Args:
        name: A key of `SHA256_BY_NAME`.

    Raises:
        InputError: The download failed. The message gives the URL and the destination path.
    """
    user_directory = os.environ.get("RTL_WEIGHTS_DIR")
    directory = Path(user_directory).expanduser() if user_directory else get_cache_directory()
    path = directory / f"{name.replace('-', '_')}.onnx"
    is_missing = not path.is_file()
    if user_directory and not is_missing:
        return path

    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    base_url = os.environ.get("RTL_YOLOX_URL") or RELEASE_URL
    url = f"{base_url.rstrip('/')}/{path.name}"
    downloader = pooch.HTTPDownloader(timeout=_READ_TIMEOUT_SECONDS)
    try:
        pooch.retrieve(url, SHA256_BY_NAME[name], path.name, directory, downloader=downloader)
    except (OSError, ValueError) as error:  # The exceptions of requests derive from OSError.
        cause = "its SHA-256 is wrong" if type(error) is ValueError else type(error).__name__
        cached_state = "" if is_missing else "is corrupt or not the published file, and "
        raise InputError(
            f"{name} {cached_state}could not be downloaded ({cause}): save {RELEASE_URL}/{path.name} as {path}"
        ) from error
    if is_missing:
        # pooch creates the file with mode 0600. The copy follows the umask, so a shared cache stays readable.
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(path.read_bytes())
        logger.info("Downloaded %s to %s.", name, path)
    return path


def get_cache_directory() -> Path:
    """Return the per-user directory for downloaded models."""
    return user_cache_path("rtl-plugin", appauthor=False)
