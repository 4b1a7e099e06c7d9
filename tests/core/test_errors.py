import errno
import os
import pickle

import pytest

from rtl_plugin.core.errors import InputError, MissingExtraError, RtlError, format_os_error


@pytest.mark.parametrize("error_class", [RtlError, InputError, MissingExtraError])
def test_message_omits_url_password(error_class):
    error = error_class("cannot read https://ann:s3cret@camera/a.txt")
    assert str(error) == "cannot read https://ann:***@camera/a.txt"
    assert b"s3cret" not in pickle.dumps(error)


@pytest.mark.parametrize(
    ("error_number", "expected_pattern"),
    [
        (errno.ENOSPC, "the disk is full ({}): free disk space, or choose another output path"),
        (errno.EDQUOT, "the disk is full ({}): free disk space, or choose another output path"),
        (errno.EFBIG, "a file reached the size limit ({}): raise `ulimit -f`, or choose another file system"),
        (errno.EACCES, "{}"),
    ],
)
def test_storage_limit_gets_cause_and_remedy(error_number, expected_pattern):
    error = OSError(error_number, os.strerror(error_number))
    assert format_os_error(error) == expected_pattern.format(error)
