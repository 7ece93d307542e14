"""The refined nearest-neighbor graph, method 6 of Alshammari, Stavrakakis and Takatsuka (Array 15, 2022)."""

import numpy as np

from saddlecut.graph.edges import EdgeBatch, build_directed_graph, keep_mutual_edges
from saddlecut.graph.filtered_knn import make_batched_knn
from saddlecut.graph.parameter_free import MAX_NEIGHBORS
from saddlecut.graph.scales import MIN_DISTANCE
from saddlecut.neighbors.batched import NeighborBatch
from saddlecut.utils.arrays import Floats, SparseMatrix

# Edge weights are at least exp(-_MAX_EXPONENT), so that none underflows.
_MAX_EXPONENT = 60.0
_LIST_GROWTH_FACTOR = 4


def select_refined_neighbors(points: Floats, mu0: int) -> tuple[SparseMatrix, Floats]:
    """Return a CSR array of the distances to the neighbors that each of two or more points selects, and each σ.

    A point selects up to `MAX_NEIGHBORS` neighbors, nearest first, until their running mean distance exceeds the mean
    plus the sample standard deviation of its first `mu0` distances. σ is the distance to neighbor `mu0`.
    """
    n_points = len(points)
    max_neighbors = min(n_points - 1, max(MAX_NEIGHBORS, mu0))
    mu0 = min(mu0, max_neighbors)
    sigma = np.empty(n_points)
    needs_longer_list = np.ones(n_points, bool)

    def select_edges(batch: NeighborBatch) -> EdgeBatch:
        batch = batch.sort_by_distance()
        n_neighbors = batch.distances.shape[1]
        offsets = batch.distances - batch.distances[:, :1]  # so that equal distances have exactly their own mean
        running_means = np.cumsum(offsets, axis=1) / np.arange(1, n_neighbors + 1)
        limits = running_means[:, mu0 - 1] + offsets[:, :mu0].std(axis=1, ddof=min(mu0 - 1, 1))
        is_selected = np.logical_and.accumulate(running_means <= limits[:, None], axis=1)
        sigma[batch.rows] = batch.distances[:, mu0 - 1]
        needs_longer_list[batch.rows] = is_selected[:, -1] & (n_neighbors < max_neighbors)
        is_done = ~needs_longer_list[batch.rows]
        finished = NeighborBatch(batch.rows[is_done], batch.indices[is_done], batch.distances[is_done])
        return EdgeBatch.from_mask(finished, is_selected[is_done], finished.distances)

    edge_batches = []
    list_length = mu0
    while needs_longer_list.any():
        list_length = min(_LIST_GROWTH_FACTOR * list_length, max_neighbors)
        edge_batches += make_batched_knn(points, list_length, np.flatnonzero(needs_longer_list)).map(select_edges)
    return build_directed_graph(edge_batches, n_points), np.maximum(sigma, MIN_DISTANCE)


def build_refined_graph(points: Floats, mu0: int) -> SparseMatrix:
    """Return the affinities exp(-d² / (σᵢ σⱼ)) of the pairs that select each other."""
    graph, sigma = select_refined_neighbors(points, mu0)
    sigma_products = np.repeat(sigma, np.diff(graph.indptr)) * sigma[graph.indices]
    graph.data = np.exp(-np.minimum(graph.data**2 / sigma_products, _MAX_EXPONENT))
    return keep_mutual_edges(graph)
