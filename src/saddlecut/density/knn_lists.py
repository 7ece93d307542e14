"""The k-nearest-neighbor lists that the density peaks methods traverse."""

from typing import NamedTuple

import numpy as np

from saddlecut.neighbors.distances import compute_pair_distances
from saddlecut.preprocessing.unprojected import UnprojectedPointSet
from saddlecut.utils.arrays import Floats, Ints

# Duplicates appear in the lists only if at most this fraction of the points have any.
_MAX_DUPLICATED_FRACTION = 0.05


class KnnLists(NamedTuple):
    """Each vertex's k nearest other vertices: the points, followed by duplicate vertices for some of them.

    The papers count a duplicate row as a neighbor, and their results depend on that. So that duplicates cannot fill a
    list, a point has at most one duplicate vertex, and none has any if duplicates are common.
    """

    indices: Ints  # (n_vertices, k)
    distances: Floats  # (n_vertices, k) float64
    point_of_vertex: Ints  # (n_vertices,)


def build_knn_lists(point_set: UnprojectedPointSet, indices: Ints) -> KnnLists:
    """Add duplicate vertices and distances to the neighbor `indices`, replacing each -1 by the point itself."""
    n_points, n_neighbors = indices.shape
    point_of_vertex = np.arange(n_points, dtype=np.int32)
    indices = np.where(indices < 0, point_of_vertex[:, None], indices)
    duplicated = np.flatnonzero(point_set.weights > 1)
    if not 0 < len(duplicated) <= _MAX_DUPLICATED_FRACTION * n_points:
        return KnnLists(indices, compute_pair_distances(point_set.points, point_of_vertex, indices), point_of_vertex)

    point_of_vertex = np.r_[point_of_vertex, duplicated]
    n_vertices = len(point_of_vertex)
    duplicate_vertex = np.full(n_vertices, -1, np.int32)
    duplicate_vertex[duplicated] = np.arange(n_points, n_vertices)
    duplicate_vertex[n_points:] = duplicated
    has_duplicate = duplicate_vertex >= 0
    indices = indices[point_of_vertex]

    # An affected list becomes: the vertex's own duplicate, then each neighbor followed by its duplicate.
    affected = np.flatnonzero(has_duplicate | has_duplicate[indices].any(axis=1))
    interleaved = np.dstack([indices[affected], duplicate_vertex[indices[affected]]]).reshape(len(affected), -1)
    candidates = np.c_[duplicate_vertex[affected], interleaved]
    valid_first = np.argsort(candidates < 0, kind="stable")
    indices[affected] = np.take_along_axis(candidates, valid_first[:, :n_neighbors], axis=1)
    distances = compute_pair_distances(point_set.points[point_of_vertex], np.arange(n_vertices), indices)
    return KnnLists(indices, distances, point_of_vertex)
