"""Properties shared by all estimators of the published methods."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from saddlecut import IDPCA, DensityPeaks, GraphSpectral, PrototypeSpectral, ReducedGraph

MODELS = [
    GraphSpectral(),
    GraphSpectral(graph="refined"),
    GraphSpectral(graph="knn"),
    PrototypeSpectral(),
    PrototypeSpectral(prototypes="som", similarity="hybrid"),
    PrototypeSpectral(similarity="conn", n_prototypes=16),
    DensityPeaks(),
    DensityPeaks(variant="cutoff"),
    DensityPeaks(variant="knn"),
    DensityPeaks(variant="fknn"),
    IDPCA(),
]
for_each_model = pytest.mark.parametrize("model", MODELS, ids=str)


def fit_clone(model, X, n_clusters=3):
    return clone(model).set_params(n_clusters=n_clusters).fit(X)


@pytest.fixture(scope="module")
def blobs():
    return make_blobs([200, 150, 100], centers=[[0, 0], [12, 0], [0, 12]], random_state=0)


@pytest.mark.parametrize(
    "model", [ReducedGraph(), GraphSpectral(), PrototypeSpectral(), DensityPeaks(), IDPCA()], ids=str
)
def test_scikit_learn_checks(model):
    check_estimator(model, on_skip=None)


@for_each_model
def test_labels_are_robust_to_scale_offset_and_dtype(model, blobs):
    X, y = blobs
    for transformed in X, X * 1e-200, X * 1e200, X + 1.7e9, X.astype(np.float32):
        assert adjusted_rand_score(y, fit_clone(model, transformed).labels_) > 0.97


@for_each_model
def test_labels_are_sorted_by_size_and_independent_of_row_order(model, blobs, rng):
    X, y = blobs
    order = rng.permutation(len(X))
    labels = fit_clone(model, X).labels_
    assert (labels == y).mean() > 0.98
    np.testing.assert_array_equal(fit_clone(model, X[order]).labels_, labels[order])


@for_each_model
def test_duplicate_rows_share_a_label_and_form_no_cluster(model, blobs):
    X, y = blobs
    labels = fit_clone(model, np.repeat(X, 12, axis=0)).labels_.reshape(-1, 12)
    assert (labels == labels[:, :1]).all()
    assert adjusted_rand_score(y, labels[:, 0]) > 0.97
    assert adjusted_rand_score(y, fit_clone(model, np.r_[X, np.repeat(X[:1], 3000, axis=0)]).labels_[: len(X)]) > 0.97


@for_each_model
def test_predict_matches_fit_after_pickling(model, blobs):
    X, _ = blobs
    X = X.copy()
    X.flags.writeable = False
    model = fit_clone(model, X)
    unpickled = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(unpickled.predict(X), model.labels_)
    assert unpickled.predict([[0.1, 0.1], [13, -1], [-2, 40]]).tolist() == [0, 1, 2]


@for_each_model
def test_sparse_input_and_n_jobs_do_not_change_labels(model, blobs):
    X = blobs[0]
    labels = fit_clone(clone(model).set_params(n_jobs=2), sp.csr_array(X)).labels_
    np.testing.assert_array_equal(labels, fit_clone(model, X).labels_)


@for_each_model
@settings(max_examples=25)
@given(
    arrays(np.int8, st.tuples(st.integers(1, 30), st.sampled_from([1, 2, 7])), elements=st.integers(0, 3)), st.data()
)
def test_small_inputs_with_ties_get_n_clusters(model, X, data):
    n_unique = len(np.unique(X, axis=0))
    n_clusters = data.draw(st.integers(1, min(n_unique, 4)) | st.none())
    model = fit_clone(model, X, n_clusters)
    assert set(model.labels_) == set(range(n_clusters or model.n_clusters_))
    for name in "rho_", "delta_", "gamma_", "embedding_", "eigenvalues_":
        assert np.isfinite(getattr(model, name, 0)).all()


@for_each_model
def test_failed_refit_preserves_previous_fit(model, blobs):
    model = fit_clone(model, blobs[0])
    with pytest.raises(ValueError, match="at most 1"):
        model.fit(np.ones((5, 4)))
    np.testing.assert_array_equal(model.predict(blobs[0]), model.labels_)


# FKNN-DPC scales by the range of each column, which an extreme outlier determines.
@pytest.mark.parametrize("model", [model for model in MODELS if "fknn" not in str(model)], ids=str)
def test_extreme_outlier_forms_no_cluster(model, blobs):
    X, y = blobs
    assert adjusted_rand_score(y, fit_clone(model, np.r_[X, [[1e9, 0]]]).labels_[:-1]) > 0.97


@for_each_model
def test_invalid_input_raises_with_hint(model):
    with pytest.raises(ValueError, match=r"NaN .* row 1, column 0.* Drop"):
        fit_clone(model, [[0, 0], [np.nan, 1], [2, 2]])
    with pytest.raises(ValueError, match="at most 2"):
        fit_clone(model, [[0], [0], [1]])
    with pytest.raises(ValueError, match="n_clusters must be None or"):
        fit_clone(model, [[0], [1]], 1.5)
    with pytest.raises(ValueError, match="TruncatedSVD"):
        fit_clone(model, sp.eye_array(20_000, format="csr"))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GraphSpectral(graph="rbf"), "graph must be 'parameter-free' or"),
        (GraphSpectral(mu0=1), "mu0 must be .* 2"),
        (PrototypeSpectral(n_prototypes=10_000), "from 1 to 5000"),
        (PrototypeSpectral(5, 3), "Increase n_prototypes"),
        (DensityPeaks(dc=0), "dc must be None or a positive number"),
        (DensityPeaks(centers=[0, 450]), "row indices from 0 to 449"),
        (DensityPeaks(centers=[3, 3]), "identical rows"),
        (DensityPeaks(3, centers=[0, 1]), r"len\(centers\)=2"),
        (DensityPeaks(3, min_delta=1), "n_clusters and centers must be None"),
        (DensityPeaks(min_delta=1e6), "Lower a threshold"),
        (IDPCA(r="best"), "r must be a positive number or 'auto'"),
        (IDPCA(n_jobs=0), "n_jobs must be"),
    ],
)
def test_invalid_parameter_raises_with_its_name(model, message, blobs):
    with pytest.raises(ValueError, match=message):
        model.fit(blobs[0])
