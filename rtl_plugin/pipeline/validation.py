"""Checks that reject an invalid run before any file is written. Each raises `InputError`."""

import unicodedata
from pathlib import Path

from ..core.errors import InputError
from ..io.frames import Source
from ..io.mot import read_labels
from ..report.preview import has_display
from .blur_cleanup import check_unblurred_images
from .jobs import Job
from .manifest import RunManifest
from .options import Options
from .run_outputs import SUBMISSION_NAME, get_report_path
from .source_manifest import DRAFT_SUFFIX, PART_SUFFIX, OutputKind, SourceManifest


def check_sources(sources: list[Source], options: Options, cluster: str | None, result_path: Path | None) -> None:
    """Check that `options`, `cluster` and `result_path` apply to `sources`."""
    if not sources:
        raise InputError("there is no source to track")
    if any(source.is_live for source in sources):
        _check_live_sources(sources, options, cluster, result_path)
    elif options.record:
        raise InputError("--record applies only to webcams and streams, and all sources are recorded already")
    if options.detector_size and all(map(options.find_detections_file, sources)):
        raise InputError("--detector-size would have no effect, since the detections come from files: pass --detector")
    if cluster and (options.jsonl or options.show):
        raise InputError("--jsonl and --show require local workers: omit --cluster")
    if options.show and not has_display():
        raise InputError("--show cannot open a window: there is no display, or OpenCV is a headless build")


def check_input_files(sources: list[Source], options: Options, result_path: Path | None) -> None:
    """Check that the detections, labels and result exist in a form that fits `sources`."""
    for option, path in (("--detections", options.detections), ("--labels", options.labels), ("RESULT", result_path)):
        if path is None:
            continue
        if not Path(path).exists():
            raise InputError(f"{option} {path} does not exist")
        if len(sources) > 1 and not Path(path).is_dir():
            raise InputError(f"with {len(sources)} sources, {option} must be a directory with <name>.txt for each")
    if options.labels is None:
        return
    if Path(options.labels).is_file():
        if not read_labels(options.labels).flags.any():  # Report an unusable file now, instead of after tracking.
            raise InputError(f"--labels {options.labels} has no box to score: it is empty, or every row is ignored")
    elif not any(map(options.find_labels_file, sources)):
        raise InputError(f"--labels {options.labels} has no file named after a source, such as {sources[0].name}.txt")


def check_output_files(jobs: list[Job]) -> None:
    """Check that no output of `jobs` would replace another output, an input or a file of the user."""
    output_directory = jobs[0].output_directory
    options = jobs[0].options
    if output_directory.exists() and not output_directory.is_dir():
        raise InputError(f"--out {output_directory} is a file, not a directory")
    input_ids = {_get_file_id(path) for job in jobs for path in list_input_paths(job) if path and path.exists()}
    jobs_by_file_name: dict[str, Job] = {}
    for job in jobs:
        manifest = SourceManifest.load(SourceManifest.get_path(output_directory, job.name))
        stems = manifest.select_stem(is_complete=not options.duration), manifest.draft_stem
        paths = [path for stem in stems for path in manifest.get_output_paths(stem, job.output_kinds)]
        part_paths = manifest.get_output_paths(job.name + PART_SUFFIX, job.output_kinds)
        for name in (job.source.name, *(path.name for path in paths + part_paths)):
            normalized_name = unicodedata.normalize("NFC", name).casefold()  # As macOS and Windows compare names.
            if (other_job := jobs_by_file_name.setdefault(normalized_name, job)) is not job:
                sources = f"{other_job.source.path or other_job.name} and {job.source.path or job.name}"
                raise InputError(f"{sources} would both be written to {paths[0]}: rename one, or run them separately")
        for path in (*paths, *(output_directory / key for key in manifest.files)):
            if path.exists() and _get_file_id(path) in input_ids:
                raise InputError(f"the output {path} is also an input: choose another --out")
        manifest.check_paths(paths, trust_stat=True)

    run_paths = [output_directory / SUBMISSION_NAME] if options.submission else []
    if any(OutputKind.REPORT_SECTION in job.output_kinds for job in jobs):
        suffixes = ["", DRAFT_SUFFIX, PART_SUFFIX] if options.duration else ["", DRAFT_SUFFIX]
        run_paths += [get_report_path(output_directory, suffix) for suffix in suffixes]
    RunManifest.load(RunManifest.get_path(output_directory)).check_paths(run_paths)
    if options.blur:
        check_unblurred_images(output_directory, {job.name: job.origin for job in jobs})


def list_input_paths(job: Job) -> list[Path | None]:
    """Return the files that `job` may read, with None for each that does not apply."""
    labels_path = job.options.find_labels_file(job.source)
    class_names_path = labels_path and labels_path.with_name("labels.txt")
    paths = [job.source.path, job.options.find_detections_file(job.source), labels_path, class_names_path]
    if result_path := job.origin.result_path:
        paths += [Path(result_path), Path(result_path).with_suffix(".csv"), job.tracked_detections_path]
    return paths


def _check_live_sources(sources: list[Source], options: Options, cluster: str | None, result_path: Path | None) -> None:
    if result_path:
        raise InputError("a result cannot be rendered on a live source: pass its recording")
    if not all(source.is_live for source in sources) or cluster or options.detections:
        raise InputError("live sources cannot be mixed with recorded ones, --cluster or --detections")
    if options.fps:
        raise InputError("--fps would have no effect on a live source: use --detect-fps to detect less often")
    if options.video and (options.is_revising or options.labels) and not options.record:
        raise InputError("--video of a live source requires --record if the tracks are revised or scored at the end")


def _get_file_id(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_dev, stat.st_ino
