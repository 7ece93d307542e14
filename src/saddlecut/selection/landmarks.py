"""Coordinates for points that have only distances, by landmark multidimensional scaling."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from saddlecut.hierarchy.cluster_hierarchy import ClusterHierarchy, build_group_graph
from saddlecut.neighbors import NeighborIndex
from saddlecut.neighbors.pairwise import PairwiseDistanceIndex
from saddlecut.utils.arrays import Floats, Ints

_N_LANDMARKS = 256
_N_PATH_LANDMARKS = 48
_MAX_COMPONENTS = 50
_MAX_PATH_VERTICES = 4096
# Pairs without a path are this much farther apart than the farthest pair with one.
_DISCONNECTED_FACTOR = 1.5


def embed_by_landmarks(index: NeighborIndex, hierarchy: ClusterHierarchy, points: Ints) -> Floats:
    """Return coordinates of `points`, whose first entries are the landmarks.

    They reproduce the distances of `index` if all are known, and otherwise path lengths in the neighbor graph.
    """
    assert isinstance(index, PairwiseDistanceIndex)
    rows = []
    for landmark in points[:_N_LANDMARKS]:
        row = index.compute_point_distances(landmark, landmark + 1)
        if not isinstance(row, np.ndarray) or not np.isfinite(row).all():
            return _scale_classically(_compute_path_lengths(hierarchy, points))
        rows.append(row[0, points])
    return _scale_classically(np.array(rows))


def _compute_path_lengths(hierarchy: ClusterHierarchy, points: Ints) -> Floats:
    """Return the shortest path lengths from the first of `points` to all of them, between groups in a large graph."""
    if hierarchy.n_points <= _MAX_PATH_VERTICES:
        groups = np.arange(hierarchy.n_points, dtype=np.int32)
    else:
        groups = hierarchy.basin_tree.label_points(min(_MAX_PATH_VERTICES, hierarchy.tree.n_leaves))
    graph = build_group_graph(hierarchy, groups).tocoo()
    volumes = np.bincount(graph.row, graph.data)
    # An edge is long if a random walk rarely takes it.
    transition_probabilities = graph.data / np.sqrt(volumes[graph.row]) / np.sqrt(volumes[graph.col])
    lengths = 1 - np.log(np.maximum(transition_probabilities, 1e-12))
    length_graph = sp.csr_array((lengths, (graph.row.astype(np.int32), graph.col.astype(np.int32))), graph.shape)
    distances = dijkstra(length_graph, indices=groups[points[:_N_PATH_LANDMARKS]])[:, groups[points]]
    is_finite = np.isfinite(distances)
    return np.where(is_finite, distances, _DISCONNECTED_FACTOR * distances[is_finite].max())


def _scale_classically(distances: Floats) -> Floats:
    """Embed points from their `distances`, of shape (n_landmarks, n_points), to the first n_landmarks of them."""
    n_landmarks = len(distances)
    products = -0.5 * distances.astype(np.float64) ** 2
    products -= products[:, :n_landmarks].mean(axis=1, keepdims=True)
    products -= products.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(products[:, :n_landmarks])
    # Below the largest negative eigenvalue, components fit only the non-Euclidean part of the distances.
    noise_level = max(-eigenvalues[0], 1e-9 * eigenvalues[-1])
    n_components = int(np.clip(np.sum(eigenvalues > noise_level), 1, _MAX_COMPONENTS))
    scales = np.sqrt(np.maximum(eigenvalues[-n_components:], np.finfo(float).tiny))
    return products.T @ (eigenvectors[:, -n_components:] / scales)
