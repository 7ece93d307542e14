"""Weight the edges of the neighbor graph on the workers, where the graph then stays."""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from saddlecut.backends.dask.halo import ShardedIndices
from saddlecut.backends.dask.index import ShardedIndex
from saddlecut.backends.dask.search import unpack_neighbors
from saddlecut.backends.dask.shards import Shards
from saddlecut.backends.dask.tasks import Task, broadcast_value, make_task, persist_tasks
from saddlecut.graph.affinity import AffinityParams, LocalStatistics, compute_affinities
from saddlecut.graph.neighbor_graph import GraphParams, NeighborGraph, compute_local_statistics
from saddlecut.neighbors import Neighbors
from saddlecut.utils.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class ShardedNeighborLists:
    """`NeighborLists` on the workers."""

    blocks: list[Task]  # the `Neighbors` of each shard
    offsets: Ints
    k: int

    @classmethod
    def from_index(cls, index: ShardedIndex, k: int) -> "ShardedNeighborLists":
        """Find the `k` nearest other points of each point of `index`."""
        keys = index.find_top_k_keys(k)
        blocks = persist_tasks([make_task(unpack_neighbors, block, metric=index.metric) for block in keys.blocks])
        return cls(blocks, keys.offsets, k)

    def get_distances(self, rows: slice) -> Floats:
        return Shards(self._select_field("distances"), self.offsets, self.k, np.dtype(np.float32))[rows]

    def truncate(self, k: int) -> "ShardedNeighborLists":
        blocks = persist_tasks([make_task(Neighbors.truncate, block, k=k) for block in self.blocks])
        return ShardedNeighborLists(blocks, self.offsets, k)

    def build_graph(self, log_weights: Floats | None, params: GraphParams) -> NeighborGraph:
        indices = ShardedIndices.from_blocks(self._select_field("indices"), self.offsets, self.k)
        shared_weights = broadcast_value(log_weights)
        statistics = Shards(
            blocks=[make_task(_compute_statistics, block, shared_weights, params=params) for block in self.blocks],
            offsets=self.offsets,
            n_columns=len(LocalStatistics._fields),
            dtype=np.dtype(np.float32),
        ).persist()
        # Only the shared-neighbor factor reads the lists of the halo.
        needs_halo_lists = params.affinity.shared_neighbor_exponent > 0
        lists = indices.renumber_blocks(indices.append_halos(indices.blocks) if needs_halo_lists else indices.blocks)
        subgraphs = zip(self.blocks, lists, indices.append_halos(statistics.blocks), strict=True)
        weight_blocks = [make_task(_compute_weights, *subgraph, params=params.affinity) for subgraph in subgraphs]
        weights = Shards(weight_blocks, self.offsets, self.k, np.dtype(np.float32)).persist()
        return NeighborGraph(indices, weights, _unpack_statistics(statistics.fetch_all()), log_weights, params)

    def _select_field(self, name: str) -> list[Task]:
        return [make_task(attrgetter(name), block) for block in self.blocks]


def _compute_statistics(neighbors: Neighbors, log_weights: Floats | None, params: GraphParams) -> Floats:
    """Return `LocalStatistics` as the columns of one array."""
    return np.column_stack(compute_local_statistics(neighbors, log_weights, params))


def _unpack_statistics(columns: Floats) -> LocalStatistics:
    return LocalStatistics._make(column.copy() for column in columns.T)


def _compute_weights(neighbors: Neighbors, lists: Ints, statistics_columns: Floats, params: AffinityParams) -> Floats:
    """Return a shard's edge weights, given the neighbor indices and the statistics of its subgraph."""
    own_points = slice(len(neighbors.indices))
    statistics = _unpack_statistics(statistics_columns)
    own_neighbors = Neighbors(lists[own_points], neighbors.distances)
    return compute_affinities(own_neighbors, statistics.select_rows(own_points), statistics, lists, params)
