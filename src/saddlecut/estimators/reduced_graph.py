"""The parameter-free graph, as a function and as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from saddlecut.graph.edges import keep_mutual_edges
from saddlecut.graph.parameter_free import build_parameter_free_graph, compute_affinities, get_max_neighbors
from saddlecut.neighbors import build_high_recall_index
from saddlecut.neighbors.batched import BatchedKnn
from saddlecut.persistence import Saveable
from saddlecut.preprocessing.model_input import read_rows
from saddlecut.preprocessing.unprojected import UnprojectedPointSet, rescale_rows
from saddlecut.preprocessing.validation import rollback_on_error
from saddlecut.spectral.components import add_cross_component_edges, connect_components, label_components
from saddlecut.utils.arrays import Floats, SparseMatrix
from saddlecut.utils.indexing import invert_permutation
from saddlecut.utils.parameters import BOOLEAN, N_JOBS, check_parameters
from saddlecut.utils.threads import limit_threads


def reduced_graph(X: Any, *, n_jobs: int | None = None) -> SparseMatrix:
    """Return the parameter-free graph of the rows of X, exactly as published.

    `ReducedGraph` also provides each row's reach, σ and threshold, and `GraphSpectral` clusters the graph.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        Two or more rows.
    n_jobs : int or None, default=None
        The number of threads, as in `SaddleCut`.

    Returns
    -------
    graph : csr_array of shape (n_samples, n_samples)
        The symmetric affinities. Some rows may have no edge, and identical rows have no edge between them.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X = load_wine().data
    >>> reduced_graph((X - X.mean(axis=0)) / X.std(axis=0, ddof=1)).nnz // 2
    1234
    """
    return ReducedGraph(connect=False, n_jobs=n_jobs).fit(X).graph_


class ReducedGraph(Saveable, TransformerMixin, BaseEstimator):
    """Transform rows into their parameter-free graph (Alshammari, Stavrakakis and Takatsuka, Array 15, 2022).

    Parameters
    ----------
    connect : bool, default=True
        Connect the components of the output graph by low-weight edges, as scikit-learn's spectral methods require.
    n_jobs : int or None, default=None
        The number of threads, as in `SaddleCut`.

    Attributes
    ----------
    graph_ : csr_array of shape (n_samples, n_samples)
        The graph as published, regardless of `connect`.
    reach_, sigma_, threshold_ : ndarray of shape (n_samples,)
        The radius within which a row's local scale σ is the mean distance, that scale, and the smallest affinity that
        the row selects. A row with no different row within its reach has `sigma_ == reach_` and an infinite threshold.
    distance_bins_, affinity_bins_ : ndarray of shape (n_bins + 1,)
        The bin edges of the two histograms. Affinities in the first bin are discarded.

    Examples
    --------
    >>> from sklearn.cluster import SpectralClustering
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.pipeline import make_pipeline
    >>> X, y = make_moons(500, noise=0.05, random_state=0)
    >>> labels = make_pipeline(ReducedGraph(), SpectralClustering(2, affinity="precomputed")).fit_predict(X)
    >>> len(set(zip(labels, y)))
    2
    """

    def __init__(self, *, connect: bool = True, n_jobs: int | None = None) -> None:
        self.connect = connect
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build the graph of the rows of X.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            Two or more rows.
        y : ignored
            Present for compatibility with scikit-learn.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        check_parameters(self, connect=BOOLEAN, n_jobs=N_JOBS)
        with rollback_on_error(self), limit_threads(self.n_jobs):
            X = read_rows(self, X, reset=True)
            if X.shape[0] < 2:
                raise ValueError("A graph needs two or more rows, but X has 1 sample.")
            points, unit = rescale_rows(X)
            result = build_parameter_free_graph(points, unit)
            self.graph_ = keep_mutual_edges(result.directed_graph)
            self._output_graph = _connect_graph(self.graph_, points) if self.connect else self.graph_
            self._point_set = UnprojectedPointSet(X)
        self._points = points
        self._unit = unit
        self._sigma = result.sigma
        self.reach_ = result.reach * unit
        self.sigma_ = np.where(result.sigma > 0, result.sigma * unit, self.reach_)
        self.threshold_ = result.threshold
        self.distance_bins_ = result.distance_bins.get_edges() * unit
        self.affinity_bins_ = result.affinity_bins.get_edges()
        return self

    def fit_transform(self, X: Any, y: Any = None) -> SparseMatrix:
        """Build and return the graph of the rows of X.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            Two or more rows.
        y : ignored
            Present for compatibility with scikit-learn.

        Returns
        -------
        graph : csr_array of shape (n_samples, n_samples)
            The symmetric affinities.
        """
        return self.fit(X)._output_graph.copy()

    def transform(self, X: Any) -> SparseMatrix:
        """Return each row's affinities to the fitted rows. A new row gets those of the nearest fitted row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_queries, n_features)
            Rows with the columns seen in `fit`.

        Returns
        -------
        affinities : csr_array of shape (n_queries, n_samples)
            One row of the graph per row of X.
        """
        check_is_fitted(self, "graph_")
        with limit_threads(self.n_jobs):
            return self._output_graph[self._point_set.find_nearest_row(read_rows(self, X, reset=False))]

    def neighborhood(self, row: int) -> tuple[Floats, Floats]:
        """Return the distances and affinities from which a fitted row selected its edges.

        Parameters
        ----------
        row : int
            The index of a fitted row.

        Returns
        -------
        distances, affinities : ndarray of shape (min(n_samples - 2, 1000),)
            The values for the row's nearest neighbors, nearest first.
        """
        check_is_fitted(self, "graph_")
        n_rows = len(self._points)
        if not (isinstance(row, int | np.integer) and 0 <= row < n_rows):
            raise ValueError(f"row must be a row index from 0 to {n_rows - 1}, not {row!r}.")
        knn = BatchedKnn(self._points, get_max_neighbors(n_rows), np.array([row]))
        batch = knn.map(lambda batch: batch.sort_by_distance())[0]
        return batch.distances[0] * self._unit, compute_affinities(batch, self._sigma)[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _connect_graph(graph: SparseMatrix, points: Floats) -> SparseMatrix:
    """Return `graph` with low-weight edges added until it has one component."""
    if not label_components(graph).any():
        return graph
    index = build_high_recall_index(points)
    graph = add_cross_component_edges(graph[index.order][:, index.order], index)
    components = label_components(graph)
    if components.any():
        graph = connect_components(graph, index, components)
    input_order = invert_permutation(index.order)
    return graph[input_order][:, input_order].sorted_indices()
