import numpy as np

from rtl_plugin.core.vectors import l2_normalize
from rtl_plugin.tracking.online_whitening import WhiteningTransform
from rtl_plugin.tracking.tracker_config import WhiteningConfig


def test_whitening_suppresses_within_track_variation():
    rng = np.random.default_rng(0)
    identities = rng.normal(0, 0.1, (20, 64))
    lighting_directions = np.eye(64)[:3]

    def draw_embeddings():
        lighting = rng.normal(0, 1, (20, 3)) @ lighting_directions
        return l2_normalize(identities + 0.2 + lighting + rng.normal(0, 0.01, (20, 64)))

    def measure_rank1(whitening):
        similarities = whitening.transform(draw_embeddings()) @ whitening.transform(draw_embeddings()).T
        return np.mean(similarities.argmax(1) == np.arange(20))

    whitening = WhiteningTransform()
    for _ in range(10):
        pairs = list(zip(draw_embeddings(), draw_embeddings(), strict=True))
        whitening = whitening.add_pairs(pairs).refit(20, WhiteningConfig())
    assert measure_rank1(WhiteningTransform()) < 0.4
    assert measure_rank1(whitening) > 0.9
