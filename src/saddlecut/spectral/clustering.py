"""Spectral clustering by Ng, Jordan and Weiss, extended to disconnected graphs."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from saddlecut.neighbors import NeighborIndex, build_high_recall_index
from saddlecut.spectral.components import (
    add_cross_component_edges,
    connect_components,
    get_min_component_weight,
    label_components,
    select_heaviest_components,
    select_large_components,
)
from saddlecut.spectral.eigen import TOLERANCE, Eigenpairs, compute_eigenpairs
from saddlecut.spectral.labels import assign_by_kmeans, assign_by_least_cut, normalize_rows, select_n_clusters
from saddlecut.utils.arrays import Bools, Floats, Ints, SparseMatrix
from saddlecut.utils.progress import start_stage

_MAX_AUTO_CLUSTERS = 30
_MAX_RETRIES = 4


class VertexCoordinates(NamedTuple):
    """The coordinates of the vertices, in the order of their search index."""

    points: Floats  # (n_vertices, n_features)
    search_index: NeighborIndex
    link_components: bool = False  # whether to add edges between near neighbors in different components


class SpectralResult(NamedTuple):
    """The output of `cluster_graph`."""

    labels: Ints  # (n_vertices,)
    embedding: Floats  # (n_vertices, n_clusters)
    eigenvalues: Floats
    diagnostics: dict[str, Any]


def cluster_graph(
    graph: SparseMatrix,
    n_clusters: int | None,
    coordinates: VertexCoordinates | None,
    random_state: np.random.RandomState,
    *,
    vertex_weights: Floats | None = None,
    least_cut: bool = False,
) -> SpectralResult:
    """Label every vertex of a symmetric CSR graph, by k-means or, with `least_cut`, by `assign_by_least_cut`.

    Components with a small sum of `vertex_weights` are excluded from the eigenproblem. Their vertices get the label
    of the nearest included vertex or, without `coordinates`, that of the heaviest cluster and a zero embedding.
    """
    weights = np.ones(graph.shape[0]) if vertex_weights is None else vertex_weights
    max_clusters = n_clusters or min(_MAX_AUTO_CLUSTERS, max(len(weights) // 3, 1))
    min_weight = get_min_component_weight(weights.sum(), max_clusters)
    components = label_components(graph)
    diagnostics: dict[str, Any] = {"edges": graph.nnz // 2, "pieces": int(components.max()) + 1}
    in_large_component = np.bincount(components, weights)[components] >= min_weight
    if coordinates is not None and coordinates.link_components:
        graph = add_cross_component_edges(graph, coordinates.search_index)
        components = label_components(graph)
    is_included = select_large_components(components, weights, min_weight, max_clusters)
    if is_included is None or is_included.sum() < max_clusters:
        if coordinates is not None and components.any():
            graph = connect_components(graph, coordinates.search_index, components)
            components = np.zeros_like(components)
        is_included = select_heaviest_components(components, weights, min_weight, max_clusters)

    start_stage("Computing eigenvectors")
    for attempt in range(_MAX_RETRIES + 1):
        subgraph, subgraph_components = _extract_subgraph(graph, components, is_included)
        eigenpairs = compute_eigenpairs(subgraph, subgraph_components, n_clusters or max_clusters + 1)
        embedding = normalize_rows(eigenpairs.vectors[:, : n_clusters or select_n_clusters(eigenpairs.values)])
        labels = _label_embedding(embedding, subgraph, subgraph_components, random_state, least_cut)
        # A small component can still form a cluster after it was weakly connected. Exclude it and solve again.
        is_small_cluster = np.bincount(labels, weights[is_included]) < min_weight
        is_small_cluster &= np.bincount(labels, in_large_component[is_included]) == 0
        is_remaining = is_included.copy()
        is_remaining[is_included] = ~is_small_cluster[labels]
        if not is_small_cluster.any() or is_remaining.sum() < 2 * max_clusters or attempt == _MAX_RETRIES:
            break
        is_included = is_remaining

    _warn_if_not_converged(eigenpairs)
    diagnostics |= {
        "set_aside": int((~is_included).sum()),
        "converged": eigenpairs.converged,
        "iterations": eigenpairs.n_iterations,
        "residual": eigenpairs.residual,
    }
    labels, embedding = _extend_to_excluded(labels, embedding, is_included, weights, coordinates)
    return SpectralResult(labels, embedding, eigenpairs.values, diagnostics)


def _extract_subgraph(graph: SparseMatrix, components: Ints, is_included: Bools) -> tuple[SparseMatrix, Ints]:
    """Return the subgraph of the included vertices, and its component labels."""
    if is_included.all():
        return graph, components
    subgraph = graph[is_included][:, is_included]
    return subgraph, label_components(subgraph)


def _label_embedding(
    embedding: Floats, graph: SparseMatrix, components: Ints, random_state: np.random.RandomState, least_cut: bool
) -> Ints:
    """Divide the vertices into as many clusters as `embedding` has columns."""
    n_clusters = embedding.shape[1]
    if n_clusters == 1:
        return np.zeros_like(components)
    if n_clusters == components.max() + 1:
        return components
    if least_cut:
        return assign_by_least_cut(embedding, graph, random_state)
    return assign_by_kmeans(embedding, n_clusters, random_state)


def _warn_if_not_converged(eigenpairs: Eigenpairs) -> None:
    if not eigenpairs.converged:
        warnings.warn(
            f"The eigensolver did not converge: after {eigenpairs.n_iterations} iterations its relative residual is "
            f"{eigenpairs.residual:.2g}, above the tolerance of {TOLERANCE}. The labels may be inaccurate; use a graph "
            "with more edges or more uniform weights.",
            ConvergenceWarning,
            stacklevel=4,
        )


def _extend_to_excluded(
    labels: Ints, embedding: Floats, is_included: Bools, weights: Floats, coordinates: VertexCoordinates | None
) -> tuple[Ints, Floats]:
    """Return the labels and the embedding of all vertices, given those of the included ones."""
    if is_included.all():
        return labels, embedding
    source = np.cumsum(is_included) - 1
    if coordinates is None:
        heaviest_cluster = np.bincount(labels, weights[is_included]).argmax()
        return np.where(is_included, labels[source], heaviest_cluster), embedding[source] * is_included[:, None]
    index = build_high_recall_index(coordinates.points[is_included])
    nearest = index.query(coordinates.points[~is_included], 1).indices[:, 0]
    source[~is_included] = index.order[nearest]
    return labels[source], embedding[source]
