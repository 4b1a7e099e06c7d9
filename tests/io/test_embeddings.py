from contextlib import closing

import numpy as np

from rtl_plugin.io.embeddings import EmbeddingFile


def test_file_is_readable_after_each_append_and_names_embedder(tmp_path):
    path = tmp_path / "a.npy"
    with closing(EmbeddingFile(path, "modèle.onnx", "0123")) as file:
        file.append({3: np.array([1.0, 0]), 4: np.full(2, np.nan)})
        assert np.load(path)["id"].tolist() == [3]
        file.append({5: np.array([0, 1.0])})
    rows = np.load(path)
    assert rows["embedding"].tolist() == [[1, 0], [0, 1]]
    assert rows[["id", "embedder", "fingerprint"]].tolist() == [(3, "modèle.onnx", "0123"), (5, "modèle.onnx", "0123")]


def test_file_without_rows_is_an_empty_array(tmp_path):
    EmbeddingFile(tmp_path / "a.npy", "default", "0123").close()
    assert np.load(tmp_path / "a.npy")["id"].tolist() == []
