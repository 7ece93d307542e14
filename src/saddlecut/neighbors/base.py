"""The interface of every neighbor index.

- An index reorders its points for memory locality. `order[i]` is the input row of point i, and every result uses
  the new point indices.
- Neighbors are sorted by float32 distance, then by point index.
- A point is never its own neighbor. It is excluded by index, so an identical row is a neighbor at distance 0.
- A list with fewer than k neighbors is padded with index -1 and distance infinity.
- A query's result depends neither on the other queries nor on the number of threads.

Internally each point and each query has a *group*, and a query skips the points of its own group.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from saddlecut.neighbors.metric import Metric
from saddlecut.neighbors.top_k import allocate_top_k, unpack_keys_into
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.threads import map_blocks

# The group of a query that may match any point.
NO_GROUP = -2


class Neighbors(NamedTuple):
    """The k nearest points of each query."""

    indices: Ints  # (n_queries, k) int32
    distances: Floats  # (n_queries, k) float32

    def truncate(self, k: int) -> "Neighbors":
        """Return the `k` nearest neighbors of each query."""
        return Neighbors(np.ascontiguousarray(self.indices[:, :k]), np.ascontiguousarray(self.distances[:, :k]))


class Edges(NamedTuple):
    """Pairs of points and their distances."""

    sources: Ints
    targets: Ints
    distances: Floats


class NeighborIndex(ABC):
    """A searchable set of points."""

    metric: Metric
    order: Ints
    points: Floats | None = None  # coordinates in index order; None if the index has only distances

    @abstractmethod
    def find_neighbors(self, k: int) -> Neighbors:
        """Find the `k` nearest other points of each point."""

    @abstractmethod
    def query(self, queries: Any, k: int) -> Neighbors:
        """Find the `k` nearest points of each row of `queries`."""

    @abstractmethod
    def find_outgoing_edges(self, component_labels: Ints) -> Edges:
        """Find edges between components, including a short one out of each. `component_labels` is per point."""

    @abstractmethod
    def get_diagnostics(self) -> dict[str, Any]:
        """Return the entries of `diagnostics_` that describe the search."""


def search_in_blocks(
    search_block: Callable[[int, int, Ints], None],
    n_queries: int,
    k: int,
    *,
    block_size: int,
    squared: bool,
    max_reduced_distances: Floats | None = None,
) -> Neighbors:
    """Call `search_block(start, stop, keys)` to fill the top-k buffers of each block of queries, and unpack them.

    If `squared`, the buffers hold squared distances.
    """
    result = Neighbors(np.empty((n_queries, k), np.int32), np.empty((n_queries, k), np.float32))

    def fill_block(start: int, stop: int) -> None:
        bounds = np.inf if max_reduced_distances is None else max_reduced_distances[start:stop]
        keys = allocate_top_k(stop - start, k, bounds)
        search_block(start, stop, keys)
        unpack_keys_into(keys, result.indices[start:stop], result.distances[start:stop])
        if squared:
            np.sqrt(result.distances[start:stop], out=result.distances[start:stop])

    map_blocks(fill_block, n_queries, size=block_size)
    return result


def make_ungrouped(n_queries: int) -> Ints:
    """Return the groups of `n_queries` queries that may match any point."""
    return np.full(n_queries, NO_GROUP, np.int32)


def get_nearest_edges(sources: Ints, neighbors: Neighbors) -> Edges:
    """Return the edge from each of `sources` to its nearest neighbor, if it has one."""
    rows = np.flatnonzero(neighbors.indices[:, 0] >= 0)
    return Edges(sources[rows], neighbors.indices[rows, 0], neighbors.distances[rows, 0])


def sample_per_group(groups: Ints, sample_size: int) -> Ints:
    """Return about `sample_size` evenly spaced point indices, plus one of each group."""
    n_points = len(groups)
    representatives = np.zeros(groups.max() + 1, np.int32)
    # The last point of each group ends a run of equal groups, and runs are far fewer than points.
    run_ends = np.append(np.flatnonzero(groups[1:] != groups[:-1]), n_points - 1)
    representatives[groups[run_ends]] = run_ends
    return np.union1d(representatives, np.arange(0, n_points, max(n_points // sample_size, 1), dtype=np.int32))
