"""Detect clusters that the graph separates but no hyperplane does, such as nested rings.

The signals from coordinates assume convex clusters, and would divide such clusters into compact fragments.
"""

import numpy as np

from saddlecut.hierarchy.cluster_hierarchy import ClusterHierarchy
from saddlecut.refinement.centroids import compute_centroids
from saddlecut.selection.sample import CoordinateSample
from saddlecut.utils.arrays import Floats, Ints

# A linear classifier must mislabel this fraction of the points, and this multiple of the fraction of cut edge weight.
_MIN_ERROR_RATE = 0.1
_MIN_ERROR_TO_CUT_RATIO = 20
_RELATIVE_RIDGE = 1e-3


def has_interlocking_clusters(sample: CoordinateSample, hierarchy: ClusterHierarchy, level: int) -> bool:
    """Return whether the graph separates the `level` clusters of the tree far better than a linear classifier does."""
    tree = hierarchy.tree
    min_error_rate = max(_MIN_ERROR_RATE, _MIN_ERROR_TO_CUT_RATIO * tree.compute_cut_fractions(level)[-1])
    if min_error_rate >= 1:
        return False
    _, labels = np.unique(tree.cut_labels(level)[hierarchy.basin_of_point[sample.points]], return_inverse=True)
    return compute_linear_error_rate(sample.coordinates, labels) > min_error_rate


def compute_linear_error_rate(points: Floats, labels: Ints) -> float:
    """Return the training error of linear discriminant analysis. `labels` are numbered without gaps."""
    points = points - points.mean(axis=0, dtype=np.float64)
    centroids = compute_centroids(points, labels)
    residuals = points - centroids[labels]
    covariance = residuals.T @ residuals / len(points)
    covariance += np.eye(len(covariance)) * (_RELATIVE_RIDGE * covariance.diagonal().mean() + 1e-30)
    directions = np.linalg.solve(covariance, centroids.T)
    scores = points @ directions
    scores += np.log(np.bincount(labels)) - np.einsum("ij,ji->i", centroids, directions) / 2
    return float(np.mean(scores.argmax(axis=1) != labels))
