"""The files of one job while they are being written."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..io.archive import save_archive
from ..io.csv_file import write_csv
from ..io.embeddings import EmbeddingFile
from ..io.mot import write_results
from ..report.blur import BlurWriter
from ..report.drawing import FrameAnnotator
from ..report.frame_result import FrameWriter
from ..report.section import ReportSection
from .frame_loop import Result
from .jobs import Job
from .model_provider import get_display_name
from .source_manifest import RENDERED_OUTPUTS, OutputKind, OutputSet, SourceManifest
from .summary import JobOutcome, format_error
from .writers import BoxCsvWriter, EmbeddingWriter, MotWriter, Mp4Writer, TrackCsvWriter, WriterGroup


class Draft:
    """Creates the writers of the `<name>.incomplete.*` files of `job`, and commits the files through `manifest`.

    Attributes:
        paths: The draft path of each output.
        section: The report section, or None without a report.
    """

    def __init__(self, job: Job, manifest: SourceManifest) -> None:
        self._job = job
        self._manifest = manifest
        self.paths = {kind: kind.get_path(job.output_directory, manifest.draft_stem) for kind in job.output_kinds}
        self.section = ReportSection(job.has_images) if OutputKind.REPORT_SECTION in job.output_kinds else None

    def reserve_files(self) -> None:
        """Replace the previous draft. Call it before any file is created."""
        job = self._job
        self._manifest.begin_draft(job.output_kinds, is_live=job.source.is_live, is_blurred=job.options.blur)

    def open_tracking_writers(self) -> Iterator[FrameWriter]:
        """Reserve the files, and yield the writers of the tracking pass.

        Rows are written even if they will be revised, so that a killed run leaves its online tracks.
        """
        job = self._job
        self.reserve_files()
        yield MotWriter(self.paths[OutputKind.MOT])
        yield BoxCsvWriter(self.paths[OutputKind.BOX_CSV], job.source.name)
        if OutputKind.RECORDING in self.paths:
            recording_writer = Mp4Writer(self.paths[OutputKind.RECORDING], job.source)
            yield BlurWriter(recording_writer) if job.options.blur else recording_writer
        if OutputKind.EMBEDDINGS in self.paths and not job.options.is_revising:
            yield EmbeddingWriter(self._create_embedding_file())
        if not job.has_replay_pass:
            yield self.create_render_writer()

    def create_render_writer(self) -> FrameWriter:
        """Return the writer of `RENDERED_OUTPUTS`. No image reaches those files except through it."""
        writer = WriterGroup(self._open_render_writers())
        return BlurWriter(writer) if self._job.options.blur and self._job.has_images else writer

    def write_revised_result(self, result: Result, embeddings: dict[int, np.ndarray]) -> None:
        """Replace the online rows with the final `result`, and write the `embeddings` of its tracks."""
        write_results(self.paths[OutputKind.MOT], result.tracks)
        csv_path = self.paths[OutputKind.BOX_CSV]
        write_csv(csv_path, self._job.source.name, result.tracks, result.times, result.class_names)
        if OutputKind.EMBEDDINGS in self.paths:
            with closing(self._create_embedding_file()) as file:
                file.append(embeddings)

    def discard_rendered_outputs(self, include_recording: bool = False) -> None:
        """Remove `RENDERED_OUTPUTS` from the draft, and with `include_recording` also the recording."""
        kinds = (*RENDERED_OUTPUTS, OutputKind.RECORDING) if include_recording else RENDERED_OUTPUTS
        self._manifest.remove_files([self.paths.pop(kind) for kind in kinds if kind in self.paths])
        self.section = None

    def finish(self, entry: OutputSet, error: Exception | None, render_error: Exception | None = None) -> JobOutcome:
        """Commit the files, or with an `error` keep them under the draft's stem.

        Args:
            entry: The description of the files.
            error: What ended the pass over the source early.
            render_error: An error of the replay pass. It is reported, but leaves the tracks valid.
        """
        job = self._job
        if self.section:
            details = {"is_complete": entry.is_complete, "is_blurred": entry.is_blurred, "provenance": job.provenance}
            save_archive(self.paths[OutputKind.REPORT_SECTION], self.section.export_data() | details)
        if not error:
            try:
                stem = self._manifest.commit_draft(list(self.paths), entry)
                return create_outcome(job, self._manifest, stem, entry, render_error)
            except InputError as commit_error:  # Another file appeared under a final name during the run.
                error = commit_error
        self._manifest.record_checksums(self.paths.values())
        return create_outcome(job, self._manifest, self._manifest.draft_stem, entry, error)

    def _open_render_writers(self) -> Iterator[FrameWriter]:
        job = self._job
        expected_duration = job.expected_frame_count / job.source.fps
        thumbnail_directory = self.paths.get(OutputKind.THUMBNAILS)
        csv_path = self.paths[OutputKind.TRACK_CSV]
        yield TrackCsvWriter(csv_path, job.source.name, expected_duration, thumbnail_directory, self.section)
        if OutputKind.VIDEO in self.paths:
            yield Mp4Writer(self.paths[OutputKind.VIDEO], job.source, FrameAnnotator(job.options.video_size))

    def _create_embedding_file(self) -> EmbeddingFile:
        embedder = self._job.models.get_embedder()
        name = get_display_name(self._job.options.embedder)
        fingerprint = getattr(embedder, "fingerprint", None) or f"{embedder.__module__}.{name}"  # A plain callable.
        return EmbeddingFile(self.paths[OutputKind.EMBEDDINGS], name, str(fingerprint))


def create_outcome(
    job: Job, manifest: SourceManifest, stem: str, entry: OutputSet, error: Exception | None = None
) -> JobOutcome:
    """Return the outcome of `job` for the files named `stem`, which `entry` describes."""
    kinds = [kind for kind in job.output_kinds if kind is not OutputKind.REPORT_SECTION]
    return JobOutcome(
        job.name,
        error_message=format_error(error) if error else None,
        frame_count=entry.frame_count,
        track_count=entry.track_count,
        paths=tuple(filter(Path.exists, manifest.get_output_paths(stem, kinds))),
        stem=stem,
        is_complete=entry.is_complete,
        warnings=(*manifest.warnings, *entry.warnings),
    )
