"""The noise label, the outlier scores and their threshold."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from samples import generate_blobs
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from saddlecut import SaddleCut
from saddlecut.graph.affinity import LocalStatistics
from saddlecut.graph.isolation import NEIGHBORHOOD_EXPONENT, compute_isolation
from saddlecut.neighbors.metric import Metric
from saddlecut.preprocessing import build_point_set
from saddlecut.preprocessing.residuals import compute_point_residuals, compute_residuals
from saddlecut.preprocessing.row_backend import LOCAL_ROWS
from saddlecut.report import build_report


def generate_with_background(n_features, rng):
    """Return four clusters of 150 rows, 200 uniform rows, and the labels with -1 for those."""
    X, y = generate_blobs([[15, 0], [0, 15], [-15, 0], [0, -15]] @ np.eye(2, n_features), 150, seed=n_features)
    return np.r_[X, rng.uniform(-40, 40, (200, n_features))], np.r_[y, np.full(200, -1)]


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
@pytest.mark.parametrize("n_features", [2, 5, 30, 100])
def test_uniform_background_is_noise_and_no_cluster(n_features, metric, rng):
    X, y = generate_with_background(n_features, rng)
    new_rows = rng.uniform(-40, 40, (200, n_features))
    if metric == "precomputed":
        X, new_rows = cdist(X, X), cdist(new_rows, X)
    model = pickle.loads(pickle.dumps(SaddleCut(metric=metric, noise=True).fit(X)))
    assert model.n_clusters_ == 4
    assert np.mean(model.labels_[y < 0] == -1) > 0.9
    assert np.mean(model.predict(new_rows) == -1) > 0.9
    assert adjusted_rand_score(y[y >= 0], model.labels_[y >= 0]) > 0.85
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_array_equal(model.cut(6), SaddleCut(6, metric=metric, noise=True).fit_predict(X))


def test_unrelated_embeddings_are_noise_in_any_row_order(rng):
    y = np.r_[np.repeat(np.arange(8), 60), np.arange(8, 108)]
    X = rng.normal(size=(108, 128))[y] + rng.normal(0, 0.4, (len(y), 128))
    model = SaddleCut(metric="cosine", noise=True).fit(X)
    assert set(model.labels_[y >= 8]) == {-1}
    assert adjusted_rand_score(y[y < 8], model.labels_[y < 8]) > 0.95
    np.testing.assert_array_equal(SaddleCut(metric="cosine", noise=True).fit_predict(X[::-1])[::-1], model.labels_)
    assert "8 clusters" in build_report(model, X).html


@pytest.mark.parametrize("n_features", [2, 10])
def test_sparse_cluster_beside_dense_one_is_no_background(n_features):
    X, y = generate_blobs(np.zeros((2, n_features)), 400)
    X[y == 1] = 6 * X[y == 1] + 60
    model = SaddleCut(noise=True).fit(X)
    assert "background_rows" not in model.diagnostics_
    assert model.n_clusters_ == 2


def test_small_clusters_in_background_are_kept(rng):
    X, y = generate_blobs([[12, 0], [0, 12], [0, 0]], [24, 20, 16])
    labels = SaddleCut(noise=True).fit_predict(np.r_[X, rng.uniform(-40, 50, (60, 2))])
    assert np.mean(labels[:60] == y) > 0.9
    assert np.mean(labels[60:] == -1) > 0.9


def test_labeled_background_row_is_not_noise(rng):
    X, _ = generate_with_background(5, rng)
    known_labels = np.full(len(X), -1)
    known_labels[[0, -1]] = 0
    labels = SaddleCut(noise=True).fit_predict(X, known_labels=known_labels)
    assert labels[-1] == labels[0] >= 0


@pytest.mark.parametrize("n_features", [64, 65, 200])
def test_extreme_value_in_quiet_column_is_an_outlier_at_any_width(n_features, rng):
    X, _ = generate_blobs(rng.normal(0, 5, (3, n_features)), 300)
    X[:, -1] *= 1e-3
    query = X[:1].copy()
    query[0, -1] = 1000
    model = SaddleCut().fit(X)
    assert model.assess(query).outlier_scores[0] > 30 * model.outlier_threshold_
    assert model.assess(sp.csr_array(query)).outlier_scores == model.assess(query).outlier_scores


@pytest.mark.parametrize("n_features", [2, 20, 100])
def test_about_one_percent_of_fresh_rows_exceed_threshold(n_features):
    centers = 10 * np.eye(3, n_features)
    model = SaddleCut().fit(generate_blobs(centers, 1500)[0])
    scores = model.assess(generate_blobs(centers, 1500, seed=1)[0]).outlier_scores
    assert 0.005 < np.mean(scores > model.outlier_threshold_) < 0.02


@pytest.mark.parametrize("metric", [Metric.EUCLIDEAN, Metric.COSINE])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_residuals_match_reference(metric, scale, rng):
    X = rng.normal(3, 1, (120, 70))
    point_set = build_point_set(X * scale, None, metric)
    transform = point_set.feature_transform
    rows = X / np.linalg.norm(X, axis=1, keepdims=True) if metric is Metric.COSINE else X * scale
    rows = (rows - transform.center) / transform.scale
    expected = np.linalg.norm(rows - rows @ transform.components @ transform.components.T, axis=1)
    np.testing.assert_allclose(compute_residuals(X * scale, point_set, LOCAL_ROWS), expected, rtol=1e-3)
    point_residuals = compute_point_residuals(X * scale, point_set, LOCAL_ROWS)
    np.testing.assert_allclose(point_residuals, expected[point_set.row_of_point], rtol=1e-3)


def test_isolation_matches_reference(rng):
    bandwidth, log_density = rng.uniform(1, 2, (2, 30)).astype(np.float32)
    indices = rng.integers(30, size=(30, 4)).astype(np.int32)
    indices[::3, 2:] = -1
    isolation = compute_isolation(LocalStatistics(bandwidth, bandwidth, log_density), indices, None)
    neighbor_means = np.array([log_density[row[row >= 0]].mean() for row in indices])
    expected = np.log(bandwidth) + NEIGHBORHOOD_EXPONENT * neighbor_means
    np.testing.assert_allclose(isolation.log_isolation, expected, rtol=1e-5)
