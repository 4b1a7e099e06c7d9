"""Access to the Hugging Face hub. Every call that can reach it, also through a library, uses `access_hub`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

# poll() takes milliseconds as a C int, so the HTTP client raises OverflowError for a timeout above 24 days.
MAX_TIMEOUT_SECONDS = 24 * 60 * 60


class HubError(InputError):
    """A hub repository is gated, missing or unreachable, or lacks a file. The message gives cause and remedy."""


@contextmanager
def access_hub(repository: str) -> Iterator[None]:
    """Configure the hub client for the process, and translate the hub errors of the block.

    Telemetry is disabled and the timeouts are capped, even if the client was imported earlier.

    Args:
        repository: The repository or model name, for error messages.

    Raises:
        HubError: The block raised an error of the hub client, or an error that one caused. Other errors propagate.
    """
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, MAX_TIMEOUT_SECONDS)
    # Otherwise transformers asks a hub service to convert a repository that has no safetensors file.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause: BaseException | None = error
        while cause:  # transformers wraps the client's errors in OSError.
            _raise_if_hub_error(cause, repository)
            cause = cause.__cause__
        raise


def download_hub_file(repository: str, file_name: str) -> Path:
    """Return the path of a repository's file in the hub cache, after downloading it if it is missing or outdated.

    Raises:
        HubError: The file cannot be downloaded and is not cached.
    """
    from huggingface_hub import hf_hub_download

    with access_hub(repository):
        return Path(hf_hub_download(repository, file_name))


def _raise_if_hub_error(error: BaseException, repository: str) -> None:
    from huggingface_hub import constants, errors

    match error:
        case errors.GatedRepoError():
            reason = "is gated: request access on its model page, then run `hf auth login` or set HF_TOKEN"
        case errors.RepositoryNotFoundError():
            reason = "does not exist or is private: check the name, or run `hf auth login`"
        case errors.LocalEntryNotFoundError() if constants.HF_HUB_OFFLINE:
            reason = "is not cached, and HF_HUB_OFFLINE is set: unset it to download the model"
        case errors.LocalEntryNotFoundError(__cause__=errors.HfHubHTTPError(response=response)):
            reason = f"is not cached, and {constants.ENDPOINT} answered with HTTP status {response.status_code}"
        case errors.LocalEntryNotFoundError():
            reason = f"is not cached, and {constants.ENDPOINT} is unreachable: check the network connection"
        case errors.EntryNotFoundError():
            reason = "lacks a required file: check that it holds a model of this type"
        case _:
            return
    raise HubError(f"the Hugging Face repository {repository} {reason}") from error
