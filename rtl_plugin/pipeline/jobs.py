"""The description of the work on one source. It is picklable, so that any worker can run it."""

from dataclasses import dataclass
from pathlib import Path

from ..io.frames import Source
from .model_provider import ModelProvider
from .options import Options
from .source_manifest import Origin, OutputKind


@dataclass(frozen=True)
class Job:
    """Tracking of one source or, if `origin.result_path` is set, rendering of an existing result.

    Attributes:
        source: The source.
        origin: Its identity in the manifest.
        output_directory: An absolute path.
        name: The stem of the output files: the source's name, unless another source holds that name.
        output_kinds: The files to write.
        models: Provides the options and the models.
        input_digest: Covers everything that the files depend on; None if that cannot be determined.
        expected_frame_count: 0 if unknown.
        provenance: The report's description of the detector and tracker; empty if the source is unreadable.
        tracked_detections_path: For rendering with `--blur`, the detections file or saved detector output of the run
            that tracked the source.
    """

    source: Source
    origin: Origin
    output_directory: Path
    name: str
    output_kinds: list[OutputKind]
    models: ModelProvider
    input_digest: str | None = None
    expected_frame_count: int = 0
    provenance: str = ""
    tracked_detections_path: Path | None = None

    @property
    def options(self) -> Options:
        return self.models.options

    @property
    def has_images(self) -> bool:
        """Whether it writes thumbnails, which every job with a video does."""
        return OutputKind.THUMBNAILS in self.output_kinds

    @property
    def has_replay_pass(self) -> bool:
        """Whether images are made in a second pass, because the tracks are revised or scored after the last frame."""
        has_report = OutputKind.REPORT_SECTION in self.output_kinds
        return self.options.is_revising or (has_report and self.options.find_labels_file(self.source) is not None)

    @property
    def total_frame_count(self) -> int:
        """The expected number of frames over all passes."""
        return self.expected_frame_count * (2 if self.has_replay_pass and not self.origin.result_path else 1)
