import errno
import os
import tempfile
from pathlib import Path

import pytest

from rtl_plugin import RtlError
from rtl_plugin.core.files import DurableFile


@pytest.fixture(autouse=True)
def redirect_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@pytest.fixture
def fail_writes(monkeypatch):
    """`fail_writes(*prefixes)` reports a full disk for each write that begins with one of the `prefixes`."""
    overwrite = DurableFile.overwrite

    def fail_writes(*prefixes):
        def overwrite_or_fail(file, offset, content):
            if content.startswith(prefixes):
                raise OSError(errno.ENOSPC, "No space left on device")
            overwrite(file, offset, content)

        monkeypatch.setattr(DurableFile, "overwrite", overwrite_or_fail)

    return fail_writes


def parse_failover_path(stderr):
    return Path(stderr.split("saved in ")[1].strip())


def test_full_disk_preserves_earlier_result_and_names_remedy(
    run_rtl, scene, output_directory, read_files, read_last_frame_number, monkeypatch
):
    def fail_sync_of_outputs(descriptor):
        if any(os.path.samestat(os.fstat(descriptor), path.stat()) for path in output_directory.rglob("*")):
            raise OSError(errno.ENOSPC, "No space left on device")

    assert run_rtl("track", scene, "--out", output_directory)[0] == 0
    expected_files = read_files(output_directory)
    monkeypatch.setattr(os, "fsync", fail_sync_of_outputs)
    status, _, stderr = run_rtl("track", scene, "--out", output_directory, "--offline")
    assert status == 1
    assert "the disk is full ([Errno 28] No space left on device): free disk space, or choose another --out" in stderr
    assert read_files(output_directory) == expected_files
    assert read_last_frame_number(parse_failover_path(stderr)) == 30


@pytest.mark.parametrize("prefix", [b"a,6,", b"a,1,0,1,10,"], ids=["during_tracking", "on_close"])
def test_failover_file_has_every_row(track_constant_box, make_small_video, output_directory, fail_writes, prefix):
    video = make_small_video("a.mp4")
    track_constant_box(video)
    fail_writes(prefix)
    with pytest.raises(RtlError, match="the disk is full") as error:
        track_constant_box(video)
    assert parse_failover_path(str(error.value)).read_bytes() == (output_directory / "a.txt").read_bytes()


def test_failure_of_both_disks_names_remaining_file(
    track_constant_box, make_small_video, output_directory, fail_writes, read_last_frame_number
):
    fail_writes(b"6,1,")
    with pytest.raises(RtlError, match=r"the disk is full.*temporary directory failed too.*a\.incomplete\.txt"):
        track_constant_box(make_small_video("a.mp4"))
    assert read_last_frame_number(output_directory / "a.incomplete.txt") == 5
