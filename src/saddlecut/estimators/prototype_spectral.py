"""Spectral clustering of prototypes, as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from saddlecut.estimators.base_clusterer import BaseClusterer, rank_labels_by_size
from saddlecut.neighbors import BruteForceIndex
from saddlecut.preprocessing.deduplication import deduplicate_rows, hash_rows
from saddlecut.preprocessing.unprojected import rescale_rows
from saddlecut.spectral.clustering import VertexCoordinates, cluster_graph
from saddlecut.spectral.prototypes import build_prototype_graph, fit_prototypes
from saddlecut.utils.arrays import Ints, Matrix
from saddlecut.utils.parameters import NONE, POSITIVE_INTEGER, Constraint, check_n_clusters, one_of
from saddlecut.utils.progress import start_stage

# The prototypes' similarity matrix is dense.
MAX_PROTOTYPES = 5000

_PROTOTYPE_COUNT = Constraint(
    lambda value: POSITIVE_INTEGER.accepts(value) and value <= MAX_PROTOTYPES, f"an integer from 1 to {MAX_PROTOTYPES}"
)
_CONSTRAINTS = {
    "n_clusters": NONE | _PROTOTYPE_COUNT,
    "n_prototypes": NONE | _PROTOTYPE_COUNT,
    "prototypes": one_of("kmeans", "som"),
    "similarity": one_of("local-scale", "conn", "hybrid"),
}


class PrototypeSpectral(BaseClusterer):
    """Spectral clustering of a small set of prototypes, with each row labeled by its nearest prototype.

    These are methods 1 to 5 of Alshammari, Stavrakakis and Takatsuka (Array 15, 2022). The defaults are method 1.

    Parameters
    ----------
    n_clusters : int or None, default=None
        The number of clusters. None selects it from the eigenvalues, as in `GraphSpectral`.
    n_prototypes : int or None, default=None
        The number of prototypes, at most 5,000. It is limited to the number of unique rows, and "som" rounds it to a
        square. None uses 100, or a third of the unique rows if that is fewer, but at least four per cluster.
    prototypes : {"kmeans", "som"}, default="kmeans"
        Use k-means centers, or the units of a self-organizing map.
    similarity : {"local-scale", "conn", "hybrid"}, default="local-scale"
        The weight of a pair of prototypes. "local-scale" is a locally scaled Gaussian kernel. "conn" is the number of
        rows whose two nearest prototypes are the pair. "hybrid" combines both.
    random_state : int, RandomState or None, default=0
        The seed of the prototypes and of k-means.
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
    prototypes_ : ndarray of shape (n_used, n_features)
        The prototypes that are the nearest to at least one row.
    prototype_labels_ : ndarray of shape (n_used,)
        The cluster of each prototype.
    affinity_matrix_ : csr_array of shape (n_used, n_used)
        The similarity graph of the prototypes.
    embedding_ : ndarray of shape (n_used, n_clusters_)
        The eigenvectors, with each row scaled to unit length.
    eigenvalues_, diagnostics_
        As in `GraphSpectral`.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from saddlecut import PrototypeSpectral
    >>> X, y = make_moons(1000, noise=0.05, random_state=0)
    >>> labels = PrototypeSpectral(2, 40, similarity="conn").fit_predict(X)
    >>> len(set(zip(labels, y)))
    2
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        n_prototypes: int | None = None,
        prototypes: str = "kmeans",
        similarity: str = "local-scale",
        *,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_prototypes = n_prototypes
        self.prototypes = prototypes
        self.similarity = similarity
        self.random_state = random_state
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
        with self._fit_context(X, **_CONSTRAINTS) as X:
            unique_rows = deduplicate_rows(hash_rows(X), None)
            points, unit = rescale_rows(X[unique_rows.first_rows])
            check_n_clusters(self.n_clusters, len(points))
            random_state = check_random_state(self.random_state)

            start_stage("Fitting prototypes")
            n_prototypes = self._resolve_n_prototypes(len(points))
            prototypes = fit_prototypes(self.prototypes, points, unique_rows.weights, n_prototypes, random_state)
            two_nearest = BruteForceIndex(prototypes).query(points, 2).indices
            graph = build_prototype_graph(self.similarity, prototypes, two_nearest, unique_rows.weights)
            used, prototype_of_point = np.unique(two_nearest[:, 0], return_inverse=True)
            if len(used) < (self.n_clusters or 1):
                raise ValueError(
                    f"n_clusters={self.n_clusters} exceeds the number of prototypes that are nearest to any row "
                    f"({len(used)}). Increase n_prototypes, or decrease n_clusters."
                )
            graph = graph[used][:, used]
            index = BruteForceIndex(prototypes[used])
            coordinates = VertexCoordinates(index.points, index)
            point_counts = np.bincount(prototype_of_point)
            result = cluster_graph(graph, self.n_clusters, coordinates, random_state, vertex_weights=point_counts)

        self._index = index
        self._unit = unit
        self.prototypes_ = index.points * unit
        self.affinity_matrix_ = graph
        label_map = rank_labels_by_size(result.labels[prototype_of_point], unique_rows.weights)
        self.prototype_labels_ = label_map[result.labels]
        self.labels_ = self.prototype_labels_[prototype_of_point[unique_rows.group_of_row]]
        self.n_clusters_ = int(self.labels_.max()) + 1
        self.embedding_ = result.embedding
        self.eigenvalues_ = result.eigenvalues
        self.diagnostics_ = {"prototypes": len(used), "n_clusters": self.n_clusters_} | result.diagnostics
        return self

    def _resolve_n_prototypes(self, n_points: int) -> int:
        if self.n_prototypes is not None:
            return self.n_prototypes
        min_prototypes = 4 * (self.n_clusters or 1)
        return min(max(min(100, n_points // 3), min_prototypes), MAX_PROTOTYPES)

    def _predict_validated(self, X: Matrix) -> Ints:
        queries, _ = rescale_rows(X, self._unit)
        return self.prototype_labels_[self._index.query(queries, 1).indices[:, 0]]
