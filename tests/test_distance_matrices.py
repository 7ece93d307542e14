"""The forms in which precomputed distances are accepted, and those that are rejected."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from samples import generate_blobs
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from saddlecut import SaddleCut, load
from saddlecut.preprocessing.distances import build_precomputed_point_set
from saddlecut.report import build_report

X, Y = generate_blobs(np.eye(5)[:3] * 7, [120, 100, 80])
X = np.r_[X, X[:3]]  # duplicates, whose zero distances are not blanks
Y = np.r_[Y, Y[:3]]
DISTANCES = cdist(X, X)
IS_UPPER = np.triu(np.ones(DISTANCES.shape, bool), 1)
WEIGHTS = np.arange(len(X))[::-1] % 7

HALF_FORMS = {
    "upper": np.triu(DISTANCES),
    "lower": np.tril(DISTANCES),
    "upper_with_nan": np.where(IS_UPPER, DISTANCES, np.nan),
    "lower_data_frame_with_nan": pd.DataFrame(np.where(IS_UPPER, np.nan, DISTANCES)),
    "masked": np.ma.masked_where(IS_UPPER, DISTANCES),
    "condensed": squareform(DISTANCES),
    "condensed_list": squareform(DISTANCES).tolist(),
}


def fit_distances(distances, **arguments):
    return SaddleCut(metric="precomputed").fit(distances, **arguments)


def to_sparse(distances):
    """Store the finite entries, zeros included."""
    rows, columns = np.nonzero(np.isfinite(distances))
    return sp.csr_array((distances[rows, columns], (rows, columns)), shape=distances.shape)


def assert_same_fit(model, expected):
    for name in "labels_", "probabilities_", "outlier_scores_":
        np.testing.assert_array_equal(getattr(model, name), getattr(expected, name), name)


@pytest.mark.parametrize("name", HALF_FORMS)
def test_half_matrix_equals_full_matrix_in_fit_predict_and_stability(name):
    distances = HALF_FORMS[name]
    original = np.array(distances)
    model = fit_distances(distances, sample_weight=WEIGHTS)
    expected = fit_distances(DISTANCES, sample_weight=WEIGHTS)
    assert adjusted_rand_score(Y, model.labels_) == 1
    assert_same_fit(model, expected)
    np.testing.assert_array_equal(model.predict(distances), expected.labels_)
    np.testing.assert_array_equal(model.stability(distances, 1), expected.stability(DISTANCES, 1))
    np.testing.assert_array_equal(np.array(distances), original)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.float32])
def test_triangular_matrix_of_any_dtype_is_mirrored(dtype):
    distances = (10 * DISTANCES).astype(dtype)
    assert_same_fit(fit_distances(np.tril(distances)), fit_distances(distances))


@pytest.mark.parametrize("is_stored", [IS_UPPER, IS_UPPER.T])
def test_sparse_triangle_equals_symmetric_graph(is_stored):
    distances = np.where(DISTANCES < 2.3, DISTANCES, np.inf)
    triangle = to_sparse(np.where(is_stored, distances, np.inf))
    expected = fit_distances(to_sparse(distances), sample_weight=WEIGHTS)
    assert_same_fit(fit_distances(triangle, sample_weight=WEIGHTS), expected)


@pytest.mark.parametrize(("row", "column"), [(0, 1), (290, 7), (270, 299)])
def test_fit_rejects_asymmetric_matrix_and_names_entry(row, column):
    distances = DISTANCES.copy()
    distances[row, column] *= 1.2
    with pytest.raises(ValueError, match=rf"not symmetric: X\[{min(row, column)}, {max(row, column)}\] is"):
        fit_distances(distances)


def test_fit_accepts_asymmetry_from_rounding(rng):
    distances = DISTANCES * rng.uniform(1, 1.001, DISTANCES.shape)
    assert adjusted_rand_score(Y, fit_distances(distances).labels_) == 1


@pytest.mark.parametrize("symmetrize", [False, True])
def test_fit_rejects_dense_graph_with_zero_for_unknown_distance(symmetrize):
    graph = kneighbors_graph(X, 10, mode="distance").toarray()
    with pytest.raises(ValueError, match=r"pass scipy\.sparse\.csr_array\(X\)"):
        fit_distances(np.maximum(graph, graph.T) if symmetrize else graph)


def test_vectors_that_are_not_condensed_distances_are_rejected():
    with pytest.raises(ValueError, match=r"vector of 7 values, .* n\(n - 1\)/2"):
        fit_distances(np.ones(7))
    for distances in DISTANCES, DISTANCES[:3, :3]:
        with pytest.raises(ValueError, match="Reshape your data"):
            fit_distances(distances).predict(distances[0])


@given(cutoff=st.floats(1.5, 12), one_sided=st.booleans(), seed=st.integers(0, 99))
def test_infinite_entries_equal_missing_sparse_entries(cutoff, one_sided, seed):
    cutoffs = cutoff * np.random.default_rng(seed).uniform(0.8, 1, (len(X), 1)) if one_sided else cutoff
    distances = np.where(cutoffs > DISTANCES, DISTANCES, np.inf)
    expected = fit_distances(to_sparse(distances), sample_weight=WEIGHTS)
    model = fit_distances(distances, sample_weight=WEIGHTS)
    assert_same_fit(model, expected)
    queries = distances[:50] + 0.01
    np.testing.assert_array_equal(model.assess(queries), expected.assess(to_sparse(queries)))


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array, squareform])
def test_infinite_distances_separate_clusters_in_fit_and_stability(convert):
    distances = convert(np.where(DISTANCES > 4, np.inf, DISTANCES))
    model = fit_distances(distances)
    assert adjusted_rand_score(Y, model.labels_) == 1
    assert model.stability(distances, 2).min() > 0.95


@pytest.mark.parametrize("distances", [np.where(DISTANCES > 4, np.inf, DISTANCES), np.triu(DISTANCES)])
def test_report_accepts_infinite_and_triangular_distances(distances):
    assert "3 clusters" in build_report(fit_distances(distances), distances).html


@pytest.mark.parametrize("convert", [np.asarray, to_sparse])
def test_row_without_finite_distance_has_no_cluster(convert, tmp_path):
    distances = np.pad(DISTANCES, (0, 1), constant_values=np.inf)
    distances[-1, -1] = 0
    model = fit_distances(convert(distances))
    assert (model.labels_[-1], model.probabilities_[-1], model.diagnostics_["isolated_rows"]) == (-1, 0, 1)
    assert adjusted_rand_score(Y, model.labels_[:-1]) == 1
    np.testing.assert_array_equal(model.predict(convert(distances)), model.labels_)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").cut(None), model.labels_)
    assert model.predict(convert(np.full((1, len(distances)), np.inf))) == [-1]


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-np.inf, "Negative"), (-1, "Negative")])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_invalid_entry_is_rejected_beside_infinite_distances(value, message, convert):
    distances = np.where(DISTANCES > 4, np.inf, DISTANCES)
    distances[4, 1] = value
    for operation in fit_distances, fit_distances(DISTANCES).predict:
        with pytest.raises(ValueError, match=f"{message}.* row 4, column 1"):
            operation(convert(distances))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_rows", [20, 32, 100])
def test_dense_search_matches_stable_sort_with_ties_and_duplicates(dtype, n_rows, rng):
    points = rng.integers(6, size=(n_rows, 3))
    distances = cdist(points, points, "cityblock").astype(dtype)
    point_set = build_precomputed_point_set(distances, None)
    point_distances = distances[np.ix_(point_set.row_of_point, point_set.row_of_point)]
    expected_indices = np.argsort(point_distances, axis=1, kind="stable")[:, 1:8]
    np.testing.assert_array_equal(point_set.index.find_neighbors(7).indices, expected_indices)


@pytest.mark.parametrize("has_unknown_distances", [False, True])
def test_sampled_outgoing_edges_leave_every_component(has_unknown_distances, monkeypatch):
    monkeypatch.setattr("saddlecut.preprocessing.distances.OUTGOING_EDGE_SAMPLE_SIZE", 30)
    distances = DISTANCES.copy()
    if has_unknown_distances:  # only row 1, which is not sampled, has a distance to the other components
        distances[Y[:, None] != Y] = np.inf
        distances[1] = distances[:, 1] = DISTANCES[1]
        distances[-2] = distances[:, -2] = DISTANCES[1]
    point_set = build_precomputed_point_set(distances, None)
    rows = point_set.row_of_point
    components = Y[rows].astype(np.int32)
    sources, targets, lengths = point_set.index.find_outgoing_edges(components)
    assert set(components[sources]) == {0, 1, 2}
    assert (components[sources] != components[targets]).all()
    np.testing.assert_allclose(lengths * point_set.unit, distances[rows[sources], rows[targets]], rtol=1e-6)
