"""Writing crop sets: `{train,query,gallery}/<video>_<person>/c<video>_f<frame>.jpg` and the manifest `crops.json`."""

import json
import logging
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from ..core.boxes import compute_heights, compute_sizes
from ..core.cropping import extract_crops
from ..core.errors import InputError
from ..core.output_files import check_output_path, record_output
from ..io.crop_sets import CROP_SET_DIRECTORY_NAME, MANIFEST_FILE_NAME, MANIFEST_VERSION
from ..io.mot import Labels
from ..io.reid_datasets import ReidSplits, select_holdout_images
from ..io.reid_images import ImagesByIdentity
from ..io.sequences import MotSequence, deduplicate_videos

logger = logging.getLogger(__name__)

MAX_BOX_SIZE = 256  # The longer side of a stored box in pixels. No registered model has a larger input.
JPEG_QUALITY = 97
_COMMAND_NAME = "crops"


class LabeledCrop(NamedTuple):
    """A BGR image with its margin. `person_id` is unique within one video."""

    video_index: int
    person_id: int
    frame_number: int
    image: np.ndarray


@dataclass(frozen=True)
class CropSetConfig:
    """The flags of `rtl crops`. The manifest stores them under these names.

    Attributes:
        half: Use only the first half of each video, which leaves the second half for evaluation.
        fps: Crops of one person per second, or 0 for every frame.
        min_visibility: The minimum visible fraction of a person.
        min_height: The minimum box height in pixels.
        literal: Replace the three fields above with the RTL paper's rule: every fully visible box of any class.
        margin: The context stored on each side in box sizes, for the `box_jitter` transform.
        holdout: The fraction of people that become query and gallery.
    """

    half: bool = False
    fps: float = 10.0
    min_visibility: float = 0.4
    min_height: float = 24.0
    literal: bool = False
    margin: float = 0.15
    holdout: float = 0.1

    def select_labels(self, labels: Labels, frame_count: int, video_fps: float) -> Labels:
        """Return the rows of `labels` that become crops, for a video of `frame_count` frames at `video_fps`."""
        if self.half:
            labels = labels[labels.frames <= frame_count // 2 + 1]
        labels = labels[(compute_sizes(labels.boxes) > 0).all(1)]
        if self.literal:
            return labels[labels.visibility == 1]
        frame_stride = max(round(video_fps / self.fps), 1) if self.fps else 1
        is_sampled = (labels.frames - 1) % frame_stride == 0
        is_visible = labels.visibility >= self.min_visibility
        return labels[is_sampled & is_visible & (compute_heights(labels.boxes) >= self.min_height)].select_pedestrians()


def create_crop_set(sequences: Iterable[MotSequence], root: Path, config: CropSetConfig) -> dict[str, Any]:
    """Write the labeled people of `sequences` with `write_crop_set`. Copies of one video are read once."""
    videos = deduplicate_videos(sequences)
    return write_crop_set(_extract_labeled_crops(videos, config), root, [video.name for video in videos], config)


def extract_crop_with_margin(frame: np.ndarray, box: np.ndarray, margin: float) -> np.ndarray:
    """Return the (4,) xyxy `box` with `margin` box sizes on each side, downscaled only to fit `MAX_BOX_SIZE`."""
    box_size = box[2:] - box[:2]
    scale = min(MAX_BOX_SIZE / box_size.max(), 1)
    width, height = np.maximum(box_size * (1 + 2 * margin) * scale, 1).round().astype(int)
    outer_box = box + margin * np.concatenate([-box_size, box_size])
    return extract_crops(frame, outer_box[None], (height, width))[0]


def write_crop_set(
    crops: Iterable[LabeledCrop], root: Path, video_names: list[str], config: CropSetConfig
) -> dict[str, Any]:
    """Write the crop set `root/mot_crops` in a temporary directory and rename it, so that a failure changes nothing.

    Args:
        crops: Each person's crops in temporal order.
        root: The data root.
        video_names: The name for each video index.
        config: Provides `holdout`, and is stored in the manifest.

    Returns:
        The manifest, which has the counts "people" and "crops" under the name of each split.

    Raises:
        InputError: `root/mot_crops` is not an unchanged output of this function, or there are too few people.
    """
    output_directory = root / CROP_SET_DIRECTORY_NAME
    check_output_path(output_directory, _COMMAND_NAME)
    root.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".crops-", dir=root) as temporary_directory:
        staging_directory = Path(temporary_directory, CROP_SET_DIRECTORY_NAME)
        identities = _write_images(crops, staging_directory / "train")
        _move_holdout_images(identities, staging_directory, config.holdout, len(video_names))
        split_counts = {split_name: _count_split(staging_directory / split_name) for split_name in ReidSplits._fields}
        manifest = {"version": MANIFEST_VERSION, "videos": video_names, **asdict(config), **split_counts}
        (staging_directory / MANIFEST_FILE_NAME).write_text(json.dumps(manifest, indent=2))
        check_output_path(output_directory, _COMMAND_NAME)
        if output_directory.exists():
            output_directory.rename(Path(temporary_directory, "previous"))
        staging_directory.rename(output_directory)
    record_output(output_directory, _COMMAND_NAME)
    return manifest


def _extract_labeled_crops(videos: list[MotSequence], config: CropSetConfig) -> Iterator[LabeledCrop]:
    video_labels = [config.select_labels(video.read_labels(), video.frame_count, video.fps) for video in videos]
    frame_keys = [
        (video_index, frame_number)
        for video_index, labels in enumerate(video_labels)
        for frame_number in np.unique(labels.frames).tolist()
    ]
    for video_index, frame_number in tqdm(frame_keys, "cropping", unit="frame", disable=None):
        try:
            frame = videos[video_index].read_image(frame_number)
        except InputError as error:
            logger.warning("%s; skipped the boxes of frame %d", error, frame_number)
            continue
        labels = video_labels[video_index]
        labels = labels[labels.frames == frame_number]
        for person_id, box in zip(labels.ids.tolist(), labels.boxes, strict=True):
            yield LabeledCrop(video_index, person_id, frame_number, extract_crop_with_margin(frame, box, config.margin))


def _write_images(crops: Iterable[LabeledCrop], split_directory: Path) -> ImagesByIdentity:
    identities: ImagesByIdentity = {}
    for video_index, person_id, frame_number, image in crops:
        identity = f"{video_index:03d}_{person_id:05d}"
        path = split_directory / identity / f"c{video_index}_f{frame_number:06d}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes())
        identities.setdefault(identity, []).append(path)
    return identities


def _move_holdout_images(
    identities: ImagesByIdentity, directory: Path, holdout_fraction: float, video_count: int
) -> None:
    """Move the test people from `directory/train` to `query` and `gallery`, and delete their other images."""
    query, gallery = select_holdout_images(identities, holdout_fraction)
    # The protocol ignores matches from the query's camera, so queries get camera ids that no video has.
    for split_name, split, camera_offset in (("query", query, video_count), ("gallery", gallery, 0)):
        for identity, paths in split.items():
            person_directory = directory / split_name / identity
            person_directory.mkdir(parents=True)
            for path in paths:
                camera_id, suffix = path.name.removeprefix("c").split("_")
                path.rename(person_directory / f"c{int(camera_id) + camera_offset}_{suffix}")
    for identity in query:
        shutil.rmtree(directory / "train" / identity)


def _count_split(split_directory: Path) -> dict[str, int]:
    return {"people": len(list(split_directory.iterdir())), "crops": len(list(split_directory.glob("*/*.jpg")))}
