"""Locally scaled affinities between queries and their neighbors."""

from typing import NamedTuple

import numpy as np

from saddlecut.graph.subgraph import find_targets, renumber_points
from saddlecut.neighbors import Neighbors
from saddlecut.neighbors.vector import load_scalar, prefetch_element
from saddlecut.utils.arrays import EdgeArray, Floats, Ints
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import map_blocks

# A lower bound on edge weights, so that their sums are never zero.
MIN_LOG_WEIGHT = -60.0
_MIN_TAIL_WEIGHT = 1e-3


class LocalStatistics(NamedTuple):
    """Three float32 values per point."""

    bandwidth: Floats  # the mean distance to its nearest neighbors
    kth_distance: Floats  # the distance to its last neighbor
    log_density: Floats

    def select_rows(self, rows: Ints | slice) -> "LocalStatistics":
        """Return the statistics of the points `rows`."""
        return LocalStatistics(self.bandwidth[rows], self.kth_distance[rows], self.log_density[rows])


class AffinityParams(NamedTuple):
    """The weight of an edge of length d between points of bandwidths a and b, with u = d² / (a b), is the product of

    - (1 + tail_weight · u)^(-1 / tail_weight), which tends to exp(-u) as `tail_weight` tends to 0;
    - `non_mutual_weight`, unless d is within the k-th distance of both endpoints;
    - the ratio of the lower density to the higher, to the power `density_ratio_exponent`;
    - the fraction of neighbors that the endpoints have in common, to the power `shared_neighbor_exponent`.
    """

    tail_weight: float
    non_mutual_weight: float
    density_ratio_exponent: float
    shared_neighbor_exponent: float


def compute_affinities(
    neighbors: Neighbors,
    query_statistics: LocalStatistics,
    point_statistics: LocalStatistics,
    point_neighbors: EdgeArray,
    params: AffinityParams,
    *,
    overwrite_distances: bool = False,
) -> Floats:
    """Return the float32 weight of each edge in `neighbors`. `point_neighbors` holds the points' own neighbor indices.

    A mutual edge is in two lists and gets half its weight in each, so that W + Wᵀ is the undirected graph.
    """
    if not isinstance(point_neighbors, np.ndarray):  # only the lists that are read are fetched from the workers
        points = find_targets(np.maximum(neighbors.indices, 0))  # the kernels read point 0 for padding
        neighbors = neighbors._replace(indices=renumber_points(neighbors.indices, points))
        point_statistics = point_statistics.select_rows(points)
        point_neighbors = renumber_points(point_neighbors[points], points)
    weights = neighbors.distances if overwrite_distances else np.empty_like(neighbors.distances)
    params = AffinityParams._make(map(float, params))._replace(tail_weight=max(params.tail_weight, _MIN_TAIL_WEIGHT))
    list_length = point_neighbors.shape[1] + 1
    shared_fractions = np.arange(1, list_length + 1) / list_length
    log_shared_factors = (params.shared_neighbor_exponent * np.log(shared_fractions)).astype(np.float32)

    def compute_block(start: int, stop: int) -> None:
        block = weights[start:stop]
        indices = neighbors.indices[start:stop]
        distances = neighbors.distances[start:stop].copy()  # the kernel is vectorized only if `block` is other memory
        queries = query_statistics.select_rows(slice(start, stop))
        log_factors = np.empty_like(block)
        _compute_edge_terms(indices, distances, queries, point_statistics, params, block, log_factors)
        if params.shared_neighbor_exponent > 0:
            _add_shared_neighbor_terms(indices, point_neighbors, log_shared_factors, log_factors)
        # NumPy's `log` and `exp` are vectorized, unlike its `log1p` and numba's functions.
        np.log(block, out=block)
        block *= np.float32(-1 / params.tail_weight)
        block += log_factors
        np.maximum(block, np.float32(MIN_LOG_WEIGHT), out=block)
        np.exp(block, out=block)
        block[indices < 0] = 0

    map_blocks(compute_block, len(weights), size=max(len(weights) >> 10, 4096))
    return weights


@kernel
def _compute_edge_terms(
    indices: Ints,
    distances: Floats,
    queries: LocalStatistics,
    points: LocalStatistics,
    params: AffinityParams,
    bases: Floats,
    log_factors: Floats,
) -> None:
    """Fill `bases` with each edge's 1 + tail_weight · u, and `log_factors` with the log of its other factors.

    `log_factors` also corrects for the rounding of `bases` to float32, which a small `tail_weight` would amplify.
    """
    log_non_mutual_weight = np.log(params.non_mutual_weight)
    inverse_tail_weight = 1 / params.tail_weight
    # The neighbors' statistics are gathered first, so that the arithmetic is vectorized.
    statistics = np.empty((3, indices.shape[1]), np.float32)
    for i in range(len(indices)):
        for slot in range(indices.shape[1]):
            j = np.uint32(max(indices[i, slot], 0))
            statistics[0, slot] = points.bandwidth[j]
            statistics[1, slot] = points.kth_distance[j]
            statistics[2, slot] = points.log_density[j]
        bandwidth = queries.bandwidth[i]
        kth_distance = queries.kth_distance[i]
        log_density = queries.log_density[i]
        for slot in range(indices.shape[1]):
            distance = np.float64(distances[i, slot])
            is_mutual = (distance <= statistics[1, slot]) & (distance <= kth_distance)
            log_mutuality = np.log(0.5) if is_mutual else log_non_mutual_weight
            log_density_factor = -params.density_ratio_exponent * abs(log_density - statistics[2, slot])
            base = 1 + params.tail_weight * min(distance * distance / (bandwidth * statistics[0, slot]), 1e30)
            rounded_base = np.float32(base)
            log_correction = inverse_tail_weight * (np.float32(rounded_base - base) / rounded_base)
            bases[i, slot] = rounded_base
            log_factors[i, slot] = log_mutuality + log_density_factor + log_correction


@kernel
def _add_shared_neighbor_terms(
    indices: Ints, point_neighbors: Ints, log_shared_factors: Floats, log_factors: Floats
) -> None:
    """Add `log_shared_factors[n]` to `log_factors` of each edge whose endpoints have n neighbors in common."""
    # Shifted by one, so that the padding index -1 reads the leading 0.
    is_query_neighbor = np.zeros(len(point_neighbors) + 1, np.uint8)
    for i in range(len(indices)):
        for j in indices[i]:
            is_query_neighbor[j + 1] = j >= 0
        for slot in range(indices.shape[1]):
            j = np.uint32(max(indices[i, slot], 0))
            upcoming = indices[min(i + 1, len(indices) - 1), slot]
            prefetch_element(point_neighbors, (upcoming, 0))
            prefetch_element(point_neighbors, (upcoming, point_neighbors.shape[1] - 1))
            n_shared = np.uint64(0)
            for other_slot in range(point_neighbors.shape[1]):
                n_shared += load_scalar(is_query_neighbor, point_neighbors[j, other_slot] + 1)
            log_factors[i, slot] += log_shared_factors[n_shared]
        for j in indices[i]:
            is_query_neighbor[j + 1] = 0
