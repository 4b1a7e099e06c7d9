"""The files that cover all sources of a run: the report and the submission."""

import logging
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

from ..core.files import compute_digest
from ..io.archive import load_archive
from ..io.mot import write_submission
from .blur_cleanup import remove_unblurred_images
from .jobs import Job
from .manifest import RunManifest
from .source_manifest import DRAFT_SUFFIX, PART_SUFFIX, OutputKind
from .summary import JobOutcome, RunSummary

log = logging.getLogger(__name__)

SUBMISSION_NAME = "submission.zip"
_LOCK_TIMEOUT = 60  # Seconds.


def get_report_path(output_directory: Path, suffix: str) -> Path:
    """Return the report path for a stem `suffix`: empty, `PART_SUFFIX` or `DRAFT_SUFFIX`."""
    return output_directory / f"report{suffix}.html"


def write_run_outputs(summary: RunSummary, jobs: list[Job]) -> RunSummary:
    """Write the report and the submission, and remove the outputs of earlier runs that `jobs` made obsolete.

    Returns:
        `summary` with the new paths and the scores.
    """
    output_directory = jobs[0].output_directory
    options = jobs[0].options
    written = [(job, outcome) for job, outcome in zip(jobs, summary.outcomes, strict=True) if outcome.paths]
    reported = [outcome for job, outcome in written if OutputKind.REPORT_SECTION in job.output_kinds]
    replaced_names = {job.name for job, outcome in written if outcome.stem == job.name and not outcome.is_skipped}
    with RunManifest.lock(RunManifest.get_path(output_directory), _LOCK_TIMEOUT) as manifest:
        _remove_reports(manifest, replaced_names)
        if options.blur:
            remove_unblurred_images(manifest, {job.name: job.origin for job, _ in written})
        if reported:
            summary = _write_report(summary, reported, manifest)
        if options.submission and not summary.error_messages:
            path = output_directory / SUBMISSION_NAME
            manifest.reserve_files([path])
            write_submission(path, {job.source.name: outcome.paths[0] for job, outcome in written})
            manifest.record_checksums([path])
            summary = replace(summary, paths=[*summary.paths, summary.output_directory / SUBMISSION_NAME])
            _warn_about_missing_split([job for job, _ in written])
        else:
            _archive_outdated_submission(manifest, replaced_names)
    for warning in manifest.warnings:
        log.warning("%s", warning)
    return summary


def _write_report(summary: RunSummary, outcomes: list[JobOutcome], manifest: RunManifest) -> RunSummary:
    from ..report.page import truncate_section, write_report  # Jinja is imported only for a report.

    output_directory = manifest.output_directory
    sections = []
    for outcome in outcomes:
        if archive := load_archive(OutputKind.REPORT_SECTION.get_path(output_directory, outcome.stem)):
            video_path = OutputKind.VIDEO.get_path(output_directory, outcome.stem)
            details = {"name": outcome.name, "video_name": video_path.name if video_path in outcome.paths else None}
            sections.append(truncate_section(archive[0], len(outcomes)) | details)
    if not sections:
        return summary
    names = [str(section["name"]) for section in sections]
    suffix = ""
    if summary.error_messages:
        suffix = DRAFT_SUFFIX
    elif any(outcome.stem == outcome.name + PART_SUFFIX for outcome in outcomes):
        suffix = PART_SUFFIX
    path = get_report_path(output_directory, suffix)
    _rename_report_of_other_sources(manifest, path, names)
    manifest.reserve_files([path])
    scores = write_report(path, sections, summary.error_messages)
    manifest.reports.pop(path.name, None)
    if not suffix:
        _remove_reports(manifest, set(names))
    manifest.reports = {key: value for key, value in manifest.reports.items() if (output_directory / key).exists()}
    manifest.reports[path.name] = names
    manifest.record_checksums([path])
    return replace(summary, paths=[summary.output_directory / path.name], scores=str(scores or ""))


def _remove_reports(manifest: RunManifest, source_names: set[str]) -> None:
    """Remove each report that shows no source other than `source_names`."""
    file_names = [file_name for file_name, names in manifest.reports.items() if source_names.issuperset(names)]
    manifest.remove_files(manifest.output_directory / file_name for file_name in file_names)


def _rename_report_of_other_sources(manifest: RunManifest, path: Path, source_names: list[str]) -> None:
    """If the report at `path` shows a source that is not in `source_names`, rename it after its sources."""
    shown_names = manifest.reports.get(path.name, [])
    if set(source_names).issuperset(shown_names) or not manifest.is_unchanged(path):
        return
    digest_suffix = f"-{compute_digest(shown_names)[:4]}" if len(shown_names) > 1 else ""
    new_path = path.with_stem(f"{path.stem}.{shown_names[0]}{digest_suffix}")
    manifest.reserve_files([new_path])
    path.replace(new_path)
    manifest.reports[new_path.name] = shown_names
    manifest.record_checksums([new_path])


def _archive_outdated_submission(manifest: RunManifest, replaced_names: set[str]) -> None:
    """Archive a submission that holds replaced tracks, so that it is not uploaded in place of the new ones."""
    path = manifest.output_directory / SUBMISSION_NAME
    if replaced_names and manifest.is_unchanged(path):
        with ZipFile(path) as archive:
            submitted_names = {Path(name).stem for name in archive.namelist()}
        if submitted_names & replaced_names:
            manifest.archive_files([path])


def _warn_about_missing_split(jobs: list[Job]) -> None:
    """Warn if the MOTChallenge sequences are all of one split. Only its training sequences have labels."""
    splits = {job.source.labels_path is not None for job in jobs if job.source.name.startswith("MOT")}
    if len(splits) == 1:
        log.warning("MOTChallenge requires train and test sequences in one zip: track the directory that holds both")
