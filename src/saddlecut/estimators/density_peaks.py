"""Density peaks clustering and two of its variants, as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np

from saddlecut.density.assignment import assign_fknn_labels, find_nearest_center
from saddlecut.density.decision_graph import DecisionGraph, assign_parent_labels, compute_decision_graph
from saddlecut.density.halo import find_halo
from saddlecut.density.knn_lists import KnnLists
from saddlecut.density.neighbor_density import compute_fknn_log_density, compute_knn_log_density
from saddlecut.estimators.base_density_peaks import BaseDensityPeaks
from saddlecut.preprocessing.min_max_pca import fit_min_max_pca
from saddlecut.utils.arrays import Ints, Matrix
from saddlecut.utils.parameters import BOOLEAN, FRACTION, NONE, POSITIVE_INTEGER, one_of


class DensityPeaks(BaseDensityPeaks):
    """Density peaks clustering (Rodriguez and Laio, Science 344, 2014).

    A center is a row with a high density ρ and a large distance δ to the nearest denser row. Centers are selected by
    `n_clusters`, by `min_rho` and `min_delta`, or by `centers`. If none of those is set, they are the rows above the
    largest gap in the sorted values of log γ. `choose` selects other centers without refitting. `predict` gives a new
    row the label of the nearest fitted row.

    Parameters
    ----------
    n_clusters : int or None, default=None
        The number of centers, taken in order of decreasing γ.
    variant : {"gaussian", "cutoff", "knn", "fknn"}, default="gaussian"
        The density estimate. "gaussian" is Σ exp(-(d / d_c)²). "cutoff" is the number of rows within d_c.
        "knn" (DPC-KNN) is exp(-mean d²) over the neighbors. "fknn" (FKNN-DPC) is Σ exp(-d) over the neighbors; it also
        scales the columns to [0, 1] and has its own label assignment.
    centers : array-like of int of shape (n_clusters,), or None, default=None
        The row index of each cluster's center.
    min_rho, min_delta : float or None, default=None
        Select every row with at least this ρ and this δ as a center.
    dc : float or None, default=None
        The cutoff distance d_c. None derives it from `dc_quantile`.
    dc_quantile : float, default=0.02
        The quantile of the pairwise distances that gives d_c if `dc` is None.
    n_neighbors : int or None, default=None
        The number of neighbors for "knn" and "fknn", at most 1,000. None uses 2% of the unique rows, from 7 to 20.
    pca : int, float or None, default=None
        Project first onto this many principal components, or onto enough to keep this fraction of the variance.
    halo : bool, default=False
        Label a row -1 if it is less dense than its cluster's densest row within d_c of another cluster.
    n_jobs : int or None, default=None
        The number of threads, as in `SaddleCut`.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row. Cluster 0 is the largest, unless `centers` sets the order.
    n_clusters_ : int
        The number of clusters.
    centers_ : ndarray of shape (n_clusters_,)
        The row index of each cluster's center.
    rho_, delta_, gamma_ : ndarray of shape (n_samples,)
        The density, the distance to the nearest denser row, and their product. Density ties go to the earlier row.
    dc_ : float or None
        The cutoff distance, or None if the fit needed none.
    diagnostics_ : dict
        The automatically chosen values, and whether d_c and ρ are exact.

    Examples
    --------
    >>> from saddlecut import DensityPeaks
    >>> model = DensityPeaks(2).fit([[0], [1], [2], [3], [20], [21], [22]])
    >>> model.labels_
    array([0, 0, 0, 0, 1, 1, 1])
    >>> model.choose(centers=[5, 1]).labels_
    array([1, 1, 1, 1, 0, 0, 0])
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        variant: str = "gaussian",
        *,
        centers: Any = None,
        min_rho: float | None = None,
        min_delta: float | None = None,
        dc: float | None = None,
        dc_quantile: float = 0.02,
        n_neighbors: int | None = None,
        pca: float | None = None,
        halo: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.variant = variant
        self.centers = centers
        self.min_rho = min_rho
        self.min_delta = min_delta
        self.dc = dc
        self.dc_quantile = dc_quantile
        self.n_neighbors = n_neighbors
        self.pca = pca
        self.halo = halo
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows to cluster.
        y : ignored
            Present for compatibility with scikit-learn.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        variants = one_of("gaussian", "cutoff", "knn", "fknn")
        with self._fit_context(X, variant=variants, pca=NONE | POSITIVE_INTEGER | FRACTION, halo=BOOLEAN) as X:
            self._min_max_pca = fit_min_max_pca(X, min_max=self.variant == "fknn", n_components=self.pca)
            self._index_input(self._transform_rows(X))
            self._knn_lists: KnnLists | None = None  # only FKNN-DPC's label assignment needs them
            uses_kernel = self.variant in ("gaussian", "cutoff")
            cutoff = self._fit_cutoff() if uses_kernel or self.halo else 0.0
            self._halo_cutoff = cutoff if self.halo else None
            if uses_kernel:
                decision_graph = self._compute_kernel_decision_graph(cutoff, gaussian=self.variant == "gaussian")
            else:
                decision_graph = self._compute_knn_decision_graph()
            self._set_fitted_attributes(decision_graph)
        return self

    def _transform_rows(self, X: Matrix) -> Matrix:
        return X if self._min_max_pca is None else self._min_max_pca.transform(X)

    def _compute_knn_decision_graph(self) -> DecisionGraph:
        point_set = self._point_set
        knn_lists = self._build_knn_lists()
        distances = knn_lists.distances[: len(point_set)]
        if self.variant == "knn":
            log_rho, length_scale = compute_knn_log_density(distances, point_set.unit)
            self.diagnostics_["density_unit"] = length_scale
        else:
            log_rho = compute_fknn_log_density(distances, point_set.unit)
            self._knn_lists = knn_lists
        return compute_decision_graph(point_set, np.exp(log_rho), log_rho)

    def _assign_labels(self, centers: Ints) -> Ints:
        if self._knn_lists is not None:
            return assign_fknn_labels(self._point_set, self._knn_lists, centers)
        points = self._point_set.points
        densest_point = points[self._decision_graph.order[:1]]
        root_label = find_nearest_center(points, centers, densest_point)[0]
        return assign_parent_labels(self._decision_graph, centers, root_label)

    def _set_labels(self) -> None:
        super()._set_labels()
        if self._halo_cutoff is not None:
            point_set = self._point_set
            point_labels = self.labels_[point_set.row_of_point]
            in_halo = find_halo(point_set, point_labels, self._decision_graph.rho, self._halo_cutoff)
            self.labels_[in_halo[point_set.point_of_row]] = -1

    def _predict_validated(self, X: Matrix) -> Ints:
        return super()._predict_validated(self._transform_rows(X))
