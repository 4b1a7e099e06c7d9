"""The plugin's torchreid datasets, and the guard under which any torchreid dataset is loaded."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image

from ..core.cropping import compute_inner_box
from ..core.errors import InputError, format_suggestion
from ..core.patching import patch_attribute
from ..io.crop_sets import CROP_SET_DIRECTORY_NAME, is_crop_set, read_crop_set_margin, read_image_margin
from ..io.images import read_image
from ..io.reid_datasets import (
    DISTRACTOR_PERSON_ID,
    PersonImage,
    ReidSplits,
    create_holdout_splits,
    read_reid_dataset,
    split_query_gallery,
)
from ..models import torchreid_imports

HOLDOUT_FRACTION = 0.1  # Of the people of a dataset without splits.


class DirectoryDataset(torchreid_imports.ImageDataset):
    """A torchreid dataset in any layout that `read_reid_dataset` accepts.

    A corrupt image raises `InputError`, whereas torchreid's reader retries it indefinitely.

    Args:
        root: The dataset directory. If it has no splits, `HOLDOUT_FRACTION` of the people become query and gallery.
        **options: Keywords of torchreid's `ImageDataset`.

    Raises:
        InputError: `root` is not a dataset, or has no training images.
    """

    _junk_pids = (DISTRACTOR_PERSON_ID,)  # torchreid's `combineall` does not train on these ids.

    def __init__(self, root: str | Path = "", **options: Any) -> None:
        directory = Path(root).expanduser()
        if not directory.is_dir():
            raise InputError(f"data.root {str(directory)!r} is not a directory")
        splits = read_reid_dataset(self.find_dataset_directory(directory))
        has_own_queries = bool(splits.query)
        if not has_own_queries and splits.train:
            splits = ReidSplits(splits.train, *split_query_gallery(splits.gallery))
        elif not has_own_queries:
            splits = create_holdout_splits(splits.gallery, HOLDOUT_FRACTION)
        for split_name, identities in splits._asdict().items():
            if not identities:
                raise InputError(f"{directory} has no {split_name} images")
        if options.get("mode") == "query":  # torchreid creates one instance for each mode.
            splits.warn_if_not_cross_camera()
        super().__init__(*splits.build_items(allow_single_camera=not has_own_queries), **options)

    def find_dataset_directory(self, root: Path) -> Path:
        """Return the directory to parse for the data root `root`."""
        return root

    def __getitem__(self, index: int) -> dict[str, Any]:
        path, person_id, camera_id, dataset_id = self.data[index]
        pixels = read_image(path)
        person_box = compute_inner_box(pixels, read_image_margin(path))
        image: Any = Image.fromarray(pixels[..., ::-1]).crop(tuple(person_box))
        if self.transform is not None:
            image = self._transform_image(self.transform, self.k_tfm, image)
        return {"img": image, "pid": person_id, "camid": camera_id, "impath": path, "dsetid": dataset_id}


class CropSetDataset(DirectoryDataset):
    """The crop set that `rtl crops` wrote, in `root/mot_crops` or in `root` itself."""

    def find_dataset_directory(self, root: Path) -> Path:
        directory = root if is_crop_set(root) else root / CROP_SET_DIRECTORY_NAME
        if not is_crop_set(directory):
            raise InputError(f"{root} contains no crop set. Create one with: rtl crops DATASET --out {root}")
        read_crop_set_margin(directory)  # Validates the manifest.
        return directory


DATASET_CLASSES = {"mot_crops": CropSetDataset, "person_folders": DirectoryDataset, "market_folders": DirectoryDataset}


def register_datasets() -> None:
    """Add `DATASET_CLASSES` to torchreid's registry. Names that are already registered keep their class."""
    for name, dataset_class in DATASET_CLASSES.items():
        torchreid_imports.DATASET_REGISTRY.setdefault(name, dataset_class)


def load_test_images(name: str, root: str | Path) -> tuple[list[PersonImage], list[PersonImage]]:
    """Return the query and gallery of the registered dataset `name` under the data root `root`."""
    with guard_dataset_loading([name]), torchreid_imports.suppress_stdout():
        dataset = torchreid_imports.DATASET_REGISTRY[name](root=str(root), mode="query", verbose=False)
    return [PersonImage(*item[:3]) for item in dataset.query], [PersonImage(*item[:3]) for item in dataset.gallery]


@contextmanager
def guard_dataset_loading(names: Iterable[str] = ()) -> Iterator[None]:
    """Register the plugin's datasets, and disable torchreid's dataset downloads within the block.

    Args:
        names: The datasets that the block loads.

    Raises:
        InputError: A name is not registered, a dataset is absent, or torchreid fails to load it.
    """
    register_datasets()
    for name in names:
        if name not in torchreid_imports.DATASET_REGISTRY:
            raise InputError(f"no dataset {name!r}: {format_suggestion(name, torchreid_imports.DATASET_REGISTRY)}")
    try:
        with patch_attribute(torchreid_imports.data.Dataset, "download_dataset", _check_dataset_exists):
            yield
    except InputError:
        raise
    except (RuntimeError, ValueError) as error:
        raise InputError(f"torchreid cannot load the dataset: {error}") from error
    except (IndexError, AssertionError) as error:
        raise InputError(
            "torchreid cannot use the dataset: a split is empty, a file name is invalid, or there are fewer people or "
            "cameras than train.batch_size and the sampler need"
        ) from error


def _check_dataset_exists(dataset: Any, directory: str, url: str | None) -> None:
    """Replace `Dataset.download_dataset`, which fetches an absent dataset over plain HTTP without a checksum."""
    if not Path(directory).exists():
        raise InputError(f"{type(dataset).__name__} is not at {directory}: move it there, or set --root to its parent")
