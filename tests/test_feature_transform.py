"""The projection and the blockwise reading of rows."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import subspace_angles
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from saddlecut import SaddleCut
from saddlecut.preprocessing.svd import compute_randomized_svd


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(700, 90), (90, 700)])
def test_randomized_svd_matches_full_svd(layout, shape, rng):
    matrix = rng.normal(size=shape) * (rng.random(shape) < 0.3)
    matrix[:, :7] *= 30
    assert subspace_angles(compute_randomized_svd(layout(matrix), 7), np.linalg.svd(matrix)[2][:7].T).max() < 1e-6


@pytest.mark.parametrize(("dtype", "order", "metric"), [("f4", "C", "euclidean"), (">f2", "F", "cosine")])
def test_memory_mapped_file_is_read_in_blocks(dtype, order, metric, tmp_path, rng, monkeypatch):
    monkeypatch.setattr("saddlecut.preprocessing.transform._DENSE_SAMPLE_SIZE", 500)
    X = np.tile(rng.random((10_000, 5)), 500).astype(dtype, order=order)
    np.save(tmp_path / "rows.npy", X)
    model = SaddleCut(3, metric=metric, n_jobs=1)
    expected = model.fit(X).labels_
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    tracemalloc.start()
    try:
        actual = model.fit(mapped).labels_, model.predict(mapped)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(actual, [expected, expected])
    assert peak < X.nbytes


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_a_few_frequent_words_do_not_hide_the_topics_of_sparse_rows(metric, rng):
    topics = rng.integers(4, size=3000)
    topic_words = 60 + 500 * topics[:, None] + rng.integers(500, size=(3000, 8))
    common_words = rng.integers(30, size=(3000, 2))
    words = np.c_[topic_words, common_words]
    X = sp.csr_array((np.ones(words.size), (np.repeat(np.arange(3000), words.shape[1]), words.ravel())))
    X = normalize(X)
    model = SaddleCut(metric=metric).fit(X)
    assert adjusted_rand_score(topics, model.labels_) > 0.95
    np.testing.assert_array_equal(model.predict(X[:50].toarray()), model.labels_[:50])
