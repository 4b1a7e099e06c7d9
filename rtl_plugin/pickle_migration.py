"""Migration of a `Tracker` that was pickled before the tracker's classes were renamed.

The string keys in this module are the attribute and class names in those pickles, and must stay as they are.
"""

import pickle
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from .core.classes import PersonClasses
from .core.errors import InputError, RtlError
from .core.tracks import Tracks
from .embedders import Embedder, load_embedder, load_tracker_embedder
from .frame_analyzer import FrameAnalyzer
from .frame_processor import FrameProcessor
from .tracking.appearance import AppearanceModel
from .tracking.camera_motion import ReferenceFrame
from .tracking.config_migration import migrate_thresholds
from .tracking.distance_calibration import DistanceCalibrator, RunningMoments
from .tracking.embedding_scheduler import EmbeddingBudget
from .tracking.feature_bank import FeatureBank, TrackEmbeddings
from .tracking.frame_timer import FrameTimer
from .tracking.inert_unpickler import PickledObject, read_inert_pickle, restore_value
from .tracking.kalman import KalmanState
from .tracking.model_migration import migrate_from_version_2
from .tracking.motion_stats import MotionStats, NeighborFlow, VideoMotionStats
from .tracking.networks import MLP, TrackerModel
from .tracking.occlusion import OcclusionStats
from .tracking.online import OnlineTracker
from .tracking.online_whitening import WhiteningTransform
from .tracking.preprocessing import DetectionPreprocessor, LowScoreFilter
from .tracking.reid_classes import ReidClassResolver
from .tracking.score_calibration import ScoreCalibrator, ScoreHistory, ScoreQuantiles, ScoreUnit
from .tracking.settings import TrackSettings
from .tracking.track_store import ClassVotes, MatchStats, TrackStore

PICKLED_EMBEDDER = "pickled"  # The `embedder` argument that selects the embedder that the pickle names.

# The current class of each pickled class whose fields have only been renamed, and are in the same order.
_CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "Clock": FrameTimer,
    "DistanceScale": DistanceCalibrator,
    "Dynamics": MotionStats,
    "Embeddings": TrackEmbeddings,
    "Flow": NeighborFlow,
    "History": ScoreHistory,
    "KalmanState": KalmanState,
    "Metric": WhiteningTransform,
    "PersonClasses": PersonClasses,
    "Quality": MatchStats,
    "RankScale": ScoreQuantiles,
    "Reference": ReferenceFrame,
    "RunningStatistics": RunningMoments,
    "ScoreScale": ScoreCalibrator,
    "Surroundings": OcclusionStats,
    "Tracks": Tracks,
    "Unit": ScoreUnit,
    "VideoDynamics": VideoMotionStats,
    "Votes": ClassVotes,
}
_TRACK_COLUMN_NAMES = {
    "votes": "class_votes",
    "dynamics": "motion_stats",
    "hits": "hit_count",
    "first_seen": "start_time",
    "gap": "time_since_update",
    "confirmed_for": "time_since_confirmation",
    "reidentified": "is_reidentified",
    "latest": "last_match",
    "average": "mean_match",
    "surroundings": "occlusion_stats",
    "last_inside": "last_inside_fraction",
    "first_edge": "first_edge_distance",
    "last_edge": "last_edge_distance",
    "presence": "existence_logit",
}
# What the unpickler raises for a damaged file, and what the migration raises for an unexpected structure.
_FORMAT_ERRORS = (
    pickle.UnpicklingError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    RecursionError,
    TypeError,
    ValueError,
)


def migrate_pickled_tracker(path: str | Path, embedder: Any) -> dict[str, Any]:
    """Return the attributes of a current `Tracker` that has the state of the one pickled at `path`.

    Args:
        path: The pickle. None of the code that it names is imported or run.
        embedder: `PICKLED_EMBEDDER`, or the embedder to use, as for `Tracker`.

    Raises:
        InputError: The file is unreadable or is not such a pickle, or its embedder has to be passed.
    """
    try:
        state = read_inert_pickle(path).state
        if "_processor" in state:
            raise InputError(f"{path} was pickled by this version and needs no migration: open it with pickle.load")
        is_pickled_embedder = isinstance(embedder, str) and embedder == PICKLED_EMBEDDER
        embedder = (
            _migrate_embedder(state["embedder"], path) if is_pickled_embedder else load_tracker_embedder(embedder)
        )
        settings = _migrate_settings(state["settings"].state)
        fps = _restore(state["fps"])
        return {
            "settings": settings,
            "fps": fps,
            "embedder": embedder,
            "tracks": _restore(state["tracks"]),
            "_processor": _migrate_processor(state["_engine"].state, settings, fps, embedder),
        }
    except RtlError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except _FORMAT_ERRORS as error:
        raise InputError(f"{path} is not a pickled Tracker, or is damaged: {error!r}") from error


def _restore(value: Any) -> Any:
    return restore_value(value, _CONSTRUCTORS)


def _copy_attributes(state: dict[str, Any], target: object, **pickled_names: str) -> None:
    """Set each attribute of `target` that is a keyword to the restored value of `state[pickled_name]`."""
    for name, pickled_name in pickled_names.items():
        setattr(target, name, _restore(state[pickled_name]))


def _migrate_embedder(pickled: Any, path: str | Path) -> Embedder | None:
    if pickled is None:
        return None
    if isinstance(pickled, PickledObject) and pickled.type_name == "Colours":
        return load_embedder("colour")
    if isinstance(pickled, PickledObject) and pickled.type_name == "OnnxEmbedder":
        bundled_embedder = load_tracker_embedder("bundled")
        if bundled_embedder is not None and bundled_embedder.fingerprint == pickled.state["fingerprint"]:
            return bundled_embedder
    raise InputError(
        f"the tracker in {path} has a custom embedder ({pickled.type_name}), which is not loaded from a pickle: "
        "pass the same one as embedder="
    )


def _migrate_settings(state: dict[str, Any]) -> TrackSettings:
    values = {name: _restore(value) for name, value in state.items() if name not in ("model", "thresholds")}
    model = state["model"]
    is_loaded_model = isinstance(model, PickledObject) and model.type_name == "Model"
    return TrackSettings(
        **values,
        model=_migrate_model(model.state) if is_loaded_model else _restore(model),
        config=migrate_thresholds(_restore(state["thresholds"].state)),
    )


def _migrate_model(state: dict[str, PickledObject]) -> TrackerModel:
    networks = {name: _restore(network.state) for name, network in state.items()}
    return TrackerModel(
        **{
            name: MLP(tuple(names["inputs"]), tuple(names["outputs"]), networks[name]["layers"])
            for name, names in migrate_from_version_2(networks).items()
        }
    )


def _migrate_tracks(pickled: PickledObject) -> TrackStore:
    return TrackStore(**{_TRACK_COLUMN_NAMES.get(name, name): _restore(value) for name, value in pickled.state.items()})


def _migrate_processor(state: dict[str, Any], settings: TrackSettings, fps: float, embedder: Any) -> FrameProcessor:
    tracker = _migrate_online_tracker(state["method"].state, settings)
    analyzer = FrameAnalyzer(embedder, settings.camera_motion)
    processor = FrameProcessor(tracker, settings, fps, analyzer, isinstance(embedder, Embedder))
    processor._preprocessor = DetectionPreprocessor(settings, _restore(state["_intake"].state["scale"]))
    processor._class_resolver = ReidClassResolver(settings.reid_classes, _restore(state["_person_classes"]))
    _copy_attributes(
        state,
        processor,
        skipped_count="skipped",
        _timer="_clock",
        _has_seen_boxes="_in_pixels",
        _camera_state="_camera_state",
        _foreground_boxes="_moving",
        _embedding_dimension="_width",
    )
    return processor


def _migrate_online_tracker(state: dict[str, Any], settings: TrackSettings) -> OnlineTracker:
    config = settings.config
    # The pickled networks are used, since the model's file may have changed or been deleted.
    tracker = OnlineTracker(replace(settings, model=_migrate_model(state["model"].state)))
    tracker.tracks = _migrate_tracks(state["tracks"])
    tracker._score_filter = LowScoreFilter(config.detection, _restore(state["_ranks"]))
    budget = state["_budget"].state
    tracker._embedding_budget = EmbeddingBudget(
        config.embedding, settings.embed_all, _restore(budget["saved"]), _restore(budget["refreshed_at"])
    )
    _copy_attributes(
        state,
        tracker,
        frame_bounds="picture",
        _next_key="_next_key",
        _peak_score="_best_strength",
        _time="_time",
        _time_since_detection="_interval",
        _detection_intervals="_intervals",
    )
    _copy_attributes(state, tracker._motion, video_stats="_dynamics", _neighbor_flow="_flow")
    _copy_attributes(state["_events"].state, tracker._event_detector, _previous_ids="_reported", _max_id="_highest")

    lifecycle = state["life"].state
    tracker._lifecycle._long_term_lost = _migrate_tracks(lifecycle["_absent"])
    _copy_attributes(lifecycle, tracker._lifecycle, _next_id="_next_id")
    gallery = lifecycle["gallery"].state
    bank = FeatureBank(_restore(gallery["_entries"]), len(_restore(gallery["_blank"])), gallery["_embedded_tracks"])
    tracker.appearance = AppearanceModel(config, bank, _restore(gallery["metric"]), _restore(gallery["scale"]))
    return tracker
