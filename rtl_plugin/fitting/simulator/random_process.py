"""The random scalars and time series that the simulator is built from."""

import numpy as np
from scipy.signal import lfilter


class RandomProcess:
    """Draws random values for a clip of `frame_count` frames that are `frame_interval` seconds apart.

    Attributes:
        rng: The underlying generator.
        times: (frame_count,) time of each frame in seconds.
    """

    def __init__(self, rng: np.random.Generator, frame_count: int, frame_interval: float) -> None:
        self.rng = rng
        self.frame_count = frame_count
        self.frame_interval = frame_interval
        self.times = np.arange(frame_count) * frame_interval

    def draw_bool(self, probability: float) -> bool:
        """Return True with `probability`."""
        return bool(self.rng.random() < probability)

    def draw_log_uniform(self, low: float, high: float) -> float:
        """Return a value whose logarithm is uniform between those of `low` and `high`."""
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def draw_noise(self, shape: tuple[int, ...], time_constant: float) -> np.ndarray:
        """Return (frame_count, *shape) standard normal AR(1) noise, with correlation 1/e at `time_constant` seconds."""
        white_noise = self.rng.standard_normal((self.frame_count + 1, *shape))
        correlation = np.exp(-self.frame_interval / time_constant)
        white_noise[1:] *= np.sqrt(1 - correlation**2)
        return lfilter([1], [1, -correlation], white_noise, axis=0)[1:]

    def draw_smooth_noise(self, shape: tuple[int, ...], time_constant: float) -> np.ndarray:
        """Return a differentiable variant of `draw_noise`, for physical motion: a sum of five sinusoids."""
        wave_shape = (1, *shape, 5)
        frequencies = self.rng.gamma(2, 0.6 / time_constant, wave_shape)
        phases = self.rng.uniform(0, 2 * np.pi, wave_shape)
        times = self.times.reshape(-1, *[1] * (len(shape) + 1))
        return np.sin((times * frequencies + phases).astype(np.float32)).sum(-1, dtype=float) * 0.4**0.5
