"""The base class of DensityPeaks and IDPCA: the decision graph and center selection."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from saddlecut.density.cutoff import (
    MAX_CUTOFF,
    MAX_EXACT_POINTS,
    MIN_CUTOFF,
    clip_duplicate_weights,
    compute_cutoff_distance,
)
from saddlecut.density.decision_graph import DecisionGraph, compute_decision_graph
from saddlecut.density.kernel_density import compute_kernel_density
from saddlecut.density.knn_lists import KnnLists, build_knn_lists
from saddlecut.estimators.base_clusterer import BaseClusterer, rank_labels_by_size
from saddlecut.preprocessing.unprojected import UnprojectedPointSet
from saddlecut.preprocessing.validation import rollback_on_error
from saddlecut.utils.arrays import Ints, Matrix
from saddlecut.utils.parameters import (
    FRACTION,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    POSITIVE_INTEGER,
    check_n_clusters,
    check_parameters,
)
from saddlecut.utils.progress import start_stage
from saddlecut.utils.threads import limit_threads

# The cost of the search grows with the square of the list length.
MAX_NEIGHBORS = 1000


class BaseDensityPeaks(BaseClusterer):
    """A clusterer that computes ρ and δ once, and can then label the rows for any choice of centers."""

    n_clusters: int | None
    centers: Any
    min_rho: float | None
    min_delta: float | None
    dc: float | None
    dc_quantile: float
    n_neighbors: int | None
    dc_: float | None

    def choose(
        self,
        n_clusters: int | None = None,
        *,
        centers: Any = None,
        min_rho: float | None = None,
        min_delta: float | None = None,
    ) -> Self:
        """Select other centers and relabel the rows, as a fit with these parameters would, reusing ρ and δ.

        Parameters
        ----------
        n_clusters : int or None, default=None
            The number of centers, taken in order of decreasing γ.
        centers : array-like of int of shape (n_clusters,), or None, default=None
            The row index of each cluster's center.
        min_rho, min_delta : float or None, default=None
            Select every row with at least this ρ and this δ.

        Returns
        -------
        self : object
            The estimator, with these four parameters, `labels_`, `centers_` and `n_clusters_` replaced.
        """
        check_is_fitted(self, "labels_")
        with rollback_on_error(self), limit_threads(self.n_jobs):
            self.set_params(n_clusters=n_clusters, centers=centers, min_rho=min_rho, min_delta=min_delta)
            self._check_center_parameters(self._point_set)
            self._clear_generated_names()
            self._set_labels()
        return self

    def _assign_labels(self, centers: Ints) -> Ints:
        """Return, for each point, the index in `centers` of its cluster."""
        raise NotImplementedError

    def _index_input(self, X: Matrix) -> None:
        """Set `_point_set`, and reject invalid center parameters before the expensive stages."""
        check_parameters(self, dc=NONE | POSITIVE, dc_quantile=FRACTION, n_neighbors=NONE | POSITIVE_INTEGER)
        point_set = UnprojectedPointSet(X)
        if min(self.n_neighbors or 0, len(point_set) - 1) > MAX_NEIGHBORS:
            raise ValueError(f"n_neighbors must be at most {MAX_NEIGHBORS}, not {self.n_neighbors}.")
        self._check_center_parameters(point_set)
        self._point_set = point_set
        self.dc_ = None
        self.diagnostics_ = point_set.get_diagnostics()
        start_stage("Estimating densities")

    def _fit_cutoff(self) -> float:
        """Set `dc_`, and return it in point units."""
        point_set = self._point_set
        if self.dc is None:
            cutoff = compute_cutoff_distance(point_set, self.dc_quantile)
            source = "a sample" if len(point_set) > MAX_EXACT_POINTS else "all pairs"
        else:
            cutoff = min(max(float(self.dc) / point_set.unit, MIN_CUTOFF), MAX_CUTOFF)
            source = "given"
        self.dc_ = cutoff * point_set.unit
        self.diagnostics_ |= {"dc": self.dc_, "dc_from": source}
        return cutoff

    def _compute_kernel_decision_graph(self, bandwidth: float, *, gaussian: bool) -> DecisionGraph:
        point_set = self._point_set
        weights = clip_duplicate_weights(point_set, self.dc_quantile) if self.dc is None else point_set.weights
        rho, diagnostics = compute_kernel_density(point_set, weights, bandwidth, gaussian=gaussian)
        self.diagnostics_ |= diagnostics
        return compute_decision_graph(point_set, rho)

    def _build_knn_lists(self) -> KnnLists:
        point_set = self._point_set
        n_points = len(point_set)
        if self.n_neighbors is None:
            indices = point_set.find_neighbor_indices(int(np.clip(n_points // 50, 7, 20)))
        else:
            indices = point_set.index.find_neighbors(min(self.n_neighbors, max(n_points - 1, 1))).indices
        self.diagnostics_["n_neighbors"] = indices.shape[1]
        return build_knn_lists(point_set, indices)

    def _set_fitted_attributes(self, decision_graph: DecisionGraph) -> None:
        """Set ρ, δ, γ and the labels per row. Duplicates of a row have δ = 0, since the first counts as denser."""
        point_set = self._point_set
        self._decision_graph = decision_graph
        self.rho_ = decision_graph.rho[point_set.point_of_row]
        self.delta_ = np.zeros(len(point_set.point_of_row))
        with np.errstate(over="ignore"):
            self.delta_[point_set.row_of_point] = decision_graph.delta * point_set.unit
            self.gamma_ = self.rho_ * self.delta_
        self._set_labels()

    def _set_labels(self) -> None:
        start_stage("Assigning labels")
        point_set = self._point_set
        centers = self._select_centers()
        labels = self._assign_labels(centers)
        label_map = rank_labels_by_size(labels, point_set.weights) if self.centers is None else np.arange(len(centers))
        self.labels_ = label_map[labels][point_set.point_of_row]
        self.centers_ = point_set.row_of_point[centers[np.argsort(label_map)]]
        self.n_clusters_ = len(centers)
        self.diagnostics_["n_clusters"] = len(centers)

    def _select_centers(self) -> Ints:
        """Return the point index of each center."""
        point_set = self._point_set
        graph = self._decision_graph
        if self.centers is not None:
            return point_set.point_of_row[np.asarray(self.centers)]
        if self.min_rho is None and self.min_delta is None:
            return graph.select_top_gamma(self.n_clusters or graph.count_above_largest_gap())
        min_rho = self.min_rho or 0
        min_delta = self.min_delta or 0
        delta = self.delta_[point_set.row_of_point]
        is_center = (graph.rho >= min_rho) & (delta >= min_delta)
        if not is_center.any():
            raise ValueError(
                f"No row reaches both min_rho={min_rho:g} and min_delta={min_delta:g}. Lower a threshold: the "
                f"densest row has ρ = {self.rho_.max():g} and δ = {delta[graph.order[0]]:g}."
            )
        return graph.order[is_center[graph.order]]

    def _check_center_parameters(self, point_set: UnprojectedPointSet) -> None:
        check_parameters(
            self, n_clusters=NONE | POSITIVE_INTEGER, min_rho=NONE | NON_NEGATIVE, min_delta=NONE | NON_NEGATIVE
        )
        check_n_clusters(self.n_clusters, len(point_set))
        has_thresholds = self.min_rho is not None or self.min_delta is not None
        if has_thresholds and (self.n_clusters or self.centers is not None):
            raise ValueError("min_rho and min_delta select the centers, so n_clusters and centers must be None.")
        if self.centers is None:
            return
        rows = np.asarray(self.centers)
        n_rows = len(point_set.point_of_row)
        is_index_list = rows.ndim == 1 and len(rows) > 0 and rows.dtype.kind in "iu"
        if not is_index_list or rows.min() < 0 or rows.max() >= n_rows:
            raise ValueError(f"centers must be a list of row indices from 0 to {n_rows - 1}, not {self.centers!r}.")
        if len(np.unique(point_set.point_of_row[rows])) < len(rows):
            raise ValueError(f"centers={self.centers!r} includes two identical rows. Pass one unique row per cluster.")
        if self.n_clusters not in (None, len(rows)):
            raise ValueError(
                f"n_clusters={self.n_clusters} differs from len(centers)={len(rows)}. Set n_clusters to None."
            )

    def _predict_validated(self, X: Matrix) -> Ints:
        return self.labels_[self._point_set.find_nearest_row(X)]
