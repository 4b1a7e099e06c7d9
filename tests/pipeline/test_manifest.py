import hashlib
import os
import shutil

import pytest

from rtl_plugin import RtlError
from rtl_plugin.core import output_files
from rtl_plugin.core.files import compute_digest
from rtl_plugin.io.archive import save_archive
from rtl_plugin.pipeline import manifest
from rtl_plugin.pipeline.source_manifest import SourceManifest


def write_legacy_manifest(output_directory, video):
    """Replace the manifest of the source `a` with one in the format that has no `stat_digests`."""

    def compute_sample_digest(path):
        return compute_digest(path.stat().st_size, path.read_bytes()[: 2**20])

    text_paths = [output_directory / name for name in ("a.txt", "a.csv", "a.tracks.csv", ".rtl/a.section.npz")]
    files = {path.name: hashlib.sha256(path.read_bytes()).hexdigest()[:20] for path in text_paths}
    files["a.mp4"] = compute_sample_digest(output_directory / "a.mp4")
    files["a.thumbnails"] = compute_digest([("1.jpg", (output_directory / "a.thumbnails/1.jpg").stat().st_size)])
    content = compute_sample_digest(video)
    origin = {"place": str(video.resolve()), "content": content, "rendered": None}
    entry = {"recipe": "0" * 20, "content": content, "whole": True, "frames": 10, "tracks": 1, "warnings": []}
    save_archive(output_directory / ".rtl/a.record.npz", {"files": files, "origin": origin, "entries": {"a": entry}})


def test_modified_result_is_never_replaced(make_small_video, track_constant_box, output_directory, read_files):
    video = make_small_video("a.mp4")
    track_constant_box(video)
    path = output_directory / "a.txt"
    path.write_text(path.read_text().replace("10,1,", "10,22,"))
    expected_files = read_files(output_directory)
    with pytest.raises(RtlError, match=r"a\.txt was modified"):
        track_constant_box(video, force=True)
    assert read_files(output_directory) == expected_files
    path.rename(output_directory / "corrected.txt")
    track_constant_box(video)


def test_modification_with_same_size_and_time_is_never_replaced(make_small_video, track_constant_box, output_directory):
    video = make_small_video("a.mp4")
    track_constant_box(video)
    path = output_directory / "a.txt"
    stat = path.stat()
    expected_text = path.read_text().replace("10,1,", "10,2,")
    path.write_text(expected_text)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    with pytest.raises(RtlError, match=r"a\.txt was modified"):
        track_constant_box(video, force=True)
    assert path.read_text() == expected_text


@pytest.mark.parametrize("damage", ["deleted", "corrupt"])
def test_results_without_manifest_are_never_replaced(
    make_small_video, track_constant_box, output_directory, read_files, damage
):
    video = make_small_video("a.mp4")
    track_constant_box(video, submission=True)
    if damage == "deleted":
        shutil.rmtree(output_directory / ".rtl")
    else:
        (output_directory / ".rtl/a.record.npz").write_bytes(b"corrupt")
    expected_files = read_files(output_directory)
    with pytest.raises(RtlError, match=r"a\.txt exists and is not a recorded output"):
        track_constant_box(video, offline=True, submission=True)
    assert read_files(output_directory) == expected_files


def test_skipping_a_source_reads_none_of_its_outputs(run_rtl, checkerboard, output_directory, monkeypatch):
    def record_and_compute_checksum(path):
        read_names.add(path.name)
        return compute_checksum(path)

    arguments = ("track", checkerboard.path, *checkerboard.flags, "--out", output_directory)
    run_rtl(*arguments)
    read_names = set()
    compute_checksum = output_files.compute_checksum
    for module in (manifest, output_files):
        monkeypatch.setattr(module, "compute_checksum", record_and_compute_checksum)
    assert "1 of them by an earlier run" in run_rtl(*arguments)[1]
    assert read_names == {"report.html"}


def test_legacy_manifest_allows_rerun(make_small_video, track_constant_box, output_directory, read_files):
    video = make_small_video("a.mp4")
    track_constant_box(video)
    expected_paths = read_files(output_directory).keys()
    write_legacy_manifest(output_directory, video)
    track_constant_box(video)
    assert read_files(output_directory).keys() == expected_paths


@pytest.mark.parametrize("name", ["a.mp4", "a.thumbnails/1.jpg", "a.csv"])
def test_legacy_manifest_detects_modification(make_small_video, track_constant_box, output_directory, name):
    video = make_small_video("a.mp4")
    track_constant_box(video)
    write_legacy_manifest(output_directory, video)
    (output_directory / name).write_text("user data")
    with pytest.raises(RtlError, match="was modified"):
        track_constant_box(video)


def test_concurrent_run_on_same_source_is_rejected(
    make_small_video, track_constant_box, output_directory, read_files, monkeypatch
):
    acquire_file_lock = manifest.acquire_file_lock
    monkeypatch.setattr(manifest, "acquire_file_lock", lambda path, timeout: acquire_file_lock(path, 0))
    (output_directory / ".rtl").mkdir(parents=True)
    with (
        SourceManifest.lock(SourceManifest.get_path(output_directory, "a")),
        pytest.raises(RtlError, match="another run"),
    ):
        track_constant_box(make_small_video("a.mp4"))
    assert not read_files(output_directory)
