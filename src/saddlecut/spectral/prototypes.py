"""Vector quantization by k-means or a self-organizing map, and three similarity graphs of the prototypes."""

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin

from saddlecut.graph.scales import MIN_DISTANCE
from saddlecut.utils.arrays import Floats, Ints, Matrix

# The local scale is the distance to the prototype of this rank, where rank 1 is the prototype itself.
_LOCAL_SCALE_RANK = 5
# Smaller affinities are below the eigensolver's precision. Without them, components are connected by distance.
_MIN_AFFINITY = 1e-10
_N_SOM_EPOCHS = 30
_FINAL_SOM_RADIUS = 0.25  # in grid steps; at this radius each unit is nearly a k-means center
_SAMPLES_PER_PROTOTYPE = 256


def fit_prototypes(
    method: str, points: Floats, weights: Floats, n_prototypes: int, random_state: np.random.RandomState
) -> Floats:
    """Return `n_prototypes` "kmeans" centers, or the units of a square "som" with about as many.

    If there are at most `n_prototypes` points, return the points.
    """
    if n_prototypes >= len(points):
        return points
    stride = max(len(points) // (_SAMPLES_PER_PROTOTYPE * n_prototypes), 1)
    points = points[::stride]
    weights = weights[::stride]
    if method == "kmeans":
        kmeans = KMeans(n_prototypes, n_init=1, random_state=random_state)
        return kmeans.fit(points, sample_weight=weights).cluster_centers_
    mean = np.average(points, axis=0, weights=weights)  # distances by matrix product need centered data
    return mean + fit_self_organizing_map(points - mean, weights, round(n_prototypes**0.5), random_state)


def fit_self_organizing_map(
    points: Floats, weights: Floats, grid_size: int, random_state: np.random.RandomState
) -> Floats:
    """Train a square map by Kohonen's batch rule, with a Gaussian neighborhood whose radius shrinks geometrically."""
    n_points = len(points)
    n_units = grid_size**2
    grid = np.indices((grid_size, grid_size)).reshape(2, -1).T
    squared_grid_distances = cdist(grid, grid, "sqeuclidean")
    units = points[random_state.choice(n_points, n_units, replace=n_points < n_units)]
    for radius in np.geomspace(grid_size / 3, _FINAL_SOM_RADIUS, _N_SOM_EPOCHS):
        best_units = pairwise_distances_argmin(points, units)
        members = sp.csr_array((weights, (best_units, np.arange(n_points))), shape=(n_units, n_points))
        neighborhood = np.exp(-np.minimum(squared_grid_distances / (2 * radius**2), 600))
        units = neighborhood @ (members @ points) / (neighborhood @ members.sum(axis=1))[:, None]
    return units


def build_prototype_graph(similarity: str, prototypes: Floats, two_nearest: Ints, weights: Floats) -> Matrix:
    """Return the "local-scale", "conn" or "hybrid" graph, given the two nearest prototypes of each weighted point."""
    n_prototypes = len(prototypes)
    if n_prototypes == 1:
        return sp.csr_array((1, 1))
    conn = sp.csr_array((weights, (two_nearest[:, 0], two_nearest[:, 1])), shape=(n_prototypes, n_prototypes))
    conn = conn + conn.T
    if similarity == "conn":
        return conn
    distances = cdist(prototypes, prototypes)
    local_scales = np.maximum(np.sort(distances, axis=1)[:, min(_LOCAL_SCALE_RANK, n_prototypes) - 1], MIN_DISTANCE)
    affinities = np.exp(-(distances**2) / np.outer(local_scales, local_scales))
    np.fill_diagonal(affinities, 0)
    affinities[affinities < _MIN_AFFINITY] = 0
    if similarity == "local-scale":
        return sp.csr_array(affinities)
    conn.data = np.exp(conn.data / conn.data.max())
    return sp.csr_array(conn * affinities)
