"""Connect or exclude a graph's components before the eigensolver runs, since each would use up an eigenvector.

A reduced graph of two-dimensional points often has hundreds: fragments of one cluster, pairs and isolated vertices.
"""

import warnings

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from saddlecut.graph.scales import compute_mean_distances
from saddlecut.neighbors import NeighborIndex
from saddlecut.neighbors.connectivity import find_connecting_edges
from saddlecut.utils.arrays import Bools, Floats, Ints, SparseMatrix

_N_CROSS_NEIGHBORS = 10
_N_BANDWIDTH_NEIGHBORS = 7
# A cross-component edge is scaled by this factor, and by its square unless its ends are mutual neighbors.
_CROSS_EDGE_FACTOR = 0.1
_MAX_EXPONENT = 20.0
# A connecting edge spans a real gap, so it must be much cheaper to cut than any cross-component edge.
_CONNECTING_EDGE_FACTOR = 1e-6
# Small components are excluded only if the others hold this fraction of the total weight.
_MIN_INCLUDED_FRACTION = 0.9


def label_components(graph: SparseMatrix) -> Ints:
    """Return the connected component, numbered from 0, of each vertex of a symmetric graph."""
    _, labels = connected_components(graph, connection="strong")  # equals "weak" here, and needs no transpose
    return labels


def get_min_component_weight(total_weight: float, n_clusters: int) -> float:
    """Return the weight below which a component is too small to form a cluster."""
    return max(min(0.1 * total_weight / n_clusters, total_weight**0.5), 2)


def add_cross_component_edges(graph: SparseMatrix, index: NeighborIndex) -> SparseMatrix:
    """Return `graph` with low-weight edges between near neighbors that lie in different components."""
    components = label_components(graph)
    if not components.any():
        return graph
    neighbors = index.find_neighbors(min(_N_CROSS_NEIGHBORS, max(len(components) // 3, 1)))
    bandwidths = compute_mean_distances(neighbors.distances, _N_BANDWIDTH_NEIGHBORS).astype(np.float64)
    is_crossing = (components[neighbors.indices] != components[:, None]) & (neighbors.indices >= 0)
    sources, slots = np.nonzero(is_crossing)
    targets = neighbors.indices[sources, slots]
    distances = neighbors.distances[sources, slots].astype(np.float64)
    exponents = distances**2 / (bandwidths[sources] * bandwidths[targets])
    weights = _CROSS_EDGE_FACTOR * np.exp(-np.minimum(exponents, _MAX_EXPONENT))
    edges = sp.csr_array((weights, (sources.astype(np.int32), targets)), shape=graph.shape)
    return graph + _CROSS_EDGE_FACTOR * edges.maximum(edges.T) + (1 - _CROSS_EDGE_FACTOR) * edges.minimum(edges.T)


def connect_components(graph: SparseMatrix, index: NeighborIndex, components: Ints) -> SparseMatrix:
    """Return `graph` connected by the shortest edges between its components, with weights that fall with length."""
    sources, targets, distances = find_connecting_edges(index, components)
    squared_distances = np.clip(distances.astype(np.float64), 1e-30, 1e30) ** 2
    max_weight = 1.0
    if graph.nnz:
        # In a very large graph, the second term keeps the resulting eigenvalue above the rounding error.
        max_weight = max(_CONNECTING_EDGE_FACTOR * np.median(graph.data), 1e-10 * graph.data.sum())
    weights = max_weight / (1 + np.minimum(squared_distances / np.median(squared_distances), 1e3))
    edges = sp.csr_array((weights, (sources, targets)), shape=graph.shape)
    return graph + edges + edges.T


def select_large_components(components: Ints, weights: Floats, min_weight: float, max_components: int) -> Bools | None:
    """Mark the vertices in components of at least `min_weight`.

    Return None if there are more than `max_components` of those, or if they hold too little of the total weight.
    """
    component_weights = np.bincount(components, weights)
    is_large = component_weights >= min_weight
    if is_large.sum() > max_components:
        return None
    if component_weights[is_large].sum() < _MIN_INCLUDED_FRACTION * component_weights.sum():
        return None
    return is_large[components]


def select_heaviest_components(components: Ints, weights: Floats, min_weight: float, max_components: int) -> Bools:
    """Mark the vertices in the `max_components` heaviest components.

    Components below `min_weight` are marked only as needed to reach `max_components` vertices.
    """
    component_weights = np.bincount(components, weights)
    order = np.argsort(-component_weights, kind="stable")
    n_large = int((component_weights >= min_weight).sum())
    n_required = int(np.searchsorted(np.cumsum(np.bincount(components)[order]), max_components)) + 1
    if n_large > max_components:
        warnings.warn(
            f"The graph has {n_large} connected components and no distances between them, so all but the "
            f"{max_components} largest are assigned to cluster 0. Increase n_clusters, or pass a denser graph.",
            stacklevel=4,
        )
    n_selected = max(min(n_large, max_components), n_required)
    return np.isin(components, order[:n_selected])
