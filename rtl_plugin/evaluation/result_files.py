"""Pairs result files with label files, and scores them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from os.path import abspath
from pathlib import Path

from ..core.errors import InputError
from ..core.tracks import TrackTable
from ..io.mot import find_result_file, read_results
from ..io.results import read_result
from ..io.sequences import MotSequence, find_sequences
from .scorer import ClassFilter, FrameRange, Scorer
from .scores import Scores


class ResultFiles:
    """Results on disk, and a `Scorer` with their labels. The arguments and errors are those of `evaluate_many`.

    Attributes:
        scorer: Holds the labels of the sequences that have a result.
        results: The path of each result, as given.
    """

    def __init__(
        self,
        dataset: str | Path,
        results: Iterable[str | Path],
        mot20: bool = False,
        classes: ClassFilter = None,
        frame_range: FrameRange | None = None,
    ) -> None:
        sequences = _find_labeled_sequences(Path(dataset))
        self._pairs = {str(result): _pair_files(Path(result), sequences, dataset) for result in results}
        self.results = list(self._pairs)
        paired_names = {sequence.name for pairs in self._pairs.values() for sequence, _ in pairs}
        paired_sequences = [sequence for sequence in sequences if sequence.name in paired_names]
        self.scorer = Scorer.of(paired_sequences, mot20, classes, frame_range)

    def iterate_tracks(self, result: str) -> Iterator[tuple[str, TrackTable, dict[int, str]]]:
        """Read the files of `result` one at a time, and yield each sequence's name, tracks and class names."""
        for sequence, path in self._pairs[result]:
            frame_count = sequence.frame_count or None
            if sequence.name in self.scorer.custom_class_sequences:
                yield sequence.name, *read_result(path, frame_count)
            else:
                yield sequence.name, read_results(path, frame_count), {}

    def compute_scores(self) -> dict[str, Scores]:
        """Return the scores of each result."""
        scores_by_result = {}
        for result in self.results:
            measurements = {
                name: self.scorer.measure_sequence(name, tracks, class_names)
                for name, tracks, class_names in self.iterate_tracks(result)
            }
            scores_by_result[result] = self.scorer.pool_measurements(measurements)
        return scores_by_result


def evaluate(
    dataset: str | Path,
    results: str | Path,
    mot20: bool = False,
    classes: ClassFilter = None,
    frame_range: FrameRange | None = None,
) -> Scores:
    """Score one result: a directory of `<sequence>.txt` files, or one file. See `evaluate_many`."""
    return evaluate_many(dataset, [results], mot20, classes, frame_range)[str(results)]


def evaluate_many(
    dataset: str | Path,
    results: Iterable[str | Path],
    mot20: bool = False,
    classes: ClassFilter = None,
    frame_range: FrameRange | None = None,
) -> dict[str, Scores]:
    """Score several results against labels that are read once.

    Args:
        dataset: A sequence with `gt/gt.txt`, a directory of such sequences, or one label file.
        results: Each is a directory of `<sequence>.txt` files, or one result file.
        mot20: As in `Scorer`.
        classes: As in `Scorer`.
        frame_range: As in `Scorer`.

    Returns:
        The scores of each result, by its path as given.

    Raises:
        InputError: A file is missing or invalid, or there is no label to score.
        MissingExtraError: TrackEval is not installed.
    """
    return ResultFiles(dataset, results, mot20, classes, frame_range).compute_scores()


def _find_labeled_sequences(dataset: Path) -> list[MotSequence]:
    if not dataset.exists():
        raise InputError(f"{dataset} does not exist")
    if dataset.is_dir():
        return find_sequences(dataset, require_labels=True)
    directory = Path(abspath(dataset)).parent
    is_named_gt = dataset.stem.lower().startswith("gt")
    if is_named_gt and directory.name.lower() == "gt":
        return [replace(MotSequence.open(directory.parent), labels_path=dataset)]
    # Images that lie beside a single label file need not be its frames, so the frame count stays unknown.
    name = directory.name if dataset.stem.lower() == "gt" else dataset.stem
    sequence = MotSequence(
        folder=directory,
        name=name,
        image_directory=None,
        declared_fps=None,
        declared_frame_count=None,
        detections_path=None,
        labels_path=dataset,
    )
    return [sequence]


def _pair_files(result: Path, sequences: list[MotSequence], dataset: str | Path) -> list[tuple[MotSequence, Path]]:
    if result.is_dir():
        return [(sequence, find_result_file(result, sequence.name)) for sequence in sequences]
    if not result.exists():
        raise InputError(f"{result} does not exist")
    for sequence in sequences:
        if len(sequences) == 1 or sequence.name == result.stem:
            return [(sequence, result)]
    raise InputError(f"{dataset} has no labeled sequence named {result.stem}, which {result.name} requires")
