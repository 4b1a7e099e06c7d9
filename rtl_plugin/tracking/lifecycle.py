"""The life cycle of ids: confirmation, loss, re-identification and removal."""

from copy import copy

import numpy as np

from .appearance import AppearanceModel
from .features import FrameContext
from .networks import TrackerModel
from .reid_classes import ReidClasses
from .reidentification import ReidCandidates, Reidentifier
from .settings import TrackSettings
from .track_store import TrackState, TrackStore


class TrackLifecycle:
    """Writes the columns `states`, `ids`, `start_time`, `time_since_confirmation` and `is_reidentified`.

    It also holds the long-term lost tracks, which are no longer predicted and can return only by appearance.

    Attributes:
        ended_ids: The ids that ended in the current frame.
    """

    def __init__(
        self, model: TrackerModel, settings: TrackSettings, empty_tracks: TrackStore, keep_embeddings: bool
    ) -> None:
        self.ended_ids: list[int] = []
        self._memory = settings.memory
        self._config = settings.config
        self._reidentifier = Reidentifier(model, settings.config)
        self._long_term_lost = empty_tracks
        self._next_id = 1
        self._ended_embeddings: dict[int, np.ndarray] | None = {} if keep_embeddings else None

    def advance_time(self, tracks: TrackStore, time_step: float) -> None:
        """Start a frame that is `time_step` seconds later, without modifying the previous arrays."""
        self.ended_ids = []
        tracks.time_since_confirmation = tracks.time_since_confirmation + time_step * tracks.has_id
        if len(self._long_term_lost):
            self._long_term_lost = copy(self._long_term_lost)
            self._long_term_lost.advance_time(time_step)

    def remove_expired_tracks(
        self, tracks: TrackStore, detection_interval: float, is_scene_cut: bool, appearance: AppearanceModel
    ) -> TrackStore:
        """Return the tracks that are still predicted.

        An expired track becomes long-term lost if it has an id and an embedding, and otherwise ends.

        Args:
            tracks: The predicted tracks.
            detection_interval: The typical seconds between two frames with detector output. It is added to each
                timeout, so that a low frame rate alone ends no track.
            is_scene_cut: Whether every track expires.
            appearance: The model from which ended tracks are removed.
        """
        config = self._config.lifecycle
        timeouts = np.where(tracks.has_id, min(config.prediction_timeout, self._memory), config.tentative_timeout)
        is_expired = (tracks.time_since_update > timeouts + (detection_interval + 1e-6)) | is_scene_cut
        if is_expired.any():
            is_retrievable = is_expired & tracks.has_id & (tracks.embedding_weight > 0)
            self._end_tracks(tracks, is_expired & ~is_retrievable, appearance)
            if is_retrievable.any():
                lost = TrackStore.concatenate([self._long_term_lost, tracks[is_retrievable]])
                self._long_term_lost = lost[(-lost.time_since_update).argsort(kind="stable")]
            tracks = tracks[(~is_expired).nonzero()[0]]

        is_ending = self._long_term_lost.time_since_update > self._memory
        is_ending[: -config.max_lost_tracks] = True  # The rows are sorted, with the longest absence first.
        if is_ending.any():
            self._end_tracks(self._long_term_lost, is_ending, appearance)
            self._long_term_lost = self._long_term_lost[~is_ending]
        return tracks

    def select_confirmable_tracks(self, tracks: TrackStore) -> np.ndarray:
        """Return an (N,) mask of the detected tentative tracks whose existence logit qualifies them for an id."""
        return ~tracks.has_id & tracks.is_detected & (tracks.existence_logit > self._config.lifecycle.min_confirm_logit)

    def assign_ids(
        self,
        tracks: TrackStore,
        is_confirmable: np.ndarray,
        has_new_embedding: np.ndarray,
        context: FrameContext,
        appearance: AppearanceModel,
        reid_classes: ReidClasses | None,
    ) -> tuple[TrackStore, ReidCandidates | None]:
        """Re-identify recent tracks, give the other confirmable tracks new ids, and update all states in place.

        Args:
            tracks: The N corrected tracks.
            is_confirmable: (N,) result of `select_confirmable_tracks`.
            has_new_embedding: (N,) mask of the tracks whose embedding changed, which are re-identified again.
            context: The state of the video at this frame.
            appearance: The embeddings of all tracks.
            reid_classes: The classes that can be re-identified by appearance alone, or None for all.

        Returns:
            `tracks` without the lost tracks whose id was transferred, and the pairs that were scored, if any.
        """
        # `time_since_confirmation` stays 0 without an id, so every tentative track is recent.
        is_recent = ~tracks.is_reidentified & (tracks.time_since_confirmation <= self._config.reid.reid_window_seconds)
        new_indices = ((is_confirmable | has_new_embedding) & is_recent).nonzero()[0]
        if not len(new_indices):
            self._update_states(tracks)
            return tracks, None

        all_tracks = TrackStore.concatenate([tracks, self._long_term_lost]) if len(self._long_term_lost) else tracks
        candidates = ReidCandidates(
            keys=all_tracks.keys,
            nearby=self._reidentifier.score_nearby_tracks(tracks, new_indices, context, appearance),
            retrieved=self._reidentifier.retrieve_by_appearance(all_tracks, new_indices, appearance, reid_classes),
        )
        is_replaced = self._transfer_ids(tracks, all_tracks, *self._reidentifier.select_matches(candidates), appearance)
        needs_id = is_confirmable & ~tracks.has_id
        if (nearby := candidates.nearby) is not None:
            # A new id is delayed while the track may still prove to be a lost one.
            config = self._config.reid
            is_pending = (nearby.logits > config.min_pending_logit) & ~is_replaced[nearby.track_indices]
            pending = nearby.detection_indices[is_pending]  # Indices of new tracks, not of detections.
            needs_id[pending] &= tracks.age[pending] + context.detection_interval > config.id_assignment_timeout
        new_id_count = int(np.count_nonzero(needs_id))
        tracks.ids[needs_id] = self._next_id + np.arange(new_id_count)
        tracks.states[needs_id] = TrackState.CONFIRMED
        self._next_id += new_id_count
        self._update_states(tracks)
        return (tracks[~is_replaced] if is_replaced.any() else tracks), candidates

    def get_embeddings(self, tracks: TrackStore, appearance: AppearanceModel) -> dict[int, np.ndarray]:
        """Return the mean embedding by id of `tracks`, the long-term lost tracks, and the ended tracks if retained."""
        all_tracks = TrackStore.concatenate([tracks, self._long_term_lost])
        return (self._ended_embeddings or {}) | _get_embeddings_by_id(all_tracks, appearance)

    def _update_states(self, tracks: TrackStore) -> None:
        states = np.where(self._select_reported_tracks(tracks), TrackState.CONFIRMED.value, TrackState.LOST.value)
        tracks.states = np.where(tracks.has_id, states, TrackState.TENTATIVE.value)

    def _select_reported_tracks(self, tracks: TrackStore) -> np.ndarray:
        """A stable track (regularly detected, unoccluded and moving) is reported at a lower existence logit."""
        config = self._config.lifecycle
        is_reported = tracks.existence_logit > config.min_report_logit
        is_stable = (
            ~is_reported & tracks.has_id & tracks.is_detected & (tracks.existence_logit > config.min_stable_logit)
        )
        if is_stable.any():
            is_stable &= tracks.hit_rate > config.min_stable_hit_rate
            is_stable &= tracks.occlusion_stats.max_iou < self._config.appearance.max_unoccluded_overlap
            is_stable &= np.hypot(*tracks.motion_stats.displacement.T) > config.min_stable_displacement
        return is_reported | is_stable

    def _transfer_ids(
        self,
        tracks: TrackStore,
        all_tracks: TrackStore,
        lost_indices: np.ndarray,
        new_indices: np.ndarray,
        appearance: AppearanceModel,
    ) -> np.ndarray:
        """Move ids from `all_tracks[lost_indices]` to `tracks[new_indices]`. Return a mask of the replaced `tracks`."""
        is_replaced = np.zeros(len(all_tracks), bool)
        if len(lost_indices):
            lost_tracks = all_tracks[lost_indices]
            is_replaced[lost_indices] = True
            self._end_ids(tracks[new_indices], appearance)  # A new track gives up any id that it already has.
            tracks.ids[new_indices] = lost_tracks.ids
            tracks.states[new_indices] = TrackState.CONFIRMED
            tracks.is_reidentified[new_indices] = True
            tracks.start_time[new_indices] = np.minimum(tracks.start_time[new_indices], lost_tracks.start_time)
            appearance.merge_tracks(tracks, new_indices, lost_tracks)
            self._long_term_lost = self._long_term_lost[~is_replaced[len(tracks) :]]
        return is_replaced[: len(tracks)]

    def _end_tracks(self, tracks: TrackStore, is_ending: np.ndarray, appearance: AppearanceModel) -> None:
        if (is_ending & tracks.has_id).any():
            self._end_ids(tracks[is_ending], appearance)
        appearance.remove_tracks(tracks.keys[is_ending])

    def _end_ids(self, tracks: TrackStore, appearance: AppearanceModel) -> None:
        self.ended_ids += tracks.ids[tracks.has_id].tolist()
        if self._ended_embeddings is not None:
            self._ended_embeddings.update(_get_embeddings_by_id(tracks, appearance))


def _get_embeddings_by_id(tracks: TrackStore, appearance: AppearanceModel) -> dict[int, np.ndarray]:
    mask = tracks.has_id & (tracks.embedding_weight > 0)
    return dict(zip(tracks.ids[mask].tolist(), appearance.get_mean_embeddings(tracks.keys[mask]), strict=True))
