import numpy as np
import pytest

from rtl_plugin.core.boxes import compute_iou, compute_sizes
from rtl_plugin.fitting.episodes import draw_episode
from rtl_plugin.fitting.simulator.clip_generation import SCENE_PROBABILITIES, generate_clip


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_generated_episodes_are_valid_and_cover_every_scene():
    rng = np.random.default_rng(0)
    scene_names = set()
    ious = []
    for _ in range(90):
        clip = generate_clip(rng)
        scene_names.add(clip.name)
        if not (episode := draw_episode(clip, rng, subsample=False)):
            continue
        for frame, objects, true_boxes in zip(episode.frames, episode.object_indices, episode.true_boxes, strict=True):
            detections = frame.detections
            assert (compute_sizes(detections.boxes) > 0).all()
            assert (np.diff(detections.calibrated_score) <= 0).all()
            ious += compute_iou(detections.boxes[objects > 0], true_boxes[objects[objects > 0]]).tolist()
    assert scene_names == {simulate_scene.__name__ for simulate_scene in SCENE_PROBABILITIES}
    assert min(ious) >= 0.4
    assert 0.8 < np.mean(ious) < 0.95
