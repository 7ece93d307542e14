"""SaddleCut's weighted k-nearest-neighbor graph."""

from typing import NamedTuple, Protocol, Self

import numpy as np

from saddlecut.graph.affinity import AffinityParams, LocalStatistics, compute_affinities
from saddlecut.graph.density import compute_log_density, compute_mean_log_weight
from saddlecut.graph.scales import compute_mean_distances
from saddlecut.neighbors import NeighborIndex, Neighbors, build_index
from saddlecut.utils.arrays import EdgeArray, Floats, Ints


class GraphParams(NamedTuple):
    """The hyperparameters of the graph."""

    dimension: float  # the intrinsic dimension
    n_neighbors: int
    n_bandwidth_neighbors: int
    n_density_neighbors: int
    affinity: AffinityParams


class NeighborGraph(NamedTuple):
    """Point i has an edge of weight `weights[i, j]` to the point `indices[i, j]`.

    After a fit on Dask, both arrays are on the workers. Indexing fetches a part, and `np.asarray` the whole. A pass
    over all edges must be a `singledispatch` function, such as `map_neighbor_lists`, which the back end implements.
    """

    indices: EdgeArray  # nearest first, padded with -1
    weights: EdgeArray
    statistics: LocalStatistics
    log_weights: Floats | None  # (n_points,): the log of the point weights over their median; None if all are equal
    params: GraphParams

    def compute_smoothed_weights(self, points: Ints) -> Floats:
        """Return the geometric mean of the relative weights of the neighbors of `points`, as float64."""
        return np.exp(compute_mean_log_weight(self.indices[points], self.log_weights), dtype=np.float64)


class NeighborLists(Protocol):
    """The nearest neighbors of every point, wherever a back end stores them."""

    def get_distances(self, rows: slice) -> Floats:
        """Return the neighbor distances of the points `rows`."""

    def truncate(self, k: int) -> Self:
        """Return the lists of the `k` nearest neighbors."""

    def build_graph(self, log_weights: Floats | None, params: GraphParams) -> NeighborGraph:
        """Return the graph that `weight_neighbors` would, for lists of length `params.n_neighbors`.

        The lists cannot be used afterwards.
        """


def compute_log_weights(point_weights: Floats) -> Floats | None:
    """Return the `log_weights` of a `NeighborGraph`."""
    if point_weights.min() == point_weights.max():
        return None
    return np.log(point_weights / np.median(point_weights)).astype(np.float32)


def weight_neighbors(neighbors: Neighbors, log_weights: Floats | None, params: GraphParams) -> NeighborGraph:
    """Compute the statistics and the edge weights of the `neighbors` of all points. Overwrites their distances."""
    statistics = compute_local_statistics(neighbors, log_weights, params)
    weights = compute_affinities(
        neighbors, statistics, statistics, neighbors.indices, params.affinity, overwrite_distances=True
    )
    return NeighborGraph(neighbors.indices, weights, statistics, log_weights, params)


def build_graph_from_points(points: Floats, params: GraphParams) -> tuple[NeighborIndex, NeighborGraph]:
    """Index a few unweighted `points` in this process, and return the index and the graph in its point order."""
    index = build_index(points)
    return index, weight_neighbors(index.find_neighbors(params.n_neighbors), None, params)


def compute_local_statistics(neighbors: Neighbors, log_weights: Floats | None, params: GraphParams) -> LocalStatistics:
    """Return the statistics of each query, which depend only on its own row of `neighbors`."""
    mean_distances = compute_mean_distances(neighbors.distances, params.n_density_neighbors)
    return LocalStatistics(
        bandwidth=compute_mean_distances(neighbors.distances, params.n_bandwidth_neighbors),
        kth_distance=neighbors.distances[:, -1].copy(),
        log_density=compute_log_density(mean_distances, neighbors.indices, log_weights, params.dimension),
    )
