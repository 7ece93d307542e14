"""The indexes of `neighbors`, built and searched on the workers, with the same point order and the same results."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from saddlecut.backends.dask.layouts import CellLayout, ExhaustiveLayout, Layout, SubtreeLayout
from saddlecut.backends.dask.search import SearchOptions, search_shards, unpack_neighbors
from saddlecut.backends.dask.shards import Shards, count_shards
from saddlecut.backends.dask.tasks import Task, broadcast_value, compute_tasks, make_task, persist_tasks
from saddlecut.neighbors import Edges, IVFIndex, KDTreeIndex, NeighborIndex, Neighbors
from saddlecut.neighbors.base import get_nearest_edges, sample_per_group
from saddlecut.neighbors.brute_force import find_sampled_outgoing_edges
from saddlecut.neighbors.ivf import TARGET_RECALL, assign_cells, sort_by_cell, train_centers
from saddlecut.neighbors.kd_tree import BOUND_MARGIN, split_top_levels
from saddlecut.neighbors.metric import Metric
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.indexing import invert_permutation

_OUTGOING_EDGE_SAMPLE_SIZE = 4096


class ShardedIndex(NeighborIndex):
    """An index whose points stay on the workers. Pickling or saving it fetches them."""

    points: Any  # Shards
    shards: Sequence[Task]  # what the layout searches
    layout: Layout

    @abstractmethod
    def to_local(self) -> NeighborIndex:
        """Return the same index with its points in this process."""

    def __reduce__(self) -> tuple[Any, ...]:
        local_index = self.to_local()
        return object.__new__, (type(local_index),), vars(local_index)

    def find_top_k_keys(self, k: int) -> Shards:
        """Find the `k` nearest other points of each point, and keep their keys on the workers."""
        return search_shards(self.layout, self.shards, self.points, SearchOptions(k, queries_are_points=True))

    def find_neighbors(self, k: int) -> Neighbors:
        return unpack_neighbors(self.find_top_k_keys(k).fetch_all(), self.metric)

    def query(self, queries: Floats | Shards, k: int) -> Neighbors:
        return self._search(self.layout, queries, SearchOptions(k))

    def _search(self, layout: Layout, queries: Floats | Shards, options: SearchOptions) -> Neighbors:
        if not len(queries):
            return unpack_neighbors(np.empty((0, options.k), np.int64), self.metric)
        if not isinstance(queries, Shards):
            queries = Shards.from_array(np.ascontiguousarray(queries, self.points.dtype)).persist()
        return unpack_neighbors(search_shards(layout, self.shards, queries, options).fetch_all(), self.metric)


class ShardedIVFIndex(ShardedIndex):
    """An `IVFIndex` in shards of whole cells."""

    layout: CellLayout

    def __init__(self, points: Shards, metric: Metric = Metric.EUCLIDEAN, target_recall: float = TARGET_RECALL) -> None:
        centers = train_centers(points, metric)
        cell_of_row = points.fetch_all(assign_cells, broadcast_value(centers))
        inverted_lists, self.order = sort_by_cell(centers, cell_of_row)
        cell_offsets = np.unique(inverted_lists.cell_ranges)
        even_offsets = np.linspace(0, len(points), count_shards(len(points)) + 1)
        offsets = np.unique(cell_offsets[np.searchsorted(cell_offsets, even_offsets)])
        self.metric = metric
        self.points = points.permute_rows(self.order, offsets).persist()
        self.shards = self.points.blocks

        def search_exactly(queries: Floats, point_indices: Ints, k: int) -> Neighbors:
            options = SearchOptions(k, query_groups=point_indices)
            return self._search(ExhaustiveLayout(offsets, metric), queries, options)

        cell_of_point = cell_of_row[self.order]
        inverted_lists = inverted_lists.calibrate_probes(self.points, cell_of_point, search_exactly, target_recall)
        self.layout = CellLayout(offsets, inverted_lists)

    def find_outgoing_edges(self, component_labels: Ints) -> Edges:
        return find_sampled_outgoing_edges(self.points, component_labels, self.metric)

    def get_diagnostics(self) -> dict[str, Any]:
        return self.layout.inverted_lists.get_diagnostics()

    def to_local(self) -> IVFIndex:
        return IVFIndex.from_inverted_lists(self.points.fetch_all(), self.order, self.layout.inverted_lists)


class ShardedKDTreeIndex(ShardedIndex):
    """A `KDTreeIndex` whose top levels are split on the client, one column at a time. Its subtrees are the shards."""

    def __init__(self, points: Shards, metric: Metric = Metric.EUCLIDEAN) -> None:
        def fetch_column(feature: int) -> Floats:
            return points.fetch_all(np.take, indices=feature, axis=1)

        depth = (count_shards(len(points)) - 1).bit_length()
        order, offsets = split_top_levels(fetch_column, len(points), points.n_columns, depth)
        blocks = points.permute_rows(order, offsets).blocks
        self.shards = persist_tasks([make_task(KDTreeIndex, block, metric=metric) for block in blocks])
        summaries = compute_tasks([make_task(_get_order_and_box, shard) for shard in self.shards])
        boxes = []
        for (start, stop), (subtree_order, box) in zip(pairwise(offsets), summaries, strict=True):
            order[start:stop] = order[start:stop][subtree_order]
            boxes.append(box)
        self.metric = metric
        self.order = order
        self.layout = SubtreeLayout(offsets, np.array(boxes), metric)
        point_blocks = [make_task(attrgetter("points"), shard) for shard in self.shards]
        self.points = Shards(point_blocks, offsets, points.n_columns, np.dtype(np.float64))

    def find_outgoing_edges(self, component_labels: Ints) -> Edges:
        sample = sample_per_group(component_labels, _OUTGOING_EDGE_SAMPLE_SIZE)
        options = SearchOptions(1, query_groups=component_labels[sample], point_groups=component_labels)
        sample_distances = self._search(self.layout, self.points[sample], options).distances[:, 0]
        # With the sample's shortest edge as a bound, the interior points of a component search no other shard.
        bounds = np.full(component_labels.max() + 1, np.inf, np.float32)
        sample_bounds = (sample_distances * BOUND_MARGIN) ** self.metric.minkowski_order
        np.minimum.at(bounds, component_labels[sample], sample_bounds)
        options = SearchOptions(1, queries_are_points=True, point_groups=component_labels, group_bounds=bounds)
        neighbors = self._search(self.layout, self.points, options)
        return get_nearest_edges(np.arange(len(component_labels), dtype=np.int32), neighbors)

    def get_diagnostics(self) -> dict[str, Any]:
        return {"search": "tree", "recall": 1.0}

    def to_local(self) -> KDTreeIndex:
        # The points in their input order give the same tree.
        return KDTreeIndex(self.points.fetch_all()[invert_permutation(self.order)], self.metric)


def _get_order_and_box(subtree: KDTreeIndex) -> tuple[Ints, Floats]:
    return subtree.order, subtree.tree.node_bounds[1]
