"""Spectral clustering on a reduced graph, as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from saddlecut.estimators.base_clusterer import BaseClusterer, rank_labels_by_size
from saddlecut.graph.knn import build_knn_graph
from saddlecut.graph.parameter_free import build_graph_without_outliers
from saddlecut.graph.refined import build_refined_graph
from saddlecut.preprocessing.affinities import build_affinity_graph, check_affinities
from saddlecut.preprocessing.unprojected import UnprojectedPointSet
from saddlecut.spectral.clustering import VertexCoordinates, cluster_graph
from saddlecut.utils.arrays import Ints, Matrix, SparseMatrix
from saddlecut.utils.indexing import build_indicator_matrix
from saddlecut.utils.parameters import NONE, POSITIVE_INTEGER, check_n_clusters, integer_at_least, one_of
from saddlecut.utils.progress import start_stage

_CONSTRAINTS = {
    "n_clusters": NONE | POSITIVE_INTEGER,
    "graph": one_of("parameter-free", "refined", "knn", "precomputed"),
    "mu0": integer_at_least(2),
    "n_neighbors": POSITIVE_INTEGER,
    "assign_labels": one_of("kmeans", "least-cut"),
}


class GraphSpectral(BaseClusterer):
    """Spectral clustering on the graphs of Alshammari, Stavrakakis and Takatsuka (Array 15, 2022).

    Identical rows are one vertex. Adjacent components of a reduced graph are joined by low-weight edges and very small
    components are excluded, so that neither uses up an eigenvector. `predict` gives a new row the label of the nearest
    fitted row.

    Parameters
    ----------
    n_clusters : int or None, default=None
        The number of clusters. None selects up to 30 from the eigenvalues, by the paper's rule.
    graph : {"parameter-free", "refined", "knn", "precomputed"}, default="parameter-free"
        The graph to cluster. With "precomputed", X is a dense or sparse affinity matrix of shape
        (n_samples, n_samples). `predict` then takes affinities of shape (n_queries, n_samples), and returns the
        cluster with the largest sum of affinities.
    mu0 : int, default=7
        The number of neighbors that set each point's distance limit in the "refined" graph.
    n_neighbors : int, default=10
        The number of neighbors in the "knn" graph, limited to a third of the unique rows.
    assign_labels : {"kmeans", "least-cut"}, default="kmeans"
        "kmeans" clusters the embedding. "least-cut" is the authors' variant: it clusters eigenvectors 2 to r for each
        r, and keeps the labels with the smallest cut weight.
    random_state : int, RandomState or None, default=0
        The seed of k-means.
    n_jobs : int or None, default=None
        The number of threads, as in `SaddleCut`.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row. Cluster 0 is the largest.
    n_clusters_ : int
        The number of clusters.
    embedding_ : ndarray of shape (n_samples, n_clusters_)
        The eigenvectors, with each row scaled to unit length.
    eigenvalues_ : ndarray of shape (n_eigenvalues,)
        The smallest eigenvalues of the normalized Laplacian: `n_clusters` of them, or all those from which the number
        of clusters was selected.
    affinity_matrix_ : csr_array of shape (n_samples, n_samples)
        The graph before its components were joined. Among identical rows, the first has the edges.
    diagnostics_ : dict
        The numbers of edges, components and excluded points, and whether the eigensolver converged.

    Examples
    --------
    >>> from saddlecut import GraphSpectral
    >>> GraphSpectral(2).fit_predict([[0, 0], [0, 1], [1, 0], [1, 1], [9, 9], [9, 10], [10, 9]])
    array([0, 0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        graph: str = "parameter-free",
        *,
        mu0: int = 7,
        n_neighbors: int = 10,
        assign_labels: str = "kmeans",
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.graph = graph
        self.mu0 = mu0
        self.n_neighbors = n_neighbors
        self.assign_labels = assign_labels
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The rows to cluster or, with ``graph="precomputed"``, their affinities of shape (n_samples, n_samples).
        y : ignored
            Present for compatibility with scikit-learn.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        with self._fit_context(X, **_CONSTRAINTS) as X:
            if self.graph == "precomputed":
                check_n_clusters(self.n_clusters, X.shape[0])
                point_set = None
                graph = build_affinity_graph(X)
                coordinates = None
            else:
                point_set = UnprojectedPointSet(X)
                check_n_clusters(self.n_clusters, len(point_set))
                graph = self._build_graph(point_set)
                coordinates = VertexCoordinates(point_set.points, point_set.index, link_components=self.graph != "knn")
            random_state = check_random_state(self.random_state)
            least_cut = self.assign_labels == "least-cut"
            result = cluster_graph(graph, self.n_clusters, coordinates, random_state, least_cut=least_cut)

        self._point_set = point_set
        self._graph = graph
        vertex_of_row = slice(None) if point_set is None else point_set.point_of_row
        label_map = rank_labels_by_size(result.labels, None if point_set is None else point_set.weights)
        self.labels_ = label_map[result.labels[vertex_of_row]]
        self.n_clusters_ = int(self.labels_.max()) + 1
        self.embedding_ = result.embedding[vertex_of_row]
        self.eigenvalues_ = result.eigenvalues
        self.diagnostics_ = {} if point_set is None else point_set.get_diagnostics()
        self.diagnostics_ |= result.diagnostics | {"n_clusters": self.n_clusters_}
        return self

    @property
    def affinity_matrix_(self) -> SparseMatrix:
        """The graph before its components were joined, of shape (n_samples, n_samples)."""
        check_is_fitted(self, "labels_")
        if self._point_set is None:
            return self._graph
        edges = self._graph.tocoo()
        row_of_point = self._point_set.row_of_point.astype(self._graph.indices.dtype)
        n_rows = len(self.labels_)
        return sp.csr_array((edges.data, (row_of_point[edges.row], row_of_point[edges.col])), shape=(n_rows, n_rows))

    def _build_graph(self, point_set: UnprojectedPointSet) -> SparseMatrix:
        start_stage("Building the graph")
        if len(point_set) == 1:
            return sp.csr_array((1, 1))
        if self.graph == "knn":
            return build_knn_graph(point_set.find_neighbor_indices(self.n_neighbors))
        if self.graph == "refined":
            return build_refined_graph(point_set.points, self.mu0)
        return build_graph_without_outliers(point_set.points, point_set.unit)

    def _predict_validated(self, X: Matrix) -> Ints:
        if self._point_set is not None:
            return self.labels_[self._point_set.find_nearest_row(X)]
        check_affinities(X, square=False)
        one_hot_labels = build_indicator_matrix(self.labels_, int(self.labels_.max()) + 1)
        cluster_affinities = sp.csr_array(X, dtype=np.float64) @ one_hot_labels
        return cluster_affinities.argmax(axis=1).astype(np.int64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.graph == "precomputed"
        tags.input_tags.positive_only = self.graph == "precomputed"
        return tags
