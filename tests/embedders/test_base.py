import pickle

import numpy as np
import pytest

from rtl_plugin import load_embedder


@pytest.fixture(scope="module", params=["bundled", "colour", "lbp", "hog", "module"])
def embedder(request, osnet):
    return load_embedder(osnet if request.param == "module" else request.param, threads=1)


def test_embeddings_are_float32_unit_vectors(embedder, frame, boxes):
    box_outside_frame = [-90, -90, -10, -10]
    embeddings = embedder(frame, np.vstack([boxes, box_outside_frame]))
    assert embeddings.dtype == np.float32
    assert embeddings.shape == (4, embedder.dimension)
    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), np.ones(4), atol=1e-5)


def test_no_boxes_give_no_embeddings(embedder, frame):
    assert embedder(frame, []).shape == (0, embedder.dimension)


def test_pickling_preserves_fingerprint_and_embeddings(embedder, frame, boxes):
    restored_embedder = pickle.loads(pickle.dumps(embedder))
    assert restored_embedder.fingerprint == embedder.fingerprint
    np.testing.assert_allclose(restored_embedder(frame, boxes), embedder(frame, boxes), atol=0.01)


@pytest.mark.parametrize(
    ("module", "class_name", "spec"), [("colour", "Colours", "colour"), ("classic", "Histograms", "hog")]
)
def test_class_name_in_stored_pickle_resolves(module, class_name, spec):
    assert pickle.loads(f"crtl_plugin.embedders.{module}\n{class_name}\n.".encode()) is type(load_embedder(spec))


def test_embedding_is_independent_of_batch(bundled_embedder, frame, boxes):
    embeddings = bundled_embedder(frame, np.tile(boxes, (30, 1)))
    np.testing.assert_allclose(embeddings[-3:], bundled_embedder(frame, boxes), atol=1e-5)


def test_score_increases_with_dissimilarity(bundled_embedder, frame):
    patch = frame[20:150, 10:60]
    shifted_score = bundled_embedder.score(patch, frame[22:152, 11:61])
    unrelated_score = bundled_embedder.score(patch, frame[50:200, 200:260])
    assert bundled_embedder.score(patch, patch) == 0
    assert 0 < shifted_score < unrelated_score <= 1
