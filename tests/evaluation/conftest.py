from dataclasses import replace

import numpy as np
import pytest

from rtl_plugin.core.tracks import TrackTable
from rtl_plugin.io.mot import Labels

BOX = np.array([0.0, 0, 40, 90])


@pytest.fixture(scope="session")
def make_labels():
    """`make_labels(classes)` returns one stationary object per class, with ids 10, 20, ..., in frames 3 to 6."""
    pytest.importorskip("trackeval")

    def build_labels(classes, last_frame=6):
        frames, indices = np.mgrid[3 : last_frame + 1, : len(classes)].reshape(2, -1)
        boxes = BOX + indices[:, None] * [100, 0, 100, 0]
        row_classes = np.array(classes, int)[indices]
        return Labels(frames, 10 * indices + 10, boxes, row_classes == 1, row_classes, np.ones(len(frames)))

    return build_labels


@pytest.fixture(scope="session")
def make_tracks():
    """`make_tracks(labels, **columns)` returns a perfect result, with the given columns replaced."""

    def build_tracks(labels, **columns):
        tracks = TrackTable(labels.frames, labels.ids, labels.boxes, labels.visibility, labels.ids * 0)
        return replace(tracks, **columns)

    return build_tracks


@pytest.fixture(scope="session")
def make_random_sequence():
    """`make_random_sequence(seed, has_custom_classes)` returns labels and shuffled tracks with many tied IoUs."""
    pytest.importorskip("trackeval")

    def sample_boxes(generator):
        is_present = generator.random(56) < generator.uniform(0.2, 1)
        is_present[1] = True  # At least one label is scored.
        frames, ids = np.mgrid[1:15, :4].reshape(2, -1)[:, is_present]
        return frames, ids, BOX + generator.integers(0, 4, (len(ids), 1)) * [10, 0, 10, 0]

    def build_sequence(seed, has_custom_classes):
        generator = np.random.default_rng(seed)
        frames, ids, boxes = sample_boxes(generator)
        classes = ids % 2 if has_custom_classes else np.where(ids, 1, 7)
        labels = Labels(frames, ids, boxes, ids > 0, classes, np.ones(len(ids)))
        frames, ids, boxes = sample_boxes(generator)
        return labels, TrackTable(frames, ids, boxes, np.ones(len(ids)), ids % 2)[generator.permutation(len(ids))]

    return build_sequence
