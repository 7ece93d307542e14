"""`previous_model` and `partial_fit`: the ids that survive a refit, and the list of changes."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from samples import generate_blobs, generate_customers, generate_locations, generate_moons
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from saddlecut import DensityPeaks, SaddleCut
from saddlecut.pipeline.cluster_ids import ClusterOverlap, assign_cluster_ids
from saddlecut.report import build_report

CENTERS = np.array([[0, 0], [20, 0], [0, 20], [20, 20], [40, 40]])


def fit_blobs(sizes, previous_model=None, seed=0, n_clusters=None, centers=CENTERS):
    """Return the model, and the id of each blob that has rows."""
    X, y = generate_blobs(centers[: len(sizes)], sizes, seed=seed)
    model = SaddleCut(n_clusters).fit(X, previous_model=previous_model)
    return model, {blob: model.cluster_ids_[model.labels_[y == blob][0]] for blob in np.unique(y)}


def get_changes(model):
    return {entry["cluster"]: (entry["change"], entry["previous"]) for entry in model.cluster_changes_}


def test_first_fit_has_ids_equal_to_labels():
    model, _ = fit_blobs([150, 100, 50])
    assert (list(model.cluster_ids_), model.cluster_changes_) == ([0, 1, 2], [])


def test_clusters_keep_their_ids_on_other_rows_while_labels_follow_size():
    old, old_ids = fit_blobs([300, 200, 100])
    new, new_ids = fit_blobs([100, 200, 300], old, seed=1)
    assert new_ids == old_ids
    assert list(new.cluster_ids_) == [2, 1, 0]
    assert get_changes(new) == {cluster: ("continued", [cluster]) for cluster in range(3)}
    np.testing.assert_array_equal(new.labels_, fit_blobs([100, 200, 300], seed=1)[0].labels_)


def test_retired_id_is_never_reused_after_saving():
    first, _ = fit_blobs([300, 200, 100])
    second, _ = fit_blobs([300, 200], first, seed=1)
    assert get_changes(second)[2] == ("vanished", [2])
    third, ids = fit_blobs([300, 200, 0, 150], pickle.loads(pickle.dumps(second)), seed=2)
    assert ids == {0: 0, 1: 1, 3: 3}
    assert get_changes(third)[3] == ("appeared", [])


def test_distant_cluster_does_not_inherit_id_of_vanished_one():
    old, _ = fit_blobs([300, 200, 150, 100])
    new, ids = fit_blobs([300, 200, 150, 0, 100], old, seed=1)
    assert ids[4] == 4
    assert (get_changes(new)[3][0], get_changes(new)[4][0]) == ("vanished", "appeared")


def test_changes_list_merges_and_splits():
    centers = np.array([[0, 0], [9, 0], [60, 0]])
    three, _ = fit_blobs([300, 200, 100], n_clusters=3, centers=centers)
    two, _ = fit_blobs([300, 200, 100], three, seed=1, n_clusters=2, centers=centers)
    assert get_changes(two) == {0: ("merged", [0, 1]), 2: ("continued", [2])}
    again, _ = fit_blobs([300, 200, 100], two, seed=2, n_clusters=3, centers=centers)
    assert get_changes(again) == {0: ("continued", [0]), 3: ("split", [0]), 2: ("continued", [2])}


@given(st.integers(1, 6), st.integers(1, 6), st.integers(0, 1000))
def test_ids_keep_as_many_rows_as_best_matching(n_new, n_old, seed):
    # No entry is too small a part of its column to pass on an id.
    weights = np.random.default_rng(seed).integers(10, 16, (n_new, n_old)).astype(float)
    overlap = ClusterOverlap(sp.csr_array(weights), np.zeros(n_new, bool), np.full(n_old, 1 / n_old))
    ids, _, next_id = assign_cluster_ids(overlap, np.arange(n_old), 50)
    assert len(set(ids)) == n_new
    assert next_id == 50 + max(n_new - n_old, 0)
    assert weights[ids < 50, ids[ids < 50]].sum() == weights[linear_sum_assignment(weights, maximize=True)].sum()


@pytest.mark.parametrize(
    ("metric", "table"), [("mixed", generate_customers(900)[0]), ("haversine", generate_locations()[0])]
)
def test_tables_keep_ids_with_columns_in_another_order(metric, table):
    model = SaddleCut(3, metric=metric).fit(table)
    old_ids = model.labels_.copy()
    rows = np.flatnonzero((old_ids > 0) | (np.arange(len(table)) % 4 == 0))
    model.fit(table.iloc[rows, ::-1], previous_model=model)
    assert model.cluster_ids_[-1] == 0
    assert np.mean(model.cluster_ids_[model.labels_] == old_ids[rows]) > 0.9
    assert list(model.describe_clusters(table.iloc[rows])["cluster"].unique()) == list(model.cluster_ids_)


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame])
def test_previous_model_matches_column_names_without_surrounding_whitespace(make_frame):
    X, _ = generate_blobs(CENTERS[:2], [100, 50])
    previous_model = SaddleCut().fit(make_frame({"age": X[:, 0], "income": X[:, 1]}))
    table = make_frame({" income": X[:, 1], "age": X[:, 0]})
    model = SaddleCut().fit(table, previous_model=previous_model)
    np.testing.assert_array_equal(model.cluster_ids_[model.labels_], previous_model.labels_)
    assert list(table.columns) == [" income", "age"]


def test_incompatible_previous_model_is_rejected_with_the_difference():
    table = pd.DataFrame(generate_moons(100)[0], columns=["age", "income"])
    old = SaddleCut().fit(table)
    model = SaddleCut(3).fit(table)
    with pytest.raises(ValueError, match="'salary' is new, and 'income' is missing"):
        model.fit(table.rename(columns={"income": "salary"}), previous_model=old)
    with pytest.raises(ValueError, match="X has 1 column, but previous_model was fitted on 2"):
        model.fit(table.to_numpy()[:, :1], previous_model=old)
    assert (model.n_clusters_, list(model.feature_names_in_)) == (3, ["age", "income"])
    with pytest.raises(ValueError, match="metric 'euclidean', not 'cosine'"):
        SaddleCut(metric="cosine").fit(table, previous_model=old)
    with pytest.raises(ValueError, match="previous_model is not fitted"):
        model.fit(table, previous_model=SaddleCut())
    with pytest.raises(TypeError, match="must be a fitted SaddleCut, not a DensityPeaks"):
        model.fit(table, previous_model=DensityPeaks(2).fit(table))
    distances = cdist(table, table)
    precomputed = SaddleCut(metric="precomputed").fit(distances)
    with pytest.raises(ValueError, match="Fit both models to features"):
        precomputed.fit(distances, previous_model=precomputed)
    with pytest.raises(ValueError, match="partial_fit needs features"):
        precomputed.partial_fit(distances)


# ---- partial_fit


def fit_batches(model, X, n_batches=3):
    for rows in np.array_split(np.arange(X.shape[0]), n_batches):
        model.partial_fit(X.iloc[rows] if hasattr(X, "iloc") else X[rows])
    return model


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize(("n_features", "convert"), [(3, np.asarray), (80, np.float32), (80, sp.csr_array)])
def test_batches_agree_with_one_fit(metric, n_features, convert, rng):
    X, _ = generate_blobs(20 * np.eye(n_features)[:3], [200, 150, 100])
    X = convert(rng.permutation(np.r_[X, X[:40], np.zeros((2, n_features))]))
    model = fit_batches(SaddleCut(metric=metric), X)
    expected = SaddleCut(metric=metric).fit(X)
    assert adjusted_rand_score(model.labels_, expected.labels_) > 0.98
    assert model.diagnostics_["distinct_rows"] == expected.diagnostics_["distinct_rows"]
    loaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(loaded.assess(X), (model.labels_, model.probabilities_, model.outlier_scores_))
    assert loaded.stability(X, 1).min() > 0.9


def test_dask_fit_removes_background_and_takes_part_in_refits(monkeypatch, rng):
    dask = pytest.importorskip("dask")
    da = pytest.importorskip("dask.array")
    monkeypatch.setattr("saddlecut.backends.dask.backend.MAX_EXACT_POINTS", 500)
    X = np.r_[generate_blobs(20 * np.eye(70)[:3], [400, 300, 200])[0], rng.uniform(-30, 30, (150, 70))]
    expected = SaddleCut(noise=True).fit(X)
    with dask.config.set(scheduler="synchronous"):
        old = SaddleCut(noise=True).fit(da.from_array(X, (400, -1)))
        np.testing.assert_array_equal(old.labels_, expected.labels_)
        assert old.diagnostics_["background_rows"] == 150
        for rows in X[300:900], da.from_array(X[300:900], (400, -1)):
            assert list(SaddleCut().fit(rows, previous_model=old).cluster_ids_) == [1, 2, 0]
        assert list(old.partial_fit(X[400:700] + 0.5).cluster_ids_) == [1, 0, 2]


def test_partial_fit_keeps_ids_and_reports_new_cluster():
    model, _ = fit_blobs([200, 100])
    model.partial_fit(generate_blobs(CENTERS[1:3], [200, 400], seed=1)[0])
    assert list(model.cluster_ids_[model.labels_[[0, 200, 300, -1]]]) == [0, 1, 1, 2]
    assert get_changes(model) == {2: ("appeared", []), 1: ("continued", [1]), 0: ("continued", [0])}


def test_partial_fit_of_mixed_table_selects_classes_from_all_rows():
    table, labels = generate_customers(1500)
    table.iloc[[3, 1200]] = None
    model = fit_batches(SaddleCut(metric="mixed"), table)
    assert list(np.flatnonzero(model.labels_ < 0)) == [3, 1200]
    assert adjusted_rand_score(model.labels_, SaddleCut(metric="mixed").fit_predict(table)) > 0.9
    assert adjusted_rand_score(labels, model.labels_) > 0.8
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(table), model.labels_)
    assert "3 clusters" in build_report(model, table).html


def test_partial_fit_keeps_weights_known_labels_and_near_duplicates(rng):
    X, y = generate_blobs(CENTERS[:2], 100)
    X = np.repeat(X, 3, axis=0) + rng.normal(0, 1e-7, (600, 2))
    known_labels = np.full(600, -1)
    known_labels[[0, 3]] = [0, 1]
    model = SaddleCut().fit(X, sample_weight=np.where(np.arange(600) < 597, 2, 0), known_labels=known_labels)
    model.partial_fit(X[::-1][3:9], sample_weight=5)
    point_set = model.get_stages().point_set
    assert (point_set.n_points, point_set.weights.sum()) == (199, pytest.approx(2 * 597 + 30))
    assert model.labels_[0] != model.labels_[3]
    assert set(model.labels_[np.flatnonzero(np.repeat(y, 3))]) == {model.labels_[-1]}
    assert point_set.was_built_from(np.r_[X, X[::-1][3:9]])


def test_background_rows_stay_stored_and_can_join_a_later_cluster(rng):
    X = np.r_[generate_blobs(CENTERS[:2], 300)[0], rng.uniform(-30, 50, (300, 2)), [[-10, 30]]]
    model = SaddleCut(noise=True).fit(X)
    assert model.diagnostics_["background_rows"] > 250
    assert model.labels_[-1] == -1
    model.partial_fit(generate_blobs([[-10, 30]], 200, seed=1)[0])
    assert model.n_clusters_ == 3
    assert model.labels_[len(X) - 1] == 2
    assert np.mean(model.labels_[600:900] == -1) > 0.9


@pytest.mark.parametrize(
    ("change_input", "parameters", "message"),
    [
        (lambda table: table.rename(columns={"b": "c"}), {}, r"unseen at fit time:\n- c"),
        (lambda table: table.assign(a=np.nan), {}, "NaN"),
        (lambda table: table, {"metric": "cosine"}, "metric 'euclidean', not 'cosine'"),
        (lambda table: table, {"n_clusters": 500}, "exceeds the number of unique rows"),
    ],
)
def test_failed_partial_fit_leaves_model_unchanged(change_input, parameters, message):
    table = pd.DataFrame(generate_moons(200)[0], columns=["a", "b"])
    model = SaddleCut().fit(table[:100]).set_params(**parameters)
    state = pickle.dumps(copy.copy(model))
    with pytest.raises(ValueError, match=message):
        model.partial_fit(change_input(table[100:]))
    assert pickle.dumps(model) == state
