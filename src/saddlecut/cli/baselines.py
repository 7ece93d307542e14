"""scikit-learn's clusterers, as `saddlecut compare` runs them: each selects `n_clusters` if it is None."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import check_array
from threadpoolctl import threadpool_limits

from saddlecut.utils.arrays import Ints, Matrix

_MAX_CANDIDATE_COUNT = 10
_SILHOUETTE_ROW_COUNT = 2000
# Full covariance matrices take too long, and need too many rows, with more features than this.
_MAX_FULL_COVARIANCE_FEATURES = 50


class Baseline(BaseEstimator):
    """The clusterer `method_name`: "kmeans", "gaussian-mixture" or "hdbscan", which ignores `n_clusters`."""

    def __init__(self, method_name: str, n_clusters: int | None = None, n_jobs: int | None = None) -> None:
        self.method_name = method_name
        self.n_clusters = n_clusters
        self.n_jobs = n_jobs

    def fit(self, X: Matrix) -> Self:
        """Set `labels_` and `n_clusters_` from X, of shape (n_samples, n_features)."""
        X = _convert_input(X)
        max_threads = self.n_jobs if self.n_jobs and self.n_jobs > 0 else None
        with threadpool_limits(max_threads), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            if self.method_name == "hdbscan":
                self.labels_ = HDBSCAN(copy=True).fit_predict(X)
                self.predictor_ = KNeighborsClassifier(1).fit(X, self.labels_)  # HDBSCAN has no `predict`
            else:
                fit_best_model = _fit_kmeans if self.method_name == "kmeans" else _fit_gaussian_mixture
                self.predictor_ = fit_best_model(X, self.n_clusters)
                self.labels_ = self.predictor_.predict(X)
        self.n_clusters_ = len(np.unique(self.labels_[self.labels_ >= 0]))
        return self

    def predict(self, X: Matrix) -> Ints:
        """Return the label of each row of X, of shape (n_samples, n_features)."""
        return self.predictor_.predict(_convert_input(X))


def compute_silhouette(X: Matrix, labels: Ints) -> float | None:
    """Return the silhouette of a sample of the rows, or None if it is undefined for `labels`."""
    indices = sample_rows(len(labels), _SILHOUETTE_ROW_COUNT)
    if not 1 < len(np.unique(labels[indices])) < len(indices):
        return None
    return float(silhouette_score(X[indices].astype(np.float64), labels[indices]))


def sample_rows(n_rows: int, max_rows: int) -> Ints:
    """Return the sorted indices of a fixed random sample of at most `max_rows` rows."""
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:max_rows])


def _convert_input(X: Matrix) -> Matrix:
    """Return X as float64, with the 32-bit indices that scikit-learn requires of a sparse matrix."""
    X = check_array(X, accept_sparse="csr", dtype=np.float64)
    if isinstance(X, np.ndarray):
        return X
    return type(X)((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), shape=X.shape)


def _fit_kmeans(X: Matrix, n_clusters: int | None) -> Any:
    """Fit `n_clusters`, or the count with the highest silhouette."""
    counts = [n_clusters] if n_clusters else range(2, max(min(_MAX_CANDIDATE_COUNT, X.shape[0]), 2) + 1)
    models = [KMeans(count, n_init=10, random_state=0).fit(X) for count in counts]
    if len(models) == 1:
        return models[0]
    return max(models, key=lambda model: compute_silhouette(X, model.labels_) or -1.0)


def _fit_gaussian_mixture(X: Matrix, n_clusters: int | None) -> Any:
    """Fit `n_clusters`, or the count with the lowest Bayesian information criterion."""
    if not isinstance(X, np.ndarray):
        raise ValueError("A Gaussian mixture needs dense input.")
    covariance_type = "full" if X.shape[1] <= _MAX_FULL_COVARIANCE_FEATURES else "diag"
    counts = [n_clusters] if n_clusters else range(1, min(_MAX_CANDIDATE_COUNT, len(X)) + 1)
    models = [GaussianMixture(count, covariance_type=covariance_type, random_state=0).fit(X) for count in counts]
    return min(models, key=lambda model: model.bic(X))
