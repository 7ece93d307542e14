"""Labels from a trained network's outputs: the orthonormalization layer, fitted on all points, and k-means."""

import warnings
from typing import NamedTuple

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from saddlecut.nn.orthonormal import compute_orthonormalization
from saddlecut.nn.threads import limit_torch_threads
from saddlecut.nn.trainer import make_divergence_error
from saddlecut.utils.arrays import Floats, Ints

_N_KMEANS_RESTARTS = 10
# k-means tolerates a few linearly dependent outputs among many.
_MIN_RANK_FRACTION = 0.8


class ClusterAssignment(NamedTuple):
    """The orthonormalization layer, and the cluster centers in its output space by decreasing cluster weight."""

    orthonormalization: Floats  # (n_clusters, n_clusters)
    centers: Floats  # (n_clusters, n_clusters)

    def predict_labels(self, outputs: Floats) -> Ints:
        """Return the index of the nearest center for each row of network outputs."""
        embedding = outputs @ self.orthonormalization
        return (np.square(self.centers).sum(axis=1) - 2 * embedding @ self.centers.T).argmin(axis=1)


def fit_cluster_assignment(
    outputs: Floats, weights: Floats, initial_labels: Ints | None, rng: np.random.Generator
) -> ClusterAssignment:
    """Fit the outputs of all points. k-means starts from `initial_labels` or, without them, from random centers."""
    n_clusters = outputs.shape[1]
    if not np.isfinite(outputs).all():
        raise make_divergence_error("the network's outputs are not finite")
    with limit_torch_threads(1):
        orthonormalization = compute_orthonormalization(torch.from_numpy(outputs)).numpy()
    embedding = outputs @ orthonormalization
    # Each independent direction has a mean square of 1, and each degenerate one of 0.
    rank = round(float(np.square(embedding).sum()) / len(embedding))
    if rank < _MIN_RANK_FRACTION * n_clusters:
        raise make_divergence_error(f"only {rank} of the network's {n_clusters} outputs are linearly independent")
    if initial_labels is None:
        kmeans = KMeans(n_clusters, n_init=_N_KMEANS_RESTARTS, random_state=int(rng.integers(2**31)))
    else:
        initial_centers = [embedding[initial_labels == cluster].mean(axis=0) for cluster in range(n_clusters)]
        kmeans = KMeans(n_clusters, init=np.array(initial_centers), n_init=1, random_state=0)
    # With several threads, the summation order of each center would vary between runs.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        assignment = ClusterAssignment(orthonormalization, kmeans.fit(embedding).cluster_centers_)
    sizes = np.bincount(assignment.predict_labels(outputs), weights, n_clusters)
    if not sizes.all():
        raise make_divergence_error(f"the network's outputs form {np.count_nonzero(sizes)} clusters, not {n_clusters}")
    return assignment._replace(centers=assignment.centers[np.argsort(-sizes, kind="stable")])
