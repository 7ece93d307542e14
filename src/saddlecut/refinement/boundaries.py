"""Refine the boundaries between adjacent clusters with a Gaussian mixture, wherever one fits the data.

Between overlapping clusters, the graph's boundary follows random gaps, and a fitted model locates it better. On other
shapes the model misestimates the density or cuts through dense regions, and either error rejects it. It is accepted or
rejected per *group*: a connected set of adjacent clusters.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from saddlecut.graph.neighbor_graph import NeighborGraph
from saddlecut.hierarchy.contraction import contract_graph
from saddlecut.neighbors.base import sample_per_group
from saddlecut.preprocessing.svd import fit_principal_axes
from saddlecut.refinement.gaussians import (
    MAX_CANDIDATE_CLUSTERS,
    MAX_FEATURES,
    Gaussians,
    compute_responsibilities,
    fit_gaussians,
)
from saddlecut.refinement.propagation import MAX_MEMBERSHIPS, MassConstraint, Memberships
from saddlecut.utils.arrays import Floats, Ints, SparseMatrix
from saddlecut.utils.threads import map_blocks

# The graph's boundary was selected for its low conductance, so that of a true boundary is always somewhat higher.
_MAX_CONDUCTANCE_RATIO = 2.2
# Between the model's densities and the graph's.
_MIN_RANK_CORRELATION = 0.8
_MAX_KNOWN_LABEL_ERROR_RATE = 0.1
# Two clusters are adjacent if their scaled normalized cut is at least this.
_MIN_ADJACENT_CUT = 0.01
_MIN_SAMPLE_SIZE = 4096
_SAMPLE_SIZE_PER_CLUSTER = 100


def refine_boundaries(
    memberships: Memberships,
    points: Floats,
    graph: NeighborGraph,
    mass_constraint: MassConstraint,
    fixed_points: Ints,
) -> int:
    """Overwrite `memberships` in each group that a mixture fits, and return the number of clusters in those groups."""
    labels = memberships.labels.copy()
    cluster_graph = build_cluster_graph(graph, labels)
    n_clusters = cluster_graph.shape[0]
    sizes = np.bincount(labels, minlength=n_clusters)
    candidates = _find_candidate_clusters(cluster_graph, sizes, graph.params.dimension)
    has_adjacent_cluster = candidates[:, 1] >= 0
    if not has_adjacent_cluster.any():
        return 0
    n_groups, group_of_cluster = _group_adjacent_clusters(candidates)

    rows = np.flatnonzero(has_adjacent_cluster[labels])
    sample = rows[sample_per_group(labels[rows], max(_MIN_SAMPLE_SIZE, _SAMPLE_SIZE_PER_CLUSTER * n_clusters))]
    sample_points = points[sample]
    axes = fit_principal_axes(sample_points, MAX_FEATURES) if points.shape[1] > MAX_FEATURES else None
    weights = graph.compute_smoothed_weights(sample)
    gaussians, log_density = fit_gaussians(
        _project(sample_points, axes), weights, candidates[labels[sample]], n_clusters
    )
    correlations = _compute_rank_correlations(
        log_density, graph.statistics.log_density[sample], group_of_cluster[labels[sample]], n_groups
    )
    is_accepted = correlations >= _MIN_RANK_CORRELATION
    if not is_accepted.any():
        return 0

    rows = rows[is_accepted[group_of_cluster[labels[rows]]]]
    proposal = _predict_memberships(points, rows, labels, candidates, gaussians, axes)
    new_labels = labels.copy()
    new_labels[rows] = proposal.labels
    excess_errors = (new_labels != labels)[fixed_points] - _MAX_KNOWN_LABEL_ERROR_RATE
    is_accepted &= np.bincount(group_of_cluster[labels[fixed_points]], excess_errors, n_groups) <= 0
    new_labels[fixed_points] = labels[fixed_points]

    old_conductance = _compute_conductance(cluster_graph, n_clusters)
    new_conductance = _compute_conductance(build_cluster_graph(graph, new_labels), n_clusters)
    new_conductance[~mass_constraint.is_satisfied(new_labels)] = np.inf
    max_conductance = _MAX_CONDUCTANCE_RATIO * np.bincount(group_of_cluster, old_conductance)
    is_accepted &= np.bincount(group_of_cluster, new_conductance) <= max_conductance

    is_updated = is_accepted[group_of_cluster[labels[rows]]] & ~np.isin(rows, fixed_points)
    updates = Memberships(proposal.clusters[is_updated], proposal.probabilities[is_updated])
    memberships.set_rows(rows[is_updated], updates)
    return int(is_accepted[group_of_cluster].sum())


def build_cluster_graph(graph: NeighborGraph, labels: Ints) -> SparseMatrix:
    """Return the summed edge weights between the clusters of `labels`, with the internal weights on the diagonal."""
    cluster_graph = contract_graph(graph.indices, graph.weights, np.ones(len(labels)), labels)
    cluster_graph.sum_duplicates()
    return cluster_graph


def _find_candidate_clusters(cluster_graph: SparseMatrix, sizes: Ints, dimension: float) -> Ints:
    """Return a row per cluster: itself, then the adjacent clusters by decreasing scaled cut, padded with -1."""
    volumes = cluster_graph.sum(axis=1)
    links = cluster_graph.tocoo()
    sources = links.row
    targets = links.col
    normalized_cuts = links.data * (1 / volumes[sources] + 1 / volumes[targets])
    scaled_cuts = normalized_cuts * np.minimum(sizes[sources], sizes[targets]) ** (1 / dimension)
    adjacent = np.flatnonzero((sources != targets) & (scaled_cuts >= _MIN_ADJACENT_CUT))
    adjacent = adjacent[np.lexsort((-scaled_cuts[adjacent], sources[adjacent]))]
    slots = 1 + np.arange(len(adjacent)) - np.searchsorted(sources[adjacent], sources[adjacent])
    is_kept = slots < MAX_CANDIDATE_CLUSTERS
    candidates = np.full((len(sizes), MAX_CANDIDATE_CLUSTERS), -1, np.int32)
    candidates[:, 0] = np.arange(len(sizes))
    candidates[sources[adjacent[is_kept]], slots[is_kept]] = targets[adjacent[is_kept]]
    return candidates


def _group_adjacent_clusters(candidates: Ints) -> tuple[int, Ints]:
    """Return the number of groups, and the group of each cluster."""
    clusters, slots = np.nonzero(candidates >= 0)
    adjacency = sp.csr_array((np.ones(len(clusters)), (clusters, candidates[clusters, slots])))
    return connected_components(adjacency, directed=False)


def _project(points: Floats, axes: Floats | None) -> Floats:
    return np.ascontiguousarray(points if axes is None else points @ axes, np.float64)


def _compute_rank_correlations(first: Floats, second: Floats, groups: Ints, n_groups: int) -> Floats:
    """Return Spearman's correlation of `first` and `second` within each group; 0 for fewer than three points."""
    sizes = np.bincount(groups, minlength=n_groups)
    first_ranks = np.argsort(np.lexsort((first, groups)))
    second_ranks = np.argsort(np.lexsort((second, groups)))
    squared_differences = np.bincount(groups, (first_ranks - second_ranks) ** 2, n_groups)
    return np.where(sizes > 2, 1 - 6 * squared_differences / np.maximum(sizes**3.0 - sizes, 1), 0)


def _predict_memberships(
    points: Floats, rows: Ints, labels: Ints, candidates: Ints, gaussians: Gaussians, axes: Floats | None
) -> Memberships:
    """Return the most probable clusters of `points[rows]` among the `candidates` of their `labels`."""
    shape = (len(rows), MAX_MEMBERSHIPS)
    memberships = Memberships(np.empty(shape, np.int32), np.empty(shape, np.float32))

    def predict_block(start: int, stop: int) -> None:
        block = rows[start:stop]
        block_candidates = candidates[labels[block]]
        responsibilities, _ = compute_responsibilities(_project(points[block], axes), block_candidates, gaussians)
        top_slots = np.argsort(-responsibilities, axis=1, kind="stable")[:, :MAX_MEMBERSHIPS]
        probabilities = np.take_along_axis(responsibilities, top_slots, axis=1)
        memberships.clusters[start:stop] = np.take_along_axis(block_candidates, top_slots, axis=1)
        memberships.probabilities[start:stop] = probabilities / probabilities.sum(axis=1, keepdims=True)

    map_blocks(predict_block, len(rows))
    return memberships


def _compute_conductance(cluster_graph: SparseMatrix, n_clusters: int) -> Floats:
    """Return the conductance of each cluster; 1 for an empty one."""
    volumes = np.maximum(cluster_graph.sum(axis=1), np.finfo(float).tiny)
    return np.pad(1 - cluster_graph.diagonal() / volumes, (0, n_clusters - len(volumes)), constant_values=1)
