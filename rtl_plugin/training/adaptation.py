"""Unsupervised adaptation: track a recording, train the embedder on its tracklets, and keep the better model."""

import logging
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import nn

from ..core.errors import InputError
from ..core.output_files import check_output_path, write_output
from ..core.tracks import TrackTable
from ..embedders import Embedder, load_embedder
from ..embedders.model_export import export_onnx
from ..embedders.restore import restore_from_onnx, restore_model
from ..embedders.spec import is_onnx_file, resolve_spec
from ..embedders.whitening import is_whitenable, whiten_head
from ..io.frames import Source
from ..models.devices import parse_device, use_cuda_device
from ..models.info import ModelInfo
from ..models.residual import get_weight_groups, has_units
from .config import apply_overrides, load_config, parse_overrides, read_config_file
from .crop_set_writer import CropSetConfig, LabeledCrop, write_crop_set
from .ineffective_keys import check_run_keys
from .pseudo_labels import (
    CROP_MARGIN,
    MIN_CROP_COUNT,
    PseudoIdentity,
    compute_concurrency_mask,
    load_tracklet_images,
    measure_tracklet_map,
    select_tracklets,
)
from .runner import build_datamanager, build_engine, run_engine

logger = logging.getLogger(__name__)

# Returns the tracks of a source, and the timestamp of each of its frames in seconds.
type TrackFunction = Callable[[Source, Embedder], tuple[TrackTable, np.ndarray]]

MIN_TRACKLET_COUNT = 8
MAX_TRACKLET_COUNT = 400  # Bounds memory and time for a recording of any length.
VALIDATION_STRIDE = 6  # Every sixth tracklet is held out.
MIN_EXPORT_COSINE = 0.8  # With PyTorch's features. It can be low because the int8 file itself is validated.
# Batches are drawn from groups of this many tracklets with consecutive start times, which are often concurrent.
TRACKLET_GROUP_SIZE = 16
_COMMAND_NAME = "adapt"
_RESERVED_KEY_PREFIXES = (
    "use_gpu", "model.", "test.", "data.root", "data.save_dir", "data.height", "data.width", "data.norm_",
)  # fmt: skip


@dataclass(frozen=True)
class AdaptationResult:
    """The number of tracklets, and each model's `measure_tracklet_map` on the held-out ones, in percent."""

    tracklet_count: int
    original_map: float
    adapted_map: float

    @property
    def is_original_better(self) -> bool:
        """Whether the output file is the original model."""
        return self.adapted_map < self.original_map


def adapt_embedder(
    sources: Sequence[Source],
    output_path: Path,
    track_function: TrackFunction,
    embedder_spec: str | Path = "bundled",
    device: str = "cpu",
    overrides: Sequence[object] = (),
) -> AdaptationResult:
    """Write the adapted embedder as int8 ONNX, or the original one if its validation mAP is higher.

    Args:
        sources: Recorded sources. Each is read twice.
        output_path: The `.onnx` file to write.
        track_function: Tracks one source with the original embedder.
        embedder_spec: A checkpoint, or an ONNX file of `rtl export`.
        device: The device for tracking. Training uses it if it is a CUDA device, and otherwise the CPU.
        overrides: KEY VALUE pairs for `configs/adapt.yaml`.

    Raises:
        InputError: `output_path` may not be replaced, an override has no effect, the model has nothing to train, a
            source is live, or there are fewer than `MIN_TRACKLET_COUNT` tracklets.
    """
    original, spec_options = resolve_spec(embedder_spec)
    if output_path.suffix != ".onnx" or (isinstance(original, Path) and output_path.resolve() == original.resolve()):
        raise InputError(f"--out must be an .onnx file other than the embedder itself, not {output_path}")
    check_output_path(output_path, _COMMAND_NAME)
    _check_overrides(overrides)
    training_device = parse_device(device if device.startswith("cuda") else "cpu")
    original_embedder = load_embedder(embedder_spec, device=device)
    model, info = restore_from_onnx(original) if is_onnx_file(original) else restore_model(original, spec_options)
    if not (has_trainable_head(model, info) or has_units(model)):
        raise InputError(f"{embedder_spec} has neither a head nor residual units to adapt")

    tracklets = collect_tracklets(sources, track_function, original_embedder)
    validation_indices = np.arange(VALIDATION_STRIDE // 2, len(tracklets), VALIDATION_STRIDE)
    train_tracklets = [tracklet for index, tracklet in enumerate(tracklets) if index not in validation_indices]
    crops = np.concatenate([tracklet.resize_images(info.size) for tracklet in train_tracklets])
    calibration_crops = crops[np.random.default_rng(0).permutation(len(crops))]

    with TemporaryDirectory() as work_directory, write_output(output_path, _COMMAND_NAME) as temporary_path:
        if not is_onnx_file(original):
            original = Path(work_directory, "original.onnx")
            export_onnx(model, info, original, calibration_crops, int8=True)
        with use_cuda_device(training_device):
            use_gpu = training_device.type == "cuda"
            train_on_tracklets(model, info, train_tracklets, Path(work_directory), use_gpu, overrides)
        if is_whitenable(model) and info.tap != "base":
            person_ids = np.repeat(range(len(train_tracklets)), [len(tracklet.images) for tracklet in train_tracklets])
            whiten_head(model, info, crops, person_ids, replace_projection=False)
        export_onnx(model, info, temporary_path, calibration_crops, int8=True, min_cosine=MIN_EXPORT_COSINE)
        result = AdaptationResult(
            tracklet_count=len(tracklets),
            original_map=measure_tracklet_map(load_embedder(original), tracklets, validation_indices),
            adapted_map=measure_tracklet_map(load_embedder(temporary_path), tracklets, validation_indices),
        )
        if result.is_original_better:
            shutil.copyfile(original, temporary_path)
    return result


def has_trainable_head(model: nn.Module, info: ModelInfo) -> bool:
    """Return whether the features at `info.tap` depend on weights of the head."""
    if info.tap in getattr(model, "taps", ())[:-1]:
        return False
    return any(group == "head" and "classifier" not in key for key, group in get_weight_groups(model).items())


def collect_tracklets(
    sources: Sequence[Source], track_function: TrackFunction, embedder: Embedder
) -> list[PseudoIdentity]:
    """Track `sources`, and return the tracklets that are concurrent with another one, with their images.

    Raises:
        InputError: A source is live, or there are fewer than `MIN_TRACKLET_COUNT` such tracklets.
    """
    for source in sources:
        if source.is_live:
            raise InputError(f"{source.name} is live, and rtl adapt reads each source twice: record it first")
    max_count_per_source = max(MAX_TRACKLET_COUNT // len(sources), TRACKLET_GROUP_SIZE)
    tracklets = []
    for video_index, source in enumerate(sources):
        logger.info("tracking %s", source.name)
        tracks, frame_times = track_function(source, embedder)
        source_tracklets = select_tracklets(tracks, frame_times, video_index)[:max_count_per_source]
        load_tracklet_images(source, source_tracklets)
        tracklets += [tracklet for tracklet in source_tracklets if len(tracklet.images) >= MIN_CROP_COUNT]
    tracklets = list(compress(tracklets, compute_concurrency_mask(tracklets).any(1)))
    if len(tracklets) < MIN_TRACKLET_COUNT:
        raise InputError(
            f"found {len(tracklets)} unoccluded tracklets that are concurrent with another, and rtl adapt needs "
            f"{MIN_TRACKLET_COUNT}: use a longer recording, or one with more people"
        )
    return tracklets


def train_on_tracklets(
    model: nn.Module,
    info: ModelInfo,
    tracklets: list[PseudoIdentity],
    work_directory: Path,
    use_gpu: bool,
    overrides: Sequence[object],
) -> None:
    """Train `model` in place with the Siamese engine. Only concurrent tracklets form negative pairs.

    Args:
        model: The network to train.
        info: Its input size, normalization and tap.
        tracklets: The training identities, with their images.
        work_directory: Receives the crop set and the training log.
        use_gpu: Train on the current CUDA device.
        overrides: KEY VALUE pairs for `configs/adapt.yaml`.
    """
    crops = (
        LabeledCrop(index // TRACKLET_GROUP_SIZE, index, frame_number, image)
        for index, tracklet in enumerate(tracklets)
        for frame_number, image in zip(tracklet.frames.tolist(), tracklet.images, strict=True)
    )
    group_names = [f"group {index}" for index in range(math.ceil(len(tracklets) / TRACKLET_GROUP_SIZE))]
    write_crop_set(crops, work_directory, group_names, CropSetConfig(margin=CROP_MARGIN, holdout=0))

    config_values = read_config_file("adapt")
    if not has_trainable_head(model, info):  # Only the units can change the features.
        config_values["rtl"]["epochs"] = [0, 0, sum(load_config("adapt").rtl.epochs), 0]
    reserved_values = {
        "use_gpu": use_gpu,
        "data.root": str(work_directory),
        "data.save_dir": str(work_directory),
        "data.height": info.height,
        "data.width": info.width,
        "data.norm_mean": info.mean,
        "data.norm_std": info.std,
    }
    config = apply_overrides(config_values, [*overrides, *chain.from_iterable(reserved_values.items())])
    config.train.batch_size = min(config.train.batch_size, len(tracklets) * config.sampler.num_instances)

    datamanager = build_datamanager(config)
    # The dataset renumbers the people. A person's directory name ends in the tracklet index.
    tracklet_index_by_person_id = {
        person_id: int(Path(path).parent.name.split("_")[1])
        for path, person_id, *_ in datamanager.train_loader.dataset.train
    }
    indices = [index for _, index in sorted(tracklet_index_by_person_id.items())]
    negative_pairs = torch.from_numpy(compute_concurrency_mask(tracklets)[np.ix_(indices, indices)])
    engine = build_engine(config, datamanager, model, negative_pairs=negative_pairs)
    run_engine(engine, config, evaluate=False, save_checkpoints=False)


def _check_overrides(overrides: Sequence[object]) -> None:
    """Reject an invalid or ineffective override before the sources are tracked."""
    config = load_config("adapt", overrides)
    keys = list(parse_overrides(overrides))
    for key in keys:
        if key.startswith(_RESERVED_KEY_PREFIXES):
            raise InputError(f"{key} would have no effect: rtl adapt sets the model, the data and the device")
    check_run_keys(config, is_staged=config.rtl.staged, typed_keys=keys)
