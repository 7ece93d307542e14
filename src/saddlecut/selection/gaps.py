"""The evident clusters of an input with so few points that neighbor statistics mean little."""

import numpy as np

from saddlecut.utils.arrays import Floats

MAX_SMALL_INPUT_POINTS = 40
MIN_CLUSTER_ROWS = 3
# The fraction of the rows that must lie in clusters; the others are outliers.
_MIN_CLUSTERED_FRACTION = 0.85
# In d dimensions, a gap is evident if it exceeds every shorter spanning-tree edge by a factor of 1 + this / sqrt(d).
_MIN_RELATIVE_GAP = 2.5
_MAX_DIMENSION = 16


def count_evident_clusters(points: Floats, weights: Floats, is_lattice: bool) -> int | None:
    """Return the largest number of groups of `points` that wide gaps separate, or None if there is no such gap.

    Without one, points that all have many copies are a cluster each, unless they form a lattice.
    """
    from scipy.cluster.hierarchy import fcluster, single

    n_points = len(points)
    if n_points > 2:
        linkage = single(points)
        lengths = linkage[:, 2]
        dimension = np.clip(np.linalg.matrix_rank(points - points[0], rtol=1e-4), 1, _MAX_DIMENSION)
        for merge in np.flatnonzero(lengths[1:] > (1 + _MIN_RELATIVE_GAP / np.sqrt(dimension)) * lengths[:-1]):
            labels = fcluster(linkage, lengths[merge], "distance")
            cluster_weights = np.bincount(labels, weights)
            is_cluster = cluster_weights >= min(MIN_CLUSTER_ROWS, max(weights.sum() // 3, 2))
            # One close pair of repeated rows is no evidence about the other points.
            has_spread = len(cluster_weights) - 1 <= (n_points + 1) // 2
            is_covered = cluster_weights[is_cluster].sum() >= _MIN_CLUSTERED_FRACTION * weights.sum()
            if is_cluster.sum() > 1 and has_spread and is_covered:
                return int(is_cluster.sum())
    if n_points > 1 and not is_lattice and weights.min() >= MIN_CLUSTER_ROWS:
        return n_points
    return None
