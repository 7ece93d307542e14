"""How points are divided into shards: which shards a query must search, and how one shard is searched.

A shard holds whole cells of `neighbors.ivf` or a whole subtree of `neighbors.kd_tree`, and uses their kernels.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from saddlecut.neighbors.ivf import InvertedLists
from saddlecut.neighbors.kd_tree import KDTreeIndex
from saddlecut.neighbors.metric import Metric
from saddlecut.neighbors.scan import ProbePlan, scan_points
from saddlecut.utils.arrays import Bools, Floats, Ints


class QueryBatch(NamedTuple):
    """The queries that are sent to a shard."""

    queries: Floats
    groups: Ints
    probes: Ints  # see `Layout.plan_probes`
    bounds: Floats  # the maximum reduced distance of a result

    def select_rows(self, rows: slice) -> "QueryBatch":
        """Return the queries `rows`."""
        return QueryBatch(self.queries[rows], self.groups[rows], self.probes[rows], self.bounds[rows])


class Layout(ABC):
    """Shard s holds the points from `offsets[s]` up to `offsets[s + 1]`."""

    def __init__(self, offsets: Ints, metric: Metric) -> None:
        self.offsets = offsets
        self.metric = metric

    @abstractmethod
    def plan_probes(self, queries: Floats, k: int) -> Ints:
        """Return the cells or shards that each query searches first, with shape (n_queries, n_probes)."""

    def get_first_shards(self, probes: Ints) -> Ints:
        """Return the shard that each query searches first."""
        return probes[:, 0]

    @abstractmethod
    def find_candidate_shards(self, batch: QueryBatch) -> Iterator[tuple[int, Bools]]:
        """Yield shard indices, each with the queries for which it may hold a point within their bounds."""

    @abstractmethod
    def search_shard(
        self, shard_index: int, shard: Any, groups: Ints, batch: QueryBatch, in_index_order: bool, k: int, keys: Ints
    ) -> None:
        """Fill `keys` with points of `shard`, indexed from 0. `in_index_order` is true if the queries are points."""


class ExhaustiveLayout(Layout):
    """Exact search: every query searches every shard."""

    def plan_probes(self, queries: Floats, k: int) -> Ints:
        return np.zeros((len(queries), 1), np.uint16)

    def find_candidate_shards(self, batch: QueryBatch) -> Iterator[tuple[int, Bools]]:
        for shard_index in range(len(self.offsets) - 1):
            yield shard_index, np.ones(len(batch.queries), bool)

    def search_shard(
        self, shard_index: int, shard: Floats, groups: Ints, batch: QueryBatch, in_index_order: bool, k: int, keys: Ints
    ) -> None:
        scan_points(shard, groups, batch.queries, batch.groups, None, self.metric, k, keys)


class CellLayout(Layout):
    """A query searches the shards of the cells that it probes."""

    def __init__(self, offsets: Ints, inverted_lists: InvertedLists) -> None:
        super().__init__(offsets, inverted_lists.centers.metric)
        self.inverted_lists = inverted_lists
        self.cell_ranges = inverted_lists.padded_cell_ranges
        self.shard_of_cell = np.searchsorted(offsets[1:-1], self.cell_ranges[:, 0], "right").astype(np.uint16)

    def plan_probes(self, queries: Floats, k: int) -> Ints:
        return self.inverted_lists.plan_probes(queries, k).probes

    def get_first_shards(self, probes: Ints) -> Ints:
        return self.shard_of_cell[probes[:, 0]]

    def find_candidate_shards(self, batch: QueryBatch) -> Iterator[tuple[int, Bools]]:
        is_probed = np.zeros((len(self.offsets) - 1, len(batch.queries)), bool)
        np.put_along_axis(is_probed, self.shard_of_cell[batch.probes.T], True, axis=0)
        return enumerate(is_probed)

    def search_shard(
        self, shard_index: int, shard: Floats, groups: Ints, batch: QueryBatch, in_index_order: bool, k: int, keys: Ints
    ) -> None:
        cell_ranges = np.clip(self.cell_ranges - self.offsets[shard_index], 0, len(shard))
        probe_plan = ProbePlan(cell_ranges, batch.probes)
        scan_points(shard, groups, batch.queries, batch.groups, probe_plan, self.metric, k, keys)


class SubtreeLayout(Layout):
    """A query searches the shard with the nearest bounding box, and then those whose boxes are within its bound."""

    def __init__(self, offsets: Ints, boxes: Floats, metric: Metric) -> None:
        super().__init__(offsets, metric)
        self.boxes = boxes  # (n_shards, 2, n_features): the lower and upper corners

    def plan_probes(self, queries: Floats, k: int) -> Ints:
        nearest_shards = np.zeros((len(queries), 1), np.uint16)
        min_distances = np.full(len(queries), np.inf, np.float32)
        for shard_index, distances in self._iterate_near_shards(queries, min_distances):
            nearest_shards[distances < min_distances] = shard_index
            np.minimum(min_distances, distances, out=min_distances)
        return nearest_shards

    def find_candidate_shards(self, batch: QueryBatch) -> Iterator[tuple[int, Bools]]:
        for shard_index, distances in self._iterate_near_shards(batch.queries, batch.bounds):
            yield shard_index, distances <= batch.bounds

    def search_shard(
        self,
        shard_index: int,
        shard: KDTreeIndex,
        groups: Ints,
        batch: QueryBatch,
        in_index_order: bool,
        k: int,
        keys: Ints,
    ) -> None:
        shard.update_top_k(batch.queries, batch.groups, groups, k, keys, in_index_order)

    def _iterate_near_shards(self, queries: Floats, bounds: Floats) -> Iterator[tuple[int, Floats]]:
        """Yield the shards that may be within `bounds`, nearest first, with each query's distance to their box."""
        batch_distances = self._compute_box_distances(queries.min(axis=0), queries.max(axis=0), self.boxes)
        for shard_index in np.argsort(batch_distances):
            if batch_distances[shard_index] <= bounds.max():
                yield int(shard_index), self._compute_box_distances(queries, queries, self.boxes[shard_index])

    def _compute_box_distances(self, lower: Floats, upper: Floats, boxes: Floats) -> Floats:
        """Return the reduced distances between `boxes` and the boxes with the corners `lower` and `upper`."""
        gaps = np.maximum(np.maximum(boxes[..., 0, :] - upper, lower - boxes[..., 1, :]), 0)
        # Slightly too low, so that rounding never excludes a shard.
        return ((gaps**self.metric.minkowski_order).sum(axis=-1) * (1 - 1e-6)).astype(np.float32)
