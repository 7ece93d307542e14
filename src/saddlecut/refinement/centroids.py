"""Deterministic k-means for a sample."""

import numpy as np

from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.indexing import sum_rows_by_label
from saddlecut.utils.jit import kernel

_MAX_ITERATIONS = 12


def fit_centroids(points: Floats, groups: Ints, n_clusters: int) -> Floats:
    """Run Lloyd's algorithm from Ward's clustering of the `groups` of `points`, numbered without gaps.

    Return at most `n_clusters` centroids.
    """
    centroids = compute_centroids(points, groups).astype(np.float64)
    squared_distances = compute_squared_distances(centroids, centroids)
    labels = _merge_by_ward(squared_distances, np.bincount(groups).astype(np.float64), n_clusters)[groups]
    for _ in range(_MAX_ITERATIONS):
        centroids = compute_centroids(points, labels)
        previous_labels = labels
        labels = assign_to_centroids(points, centroids)
        if np.array_equal(labels, previous_labels):
            break
    return centroids


def compute_centroids(points: Floats, labels: Ints, weights: Floats | None = None) -> Floats:
    """Return the weighted mean of each non-empty cluster."""
    counts = np.bincount(labels, weights)
    sums = sum_rows_by_label(points if weights is None else points * weights[:, None], labels, len(counts))
    return (sums[counts > 0] / counts[counts > 0, None]).astype(points.dtype)


def compute_squared_distances(points: Floats, centroids: Floats) -> Floats:
    """Return the squared distances, with shape (n_points, n_centroids). Rounding may make them slightly negative."""
    point_norms = np.einsum("ij,ij->i", points, points)
    centroid_norms = np.einsum("ij,ij->i", centroids, centroids)
    return point_norms[:, None] + centroid_norms - 2 * points @ centroids.T


def assign_to_centroids(points: Floats, centroids: Floats) -> Ints:
    """Return the nearest centroid of each point. The points should be centered, or the product loses precision."""
    scores = points @ centroids.T
    scores -= np.einsum("ij,ij->i", centroids, centroids) / 2
    return scores.argmax(axis=1).astype(np.int32)


@kernel
def _merge_by_ward(squared_distances: Floats, sizes: Floats, n_clusters: int) -> Ints:
    """Merge weighted groups until `n_clusters` remain. Return each group's root, and overwrite both arrays."""
    n_groups = len(sizes)
    roots = np.arange(n_groups).astype(np.int32)
    costs = squared_distances
    for first in range(n_groups):
        for second in range(n_groups):
            scale = sizes[first] * sizes[second] / (sizes[first] + sizes[second])
            costs[first, second] = np.inf if first == second else costs[first, second] * scale
    # Ward's linkage is reducible: a merge never brings a group nearer than its nearest one was.
    nearest = np.array([costs[group].argmin() for group in range(n_groups)])
    for _ in range(n_groups - n_clusters):
        first = 0
        for group in range(n_groups):
            first = group if costs[group, nearest[group]] < costs[first, nearest[first]] else first
        second = nearest[first]
        merge_cost = costs[first, second]
        for other in range(n_groups):
            total = (sizes[first] + sizes[other]) * costs[first, other] - sizes[other] * merge_cost
            total += (sizes[second] + sizes[other]) * costs[second, other]
            costs[first, other] = total / (sizes[first] + sizes[second] + sizes[other])
            costs[other, first] = costs[first, other]
            costs[second, other] = np.inf
            costs[other, second] = np.inf
            roots[other] = first if roots[other] == second else roots[other]
        sizes[first] += sizes[second]
        for group in range(n_groups):
            if roots[group] == group and nearest[group] in (first, second):
                nearest[group] = costs[group].argmin()
        nearest[first] = costs[first].argmin()
    return roots
