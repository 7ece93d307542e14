"""Select the number of clusters from eigenvalues, and assign labels from eigenvectors."""

import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from saddlecut.graph.cuts import compute_cut_weights
from saddlecut.spectral.multigrid import MIN_EIGENVALUE
from saddlecut.utils.arrays import Floats, Ints, Matrix

_SAMPLES_PER_CLUSTER = 128
_MIN_SAMPLE_SIZE = 2048


def select_n_clusters(eigenvalues: Floats) -> int:
    """Return the number of eigenvalues before the first that raises their running mean by one standard deviation.

    If none does, the eigenvalue with the largest relative increase is used.
    """
    if len(eigenvalues) < 3:
        return 1
    increases = [
        (eigenvalues[: k + 1].mean() - eigenvalues[:k].mean()) / (eigenvalues[:k].std(ddof=1) + MIN_EIGENVALUE)
        for k in range(2, len(eigenvalues))
    ]
    return 2 + int(np.minimum(increases, 1).argmax())


def normalize_rows(vectors: Floats) -> Floats:
    """Scale each non-zero row to unit length."""
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return vectors / np.where(norms > 0, norms, 1)[:, None]


def assign_by_kmeans(embedding: Floats, n_clusters: int, random_state: np.random.RandomState) -> Ints:
    """Label the rows by the best of ten k-means runs, fitted on a strided sample if there are many rows."""
    sample_size = max(_SAMPLES_PER_CLUSTER * n_clusters, _MIN_SAMPLE_SIZE)
    sample = embedding[:: max(len(embedding) // sample_size, 1)]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the caller counts the clusters
        return KMeans(n_clusters, n_init=10, random_state=random_state).fit(sample).predict(embedding)


def assign_by_least_cut(embedding: Floats, graph: Matrix, random_state: np.random.RandomState) -> Ints:
    """Run k-means on eigenvectors 2 to r for each r, and return the labels with the smallest cut weight."""
    n_clusters = embedding.shape[1]
    column_subsets = [embedding[:, 1:stop] for stop in range(2, n_clusters + 1)]
    # With several zero eigenvalues the first column is not constant, so the whole embedding is a candidate too.
    column_subsets.append(embedding)
    candidates = (assign_by_kmeans(np.ascontiguousarray(subset), n_clusters, random_state) for subset in column_subsets)
    return min(candidates, key=lambda labels: (-len(np.unique(labels)), compute_cut_weights(graph, labels).sum()))
