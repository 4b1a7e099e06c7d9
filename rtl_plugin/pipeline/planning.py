"""Conversion of a request into one job for each source."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from ..core.errors import InputError, RtlError
from ..core.files import compute_digest
from ..detectors import compute_detector_digest, get_detector_kind, is_lightweight_detector
from ..embedders import compute_spec_digest, is_motion_only, make_spec_absolute
from ..io.frames import Source
from ..io.mot import find_result_file
from ..io.sources import open_sources
from ..tracking.settings import TrackSettings
from .executors import compute_worker_thread_count
from .jobs import Job
from .model_provider import ModelProvider, get_display_name
from .options import Options
from .source_manifest import RENDERED_OUTPUTS, Origin, OutputKind, SourceManifest, compute_content_digest
from .validation import check_input_files, check_output_files, check_sources, list_input_paths

log = logging.getLogger(__name__)

Address = str | Path | int
_CPUS_PER_TORCH_WORKER = 4  # A PyTorch detector scales to this many CPUs, and each copy takes over a gigabyte.


def plan_jobs(
    addresses: Iterable[Address],
    output_directory: Path,
    options: Options,
    worker_count: int | None,
    cluster: str | None,
    result_path: Path | None = None,
) -> tuple[list[Job], int]:
    """Validate a request, and create its jobs. No file is written. The arguments are those of `run_sources`.

    Returns:
        One job for each source, and the number of local workers.

    Raises:
        InputError: The request is invalid, or an output would replace a file that it must not.
    """
    opened = [(source, address) for address in addresses for source in open_sources([address], options.fps)]
    sources = [source for source, _ in opened]
    check_sources(sources, options, cluster, result_path)
    check_input_files(sources, options, result_path)
    if cluster:
        options = _make_paths_absolute(options)
    jobs = [_create_job(source, address, output_directory, options, result_path) for source, address in opened]
    if result_path and options.blur:
        jobs = _add_tracked_detections(jobs, result_path if result_path.is_dir() else result_path.parent)
    check_output_files(jobs)

    if result_path and not options.detector:  # The default detector is resolved only if a frame needs it.
        models = ModelProvider(options, detector_digest=compute_detector_digest(None) if options.blur else None)
    else:
        models = ModelProvider.from_sources(sources, options)
    worker_count = _select_worker_count(sources, models, worker_count)
    models = replace(models, thread_count=1 if cluster else compute_worker_thread_count(worker_count))
    embedder_digest = compute_spec_digest(options.embedder)
    jobs = [_add_source_details(replace(job, models=models), embedder_digest) for job in jobs]
    _log_assumptions(jobs)
    return jobs, worker_count


def _create_job(
    source: Source, address: Address, output_directory: Path, options: Options, result_path: Path | None
) -> Job:
    """Create a job under the name that the source had before, or else under the first available name."""
    if result_path and result_path.is_dir():
        result_path = find_result_file(result_path, source.name)
    origin = _create_origin(source, address, result_path)
    names = _list_candidate_names(source, origin)
    manifests = [SourceManifest.load(SourceManifest.get_path(output_directory, name)) for name in names]
    own_names = [manifest.name for manifest in manifests if manifest.origin and origin.is_same_source(manifest.origin)]
    available_names = [manifest.name for manifest in manifests if manifest.is_available_to(origin)]
    name = (own_names or available_names or names[-1:])[0]
    kinds = [kind for kind in _select_output_kinds(source, options) if not result_path or kind in RENDERED_OUTPUTS]
    return Job(source, origin, output_directory, name, kinds, ModelProvider(options))


def _list_candidate_names(source: Source, origin: Origin) -> list[str]:
    """Return `door`, then `door-tuesday` after the parent directory or the rendered result, then `door-<digest>`."""
    names = [source.name]
    if source.path or origin.result_path:
        path = Path(origin.result_path or origin.location)
        names.append(f"{source.name}-{path.parent.name if path.stem == source.name else path.stem}")
    return [*names, f"{source.name}-{compute_digest(origin.location, origin.result_path)[:8]}"]


def _create_origin(source: Source, address: Address, result_path: Path | None) -> Origin:
    if source.is_live:
        return Origin(location=uuid4().hex)  # No run sees the frames of another.
    content_digest = None
    if source.path is None:
        url = urlsplit(str(address))
        location = compute_digest(url.hostname, url.port, url.path, url.query)
    else:
        location = str(source.path.resolve())
    with suppress(RtlError, OSError):  # An unreadable source fails in its own job.
        content_digest = compute_content_digest(source)
    resolved_result = str(result_path.resolve()) if result_path else None
    return Origin(location=location, content_digest=content_digest, result_path=resolved_result)


def _select_output_kinds(source: Source, options: Options) -> list[OutputKind]:
    is_enabled = {
        OutputKind.THUMBNAILS: options.has_thumbnails(source),
        OutputKind.EMBEDDINGS: options.embeddings,
        OutputKind.VIDEO: options.has_video(source),
        OutputKind.RECORDING: options.record,
        OutputKind.REPORT_SECTION: options.has_report(source),
    }
    return [kind for kind in OutputKind if is_enabled.get(kind, True)]


def _add_tracked_detections(jobs: list[Job], result_directory: Path) -> list[Job]:
    """Give each rendering job the detections of the run that tracked the same content into `result_directory`."""
    paths_by_content: dict[str | None, dict[str, Path]] = {}
    for manifest in SourceManifest.load_all(result_directory.absolute()):
        origin = manifest.origin
        path = manifest.path.parent / manifest.detections_path if manifest.detections_path else None
        if origin and origin.content_digest and path and path.exists():
            paths_by_content.setdefault(origin.content_digest, {})[manifest.name] = path
    updated_jobs = []
    for job in jobs:
        paths = paths_by_content.get(job.origin.content_digest, {})
        path = paths.get(Path(job.origin.result_path or "").stem) or next(iter(paths.values()), None)
        updated_jobs.append(replace(job, tracked_detections_path=path))
    return updated_jobs


def _select_worker_count(sources: list[Source], models: ModelProvider, requested_count: int | None) -> int:
    if requested_count is not None and requested_count < 1:
        raise InputError(f"--jobs must be 1 or more, not {requested_count}")
    if sources[0].is_live:
        return len(sources)
    if requested_count is not None:
        return min(requested_count, len(sources))
    if models.options.device != "cpu":
        return 1
    is_lightweight = models.detector is None or is_lightweight_detector(models.detector)
    cpus_per_worker = 1 if is_lightweight else _CPUS_PER_TORCH_WORKER
    return min(max((os.process_cpu_count() or 1) // cpus_per_worker, 1), len(sources))


def _add_source_details(job: Job, embedder_digest: str | None) -> Job:
    """Return `job` with its frame count, input digest and provenance. An unreadable source fails in its own job."""
    source = job.source
    try:
        frame_count = source.expected_frame_count
        if job.options.duration:
            frame_count = min(frame_count, round(job.options.duration * source.fps))
        input_digest = _compute_input_digest(job, embedder_digest)
    except RtlError, OSError:
        return job
    return replace(job, expected_frame_count=frame_count, input_digest=input_digest, provenance=_describe_models(job))


def _compute_input_digest(job: Job, embedder_digest: str | None) -> str | None:
    """Return a digest of everything that the files depend on, or None if an input cannot be identified."""
    options = job.options
    settings = options.settings
    source_digest = job.source.compute_digest()
    detections = options.find_detections_file(job.source) or job.models.detector_digest
    needs_detections = options.blur or not job.origin.result_path
    is_model_in_memory = getattr(settings, "model", None) and not settings.model_file
    if not source_digest or not embedder_digest or is_model_in_memory or (needs_detections and not detections):
        return None
    scorers = options.find_labels_file(job.source) and [bool(find_spec(name)) for name in ("trackeval", "motmetrics")]
    detection_inputs = detections, options.classes, options.detector_size, _get_detection_fps(job), options.device
    tracking_inputs = settings, settings.model_file, options.offline, options.duration, embedder_digest
    rendering_inputs = options.blur, options.video_size, scorers
    inputs = *list_input_paths(job), *detection_inputs, *tracking_inputs, *rendering_inputs
    return compute_digest(source_digest, *inputs, _compute_package_digest())


def _get_detection_fps(job: Job) -> float:
    return 0 if job.origin.result_path else job.models.get_detection_fps(job.source)


def _describe_models(job: Job) -> str:
    options = job.options
    if job.origin.result_path:
        return f"Tracks from {get_display_name(job.origin.result_path)}."
    if detections_path := options.find_detections_file(job.source):
        detection = f"Detections from {get_display_name(detections_path)}"
    else:
        detection = f"Detected by {get_display_name(job.models.detector)}"
    if detection_fps := _get_detection_fps(job):
        detection += f", {detection_fps:g} times a second"
    mode = "offline" if options.offline else "online"
    if options.settings.method == "paper":
        mode = "by the paper's tracker"
    cues = "motion only" if is_motion_only(options.embedder) else f"the {get_display_name(options.embedder)} embedder"
    if options.settings.model_file:
        cues += f" and the model {get_display_name(options.settings.model_file)}"
    return f"{detection}. Tracked {mode}, with {cues}."


def _log_assumptions(jobs: list[Job]) -> None:
    options = jobs[0].options
    output_directory = jobs[0].output_directory
    for job in jobs:
        if job.name != job.source.name:
            log.warning(
                "%s has other results named %s, so these are named %s", output_directory, job.source.name, job.name
            )
    readable_jobs = [job for job in jobs if job.provenance]
    for source in (job.source for job in readable_jobs if job.source.fps_note):
        log.info("%s: %.4g frames a second, %s. --fps overrides it.", source.name, source.fps, source.fps_note)
    if options.detect_fps is None and (detection_fps := max(map(_get_detection_fps, readable_jobs), default=0)):
        log.info(
            "Detecting with %s on %g frames a second; every frame still gets boxes. --detect-fps 0 detects on all.",
            get_display_name(jobs[0].models.detector),
            detection_fps,
        )
    if options.record:
        log.info("Recording the %s frames in %s.", "blurred" if options.blur else "unannotated", output_directory)


def _make_paths_absolute(options: Options) -> Options:
    """Return `options` for cluster workers, which have another working directory."""

    def make_absolute(value: Any) -> Any:
        return str(Path(value).absolute()) if isinstance(value, str | Path) and Path(value).exists() else value

    changes = {name: make_absolute(getattr(options, name)) for name in ("detector", "detections", "labels")}
    if isinstance(options.detector, str) and get_detector_kind(options.detector) == "function":
        module, _, function_name = options.detector.rpartition(":")
        changes["detector"] = f"{make_absolute(module) if module.endswith('.py') else module}:{function_name}"
    changes["embedder"] = make_spec_absolute(options.embedder)
    changes["cache"] = options.cache and Path(options.cache).absolute()
    if isinstance(options.settings, TrackSettings) and options.settings.model_file:
        changes["settings"] = replace(options.settings, model=make_absolute(options.settings.model_file))
    return replace(options, **changes)


@cache
def _compute_package_digest() -> str:
    """Return a digest that changes when the package is upgraded or edited."""
    paths = Path(__file__).parent.parent.rglob("*.*")
    return compute_digest(*sorted(path for path in paths if "__pycache__" not in path.parts))
