"""The cluster halo of Rodriguez and Laio."""

import numpy as np

from saddlecut.neighbors import BruteForceIndex, KDTreeIndex
from saddlecut.neighbors.distances import compute_pair_distances
from saddlecut.neighbors.ranked import find_nearest_of_lower_rank
from saddlecut.preprocessing.unprojected import UnprojectedPointSet
from saddlecut.utils.arrays import Bools, Floats, Ints

_FIRST_BATCH_SIZE = 256


def find_halo(point_set: UnprojectedPointSet, labels: Ints, density: Floats, cutoff: float) -> Bools:
    """Mark the points less dense than their cluster's densest border point, which is within `cutoff` of another."""
    max_border_density = np.full(labels.max() + 1, -np.inf)
    if isinstance(point_set.index, KDTreeIndex):
        in_lower_cluster, _ = find_nearest_of_lower_rank(point_set.points, point_set.index, labels, cutoff)
        in_higher_cluster, _ = find_nearest_of_lower_rank(point_set.points, point_set.index, -labels, cutoff)
        is_border = (in_lower_cluster >= 0) | (in_higher_cluster >= 0)
        np.maximum.at(max_border_density, labels[is_border], density[is_border])
    elif labels.any():
        for cluster in range(len(max_border_density)):
            max_border_density[cluster] = _find_max_border_density(point_set.points, labels == cluster, density, cutoff)
    return density < max_border_density[labels]


def _find_max_border_density(points: Floats, is_member: Bools, density: Floats, cutoff: float) -> float:
    """Search from the members in order of decreasing density, and stop at the first border point."""
    non_members = np.flatnonzero(~is_member)
    index = BruteForceIndex(points[non_members])
    remaining = np.flatnonzero(is_member)
    remaining = remaining[np.argsort(-density[remaining])]
    batch_size = _FIRST_BATCH_SIZE
    while len(remaining):
        batch, remaining = np.split(remaining, [batch_size])
        nearest = non_members[index.query(points[batch], 1).indices]
        is_border = compute_pair_distances(points, batch, nearest)[:, 0] < cutoff
        if is_border.any():
            return float(density[batch[is_border]].max())
        batch_size *= 2
    return -np.inf
