"""Embeds detections on demand, within a budget per second of video."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.boxes import compute_sizes
from .base_tracker import EmbedFunction, FrameInput
from .features import FrameContext
from .tracker_config import EmbeddingConfig


class LazyEmbeddings:
    """The embeddings of one frame's N detections. `embeddings[detection_indices]` returns those that are computed.

    Attributes:
        is_embedded: (N,) mask of the detections that have an embedding.
        budget: The number of detections that this frame may embed.
        used_count: The number of detections that it has passed to the embedder.
        is_refresh_due: Whether stale track embeddings are refreshed in this frame.
    """

    def __init__(
        self, embed: EmbedFunction, is_visible: np.ndarray, budget: float, min_priority: float, is_refresh_due: bool
    ) -> None:
        self.is_embedded = np.zeros(len(is_visible), bool)
        self.budget = budget
        self.used_count = 0
        self.is_refresh_due = is_refresh_due
        self._embed = embed
        self._is_available = is_visible
        self._min_priority = min_priority
        self._embeddings: dict[int, np.ndarray] = {}

    def request_embeddings(self, detection_indices: np.ndarray, priorities: np.ndarray) -> None:
        """Embed those of `detection_indices` whose priority exceeds the minimum, highest first, up to the budget."""
        candidates = ((priorities > self._min_priority) & self._is_available[detection_indices]).nonzero()[0]
        remaining_count = int(self.budget + 1e-6) - self.used_count
        if not len(candidates) or not remaining_count:
            return
        selected = detection_indices[candidates[(-priorities[candidates]).argsort(kind="stable")[:remaining_count]]]
        self.used_count += len(selected)
        self._is_available[selected] = False
        embeddings = self._embed(selected)
        is_finite = np.isfinite(embeddings).all(1)
        self._embeddings.update(zip(selected[is_finite].tolist(), embeddings[is_finite], strict=True))
        self.is_embedded[selected[is_finite]] = True

    def __getitem__(self, detection_indices: np.ndarray) -> np.ndarray:
        return np.array([self._embeddings[index] for index in detection_indices.tolist()])


@dataclass(frozen=True)
class EmbeddingBudget:
    """A token bucket: the budget accrues with video time, up to the size of one batch.

    Attributes:
        config: The rate and the batch interval.
        embed_all: Whether to embed every detection, without a budget.
        balance: The unused budget after the previous frame.
        last_refresh_time: The tracker's time when stale embeddings were last refreshed.
    """

    config: EmbeddingConfig
    embed_all: bool
    balance: float = math.inf
    last_refresh_time: float = -math.inf

    def allocate(
        self, frame: FrameInput, boxes: np.ndarray, context: FrameContext, time: float
    ) -> LazyEmbeddings | None:
        """Return the lazy embeddings of the (N, 4) `boxes` of `frame`, or None if it cannot be embedded."""
        if frame.embed is None or frame.camera_motion.is_blank:
            return None
        config = self.config
        count = len(boxes)
        bounds = context.frame_bounds
        visible_sizes = np.minimum(boxes[:, 2:], bounds[2:]) - np.maximum(boxes[:, :2], bounds[:2])
        is_visible = (visible_sizes > config.min_visible_fraction * compute_sizes(boxes)).all(1)
        if frame.embed_all or self.embed_all:
            embeddings = LazyEmbeddings(frame.embed, is_visible, budget=count, min_priority=1, is_refresh_due=False)
            embeddings.request_embeddings(np.arange(count), np.full(count, np.inf))
            return embeddings
        # At a low frame rate, motion is less informative and there is more time for each frame.
        interval = context.detection_interval
        scale = config.embedding_budget_scale * max(1, config.reference_frame_rate * interval)
        rate = config.embeddings_per_second * scale * max(1, count / config.reference_detection_count)
        budget = min(self.balance + rate * interval, rate * max(config.batch_interval, interval))
        is_refresh_due = time - self.last_refresh_time > config.batch_interval / scale
        return LazyEmbeddings(frame.embed, is_visible, budget, 1 / scale, is_refresh_due)

    def deduct_usage(self, embeddings: LazyEmbeddings, time: float) -> EmbeddingBudget:
        """Return the budget after the frame at `time` has used `embeddings`."""
        balance = max(embeddings.budget - embeddings.used_count, 0)
        last_refresh_time = time if embeddings.is_refresh_due else self.last_refresh_time
        return EmbeddingBudget(self.config, self.embed_all, balance, last_refresh_time)
