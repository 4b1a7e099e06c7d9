"""A simulated embedder with random parameters."""

import numpy as np

from ...core.boxes import compute_inside_fraction, compute_iou_matrix, get_bottoms
from ...core.vectors import l2_normalize
from .random_process import RandomProcess

EMBEDDING_SIZE = 48


class SimulatedEmbedder:
    """Embeds a box as a mixture of the objects that it covers, plus noise.

    Each object's vector is a constant identity plus a drifting pose. Identities range from distinct to identical.

    Args:
        true_boxes: (frames, objects, 4) ground truth, NaN where an object is absent.
        random: The source of the embedder's parameters and noise.
    """

    def __init__(self, true_boxes: np.ndarray, random: RandomProcess) -> None:
        rng = random.rng
        shape = (true_boxes.shape[1], EMBEDDING_SIZE)
        self._true_boxes = true_boxes
        self._rng = rng

        def draw_spectrum(effective_rank: float) -> np.ndarray:
            return l2_normalize(rng.permutation(np.exp(-np.arange(EMBEDDING_SIZE) / effective_rank)))

        quantile = rng.random()
        identity_scale = 0.0 if quantile < 0.1 else random.draw_log_uniform(0.1, 0.6) if quantile < 0.25 else 1.0
        identities = rng.standard_normal(shape)
        if random.draw_bool(0.5):  # Many objects share one of a few clothing styles.
            styles = rng.standard_normal((rng.integers(1, 5), EMBEDDING_SIZE))
            style_weights = rng.uniform(0, 0.9, (shape[0], 1)) * (rng.random((shape[0], 1)) < 0.6)
            identities = style_weights * rng.choice(styles, shape[0]) + np.sqrt(1 - style_weights**2) * identities
        identities *= identity_scale * draw_spectrum(random.draw_log_uniform(6, 40))

        variation = random.draw_log_uniform(0.06, 0.3) if random.draw_bool(0.15) else random.draw_log_uniform(0.3, 0.8)
        poses = random.draw_noise(shape, random.draw_log_uniform(0.1, 0.8))
        poses *= draw_spectrum(random.draw_log_uniform(4, 30))
        drift_scale = random.draw_log_uniform(0.4, 1.2)
        poses += drift_scale * random.draw_noise(shape, random.draw_log_uniform(3, 15)) * draw_spectrum(20)
        self._vectors = (identities + 0.75 * variation * poses).astype(np.float32)
        noise_scale = variation * random.draw_log_uniform(0.3, 0.9)
        self._noise_std = noise_scale * draw_spectrum(random.draw_log_uniform(10, 60))
        self._bias = l2_normalize(rng.standard_normal(EMBEDDING_SIZE)) * random.draw_log_uniform(0.1, 2)

    def __call__(self, frame_index: int, boxes: np.ndarray, selected_indices: np.ndarray) -> np.ndarray:
        """Return the (N, EMBEDDING_SIZE) unit vectors of `boxes[selected_indices]` in the frame `frame_index`."""
        boxes = boxes[selected_indices]
        object_indices = np.isfinite(self._true_boxes[frame_index]).all(1).nonzero()[0]
        nearest_first = (-get_bottoms(self._true_boxes[frame_index, object_indices])).argsort()
        object_indices = object_indices[nearest_first]
        true_boxes = self._true_boxes[frame_index, object_indices]
        # An object's weight is the fraction of the box in which it is visible, raised by its IoU with the box.
        coverage = 0.8 * compute_inside_fraction(boxes[:, None], true_boxes[None])
        visible_coverage = coverage * (1 - coverage).cumprod(1) / (1 - coverage)
        weights = visible_coverage * (0.15 + compute_iou_matrix(boxes, true_boxes))
        total_weights = weights.sum(1, keepdims=True)
        noise = self._rng.standard_normal((len(boxes), EMBEDDING_SIZE))
        noise *= np.exp(self._rng.normal(0, 0.3, (len(boxes), 1)))
        signal = weights @ self._vectors[frame_index, object_indices] / (total_weights + 0.05)
        return l2_normalize(signal + noise * self._noise_std / (total_weights + 0.2) + self._bias).astype(np.float32)
