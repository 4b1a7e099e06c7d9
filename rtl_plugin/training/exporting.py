"""The ONNX pipeline of `rtl export`: averaging, whitening with a held-out check, calibration and export."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from ..core.errors import InputError
from ..embedders.model_export import MAX_CALIBRATION_CROPS, export_onnx
from ..embedders.restore import restore_average
from ..embedders.torch_model import TorchEmbedder
from ..embedders.whitening import WHITENING_CROP_COUNT, check_whitenable, whiten_head
from ..evaluation.compared_embedders import ComparedEmbedder
from ..evaluation.reid import score_reid
from ..io.crop_sets import sample_crops
from ..io.reid_datasets import PersonImage, ReidSplits, create_holdout_splits, read_identities, read_reid_dataset
from ..io.reid_images import EXAMPLE_FILE_NAME, TRAIN_DIRECTORY_NAMES, ImagesByIdentity
from ..models.info import ModelInfo

HOLDOUT_FRACTION = 0.2  # Of the identities, for the whitening check on a dataset without test splits.
MIN_WHITENING_IDENTITIES = 4
MAX_CHECK_IDENTITIES = 150
MAX_CHECK_IMAGES = 8  # Of one identity in one split.


@dataclass(frozen=True)
class WhiteningCheck:
    """The mAP in percent before and after whitening, on `identity_count` identities that it was not fitted on."""

    identity_count: int
    map_before: float
    map_after: float

    @property
    def is_passed(self) -> bool:
        """Whether whitening did not lower the mAP."""
        return self.map_after >= self.map_before


def export_embedder(
    specs: Sequence[str],
    output_path: Path,
    crops_directory: Path | None = None,
    *,
    int8: bool = False,
    whiten: bool = False,
    check_whitening: bool = True,
    **options: Any,
) -> tuple[float, WhiteningCheck | None]:
    """Write the average of one or more models as ONNX.

    Args:
        specs: The models, as `load_embedder` takes them.
        output_path: The file to write.
        crops_directory: A re-identification dataset or a directory of person images. `int8` and `whiten` need it.
        int8: Quantize the graph.
        whiten: Refit the last layer.
        check_whitening: Fit on the training identities only, and discard a whitening that lowers the held-out mAP.
        **options: `model`, `tap` and `size`, as for `load_embedder`.

    Returns:
        The minimum cosine similarity to PyTorch, and the result of the whitening check if there was one.

    Raises:
        RtlError: An input is unsuitable, or the file fails verification. Nothing is written.
    """
    identities = read_identities(crops_directory) if crops_directory else {}
    if whiten and sum(len(paths) > 1 for paths in identities.values()) < MIN_WHITENING_IDENTITIES:
        raise InputError(
            f"--whiten needs {MIN_WHITENING_IDENTITIES} or more identities with several images each, and "
            f"{crops_directory} has too few identity labels: use one directory per person, or file names like "
            f"{EXAMPLE_FILE_NAME}"
        )
    model, info = restore_average(specs, **options)
    whitening_check = None
    if whiten and crops_directory:
        check_whitenable(model, info)
        if check_whitening:
            model, whitening_check = _whiten_with_check(model, info, _select_splits(crops_directory, identities))
        else:
            whiten_head(model, info, *sample_crops(identities, info.size, WHITENING_CROP_COUNT))
    crops = sample_crops(identities, info.size, MAX_CALIBRATION_CROPS)[0] if identities else None
    return export_onnx(model, info, output_path, crops, int8), whitening_check


def _select_splits(directory: Path, identities: ImagesByIdentity) -> ReidSplits:
    """Prefer the dataset's own splits, because the model was not trained on their test identities either."""
    directory = directory.absolute()
    try:
        splits = read_reid_dataset(directory.parent if directory.name in TRAIN_DIRECTORY_NAMES else directory)
    except InputError:  # `identities` was read, so the images are valid but are not part of one complete dataset.
        return create_holdout_splits(identities, HOLDOUT_FRACTION)
    if splits.train and splits.query.keys() & splits.gallery.keys():
        return splits
    return create_holdout_splits(identities, HOLDOUT_FRACTION)


def _whiten_with_check(model: nn.Module, info: ModelInfo, splits: ReidSplits) -> tuple[nn.Module, WhiteningCheck]:
    """Return a whitened copy of `model`, or `model` itself if the copy has a lower mAP."""
    whitened_model = copy.deepcopy(model)
    whiten_head(whitened_model, info, *sample_crops(splits.train, info.size, WHITENING_CROP_COUNT))
    shared_identities = [identity for identity in splits.query if identity in splits.gallery]
    test_identities = _subsample_items(shared_identities, MAX_CHECK_IDENTITIES)
    test_splits = ReidSplits(
        train={},
        query={identity: _subsample_items(splits.query[identity], MAX_CHECK_IMAGES) for identity in test_identities},
        gallery={
            identity: _subsample_items(splits.gallery[identity], MAX_CHECK_IMAGES) for identity in test_identities
        },
    )
    _, query, gallery = test_splits.build_items(allow_single_camera=True)
    check = WhiteningCheck(
        identity_count=len(test_identities),
        map_before=_measure_map(model, info, query, gallery),
        map_after=_measure_map(whitened_model, info, query, gallery),
    )
    return whitened_model if check.is_passed else model, check


def _measure_map(model: nn.Module, info: ModelInfo, query: list[PersonImage], gallery: list[PersonImage]) -> float:
    return score_reid(query, gallery, ComparedEmbedder("whitening check", TorchEmbedder(model, info)))["mAP"]


def _subsample_items(items: list, max_count: int) -> list:
    return items[:: math.ceil(len(items) / max_count)]
