"""Each kind of invalid input raises one error that names its location."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError

from saddlecut import DensityPeaks, ReducedGraph, SaddleCut

VALID_ROWS = np.arange(12.0).reshape(6, 2)
DISTANCES = np.abs(VALID_ROWS[:, :1] - VALID_ROWS[:, 0])


def replace_cell(X, value):
    X = X.copy()
    X[4, 1] = value
    return X


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (replace_cell(VALID_ROWS, np.nan), "NaN .* row 4, column 1. Drop"),
        (replace_cell(VALID_ROWS, -np.inf), "infinity at row 4, column 1"),
        (sp.csc_array(replace_cell(VALID_ROWS, np.nan)), "NaN .* row 4, column 1"),
        (np.ma.masked_equal(VALID_ROWS, 9), "missing value.* row 4, column 1"),
        ([[1, 2], [3, None]], "missing value.* row 1, column 1"),
        (pd.DataFrame({"a": [1, 2], "b": pd.array([1, None], "Int64")}), "missing value.* row 1, column 'b'"),
        (pl.DataFrame({"a": [1, 2], "b": [1, None]}), "missing value.* row 1, column 'b'"),
        (np.empty((0, 2)), "no rows"),
        ([], "no rows"),
        (pd.DataFrame({"a": []}), "no rows"),
        ([[1, 2], [3, 4], [5]], "Row 2 of X has 1 values, but row 0 has 2"),
        ([[1, 2], [3, "four"]], "'four' at row 1, column 1, but a number is expected"),
        (pd.DataFrame({"a": [1, 2], "kind": ["x", "y"]}), "'x' at row 0, column 'kind'"),
        (pl.DataFrame({"a": [1, 2], "kind": ["x", "y"]}), "'x' at row 0, column 'kind'"),
        (pd.DataFrame({"a": [1, 2], "day": pd.to_datetime(["2020-01-01"] * 2)}), "row 0, column 'day'"),
        (np.arange(5.0), "Reshape your data"),
    ],
)
def test_fit_rejects_invalid_rows(X, message):
    with pytest.raises(ValueError, match=message):
        SaddleCut().fit(X)


@pytest.mark.parametrize(
    ("distances", "message"),
    [
        (VALID_ROWS, r"must be square, but X has shape \(6, 2\)"),
        (replace_cell(DISTANCES, -1), "distance at row 4, column 1 is -1"),
        (sp.csr_array(replace_cell(DISTANCES, -1)), "distance at row 4, column 1 is -1"),
        (np.exp(-DISTANCES), "to itself is 1, not 0. If X holds similarities"),
    ],
)
def test_fit_rejects_invalid_distances(distances, message):
    with pytest.raises(ValueError, match=message):
        SaddleCut(metric="precomputed").fit(distances)


def test_fit_accepts_rounding_error_on_diagonal():
    assert len(SaddleCut(2, metric="precomputed").fit_predict(DISTANCES / 10 - 1e-7 * np.eye(6))) == 6


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_clusters": 7}, r"n_clusters=7 exceeds the number of unique rows in X \(6\)"),
        *[({"n_clusters": k}, "n_clusters must be") for k in (0, 2.5, True, "auto", (3, 2), (1, 2, 3))],
        ({"metric": "l2"}, "metric must be 'euclidean' or"),
        ({"min_cluster_size": 0}, "min_cluster_size must be"),
        ({"noise": "no"}, "noise must be"),
        *[({"n_jobs": n}, "n_jobs must be") for n in (0, "all")],
        ({"device": "tpu"}, "device must be"),
    ],
)
def test_fit_rejects_invalid_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        SaddleCut(**parameters).fit(np.r_[VALID_ROWS, VALID_ROWS])


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, 2], "one weight per row"), ([1, 1, -1, 1, 1, 1], "at row 2"), ([np.nan] * 6, "at row 0"), ([0] * 6, "zero")],
)
def test_fit_rejects_invalid_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        SaddleCut().fit(VALID_ROWS, sample_weight=weights)


def test_predict_rejects_invalid_rows():
    model = SaddleCut().fit(VALID_ROWS)
    with pytest.raises(ValueError, match=r"3 features, but SaddleCut is expecting 2 .* Pass the same columns"):
        model.predict(np.ones((1, 3)))
    with pytest.raises(ValueError, match="row 4, column 1"):
        model.predict_proba(replace_cell(VALID_ROWS, np.nan))
    with pytest.raises(NotFittedError):
        SaddleCut().cut(2)


def test_predict_reports_wrong_column_names_before_text_cells():
    model = SaddleCut().fit(pd.DataFrame(VALID_ROWS, columns=["a", "b"]))
    with pytest.raises(ValueError, match="unseen at fit time"):
        model.predict(pd.DataFrame({"a": [1], "kind": ["x"]}))


def test_failed_refit_preserves_previous_fit():
    model = SaddleCut(2).fit(pd.DataFrame(VALID_ROWS, columns=["a", "b"]))
    with pytest.raises(ValueError, match="unique rows"):
        model.fit(np.ones((5, 3)))
    np.testing.assert_array_equal(model.predict(pd.DataFrame(VALID_ROWS, columns=["a", "b"])), model.labels_)


def test_fit_rejects_too_many_rows_before_reading_them():
    with pytest.raises(ValueError, match=r"10,000,000,000,000 rows needs at least 640,000.0 GB .* Fit a sample"):
        SaddleCut().fit(np.broadcast_to(VALID_ROWS[0], (10**13, 2)))


@pytest.mark.parametrize("model", [SaddleCut(), DensityPeaks(), ReducedGraph()], ids=repr)
def test_memory_estimate_depends_on_unique_rows(model, monkeypatch, rng):
    monkeypatch.setattr("saddlecut.utils.memory.get_memory_limit", lambda: 100_000)
    with pytest.raises(ValueError, match=r"1,200 (unique )?rows needs at least"):
        model.fit(rng.random((1200, 2)))
    assert SaddleCut(2).fit(np.tile(VALID_ROWS, (200, 1))).n_clusters_ == 2


def test_memory_estimate_includes_unprojected_columns(monkeypatch, rng):
    monkeypatch.setattr("saddlecut.utils.memory.get_memory_limit", lambda: 200_000)
    SaddleCut().fit(X := rng.random((100, 500)))
    with pytest.raises(ValueError, match="100 unique rows needs at least"):
        SaddleCut(metric="manhattan").fit(X)


def test_predict_proba_rejects_output_larger_than_memory(monkeypatch):
    model = SaddleCut(2).fit(VALID_ROWS)
    monkeypatch.setattr("saddlecut.utils.memory.get_memory_limit", lambda: 50)
    with pytest.raises(ValueError, match=r"6 rows by 2 clusters .* use assess"):
        model.predict_proba(VALID_ROWS)
