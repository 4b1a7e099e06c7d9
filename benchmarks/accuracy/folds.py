"""The folds of leave-one-video-out cross-validation: one tracker model without each MOT17 video."""

import hashlib
import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import rtl_plugin
from rtl_plugin.fitting.clips import Clip, read_datasets
from rtl_plugin.io.sequences import find_sequences

_MOT17_VIDEO_PATTERN = re.compile(r"MOT17-\d\d")
_FIT_DEPENDENCIES = ("core", "embedders", "fitting", "frame_analyzer.py", "io", "tracking")  # In the package.


def get_video_name(sequence_name: str) -> str:
    """Return the video that a sequence shows, such as MOT17-04 for both MOT17-04-DPM and MOT17-04-p2."""
    return match[0] if (match := _MOT17_VIDEO_PATTERN.match(sequence_name)) else sequence_name


def get_fold_path(sequence_name: str, directory: Path) -> Path:
    """Return the path in `directory` of the model that was fitted without the video of `sequence_name`."""
    return directory / f"without-{get_video_name(sequence_name)}.safetensors"


@dataclass(frozen=True)
class FitRecipe:
    """The arguments of `rtl fit`."""

    datasets: list[Path]
    motion_only_datasets: list[Path]
    generated_dataset_count: int
    round_frame_count: int

    def fit_folds(self, output_directory: Path, process_count: int) -> dict[str, Path]:
        """Return the model path for each MOT17 video, after fitting those that `output_directory` lacks."""
        paths = self.datasets + self.motion_only_datasets
        names = [sequence.name for path in paths for sequence in find_sequences(path)]
        video_names = sorted(map(get_video_name, filter(_MOT17_VIDEO_PATTERN.match, names)))
        directory = output_directory / f"fits-{self._compute_digest()}"
        model_paths = {name: get_fold_path(name, directory) for name in video_names}
        if missing_paths := {name: path for name, path in model_paths.items() if not path.exists()}:
            embedder = rtl_plugin.load_embedder(threads=1)
            datasets = read_datasets(
                [(path, embedder) for path in self.datasets] + [(path, None) for path in self.motion_only_datasets]
            )
            with ProcessPoolExecutor(process_count, get_context("spawn")) as pool:
                futures = [pool.submit(self._fit_fold, name, datasets, path) for name, path in missing_paths.items()]
                for future in futures:
                    future.result()
        return model_paths

    def _compute_digest(self) -> str:
        """Hash everything that a fit depends on: the code, the embedder, the labels and the arguments."""
        package_directory = Path(rtl_plugin.__file__).parent
        paths = [path for pattern in ("*.py", "*.onnx") for path in sorted(package_directory.rglob(pattern))]
        paths = [path for path in paths if path.relative_to(package_directory).parts[0] in _FIT_DEPENDENCIES]
        for dataset in self.datasets + self.motion_only_datasets:
            paths += sorted(dataset.rglob("*.txt"))
        counts = (
            len(self.datasets),
            len(self.motion_only_datasets),
            self.generated_dataset_count,
            self.round_frame_count,
        )
        digest = hashlib.sha256(repr(counts).encode())
        for path in paths:
            digest.update(path.read_bytes())
        return digest.hexdigest()[:12]

    def _fit_fold(self, excluded_video: str, datasets: list[list[Clip]], model_path: Path) -> None:
        from rtl_plugin.fitting.fit import fit_tracker_model

        datasets = [[clip for clip in clips if get_video_name(clip.name) != excluded_video] for clips in datasets]
        datasets = [clips for clips in datasets if clips]
        fit_tracker_model(datasets, self.generated_dataset_count, self.round_frame_count).save(model_path)
