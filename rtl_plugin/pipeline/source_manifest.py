"""The output files of one source. They are written as a draft, which is renamed when the source is finished."""

from collections.abc import Iterable
from enum import Enum
from pathlib import Path

from pydantic import BaseModel, Field

from ..core.files import compute_digest
from ..core.output_files import STATE_DIRECTORY_NAME
from ..io.frames import Source
from ..io.sources import THUMBNAILS_SUFFIX, ImageDirectory
from .manifest import Manifest, compute_sample_digest

PART_SUFFIX = ".part"  # Of a stem whose files were limited by `--duration`.
DRAFT_SUFFIX = ".incomplete"  # Of a stem whose files are being written, or whose job failed.
_MANIFEST_SUFFIX = ".record.npz"


class OutputKind(Enum):
    """The outputs of one source, by file name suffix."""

    MOT = ".txt"
    BOX_CSV = ".csv"
    TRACK_CSV = ".tracks.csv"
    THUMBNAILS = THUMBNAILS_SUFFIX
    EMBEDDINGS = ".embeddings.npy"
    VIDEO = ".mp4"
    RECORDING = ".recording.mp4"
    REPORT_SECTION = ".section.npz"

    def get_path(self, output_directory: Path, stem: str) -> Path:
        """Return the path of this output for the files named `stem`."""
        directory = output_directory / STATE_DIRECTORY_NAME if self is OutputKind.REPORT_SECTION else output_directory
        return directory / f"{stem}{self.value}"


IMAGE_OUTPUTS = (OutputKind.THUMBNAILS, OutputKind.VIDEO, OutputKind.REPORT_SECTION)  # Reproducible from the source.
RENDERED_OUTPUTS = (OutputKind.TRACK_CSV, *IMAGE_OUTPUTS)  # Derived from the tracks and the frames.


class Origin(BaseModel, frozen=True, validate_by_name=True):
    """Identifies the source of a set of outputs. The aliases are the keys of older manifests.

    Attributes:
        location: The absolute path, a digest of the URL, or a unique id for a live source.
        content_digest: From `compute_content_digest`.
        result_path: For `rtl render`, the absolute path of the MOT text.
    """

    location: str = Field(validation_alias="place")
    content_digest: str | None = Field(default=None, validation_alias="content")
    result_path: str | None = Field(default=None, validation_alias="rendered")

    def is_same_source(self, earlier: Origin) -> bool:
        """Return whether this is the source of `earlier`, at the same location or moved, with the same result."""
        is_moved = self.has_content(earlier.content_digest) and not Path(earlier.location).exists()
        return (self.location == earlier.location or is_moved) and self.result_path == earlier.result_path

    def has_content(self, content_digest: str | None) -> bool:
        """Return whether the content of this source is known and has `content_digest`."""
        return self.content_digest is not None and self.content_digest == content_digest


def compute_content_digest(source: Source) -> str | None:
    """Return a digest of a recorded source that is invariant to moving and copying, or None if there is none."""
    if source.path is None:
        return source.remote_content_digest
    if isinstance(source, ImageDirectory):
        file_sizes = [path.stat().st_size for path in source.sequence.image_paths.values()]
        return compute_digest(source.expected_frame_count, file_sizes)
    return compute_sample_digest(source.path) if source.path.is_file() else None


class OutputSet(BaseModel, validate_by_name=True):
    """Describes the files that share one stem. The aliases are the keys of older manifests.

    Attributes:
        input_digest: Covers everything that the files depend on; None if that cannot be determined.
        content_digest: Of the source when the files were written.
        is_complete: The files cover the entire source.
        is_blurred: The files were written with `--blur`.
        warnings: Repeated when a rerun skips the source.
    """

    input_digest: str | None = Field(default=None, validation_alias="recipe")
    content_digest: str | None = Field(default=None, validation_alias="content")
    is_complete: bool = Field(default=False, validation_alias="whole")
    is_blurred: bool = False
    frame_count: int = Field(default=0, validation_alias="frames")
    track_count: int = Field(default=0, validation_alias="tracks")
    warnings: list[str] = []


class SourceManifest(Manifest):
    """The manifest of the files of one source.

    Attributes:
        origin: The source that holds this name.
        entries: The finished output sets, by stem.
        archived_entries: The output sets in `earlier-results`, by stem relative to the output directory.
        is_draft_blurred: Whether the draft was written with `--blur`.
        detections_path: The detections file or saved detector output of the latest tracking run, which
            `rtl render --blur` uses. It is absolute, or relative to the state directory.
    """

    origin: Origin | None = None
    entries: dict[str, OutputSet] = Field(default_factory=dict)
    archived_entries: dict[str, OutputSet] = Field(default_factory=dict)
    is_draft_blurred: bool = False
    detections_path: str | None = None

    @staticmethod
    def get_path(output_directory: Path, name: str) -> Path:
        """Return the path of the manifest for the files named `name` in `output_directory`."""
        return output_directory / STATE_DIRECTORY_NAME / f"{name}{_MANIFEST_SUFFIX}"

    @classmethod
    def load_all(cls, output_directory: Path) -> list[SourceManifest]:
        """Read the manifests of all sources in `output_directory`."""
        paths = (output_directory / STATE_DIRECTORY_NAME).glob(f"*{_MANIFEST_SUFFIX}")
        return [cls.load(path) for path in sorted(paths)]

    @property
    def name(self) -> str:
        return self.path.name.removesuffix(_MANIFEST_SUFFIX)

    @property
    def draft_stem(self) -> str:
        return self.name + DRAFT_SUFFIX

    def get_output_paths(self, stem: str, kinds: Iterable[OutputKind] = OutputKind) -> list[Path]:
        """Return the paths of the outputs `kinds` for `stem`."""
        return [kind.get_path(self.output_directory, stem) for kind in kinds]

    def is_available_to(self, origin: Origin) -> bool:
        """Return whether this name belongs to `origin`, or has no files in the output directory."""
        has_files = any((self.output_directory / key).exists() for key in self.files if "/" not in key)
        return self.origin is None or origin.is_same_source(self.origin) or not has_files

    def select_stem(self, is_complete: bool) -> str:
        """Return the stem for a new set. A partial set gets `PART_SUFFIX` if it would replace a complete one."""
        entry = self.entries.get(self.name)
        has_tracks = OutputKind.MOT.get_path(self.output_directory, self.name).exists()
        has_complete_set = has_tracks and (entry is None or entry.is_complete)
        return self.name + PART_SUFFIX if has_complete_set and not is_complete else self.name

    def find_finished_stem(self, input_digest: str | None, kinds: list[OutputKind]) -> str | None:
        """Return the stem of a set that was made from `input_digest` and has all of `kinds` unchanged, or None."""
        for stem, entry in self.entries.items():
            is_current = input_digest is not None and entry.input_digest == input_digest
            paths = self.get_output_paths(stem, kinds)
            if is_current and all(self.is_unchanged(path, trust_stat=True) for path in paths):
                return stem
        return None

    def begin_draft(self, kinds: list[OutputKind], is_live: bool, is_blurred: bool) -> None:
        """Reserve the draft files `kinds`, and remove the previous draft. That of a live source is archived instead."""
        if is_live:
            self.archive_files(self.get_output_paths(self.draft_stem))
        self.check_paths(paths := self.get_output_paths(self.draft_stem, kinds))
        self.remove_files(self.get_output_paths(self.draft_stem))
        self.is_draft_blurred = is_blurred
        self.reserve_files(paths)

    def commit_draft(self, kinds: list[OutputKind], entry: OutputSet) -> str:
        """Rename the draft files `kinds` to their final stem, and remove the sets that they supersede.

        A superseded set of different source content is archived, because it cannot be reproduced.

        Returns:
            The final stem.

        Raises:
            InputError: A file under a final name is not recorded, or was modified.
        """
        stem = self.select_stem(entry.is_complete)
        target_paths = self.get_output_paths(stem, kinds)
        superseded_stems = dict.fromkeys([stem, self.name + PART_SUFFIX])
        self.check_paths(target_paths)
        for old_stem in superseded_stems:
            old_entry = self.entries.pop(old_stem, None)
            is_other_content = old_entry and old_entry.content_digest != entry.content_digest
            if old_entry and is_other_content and (paths := self.archive_files(self.get_output_paths(old_stem))):
                self.archived_entries[self._get_key(paths[0].with_name(old_stem))] = old_entry
        self.reserve_files(target_paths)
        old_paths = [path for old_stem in superseded_stems for path in self.get_output_paths(old_stem)]
        self.remove_files(path for path in old_paths if path.is_dir() or path not in target_paths)
        for draft_path, target_path in zip(self.get_output_paths(self.draft_stem, kinds), target_paths, strict=True):
            draft_path.replace(target_path)
        self.remove_files(self.get_output_paths(self.draft_stem))
        self.entries[stem] = entry
        self.record_checksums(target_paths)
        return stem
