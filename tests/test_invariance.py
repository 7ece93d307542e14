"""The transformations of the input and the environment that must not change SaddleCut's result."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from samples import generate_blobs, generate_moons, generate_three_blobs
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

from saddlecut import SaddleCut

EXPECTED_FAILED_CHECKS = dict.fromkeys(
    ["check_estimator_sparse_array", "check_estimator_sparse_matrix"],
    "the check treats any estimator with predict_proba as a classifier",
)


def assert_same_fit(model, expected, rows=slice(None)):
    for name in ("labels_", "probabilities_", "outlier_scores_"):
        np.testing.assert_array_equal(getattr(model, name)[rows], getattr(expected, name))


@parametrize_with_checks([SaddleCut()], expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_pipeline_clone_and_pickle():
    X, y = generate_moons(500)
    pipeline = clone(make_pipeline(StandardScaler(), SaddleCut()))
    labels = pipeline.fit_predict(X * [1, 1000])
    assert adjusted_rand_score(y, labels) == 1
    restored = pickle.loads(pickle.dumps(pipeline))
    np.testing.assert_array_equal(restored.predict(X * [1, 1000]), labels)
    np.testing.assert_array_equal(restored[-1].cut(5), pipeline[-1].cut(5))


def test_refit_discards_previous_fit():
    X, _ = generate_moons(300)
    assert_same_fit(SaddleCut().fit(pd.DataFrame(np.eye(9)).add_prefix("x")).fit(X), SaddleCut().fit(X))


@pytest.mark.parametrize("n_features", [2, 10, 100])
@pytest.mark.parametrize(("factor", "offset"), [(1e-200, 0), (1e-9, 0), (37, 0), (1e200, 0), (1, 1.7e9)])
def test_labels_are_invariant_to_scale_and_offset(n_features, factor, offset):
    X, y = generate_blobs(np.eye(n_features)[:2] * 10, [200, 100])
    np.testing.assert_array_equal(SaddleCut().fit_predict(X * factor + offset), y)


@pytest.mark.parametrize("n_features", [2, 10, 100])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extreme_value_does_not_affect_other_rows(n_features, dtype):
    X, y = generate_blobs(np.eye(n_features)[:2] * 10, [200, 100])
    X = X.astype(dtype)
    X[0, -1] = np.finfo(dtype).max
    model = SaddleCut().fit(X)
    np.testing.assert_array_equal(model.labels_[1:], y[1:])
    assert model.outlier_scores_.argmax() == 0


@given(seed=st.integers(0, 999), n_features=st.sampled_from([1, 2, 8, 80]), k=st.sampled_from([None, 4]))
def test_result_is_invariant_to_row_order_with_ties(seed, n_features, k):
    X = generate_blobs(np.arange(3)[:, None] * np.full(n_features, 6), 60, standard_deviation=2, seed=seed)[0].round()
    order = np.random.default_rng(seed).permutation(len(X))
    assert_same_fit(SaddleCut(k).fit(X), SaddleCut(k).fit(X[order]), order)


@pytest.mark.parametrize("n_features", [2, 80])
def test_large_fit_is_invariant_to_row_order_and_thread_count(n_features, rng):
    X, _ = generate_blobs(rng.normal(0, 3, (6, 2)), 3000)
    X = (X @ rng.normal(size=(2, n_features)) + rng.normal(0, 0.1, (len(X), n_features))).astype(np.float32)
    order = rng.permutation(len(X))
    assert_same_fit(SaddleCut(6, n_jobs=1).fit(X), SaddleCut(6, n_jobs=3).fit(X[order]), order)


def test_concurrent_fits_agree_and_restore_blas_threads():
    X, _ = generate_moons(20_000)
    SaddleCut().fit(X[:50])
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: SaddleCut().fit(X), range(6))
    for other in others:
        assert_same_fit(first, other)
    assert threadpool_info() == before


def test_threadpoolctl_limits_thread_count():
    with threadpool_limits(1):
        assert SaddleCut().fit(generate_moons(50)[0]).diagnostics_["threads"] == 1


def test_duplicate_rows_do_not_become_clusters(rng):
    X, y = generate_moons(400)
    for duplicate_counts in (12, rng.integers(1, 30, 400), np.r_[50_000, np.ones(399, int)]):
        assert (
            adjusted_rand_score(
                np.repeat(y, duplicate_counts), SaddleCut().fit_predict(np.repeat(X, duplicate_counts, axis=0))
            )
            > 0.99
        )


def test_weights_equal_duplicates_and_zero_weight_equals_predict(rng):
    X, y = generate_three_blobs()
    weights = rng.integers(4, size=len(X)) * np.where(y == 2, 5, 1)
    weighted = SaddleCut().fit(X, sample_weight=weights)
    repeated = SaddleCut().fit(np.repeat(X, weights, axis=0))
    assert_same_fit(weighted, repeated, np.repeat(np.arange(len(X)), weights))
    np.testing.assert_array_equal(weighted.labels_, repeated.predict(X))
    assert set(weighted.labels_[y == 2]) == {0}
    assert weights[weighted.exemplars_].all()


def test_duplicate_counts_give_density_of_quantized_data():
    X, y = generate_blobs([[0, 0], [13, 0]], 20_000, standard_deviation=3)
    assert adjusted_rand_score(y, SaddleCut().fit_predict(X.round())) > 0.88


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("n_features", [8, 300])
def test_input_containers_give_same_labels_and_are_not_modified(metric, n_features, rng):
    X, y = generate_blobs(np.eye(4).repeat(n_features // 4, axis=1) * 6, [90, 80, 70, 60])
    X[X < 1.5] = 0
    X.flags.writeable = False
    for convert in (
        np.asarray,
        np.asfortranarray,
        pd.DataFrame,
        pl.DataFrame,
        sp.csr_array,
        sp.csc_matrix,
        sp.coo_array,
    ):
        container = convert(X)
        model = SaddleCut(4, metric=metric).fit(container)
        np.testing.assert_array_equal(model.labels_, y)
        np.testing.assert_array_equal(model.predict(convert(X * 1.01)), y)
        np.testing.assert_array_equal(container.toarray() if sp.issparse(container) else container, X)
    np.testing.assert_array_equal(model.predict(X * 1.01), y)
    np.testing.assert_array_equal(SaddleCut(4, metric=metric).fit(X).predict(sp.csr_array(X * 1.01)), y)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_fit_accepts_sparse_rows_too_wide_to_densify(metric, rng):
    y = np.repeat([0, 1, 2], [400, 300, 200])
    words = (y[:, None] * 40 + rng.integers(50, size=(900, 20))) * 100_003
    X = sp.csr_array((np.ones(words.size, int), words.ravel(), np.arange(901) * 20), shape=(900, 20_000_000))
    assert adjusted_rand_score(y, SaddleCut(3, metric=metric).fit_predict(X)) > 0.99
    assert not X.has_canonical_format


def test_cosine_ignores_norm_and_excludes_zero_rows(rng):
    X, y = generate_blobs(np.eye(30)[:3] * 8, [200, 150, 100], standard_deviation=0.5)
    X = np.r_[X * rng.lognormal(0, 3, (len(X), 1)), np.zeros((2, 30))]
    model = SaddleCut(metric="cosine").fit(X)
    np.testing.assert_array_equal(model.labels_, [*y, -1, -1])
    np.testing.assert_allclose(model.predict_proba(X[-1:]), 1 / 3)
    assert model.outlier_scores_[-1] == model.outlier_scores_.max()
    assert list(SaddleCut(metric="cosine", noise=True).fit_predict(X)[-2:]) == [-1, -1]


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_distance_matrix_gives_true_labels_and_is_not_stored(scale):
    X, y = generate_moons(400)
    X, y = np.repeat(X, 3, axis=0), np.repeat(y, 3)
    distances = cdist(X, X) * scale
    distances.flags.writeable = False
    model = SaddleCut(metric="precomputed").fit(distances, sample_weight=np.arange(1200) > 10)
    assert adjusted_rand_score(y, model.labels_) == 1
    np.testing.assert_array_equal(model.predict(distances), model.labels_)
    np.testing.assert_array_equal(model.predict(cdist(X + 0.001, X) * scale), model.labels_)
    assert len(pickle.dumps(model)) < distances.nbytes / 20


@pytest.mark.parametrize("include_self", [False, True])
def test_fit_accepts_disconnected_sparse_graph_with_int64_indices(include_self):
    X, y = generate_three_blobs()
    graph = sp.csr_array(kneighbors_graph(X, 12, mode="distance", include_self=include_self))
    graph.indices, graph.indptr = graph.indices.astype(np.int64), graph.indptr.astype(np.int64)
    model = SaddleCut(metric="precomputed").fit(graph)
    np.testing.assert_array_equal(model.labels_, y)
    np.testing.assert_array_equal(model.predict(graph[::9]), y[::9])
    assert len(set(model.cut(2))) == 2


def test_fit_accepts_sparse_graph_with_stored_zeros_and_isolated_row():
    X, y = generate_three_blobs()
    graph = sp.csr_array(kneighbors_graph(np.r_[X, X[:5]], 15, mode="distance"))
    graph.resize((456, 456))
    model = SaddleCut(metric="precomputed").fit(graph)
    np.testing.assert_array_equal(model.labels_[:455], [*y, *y[:5]])
    assert model.diagnostics_["distinct_rows"] == 450
    assert model.outlier_scores_.argmax() == 455


def test_kernels_run_without_writable_cache():
    # numba has no cache directory for code without a source file, as in a read-only installation.
    code = "from saddlecut.utils.jit import kernel\nprint(kernel(lambda x: x + 1)(2))"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ)
    assert (process.stdout, process.stderr) == ("3\n", "")
