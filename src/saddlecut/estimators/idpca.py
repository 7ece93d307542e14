"""The improved density peaks clustering algorithm, as a scikit-learn estimator."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from saddlecut.density.assignment import IDPCA_STAGES, assign_idpca_labels
from saddlecut.estimators.base_density_peaks import BaseDensityPeaks
from saddlecut.graph.cuts import compute_normalized_cut
from saddlecut.graph.knn import build_knn_graph
from saddlecut.metrics import accuracy
from saddlecut.utils.arrays import Ints
from saddlecut.utils.parameters import NONE, POSITIVE, one_of

R_GRID = (0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6, 1.8, 2.0)
_MAX_DEFAULT_CORE_RADIUS = 0.3
_N_SCORING_NEIGHBORS = 10


class IDPCA(BaseDensityPeaks):
    """Density peaks clustering with label propagation over k nearest neighbors (Xue, Gao, Peng and Wu, 2018).

    The paper's parameters are ``n_neighbors=4, core_radius="paper"``. Its equations for the density and for the
    neighbor weights are reconstructed from its text. Center selection and `predict` are those of `DensityPeaks`.

    Parameters
    ----------
    n_clusters : int or None, default=None
        The number of centers, taken in order of decreasing γ.
    n_neighbors : int or None, default=None
        The paper's K, at most 1,000. None uses 2% of the unique rows, from 7 to 20.
    r : float or "auto", default=1.0
        The coefficient in the density Σ exp(-r (d / d_c)²). "auto" runs `search_r` without labels.
    core_radius : float, "paper" or None, default=None
        The paper's ε. Rows are grouped by nearest center, and those within ε times their group's mean distance to
        the center get its label. "paper" is n_samples / 1000, which from about 3,000 rows covers nearly every row.
        None limits that value to 0.3.
    centers, min_rho, min_delta, dc, dc_quantile, n_jobs, verbose
        As in `DensityPeaks`.

    Attributes
    ----------
    labels_, n_clusters_, centers_, rho_, delta_, gamma_, dc_, diagnostics_
        As in `DensityPeaks`.
    stage_ : ndarray of str of shape (n_samples,)
        The step that labeled each row: "core", "search", "statistical" or "noise".
    r_ : float
        The value of r that was used.
    r_scores_ : dict
        The score of each r in the search, where larger is better. Empty if there was no search.

    Examples
    --------
    >>> from saddlecut import IDPCA
    >>> model = IDPCA(2).fit([[0], [1], [2], [3], [20], [21], [22]])
    >>> model.labels_
    array([0, 0, 0, 0, 1, 1, 1])
    >>> model.stage_[4:].tolist()
    ['search', 'core', 'search']
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        n_neighbors: int | None = None,
        r: float | str = 1.0,
        core_radius: float | str | None = None,
        *,
        centers: Any = None,
        min_rho: float | None = None,
        min_delta: float | None = None,
        dc: float | None = None,
        dc_quantile: float = 0.02,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_neighbors = n_neighbors
        self.r = r
        self.core_radius = core_radius
        self.centers = centers
        self.min_rho = min_rho
        self.min_delta = min_delta
        self.dc = dc
        self.dc_quantile = dc_quantile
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
        return self._fit_with_grid(X, None, R_GRID if isinstance(self.r, str) else ())

    def search_r(self, X: Any, y: Any = None, grid: Iterable[float] = R_GRID) -> Self:
        """Fit with the best-scoring r in `grid`; ties go to the value nearest to 1.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows to cluster.
        y : array-like of shape (n_samples,), or None, default=None
            True labels. If given, the score is accuracy, as in the paper; the search is then supervised, and its
            accuracy is optimistically biased. If None, the score is the negative normalized cut of the
            10-nearest-neighbor graph, divided by the number of clusters.
        grid : iterable of float, default=(0.2, 0.4, ..., 2.0)
            The positive values of r to try.

        Returns
        -------
        self : object
            The fitted estimator, with `r_` and `r_scores_` set.
        """
        grid = tuple(grid)
        if not grid or not all(POSITIVE.accepts(r) for r in grid):
            raise ValueError(f"grid must hold one or more positive numbers, not {grid!r}.")
        return self._fit_with_grid(X, y, grid)

    @property
    def stage_(self) -> np.ndarray:
        """The step that labeled each row, of shape (n_samples,)."""
        return np.array(IDPCA_STAGES)[self._stage_indices[self._point_set.point_of_row]]

    def _fit_with_grid(self, X: Any, y: Any, grid: tuple[float, ...]) -> Self:
        """Fit with the best r in `grid`, or with `self.r` if `grid` is empty."""
        with self._fit_context(X, r=POSITIVE | one_of("auto"), core_radius=NONE | POSITIVE | one_of("paper")) as X:
            n_rows = X.shape[0]
            if y is not None and np.shape(y) != (n_rows,):
                raise ValueError(f"y has shape {np.shape(y)}, but X has {n_rows} rows. Pass one label per row.")
            self._index_input(X)
            cutoff = self._fit_cutoff()
            self._knn_lists = self._build_knn_lists()
            self._core_radius = self._resolve_core_radius(n_rows)
            self.diagnostics_["core_radius"] = self._core_radius
            if grid:
                self.r_scores_ = self._score_grid(grid, y, cutoff)
                self.r_ = max(grid, key=lambda r: (self.r_scores_[r], -abs(r - 1)))
            else:
                self.r_scores_ = {}
                self.r_ = float(self.r)
            self.diagnostics_["r"] = self.r_
            self._fit_with_r(self.r_, cutoff)
        return self

    def _resolve_core_radius(self, n_rows: int) -> float:
        published_radius = n_rows / 1000
        if self.core_radius is None:
            return min(published_radius, _MAX_DEFAULT_CORE_RADIUS)
        return published_radius if self.core_radius == "paper" else float(self.core_radius)

    def _fit_with_r(self, r: float, cutoff: float) -> None:
        self._set_fitted_attributes(self._compute_kernel_decision_graph(cutoff / r**0.5, gaussian=True))

    def _score_grid(self, grid: tuple[float, ...], y: Any, cutoff: float) -> dict[float, float]:
        graph = build_knn_graph(self._point_set.find_neighbor_indices(_N_SCORING_NEIGHBORS)) if y is None else None
        scores = {}
        for r in grid:
            self._fit_with_r(r, cutoff)
            if y is not None:
                scores[r] = accuracy(y, self.labels_)
            elif self.n_clusters_ == 1:
                scores[r] = -1.0  # a single cluster has a cut of 0, and would always be selected
            else:
                point_labels = self.labels_[self._point_set.row_of_point]
                scores[r] = -compute_normalized_cut(graph, point_labels) / self.n_clusters_
        return scores

    def _assign_labels(self, centers: Ints) -> Ints:
        labels, self._stage_indices = assign_idpca_labels(self._point_set, self._knn_lists, centers, self._core_radius)
        return labels
