"""The guarantee of `--blur` for the output directory: no earlier run's unblurred image of a blurred source remains.

An image that `rtl` wrote from the same content is removed, since it can be made again. Any other image that may show
the source is never removed, and makes the run fail before it starts.
"""

from collections.abc import Iterator
from pathlib import Path

from ..core.errors import InputError
from ..core.files import write_atomically
from ..io.sources import ARCHIVE_DIRECTORY_NAME
from .manifest import RunManifest
from .source_manifest import DRAFT_SUFFIX, IMAGE_OUTPUTS, PART_SUFFIX, Origin, OutputKind, OutputSet, SourceManifest


def check_unblurred_images(output_directory: Path, origins: dict[str, Origin]) -> None:
    """Check that `remove_unblurred_images` can remove every unblurred image of some sources.

    Args:
        output_directory: The directory to search.
        origins: The sources, by their names in `output_directory`.

    Raises:
        InputError: A file with such an image is unrecorded, was modified, or cannot be reproduced.
    """
    names = set(origins)
    manifests = SourceManifest.load_all(output_directory)
    for manifest, origin in _match_manifests(manifests, origins):
        names.add(manifest.name)
        for path, content_digest in _find_unblurred_files(manifest, origin):
            if path.parent == manifest.path.parent:  # The state directory holds no file of the user.
                continue
            if content_digest != origin.content_digest:
                raise _create_error(path, "its source file has since been overwritten")
            if not manifest.is_unchanged(path, trust_stat=True):
                raise _create_error(path, "it was modified after rtl wrote it")
    recorded_keys = {key for manifest in manifests for key in manifest.files}
    stems = [name + suffix for name in names for suffix in ("", PART_SUFFIX, DRAFT_SUFFIX)]
    file_names = {stem + kind.value for stem in stems for kind in (OutputKind.VIDEO, OutputKind.THUMBNAILS)}
    for path in (output_directory / ARCHIVE_DIRECTORY_NAME).glob("*/*"):
        if path.name in file_names and path.relative_to(output_directory).as_posix() not in recorded_keys:
            raise _create_error(path, "it is not a recorded output")
    run_manifest = RunManifest.load(RunManifest.get_path(output_directory))
    for path, _ in _filter_reports(output_directory, names):
        if not run_manifest.is_unchanged(path):
            raise _create_error(path, "it was modified, or is not a recorded output")


def remove_unblurred_images(run_manifest: RunManifest, origins: dict[str, Origin]) -> None:
    """Remove the unblurred videos, thumbnails and report images of some sources.

    Args:
        run_manifest: The locked manifest of the output directory. It receives a warning for each change.
        origins: The sources, by their names in the output directory.

    Raises:
        InputError: Such a file was modified during the run, or another run is writing it.
    """
    names = set(origins)
    output_directory = run_manifest.output_directory
    for unlocked_manifest, origin in _match_manifests(SourceManifest.load_all(output_directory), origins):
        names.add(unlocked_manifest.name)
        if not any(_find_unblurred_files(unlocked_manifest, origin)):
            continue
        with SourceManifest.lock(unlocked_manifest.path) as manifest:
            files = _find_unblurred_files(manifest, origin)
            paths = [
                path
                for path, content_digest in files
                if content_digest == origin.content_digest or path.parent == manifest.path.parent
            ]
            manifest.reserve_files(paths)
            manifest.remove_files(paths)
            manifest.record_checksums([])
        run_manifest.warnings += [f"removed the unblurred {path}" for path in paths if path.suffix != ".npz"]
    for path, page in _filter_reports(output_directory, names):
        run_manifest.reserve_files([path])
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(page)
        run_manifest.record_checksums([path])
        run_manifest.warnings.append(f"removed unblurred thumbnails from {path}")


def _match_manifests(
    manifests: list[SourceManifest], origins: dict[str, Origin]
) -> Iterator[tuple[SourceManifest, Origin]]:
    """Yield each manifest with each of `origins` that it has, or once had, outputs of."""
    origins_by_key = {key: origin for origin in origins.values() for key in (origin.location, origin.content_digest)}
    for manifest in manifests:
        keys = [entry.content_digest for entry in (*manifest.entries.values(), *manifest.archived_entries.values())]
        if manifest.origin:
            keys += [manifest.origin.location, manifest.origin.content_digest]
        for origin in {origins_by_key[key] for key in keys if key and key in origins_by_key}:
            yield manifest, origin


def _find_unblurred_files(manifest: SourceManifest, origin: Origin) -> Iterator[tuple[Path, str | None]]:
    """Yield each unblurred output of the location or content of `origin`, with the digest of the content it shows."""
    current = manifest.origin
    is_current = current and (current.location == origin.location or origin.has_content(current.content_digest))
    entries = manifest.entries | manifest.archived_entries
    if is_current:  # The draft has no entry, and neither has a set whose commit was interrupted.
        unlisted_entry = OutputSet(content_digest=origin.content_digest)
        entries = dict.fromkeys([manifest.name, manifest.name + PART_SUFFIX], unlisted_entry) | entries
        if not manifest.is_draft_blurred:
            entries[manifest.draft_stem] = unlisted_entry
    for stem, entry in entries.items():
        if not entry.is_blurred and (is_current or origin.has_content(entry.content_digest)):
            for path in filter(manifest.is_recorded, manifest.get_output_paths(stem, IMAGE_OUTPUTS)):
                yield path, entry.content_digest


def _filter_reports(output_directory: Path, names: set[str]) -> Iterator[tuple[Path, bytes]]:
    """Yield each report that has unblurred images of the sources `names`, and its content without them."""
    from ..report.page import filter_unblurred_images

    for pattern in ("report*.html", f"{ARCHIVE_DIRECTORY_NAME}/*/report*.html"):
        for path in sorted(output_directory.glob(pattern)):
            page = path.read_bytes()
            if (filtered_page := filter_unblurred_images(page, names)) != page:
                yield path, filtered_page


def _create_error(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path} may show a --blur source unblurred, and rtl does not remove it because {reason}: "
        "move it out of the output directory, or choose another --out"
    )
