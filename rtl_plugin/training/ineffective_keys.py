"""Detection of config keys that request a kind of training which the run does not perform."""

import logging
from collections.abc import Collection
from typing import Any

from ..core.errors import InputError
from .config import flatten_config
from .config_schema import PLUGIN_TRANSFORMS, TrainingConfig

logger = logging.getLogger(__name__)

_STEP_KEYS = ("train.stepsize", "train.gamma")
_SCHEDULE_KEYS = ("train.lr_scheduler", *_STEP_KEYS, "train.fixbase_epoch", "train.open_layers")
# Commands often repeat these beside `rtl.epochs` and `rtl.lr`, which take precedence, so they are never an error.
_SUPERSEDED_KEYS = ("train.max_epoch", "train.lr")
# The keys and sections that only the engines of this package read, and all that those engines read.
_PLUGIN_KEYS = (
    *("rtl.lr", "rtl.cosine", "loss.contrastive", "sampler.same_scene", "model.tap", "data.validation_fraction"),
    *("train.precision", "train.steps_per_epoch", "train.save_freq"),
)
_ENGINE_KEYS = (
    *(*_PLUGIN_KEYS, "rtl", "loss", "sampler.train_sampler", "sampler.num_instances", "data.transforms", "train.seed"),
    *("model.units", "model.pretrained", "model.load_weights"),
)


def check_run_keys(config: TrainingConfig, is_staged: bool, typed_keys: Collection[str] = ()) -> None:
    """Reject each ineffective key among `typed_keys`, and warn of the others, since runs share config files.

    Args:
        config: The config of the run. Nothing is checked under `test.evaluate`.
        is_staged: Whether the run trains in stages.
        typed_keys: The keys that were given on the command line.

    Raises:
        InputError: A key in `typed_keys` differs from its default and has no effect.
    """
    if config.test.evaluate:
        return
    train = config.train
    rtl = config.rtl
    rules = [  # Each is a condition, the keys or sections that it makes ineffective, and the reason.
        (is_staged, _SCHEDULE_KEYS, "the run has stages. Use rtl.epochs and rtl.lr, or rtl.staged false"),
        (is_staged and sum(rtl.epochs) not in (0, train.max_epoch), ["train.max_epoch"], "rtl.epochs is set"),
        (is_staged and rtl.lr and train.lr not in rtl.lr, ["train.lr"], "rtl.lr is set"),
        (not is_staged, ["rtl.epochs", "rtl.lr", "rtl.cosine"], "the run has no stages"),
        (not is_staged and train.lr_scheduler == "cosine", _STEP_KEYS, "train.lr_scheduler is cosine"),
        (not is_staged and not train.fixbase_epoch, ["train.open_layers"], "train.fixbase_epoch is 0"),
        (config.model.resume, ["train.start_epoch"], "model.resume sets the start epoch"),
        (config.test.eval_freq <= 0, ["test.start_eval"], "test.eval_freq is not positive"),
        (True, ["video"], "only image datasets are supported"),
        (True, ["data.load_train_targets", "sampler.train_sampler_t"], "the engines do not train on the targets"),
    ]
    changed_keys = _find_changed_keys(flatten_config(config.model_dump(mode="json")))
    for condition, names, reason in rules:
        keys = _select_keys(sorted({*changed_keys, *typed_keys}), names) if condition else []
        for key in keys:
            if key in typed_keys and key in changed_keys and key not in _SUPERSEDED_KEYS:
                raise InputError(f"{key} would have no effect: {reason}")
        _log_warning(keys, reason)


def warn_of_keys_unread_by_engine(keys: Collection[str]) -> None:
    """Warn of the dotted `keys`, given to an engine directly, that configure its data manager, model or optimizer."""
    unread_keys = [key for key in keys if not _select_keys([key], _ENGINE_KEYS)]
    _log_warning(unread_keys, "an engine uses the data manager, model, optimizer and arguments that it is given")


def warn_of_keys_unread_by_script(values_by_key: dict[str, Any]) -> None:
    """Warn of the settings in `values_by_key` that the engine of a user's script does not implement."""
    keys = _select_keys(_find_changed_keys(values_by_key), _PLUGIN_KEYS)
    keys += [name for name in PLUGIN_TRANSFORMS if name in values_by_key["data.transforms"]]
    _log_warning(keys, "the script's engine trains this model. Use rtl train, units or the contrastive loss")


def _find_changed_keys(values_by_key: dict[str, Any]) -> list[str]:
    """Return the keys of the schema whose JSON-compatible value in `values_by_key` differs from the default."""
    defaults = flatten_config(TrainingConfig().model_dump(mode="json"))
    return [key for key, default in defaults.items() if values_by_key[key] != default]


def _select_keys(keys: Collection[str], names: Collection[str]) -> list[str]:
    """Return the `keys` that are in `names`, or in a section that is."""
    return [key for key in keys if any(key == name or key.startswith(f"{name}.") for name in names)]


def _log_warning(keys: Collection[str], reason: str) -> None:
    """Log one warning for `keys`, unless there are none."""
    if keys:
        logger.warning("%s %s no effect: %s", ", ".join(keys), "has" if len(keys) == 1 else "have", reason)
