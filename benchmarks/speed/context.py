"""The input and the output of each speed benchmark."""

from dataclasses import dataclass, replace
from pathlib import Path

from rtl_plugin.core.tracks import TrackTable
from rtl_plugin.io.mot import write_labels, write_results
from rtl_plugin.io.sequences import MotSequence


@dataclass(frozen=True)
class Measurement:
    """A measured value, with an optional target: a lower bound `at_least` or an upper bound `at_most`."""

    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def meets_target(self) -> bool | None:
        if self.at_least is not None:
            return bool(self.value >= self.at_least)
        return None if self.at_most is None else bool(self.value <= self.at_most)

    def __str__(self) -> str:
        target = f"at least {self.at_least}" if self.at_most is None else f"at most {self.at_most}"
        status = "" if self.meets_target is None else f"{target}: {'met' if self.meets_target else 'MISSED'}"
        return f"{self.name:58}{self.value:9.2f} {self.unit:5}{status}"


@dataclass(frozen=True)
class BenchmarkContext:
    """The command-line arguments, the `sequences` of `suite`, and a directory that is removed after the run."""

    suite: Path
    sequences: list[MotSequence]
    temporary_directory: Path
    output_directory: Path
    peer_names: list[str]
    osnet_path: Path | None
    fold_directory: Path | None
    video_paths: list[Path]
    is_quick: bool

    def create_scaling_pair(self, frame_count: int) -> tuple[MotSequence, MotSequence]:
        """Return the first `frame_count` frames of the sequence with the largest images, and them ten times over."""
        frame_count = 4 if self.is_quick else frame_count
        directory = self.temporary_directory
        source = max(self.sequences, key=lambda sequence: sequence.read_image(1).size)
        short_sequence = write_looped_sequence(source, frame_count, directory / f"short-{frame_count}")
        return short_sequence, write_looped_sequence(
            short_sequence, 10 * frame_count, directory / f"long-{frame_count}"
        )


def write_looped_sequence(sequence: MotSequence, frame_count: int, directory: Path) -> MotSequence:
    """Truncate or repeat `sequence` to `frame_count` frames, with symlinked images. Repetitions have no labels."""
    if not directory.exists():
        (directory / "img1").mkdir(parents=True)
        for index in range(frame_count):
            image_path = sequence.image_paths[index % sequence.frame_count + 1]
            (directory / "img1" / f"{index + 1:06d}{image_path.suffix}").symlink_to(image_path.resolve())
        detections = sequence.read_detections()
        offsets = range(0, frame_count, sequence.frame_count)
        table = TrackTable.concatenate(replace(detections, frames=detections.frames + offset) for offset in offsets)
        write_results(directory / "det" / "det.txt", table[table.frames <= frame_count])
        labels = sequence.read_labels()
        write_labels(directory / "gt" / "gt.txt", labels[labels.frames <= frame_count])
        (directory / "seqinfo.ini").write_text(f"[Sequence]\nframeRate={sequence.fps}\nseqLength={frame_count}\n")
    return MotSequence.open(directory)
