"""The execution of one job in a worker: the tracking pass, the replay pass, and the handling of their errors."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from warnings import catch_warnings

import numpy as np

from ..core.errors import InputError, InvalidBoxWarning, RtlError
from ..core.output_files import STATE_DIRECTORY_NAME
from ..detectors import describe_no_detection_causes
from ..io.frames import Frame, FrameGenerator
from ..io.mot import read_labels
from ..io.results import read_result
from ..report.blur import BlurWriter
from ..report.drawing import FrameAnnotator
from ..report.frame_result import NO_BOXES, FrameWriter, replay_tracks
from .blur_boxes import DetectionRecorder, RenderDetections
from .bounds_check import BoundsCheck, BoxesOutsideFrameError
from .draft import Draft, create_outcome
from .failover import FailoverWriter
from .frame_loop import FrameLoop, Result
from .jobs import Job
from .progress import ProgressReporter, StopRequestedError
from .source_manifest import OutputKind, OutputSet, SourceManifest
from .summary import JobOutcome, format_error
from .writers import JsonLinesWriter, PreviewWriter, WriterGroup


def run_job(job: Job, progress: ProgressReporter) -> JobOutcome:
    """Write the files of `job`, unless an earlier run did. An exception becomes `JobOutcome.error_message`."""
    options = job.options
    try:
        if progress.is_stop_requested():
            raise StopRequestedError
        with SourceManifest.lock(SourceManifest.get_path(job.output_directory, job.name)) as manifest:
            if not manifest.is_available_to(job.origin):
                raise InputError(f"another run took the name {job.name} in {job.output_directory}: repeat this run")
            manifest.origin = job.origin
            is_skippable = not (options.force or options.jsonl or options.show)
            if is_skippable and (stem := manifest.find_finished_stem(job.input_digest, job.output_kinds)):
                return replace(create_outcome(job, manifest, stem, manifest.entries[stem]), is_skipped=True)
            runner = JobRunner(job, manifest, progress)
            result_path = job.origin.result_path
            return runner.render_result(Path(result_path)) if result_path else runner.track_frames()
    except Exception as error:
        return JobOutcome(job.name, format_error(error))


class JobRunner:
    """Runs the passes of `job`, whose `manifest` is locked.

    An error before the first frame is raised and changes no file. After that, the draft is kept as incomplete.
    """

    def __init__(self, job: Job, manifest: SourceManifest, progress: ProgressReporter) -> None:
        self._job = job
        self._manifest = manifest
        self._progress = progress
        self._draft = Draft(job, manifest)
        self._bounds_check = BoundsCheck(job.source.name, is_strict=job.options.blur)
        self._entry = OutputSet(
            input_digest=job.input_digest, content_digest=job.origin.content_digest, is_blurred=job.options.blur
        )

    def track_frames(self) -> JobOutcome:
        """Track the source, replay it if the job has a replay pass, and commit the draft."""
        job = self._job
        draft = self._draft
        entry = self._entry
        loop = FrameLoop(job.source, job.models, self._progress, job.has_replay_pass, self._record_detections_path())
        file_writer = FailoverWriter(WriterGroup(draft.open_tracking_writers()), draft.paths[OutputKind.MOT])
        recorder = DetectionRecorder()
        writers: list[FrameWriter] = [file_writer, self._bounds_check, *self._create_interactive_writers()]
        if job.options.blur and job.has_replay_pass:
            writers.insert(0, recorder)
        error = self._run_loop(loop, writers)

        result = loop.finish()
        if job.options.is_revising:
            file_writer.finish(lambda: draft.write_revised_result(result, loop.tracker.embeddings()), result.tracks)
        else:
            file_writer.finish()
        error = self._check_bounds(error)
        entry.is_complete = not error and (loop.has_reached_end or job.source.is_live)
        entry.frame_count = loop.frame_count
        entry.track_count = len(np.unique(result.tracks.ids)) if job.has_replay_pass else loop.track_count
        entry.warnings += self._describe_detection_faults(loop)
        if not job.has_replay_pass or isinstance(error, BoxesOutsideFrameError):
            return draft.finish(entry, error)

        try:
            self._score_result(result)
            with closing(self._reopen_frames(result)) as frames:
                self._replay_result(frames, result, recorder.get_boxes)
        except Exception as replay_error:
            draft.discard_rendered_outputs()
            replay_error.add_note("the tracks are saved, but the track table, video and report are not")
            return draft.finish(entry, error, replay_error)
        return draft.finish(entry, error)

    def render_result(self, result_path: Path) -> JobOutcome:
        """Replay the MOT text at `result_path` on the source, and commit the draft."""
        job = self._job
        entry = self._entry
        tracks, class_names = read_result(result_path, job.source.exact_frame_count)
        result = Result(tracks, np.empty(0), class_names)
        get_boxes = RenderDetections(job).get_boxes if job.options.blur and job.has_images else lambda frame: NO_BOXES
        entry.is_complete = True
        entry.track_count = len(np.unique(tracks.ids))
        self._score_result(result)
        error: Exception | None = None
        with closing(job.source.read_frames()) as frames:
            first_frame = next(frames)
            self._draft.reserve_files()
            try:
                self._replay_result(chain([first_frame], frames), result, get_boxes, [self._bounds_check])
                if (last_frame := tracks.frames.max(initial=0)) > entry.frame_count:
                    raise InputError(
                        f"{result_path}: frame {last_frame} is past the end of the video, "
                        f"which has {entry.frame_count} frames"
                    )
            except RtlError as replay_error:
                if not entry.frame_count:
                    raise
                error = replay_error
        error = self._check_bounds(error)
        entry.is_complete = not error
        return self._draft.finish(entry, error)

    def _record_detections_path(self) -> Path | None:
        """Record in the manifest where the detections are, and return the directory for the detector's output."""
        job = self._job
        state_directory = job.output_directory / STATE_DIRECTORY_NAME
        directory = job.models.get_detections_directory(job.source, Path(job.options.cache or state_directory))
        path = job.options.find_detections_file(job.source) or directory
        self._manifest.detections_path = None
        if path:
            self._manifest.detections_path = path.name if path.parent == state_directory else str(path.absolute())
        return directory

    def _create_interactive_writers(self) -> Iterator[FrameWriter]:
        job = self._job
        if job.options.jsonl:
            yield JsonLinesWriter(job.source.name, job.output_directory / STATE_DIRECTORY_NAME / "stdout.lock")
        if job.options.show:
            preview = PreviewWriter(job.source.name, FrameAnnotator(job.options.video_size))
            yield BlurWriter(preview, lead_seconds=0) if job.options.blur else preview

    def _run_loop(self, loop: FrameLoop, writers: list[FrameWriter]) -> Exception | None:
        """Run `loop`, close `writers`, and return the error that ended it after the first frame, if any."""
        # Python would show the warning for one source only. `_describe_detection_faults` reports it for each.
        with ExitStack() as stack, catch_warnings(action="ignore", category=InvalidBoxWarning):
            for writer in writers:
                stack.callback(writer.close)
            try:
                loop.run(writers)
            except Exception as error:
                if not loop.frame_count:
                    raise
                is_normal_end = self._job.source.is_live and isinstance(error, StopRequestedError)
                return None if is_normal_end else error
        return None

    def _check_bounds(self, error: Exception | None) -> Exception | None:
        """Add the bounds check's warning. If it fails, discard the images and return its error in place of `error`."""
        try:
            self._entry.warnings += self._bounds_check.check_counts()
        except BoxesOutsideFrameError as bounds_error:
            self._draft.discard_rendered_outputs(include_recording=True)
            return bounds_error
        return error

    def _score_result(self, result: Result) -> None:
        """Add scores to the report section if there are labels. Labels that cannot be scored are a warning."""
        job = self._job
        section = self._draft.section
        if not section or not (labels_path := job.options.find_labels_file(job.source)):
            return
        frame_count = len(result.times) or job.source.exact_frame_count
        try:
            labels = read_labels(labels_path, frame_count if self._entry.is_complete else None)
            if not self._entry.is_complete:
                labels = labels[labels.frames <= frame_count]
                if not len(labels.select_scored()):
                    raise InputError(f"no label is in frames 1 to {frame_count}")
            section.score_tracks(job.name, result.tracks, result.class_names, labels)
        except InputError as error:
            self._entry.warnings.append(f"the report has no scores: {error}")

    def _replay_result(
        self,
        frames: Iterator[Frame],
        result: Result,
        get_detection_boxes: Callable[[Frame], np.ndarray],
        checks: Sequence[FrameWriter] = (),
    ) -> None:
        """Write the rendered outputs of a finished `result`, and count the frames in the entry."""
        with closing(self._draft.create_render_writer()) as render_writer:
            for frame_result in replay_tracks(frames, result.tracks, result.class_names, get_detection_boxes):
                for writer in (render_writer, *checks):
                    writer.write(frame_result)
                self._entry.frame_count = max(self._entry.frame_count, frame_result.frame.number)
                self._progress.count_frame()
                if self._progress.is_stop_requested() and not self._job.source.is_live:  # A signal ends a live source.
                    raise StopRequestedError

    def _reopen_frames(self, result: Result) -> FrameGenerator:
        """Yield the tracked frames again. They have images only if the job writes some and the source is repeatable."""
        source = self._job.source
        if recording_path := self._draft.paths.get(OutputKind.RECORDING):
            from ..io.video import VideoFile

            source = VideoFile(recording_path, source.name)
        times = result.times.tolist()
        if source.is_live or not self._job.has_images:
            yield from (Frame(number, time, lambda: None) for number, time in enumerate(times, 1))
            return
        with closing(source.read_frames()) as frames:
            for time, frame in zip(times, frames, strict=False):
                yield Frame(frame.number, time, frame.load_image)

    def _describe_detection_faults(self, loop: FrameLoop) -> Iterator[str]:
        job = self._job
        name = job.source.name
        if not loop.has_detections:
            if path := job.options.find_detections_file(job.source):
                yield f"nothing was detected in {name}: {path} has no rows for its frames, or none of --classes"
            else:
                causes = describe_no_detection_causes(job.models.detector, job.options.classes)
                yield f"nothing was detected in {name}. {causes}"
        if invalid_count := loop.tracker.skipped:
            yield f"{invalid_count} boxes in {name} have no area or are not finite, and were skipped"
