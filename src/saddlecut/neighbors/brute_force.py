"""Exact search in any dimension: every query against every point, one block at a time."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from saddlecut.neighbors.base import (
    Edges,
    NeighborIndex,
    Neighbors,
    get_nearest_edges,
    make_ungrouped,
    sample_per_group,
    search_in_blocks,
)
from saddlecut.neighbors.metric import Metric
from saddlecut.neighbors.scan import ProbePlan, scan_points
from saddlecut.utils.arrays import Floats, Ints, Matrix
from saddlecut.utils.threads import map_blocks

OUTGOING_EDGE_SAMPLE_SIZE = 2048
_MIN_SEPARATE_COMPONENT_SIZE = 128
# A block of queries amortizes the transposition of the points that it scans, and the Python calls.
_MIN_BLOCK_SIZE = 128
_MAX_BLOCK_SIZE = 8192
_MIN_PAIRS_PER_BLOCK = 1 << 21

# A function with the signature and the results of `search_on_cpu`.
SearchFunction: TypeAlias = Callable[["BruteForceIndex", Floats, Ints, Ints, int], Neighbors]


def search_on_cpu(
    index: "BruteForceIndex", queries: Floats, query_groups: Ints, point_groups: Ints, k: int
) -> Neighbors:
    """Find the `k` nearest points of each query among those that it probes, skipping the query's own group."""

    def search_block(start: int, stop: int, keys: Ints) -> None:
        block = queries[start:stop]
        probe_plan = index.plan_probes(block, k)
        scan_points(index.points, point_groups, block, query_groups[start:stop], probe_plan, index.metric, k, keys)

    min_block_size = max(_MIN_PAIRS_PER_BLOCK // max(index.count_scanned_points(), 1), _MIN_BLOCK_SIZE)
    block_size = min(max(-(-len(queries) // 16), min_block_size), _MAX_BLOCK_SIZE)
    squared = index.metric.minkowski_order == 2
    return search_in_blocks(search_block, len(queries), k, block_size=block_size, squared=squared)


class BruteForceIndex(NeighborIndex):
    """Exact search over float32 or float64 points of shape (n_points, n_features)."""

    points: Floats

    def __init__(self, points: Floats, metric: Metric = Metric.EUCLIDEAN) -> None:
        self.points = np.ascontiguousarray(points)
        self.metric = metric
        self.order = np.arange(len(points), dtype=np.int32)

    def find_neighbors(self, k: int, search: SearchFunction = search_on_cpu) -> Neighbors:
        self_indices = np.arange(len(self.points), dtype=np.int32)
        return search(self, self.points, self_indices, self_indices, k)

    def query(self, queries: Floats, k: int, search: SearchFunction = search_on_cpu) -> Neighbors:
        queries = np.ascontiguousarray(queries, self.points.dtype)
        return search(self, queries, make_ungrouped(len(queries)), self.order, k)

    def find_outgoing_edges(self, component_labels: Ints) -> Edges:
        return find_sampled_outgoing_edges(self.points, component_labels, self.metric)

    def get_diagnostics(self) -> dict[str, Any]:
        return {"search": "exact", "recall": 1.0}

    def count_scanned_points(self) -> int:
        """Return about how many points one query scans."""
        return len(self.points)

    def plan_probes(self, queries: Floats, k: int, search: SearchFunction = search_on_cpu) -> ProbePlan | None:
        """Return the cells that each query probes for its `k` nearest points, or None to scan all points."""
        return None


def find_sampled_outgoing_edges(points: Matrix, component_labels: Ints, metric: Metric) -> Edges:
    """Find the shortest edges out of each component within a sample. A small index is sampled completely."""
    sample = sample_per_group(component_labels, OUTGOING_EDGE_SAMPLE_SIZE)
    sample_points = points[sample]
    labels = component_labels[sample]
    nearest = Neighbors(np.empty((len(sample), 1), np.int32), np.empty((len(sample), 1), np.float32))
    # The scan ranks a query's own component before it skips it, so a large component is left out of its index.
    is_large = np.bincount(labels) >= _MIN_SEPARATE_COMPONENT_SIZE
    subsets = [(labels == label, labels != label) for label in np.flatnonzero(is_large)]
    subsets.append((~is_large[labels], np.ones(len(sample), bool)))

    def search_subset(position: int, _: int) -> None:
        is_query, is_target = subsets[position]
        index = BruteForceIndex(sample_points[is_target], metric)
        queries = np.ascontiguousarray(sample_points[is_query])
        found = search_on_cpu(index, queries, labels[is_query], labels[is_target], 1)
        nearest.indices[is_query] = np.append(sample[is_target], -1)[found.indices]
        nearest.distances[is_query] = found.distances

    map_blocks(search_subset, len(subsets), size=1)
    return get_nearest_edges(sample, nearest)
