"""The tracker's modes and ablations. An ablation disables one component without refitting the others."""

from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

from rtl_plugin import Detections, VideoTracker, load_embedder
from rtl_plugin.core.tracks import TrackTable
from rtl_plugin.frame_analyzer import BoxEmbedder
from rtl_plugin.io.mot import find_frame_rows
from rtl_plugin.io.sequences import MotSequence
from rtl_plugin.tracking.networks import MLP, load_tracker_model
from rtl_plugin.tracking.settings import PaperSettings, Settings, TrackSettings, select_embedder
from rtl_plugin.tracking.tracker_config import TrackerConfig


@dataclass(frozen=True)
class TrackerVariant:
    """One row of the accuracy table. `network_overrides` replaces networks of the model by name."""

    is_offline: bool = False
    has_appearance: bool = True
    detection_fps: float | None = None
    settings: Settings = field(default_factory=TrackSettings)
    network_overrides: dict[str, MLP] = field(default_factory=dict)


def _override_config(**fields: float) -> TrackerVariant:
    return TrackerVariant(settings=TrackSettings(config=TrackerConfig().replace_fields(**fields)))


def _override_network(name: str, bias: float = 0, is_offline: bool = False, **weights: float) -> TrackerVariant:
    return TrackerVariant(is_offline=is_offline, network_overrides={name: MLP.from_linear_weights(bias, **weights)})


VARIANTS = {
    "embed-all": TrackerVariant(settings=TrackSettings(embed_all=True)),  # First, since it fills the cache.
    "online": TrackerVariant(),
    "offline": TrackerVariant(is_offline=True),
    "no-appearance": TrackerVariant(has_appearance=False),
    "permissive": TrackerVariant(settings=TrackSettings(model="permissive")),
    "paper": TrackerVariant(settings=PaperSettings()),
    "offline-detect-5fps": TrackerVariant(is_offline=True, detection_fps=5),
    "no-camera-motion": TrackerVariant(settings=TrackSettings(camera_motion=False)),
    "no-context": _override_network("context"),
    "plain-kalman-gain": _override_network("gain"),
    "report-by-score": _override_network("report", -4, calibrated_score=8, time_since_update=-20),
    "no-reidentify": _override_network("reidentify", -9),
    "no-retrieve": _override_network("retrieve", -9),
    "no-whitening": _override_config(whitening_ridge=1e9),
    "no-id-timeout": _override_config(id_assignment_timeout=0),
    **{f"memory-{seconds}": TrackerVariant(settings=TrackSettings(memory=seconds)) for seconds in (2, 4, 30)},
    "offline-online-links": _override_network("link", -1, is_offline=True),
}


@lru_cache
def _load_cached_embedder(spec: str) -> BoxEmbedder:
    return load_embedder(spec, threads=1)


def track_sequence(
    sequence: MotSequence, variant: TrackerVariant, embedder_spec: str, model_path: Path | None, cache_path: Path
) -> TrackTable:
    """Track `sequence` with `variant`. `model_path` applies unless the variant's settings name a model."""
    settings = variant.settings
    embedder = _load_cached_embedder(select_embedder(settings, embedder_spec)) if variant.has_appearance else None
    if isinstance(settings, TrackSettings):
        model = replace(load_tracker_model(settings.model or model_path), **variant.network_overrides)
        settings = replace(settings, model=model)
    detections = sequence.read_detections()
    detection_stride = max(round(sequence.fps / (variant.detection_fps or sequence.fps)), 1)
    tracker = VideoTracker(sequence.fps, embedder, settings, variant.is_offline, cache_path)
    for frame_number in range(1, sequence.frame_count + 1):
        frame = partial(sequence.read_image, frame_number) if sequence.image_paths else None
        if (frame_number - 1) % detection_stride and frame_number < sequence.frame_count:
            tracker.skip(frame_number, None, frame)
        else:
            rows = detections[find_frame_rows(detections.frames, frame_number)]
            tracker.update(frame_number, None, Detections(rows.boxes, rows.scores, rows.classes), frame)
    return tracker.finish()
