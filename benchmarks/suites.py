"""Build the evaluation suites and the fitting sets from the public datasets and detection files.

python -m benchmarks.suites downloads data
python -m benchmarks.suites downloads data val-frcnn kitti fit/kitti

docs/data.md lists the contents of `downloads`. Without names, every suite whose files are present is built.
"""

import argparse
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from rtl_plugin.core.boxes import compute_areas, compute_heights, compute_intersection, compute_iou_matrix
from rtl_plugin.core.errors import InputError, RtlError, format_suggestion
from rtl_plugin.detectors import load_detector
from rtl_plugin.io import sequences
from rtl_plugin.io.box_table import read_mot_values
from rtl_plugin.io.images import read_image

MOT17_VIDEOS = ["MOT17-02", "MOT17-04", "MOT17-05", "MOT17-09", "MOT17-11", "MOT17-13"]
MOT15_VIDEOS = ["PETS09-S2L1", "TUD-Stadtmitte"]
DANCE_VIDEOS = [5, 14, 19, 35, 63, 81]
DANCE_FIT_VIDEOS = [4, 7, 18, 25, 30, 34, 41, 58, 65, 77, 79, 90, 97]
KITTI_DRIVES = {"car": [1, 2, 8, 13, 14, 18], "ped": [1, 2, 13, 14]}
KITTI_FIT_DRIVES = {"car": [0, 3, 4, 5, 6, 9, 10, 11, 19], "ped": [0, 4, 9, 10, 11, 19]}
DRONE_VIDEOS = {"deathCircle": [2, 4], "gates": [4, 5, 8], "hyang": [7], "little": [0], "nexus": [3]}
GMOT_VIDEOS = [
    *("airplane-2", "ball-3", "balloon-2", "bird-2", "boat-3"),
    *("car-3", "fish-3", "insect-2", "person-3", "stock-3"),
]

# Columns of MOT text.
FRAME_COLUMN = 0
ID_COLUMN = 1
BOX_COLUMNS = slice(2, 6)
SCORE_COLUMN = 6
_MOT_ORIGIN = np.array([1, 1, 0, 0])  # Left and top are 1-based.
_DISTRACTOR_CLASS_ID = 8

_KITTI_TYPES = {"car": ("Car", "Van"), "ped": ("Pedestrian", "Person")}  # The scored type and its distractor.
_KITTI_MIN_HEIGHT = 25
_OCCLUDED_VISIBILITY = 0.3  # Stanford Drone has only a boolean occlusion flag.


class MissingDownloadError(InputError):
    """A public file is missing from the download directory."""


@dataclass(frozen=True)
class SuiteSequence:
    """One sequence of a suite, before it is written.

    Attributes:
        frame_size: Width and height.
        labels: Rows of MOT text, with the values of the public files.
        detections: Likewise, or None.
        resize_images: Whether the files in `image_paths` must be resized to `frame_size`.
    """

    name: str
    fps: float
    frame_count: int
    frame_size: tuple[int, int]
    labels: np.ndarray
    detections: np.ndarray | None = None
    image_paths: Sequence[Path] = ()
    resize_images: bool = False

    def select_frames(self, name: str, frame_numbers: range) -> SuiteSequence:
        """Return the sequence `name` that consists of `frame_numbers`, renumbered from 1."""

        def renumber_rows(rows: np.ndarray) -> np.ndarray:
            rows = rows[np.isin(rows[:, FRAME_COLUMN], frame_numbers)]
            rows[:, FRAME_COLUMN] = (rows[:, FRAME_COLUMN] - frame_numbers.start) // frame_numbers.step + 1
            return rows

        return SuiteSequence(
            name=name,
            fps=round(self.fps / frame_numbers.step),
            frame_count=len(frame_numbers),
            frame_size=self.frame_size,
            labels=renumber_rows(self.labels),
            detections=None if self.detections is None else renumber_rows(self.detections),
            image_paths=[self.image_paths[frame_number - 1] for frame_number in frame_numbers],
        )

    def write_files(self, directory: Path) -> None:
        """Write the sequence to `directory` in the MOTChallenge layout."""
        for stem, rows in (("gt", self.labels), ("det", self.detections)):
            if rows is not None:
                (directory / stem).mkdir(parents=True)
                np.savetxt(directory / stem / f"{stem}.txt", rows, fmt="%.10g", delimiter=",")
        info = {"name": self.name, "frameRate": f"{self.fps:g}", "seqLength": self.frame_count}
        info |= {"imWidth": self.frame_size[0], "imHeight": self.frame_size[1]}
        if self.image_paths:
            info |= {"imDir": "img1", "imExt": self.image_paths[0].suffix}
            (directory / "img1").mkdir()
        (directory / "seqinfo.ini").write_text("[Sequence]\n" + "".join(f"{key}={info[key]}\n" for key in info))
        for frame_number, image_path in enumerate(self.image_paths, 1):
            self._write_image(image_path, directory / "img1" / f"{frame_number:06d}{image_path.suffix}")

    def _write_image(self, source_path: Path, target_path: Path) -> None:
        if self.resize_images:
            image = cv2.resize(read_image(source_path), self.frame_size, interpolation=cv2.INTER_AREA)
            target_path.write_bytes(cv2.imencode(target_path.suffix, image)[1].tobytes())
            return
        try:
            os.link(source_path.resolve(), target_path)
        except OSError:
            shutil.copyfile(source_path, target_path)


SuiteReader = Callable[[Path], Iterator[SuiteSequence]]  # Takes the download directory.


def read_mot17_val_half(download_directory: Path, use_yolox: bool) -> Iterator[SuiteSequence]:
    """Read the val-half split of MOT17: the frames that `rtl crops --half` does not use."""
    for name in MOT17_VIDEOS:
        directory = download_directory / "MOT17/train" / f"{name}-FRCNN"
        yolox_path = download_directory / "UCMCTrack/det_results/mot17/yolox_x_ablation" / f"{name}-SDP.txt"
        sequence = _read_mot_sequence(directory, yolox_path if use_yolox else directory / "det/det.txt")
        yield sequence.select_frames(name, range(sequence.frame_count // 2 + 2, sequence.frame_count + 1))


def read_subsampled_mot17(download_directory: Path, fps: int) -> Iterator[SuiteSequence]:
    """Read val-half at about `fps`, in three phases, because scores at a low rate depend on the selected frames."""
    for sequence in read_mot17_val_half(download_directory, use_yolox=True):
        stride = round(sequence.fps / fps)
        for phase in (index * stride // 3 for index in range(3)):
            frame_numbers = range(1 + phase, sequence.frame_count + 1, stride)
            yield sequence.select_frames(f"{sequence.name}-p{phase}", frame_numbers)


def read_mot15(download_directory: Path) -> Iterator[SuiteSequence]:
    for name in MOT15_VIDEOS:
        detections_path = download_directory / "sort/data/train" / name / "det/det.txt"
        yield _read_mot_sequence(download_directory / "MOT15/train" / name, detections_path)


def detect_with_nano(download_directory: Path, read_suite: SuiteReader) -> Iterator[SuiteSequence]:
    """Replace the detections of a suite with those of the default detector on every frame."""
    suite = list(read_suite(download_directory))
    try:
        detector = load_detector("yolox-nano")
    except InputError as error:
        raise MissingDownloadError(str(error)) from error
    for sequence in suite:
        rows = []
        for frame_index, image_path in enumerate(sequence.image_paths):
            detections = detector(read_image(image_path))
            rows.append(_create_mot_rows(frame_index, -1, detections.boxes + 1, detections.scores))
        yield replace(sequence, detections=_round_rows(np.concatenate(rows)))


def read_crowd(download_directory: Path) -> Iterator[SuiteSequence]:
    """Read MOT20-01 at half its resolution."""

    def halve_boxes(rows: np.ndarray) -> np.ndarray:
        rows[:, BOX_COLUMNS] = (rows[:, BOX_COLUMNS] - _MOT_ORIGIN) / 2 + _MOT_ORIGIN
        return _round_rows(rows)

    detections_path = download_directory / "UCMCTrack/det_results/mot20/MOT20-01.txt"
    sequence = _read_mot_sequence(download_directory / "MOT20/train/MOT20-01", detections_path)
    yield replace(
        sequence,
        frame_size=(sequence.frame_size[0] // 2, sequence.frame_size[1] // 2),
        labels=halve_boxes(sequence.labels),
        detections=halve_boxes(_read_rows(detections_path)[:, :7]),
        resize_images=True,
    )


def read_dancetrack(download_directory: Path, video_numbers: list[int]) -> Iterator[SuiteSequence]:
    for name in (f"dancetrack{number:04d}" for number in video_numbers):
        detections_path = download_directory / "imm-jhse/det_results/dance/val" / f"{name}.txt"
        sequence = _read_mot_sequence(download_directory / "dancetrack/val" / name, detections_path, use_images=False)
        sequence.labels[:, ID_COLUMN] += 1
        detections = _round_rows(_read_rows(detections_path)[:, :7])
        yield replace(sequence, labels=_sort_rows(sequence.labels), detections=detections)


def read_kitti(download_directory: Path, drives_by_class: dict[str, list[int]]) -> Iterator[SuiteSequence]:
    """Read cars and pedestrians as separate sequences, on which MOTChallenge's rules approximate KITTI's."""
    for class_name, drive_numbers in drives_by_class.items():
        for drive_number in drive_numbers:
            yield _read_kitti_drive(download_directory, class_name, f"{drive_number:04d}")


def read_stanford_drone(download_directory: Path) -> Iterator[SuiteSequence]:
    """Read the labels of every class, without those marked as out of view."""
    for scene, video_numbers in DRONE_VIDEOS.items():
        for video in (f"video{number}" for number in video_numbers):
            directory = download_directory / "SDD/annotations" / scene / video
            rows = np.loadtxt(_require_file(directory / "annotations.txt"), usecols=range(8), ndmin=2)
            frame_indices, is_lost, is_occluded = rows[:, 5:].T
            visibility = np.where(is_occluded, _OCCLUDED_VISIBILITY, 1)
            labels = _create_mot_rows(frame_indices, rows[:, 0] + 1, rows[:, 1:5], 1, 1, visibility)[is_lost == 0]
            frame_size = _read_image_size(directory / "reference.jpg")
            yield SuiteSequence(f"{scene}-{video}", 30, int(frame_indices.max()) + 1, frame_size, _sort_rows(labels))


def read_gmot(download_directory: Path) -> Iterator[SuiteSequence]:
    """Read GMOT-40's labels, which number frames from 0 and state no frame rate or size."""
    for name in GMOT_VIDEOS:
        rows = _read_rows(download_directory / "GMOT40/track_label" / f"{name}.txt")
        labels = _sort_rows(np.column_stack([rows[:, :2] + 1, rows[:, BOX_COLUMNS], np.ones((len(rows), 3))]))
        yield SuiteSequence(name, 25, int(labels[:, FRAME_COLUMN].max()), (1920, 1080), labels)


SUITE_READERS: dict[str, SuiteReader] = {
    "val-yolox": partial(read_mot17_val_half, use_yolox=True),
    "val-yolox-5fps": partial(read_subsampled_mot17, fps=5),
    "val-yolox-2fps": partial(read_subsampled_mot17, fps=2),
    "val-frcnn": partial(read_mot17_val_half, use_yolox=False),
    "mot15": read_mot15,
    "val-nano": partial(detect_with_nano, read_suite=partial(read_mot17_val_half, use_yolox=False)),
    "pets-nano": partial(detect_with_nano, read_suite=lambda directory: islice(read_mot15(directory), 1)),
    "crowd": read_crowd,
    "dance": partial(read_dancetrack, video_numbers=DANCE_VIDEOS),
    "kitti": partial(read_kitti, drives_by_class=KITTI_DRIVES),
    "fit/dance": partial(read_dancetrack, video_numbers=DANCE_FIT_VIDEOS),
    "fit/kitti": partial(read_kitti, drives_by_class=KITTI_FIT_DRIVES),
    "fit/drone": read_stanford_drone,
    "fit/gmot": read_gmot,
}


def build_suite(name: str, download_directory: Path, output_directory: Path) -> str:
    """Build the suite `name` atomically, unless its directory exists. Return a status line."""
    directory = output_directory / (name if name.startswith("fit/") else f"suites/{name}")
    if directory.exists():
        return f"{directory} exists already"
    suite = list(SUITE_READERS[name](download_directory))
    directory.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=directory.parent) as temporary_directory:
        for sequence in suite:
            sequence.write_files(Path(temporary_directory, directory.name, sequence.name))
        Path(temporary_directory, directory.name).rename(directory)
    return f"{directory}: {len(suite)} sequences, {sum(sequence.frame_count for sequence in suite):,} frames"


def _read_mot_sequence(directory: Path, detections_path: Path, use_images: bool = True) -> SuiteSequence:
    sequence = sequences.MotSequence.open(_require_file(directory / "seqinfo.ini").parent)
    image_paths = list(sequence.image_paths.values())
    if not image_paths or (use_images and len(image_paths) < sequence.frame_count):
        raise MissingDownloadError(f"{directory} has {len(image_paths)} of its {sequence.frame_count} frames")
    return SuiteSequence(
        name=directory.name,
        fps=sequence.fps,
        frame_count=sequence.frame_count,
        frame_size=_read_image_size(image_paths[0]),
        labels=_read_rows(directory / "gt/gt.txt"),
        detections=_read_rows(detections_path),
        image_paths=image_paths if use_images else (),
    )


def _read_kitti_drive(download_directory: Path, class_name: str, drive: str) -> SuiteSequence:
    scored_type, distractor_type = _KITTI_TYPES[class_name]
    cells = np.loadtxt(_require_file(download_directory / "KITTI/training/label_02" / f"{drive}.txt"), str, ndmin=2)
    frame_indices, ids, truncation, occlusion = cells[:, [0, 1, 3, 4]].astype(float).T
    types = cells[:, 2]
    boxes = cells[:, 6:10].astype(float)
    is_scored = (types == scored_type) & (truncation <= 0) & (occlusion <= 2)
    is_labeled = np.isin(types, [scored_type, distractor_type])
    class_ids = np.where(is_scored, 1, _DISTRACTOR_CLASS_ID)
    labels = _create_mot_rows(frame_indices, ids + 1, boxes, is_scored, class_ids, 1)[is_labeled]

    detection_directory = download_directory / "DeepFusionMOT/data/detections/2D/rrc/training"
    rows = _read_rows(detection_directory / scored_type / f"{drive}.txt")  # Frame index, corners and score.
    is_counted = np.ones(len(rows), bool)
    for frame_index in np.unique(rows[:, 0]):
        is_frame_label = frame_indices == frame_index
        is_frame_detection = rows[:, 0] == frame_index
        is_counted[is_frame_detection] = _is_counted_by_kitti(
            rows[is_frame_detection, 1:5],
            boxes[is_frame_label & is_labeled],
            boxes[is_frame_label & (types == "DontCare")],
        )
    detections = _create_mot_rows(rows[:, 0], -1, rows[:, 1:5], rows[:, 5])[is_counted]
    frame_count = int(max(frame_indices.max(), rows[:, 0].max(initial=0))) + 1
    name = f"KITTI-{class_name}-{drive}"
    return SuiteSequence(name, 10, frame_count, (1242, 375), _round_rows(labels), _round_rows(detections))


def _is_counted_by_kitti(boxes: np.ndarray, label_boxes: np.ndarray, ignored_regions: np.ndarray) -> np.ndarray:
    """KITTI ignores a box that matches no label if it is small, or mostly inside a DontCare region."""
    iou = compute_iou_matrix(label_boxes, boxes)
    iou[iou < 0.5] = 0
    label_indices, box_indices = linear_sum_assignment(-iou)
    is_matched = np.isin(np.arange(len(boxes)), box_indices[iou[label_indices, box_indices] > 0])
    intersection = compute_intersection(boxes[:, None], ignored_regions[None])
    is_ignored = (intersection > compute_areas(boxes)[:, None] / 2).any(axis=1)
    return is_matched | ((compute_heights(boxes) > _KITTI_MIN_HEIGHT) & ~is_ignored)


def _create_mot_rows(
    frame_indices: np.ndarray | int, ids: np.ndarray | int, boxes: np.ndarray, *extra_columns: np.ndarray | int
) -> np.ndarray:
    """Return rows of MOT text for 0-based `frame_indices` and (N, 4) corner `boxes`."""
    columns = (frame_indices + 1, ids, *boxes[:, :2].T, *(boxes[:, 2:] - boxes[:, :2]).T, *extra_columns)
    return np.column_stack(np.broadcast_arrays(*columns))


def _round_rows(rows: np.ndarray) -> np.ndarray:
    """Round boxes to 1 decimal and scores to 4, as text formatting does."""
    for columns, pattern in ((BOX_COLUMNS, "%.1f"), (SCORE_COLUMN, "%.4f")):
        rows[:, columns] = np.char.mod(pattern, rows[:, columns]).astype(float)
    return rows


def _sort_rows(rows: np.ndarray) -> np.ndarray:
    return rows[np.lexsort((rows[:, ID_COLUMN], rows[:, FRAME_COLUMN]))]


def _read_rows(path: Path) -> np.ndarray:
    return read_mot_values(_require_file(path))


def _read_image_size(path: Path) -> tuple[int, int]:
    height, width = read_image(_require_file(path)).shape[:2]
    return width, height


def _require_file(path: Path) -> Path:
    if not path.is_file():
        raise MissingDownloadError(f"{path} is missing")
    return path


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("downloads", type=Path, help="the directory of datasets and detection files")
    parser.add_argument("out", type=Path, help="the directory for suites/ and fit/")
    parser.add_argument("suites", nargs="*", help=", ".join(SUITE_READERS))
    args = parser.parse_args(argv)
    for name in set(args.suites) - SUITE_READERS.keys():
        parser.error(f"no suite {name!r}: {format_suggestion(name, SUITE_READERS)}")
    has_built = False
    has_failed = False
    for name in args.suites or SUITE_READERS:
        try:
            print(build_suite(name, args.downloads, args.out), flush=True)
            has_built = True
        except (RtlError, OSError) as error:
            print(f"{name} was not built: {error}", file=sys.stderr)
            has_failed |= bool(args.suites) or not isinstance(error, MissingDownloadError)
    return int(has_failed or not has_built)


if __name__ == "__main__":
    sys.exit(main())
