"""Execution of a user's unmodified copy of torchreid's `scripts/main.py` with this package's models and engines."""

import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from ..core.errors import InputError
from ..core.output_files import record_output
from ..core.patching import patch_attribute
from ..models import torchreid_imports
from ..models.registry import patch_stock_weight_loading, register_timm_model
from ..models.residual import has_units, remove_units
from ..models.weights import load_weights, read_weights
from .checkpoints import restore_checkpoint
from .config import flatten_config, split_overrides
from .datasets import guard_dataset_loading
from .distributed import use_forked_workers
from .ineffective_keys import warn_of_keys_unread_by_script
from .optimizers import build_optimizer, unwrap_model
from .registration import register_extensions
from .run_directory import COMMAND_NAME, check_no_earlier_run, check_visrank_directories, check_weight_files
from .runner import build_engine_for_optimizer, read_recorded_settings
from .splits import relabel_new_datasets
from .yacs_config import convert_yacs_config, extend_yacs_config, set_yacs_values

_REQUIRED_FUNCTION_NAMES = ("main", "get_default_config", "build_datamanager", "build_engine")


def run_script(path: Path, arguments: Sequence[str]) -> None:
    """Import the script, replace the functions that its `main` looks up by name, and call `main`.

    Args:
        path: The script. Its directory is added to `sys.path`, for `default_config.py`.
        arguments: The command line of the script.

    Raises:
        InputError: `path` is not a copy of torchreid's script, or the run cannot start.
    """
    spec = importlib.util.spec_from_file_location("torchreid_main", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"{path} is not a Python file")
    register_extensions()
    torchreid_imports.alias_modules()
    script = importlib.util.module_from_spec(spec)
    flag_words, override_words = split_overrides(arguments)
    separator = ["--"] if override_words else []  # Ends the values of a flag such as `-s`.
    with (
        patch_attribute(sys, "argv", [str(path), *flag_words, *separator, *override_words]),
        patch_attribute(sys, "stdout", sys.stdout),  # The script replaces it with torchreid's `Logger`.
        use_forked_workers(),
    ):
        sys.path.insert(0, str(path.absolute().parent))
        spec.loader.exec_module(script)
        for name in _REQUIRED_FUNCTION_NAMES:
            if not hasattr(script, name):
                raise InputError(f"{path} has no function {name}: expected a copy of torchreid's scripts/main.py")
        _ScriptAdapter(script).run_main()


class _ScriptAdapter:
    """The replacements of the functions that a script calls. `cfg` is the yacs config of the script."""

    def __init__(self, script: ModuleType) -> None:
        self._script = script
        self._original_functions = {name: getattr(script, name) for name in _REQUIRED_FUNCTION_NAMES}
        self._build_torchreid_model = torchreid_imports.models.build_model
        self._typed_keys: list[str] = []
        self._keep_units = True
        self._visrank_directories: list[Path] = []  # Those that the script's engine writes.

    def run_main(self) -> None:
        vars(self._script).update(
            get_default_config=self.get_default_config,
            build_datamanager=self.build_datamanager,
            build_engine=self.build_engine,
            check_isfile=lambda path: True,  # Makes a missing weight file an error. torchreid only warns.
            load_pretrained_weights=lambda model, path: load_weights(model, read_weights(path)),
            resume_from_checkpoint=lambda *args, **kwargs: 0,  # `build_engine` resumes.
        )
        with (
            patch_attribute(torchreid_imports.models, "build_model", self.build_model),
            patch_attribute(torchreid_imports.optim, "build_optimizer", build_optimizer),
        ):
            self._script.main()
        for directory in self._visrank_directories:
            if directory.exists():
                record_output(directory, COMMAND_NAME)

    def get_default_config(self) -> Any:
        return extend_yacs_config(self._original_functions["get_default_config"](), self._typed_keys)

    def build_datamanager(self, cfg: Any) -> Any:
        if not cfg.test.evaluate:
            check_no_earlier_run(Path(cfg.data.save_dir).expanduser(), cfg.model.resume)
        elif weights_path := cfg.model.resume or cfg.model.load_weights:
            set_yacs_values(cfg, read_recorded_settings(weights_path, self._typed_keys))
        self._keep_units = cfg.model.units
        with guard_dataset_loading(), relabel_new_datasets():
            return self._original_functions["build_datamanager"](cfg)

    def build_model(self, name: str, *args: Any, **kwargs: Any) -> nn.Module:
        register_timm_model(name)
        with patch_stock_weight_loading(name):
            model = self._build_torchreid_model(name, *args, **kwargs)
        if not self._keep_units:
            remove_units(model)
        return model

    def build_engine(self, cfg: Any, datamanager: Any, model: nn.Module, optimizer: Any, scheduler: Any) -> Any:
        """Return an engine of this package if the run needs one, and otherwise the engine of the script."""
        has_stages = has_units(model) or cfg.rtl.epochs or not cfg.model.units
        if has_stages or cfg.loss.name == "contrastive" or (cfg.test.evaluate and cfg.model.tap):
            config = convert_yacs_config(cfg, self._typed_keys)
            return build_engine_for_optimizer(config, datamanager, model, optimizer, scheduler, self._typed_keys)

        warn_of_keys_unread_by_script(flatten_config(cfg))
        if cfg.model.resume:
            checkpoint = read_weights(cfg.model.resume)
            cfg.train.start_epoch = restore_checkpoint(
                checkpoint, unwrap_model(model), optimizer, scheduler, cfg.train.new_layers
            )
        save_directory = Path(cfg.data.save_dir).expanduser()
        if not cfg.test.evaluate:
            check_weight_files(save_directory, cfg.model.resume, cfg.train.start_epoch)
        elif cfg.test.visrank:
            self._visrank_directories += check_visrank_directories(save_directory, datamanager.targets).values()
        return self._original_functions["build_engine"](cfg, datamanager, model, optimizer, scheduler)
