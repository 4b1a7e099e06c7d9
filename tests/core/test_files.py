import errno
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from safetensors.numpy import save_file

from rtl_plugin.core.files import DurableFile, remove_stale_temporary_files, write_atomically

KILLED_WRITER_SCRIPT = """
import os, sys
from rtl_plugin.core.files import write_atomically

with write_atomically(sys.argv[1]) as temporary_path:
    temporary_path.write_text("partial")
    os._exit(9)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
@pytest.mark.parametrize(("umask", "expected_mode"), [(0o022, 0o644), (0o002, 0o664), (0o077, 0o600)])
def test_atomic_write_applies_umask(tmp_path, umask, expected_mode):
    previous_umask = os.umask(umask)
    try:
        with write_atomically(tmp_path / "model.safetensors") as temporary_path:
            save_file({"a": np.ones(1)}, temporary_path)
    finally:
        os.umask(previous_umask)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [expected_mode]


def test_cleanup_removes_only_files_of_killed_writer(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_WRITER_SCRIPT, tmp_path / "a.txt"])
    assert list(tmp_path.iterdir())
    with write_atomically(tmp_path / "a.txt") as temporary_path:
        temporary_path.write_text("complete")
        remove_stale_temporary_files(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["complete"]


def test_durable_file_syncs_while_writer_is_idle(tmp_path, monkeypatch):
    sync_event = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: sync_event.set())
    file = DurableFile(tmp_path / "rows")
    file.append(b"one\n")
    assert (tmp_path / "rows").read_bytes() == b"one\n"
    assert sync_event.wait(30)
    file.close()


def test_failed_append_leaves_no_partial_row(tmp_path):
    resource = pytest.importorskip("resource")
    file = DurableFile(tmp_path / "rows")
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    file.append(b"one\n")
    resource.setrlimit(resource.RLIMIT_FSIZE, (6, hard_limit))
    try:
        with pytest.raises(OSError) as raised:
            file.append(b"two\n")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
    file.close()
    assert raised.value.errno == errno.EFBIG
    assert (tmp_path / "rows").read_bytes() == b"one\n"
