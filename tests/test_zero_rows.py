"""Rows of zeros under the cosine distance."""

import numpy as np
import pytest
import scipy.sparse as sp
from samples import generate_blobs

from saddlecut import SaddleCut
from saddlecut.report import build_report

ZERO_ROWS = [0, 7, 200]


def generate_rows(n_features):
    X, y = generate_blobs(np.eye(n_features)[:3] * 30, [120, 100, 80], standard_deviation=0.5)
    X[ZERO_ROWS] = 0
    y[ZERO_ROWS] = -1
    return X, y


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_features", [3, 100])
def test_zero_rows_have_no_cluster_in_fit_cut_and_predict(n_features, convert):
    X, y = generate_rows(n_features)
    model = SaddleCut(3, metric="cosine").fit(convert(X))
    assert model.diagnostics_["zero_rows"] == len(ZERO_ROWS)
    prediction = model.assess(convert(X))
    for labels in model.labels_, model.cut(3), prediction.labels:
        np.testing.assert_array_equal(labels, y)
    for probabilities in model.probabilities_, prediction.probabilities:
        np.testing.assert_array_equal(np.flatnonzero(probabilities == 0), ZERO_ROWS)


def test_zero_rows_have_no_cluster_on_dask():
    da = pytest.importorskip("dask.array")
    X, y = generate_rows(3)
    model = SaddleCut(3, metric="cosine").fit(da.from_array(X, (100, -1)))
    np.testing.assert_array_equal(model.labels_, y)
    np.testing.assert_array_equal(model.predict(da.from_array(X, (100, -1))).compute(), y)


def test_zero_rows_are_ordinary_under_other_metrics():
    assert SaddleCut(3).fit_predict(generate_rows(3)[0]).min() == 0


def test_report_accepts_zero_rows():
    X, _ = generate_rows(3)
    assert "3 clusters" in build_report(SaddleCut(3, metric="cosine").fit(X), X).html


def test_fit_rejects_input_with_only_zero_rows():
    with pytest.raises(ValueError, match="all zeros, so metric='cosine' is undefined"):
        SaddleCut(metric="cosine").fit([[0, 0], [0, 0], [1, 2]], sample_weight=[1, 1, 0])
