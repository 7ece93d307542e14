"""Exact search in few dimensions: a k-d tree whose leaves are scanned with vector instructions.

The tree has the layout of a binary heap: node 1 is the root, node i has the children 2i and 2i + 1, and the second
half of the nodes are leaves.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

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
from saddlecut.neighbors.kd_tree_search import LEAF_SIZE, search_tree
from saddlecut.neighbors.metric import Metric
from saddlecut.neighbors.top_k import allocate_aligned
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import inline_kernel, kernel
from saddlecut.utils.threads import map_blocks

# The group of a node whose points belong to several groups.
_MIXED_GROUPS = -1
# Distance bounds are widened by this factor, so that float32 rounding excludes no edge.
BOUND_MARGIN = 1.001


class KDTree(NamedTuple):
    """The arrays of a k-d tree."""

    columns: Floats  # (n_features, n_points rounded up to whole leaves), padded with infinity
    node_ranges: Ints  # (n_nodes, 2): the start and stop point index of each node
    node_bounds: Floats  # (n_nodes, 2, n_features): the lower and upper corner of each node's bounding box


class KDTreeIndex(NeighborIndex):
    """A k-d tree over points of shape (n_points, n_features)."""

    def __init__(self, points: Floats, metric: Metric = Metric.EUCLIDEAN) -> None:
        n_points, n_features = points.shape
        n_leaves = -(-n_points // LEAF_SIZE)
        columns = allocate_aligned((n_features, n_leaves * LEAF_SIZE), np.float64)
        columns[:, n_points:] = np.inf
        columns[:, :n_points] = points.T
        self.metric = metric
        self.order = np.arange(n_points, dtype=np.int32)
        self.tree = KDTree(columns, _compute_node_ranges(n_points, n_leaves), np.zeros((2 * n_leaves, 2, n_features)))
        for level in _list_levels(2 * n_leaves):
            nodes_per_block = max(len(level) * 65_536 // n_points, 1)
            map_blocks(_split_nodes, len(level), level.start, self.tree, self.order, size=nodes_per_block)

    @property
    def points(self) -> Floats:  # type: ignore[override]
        return self.tree.columns.T[: len(self.order)]

    def find_neighbors(self, k: int) -> Neighbors:
        self_indices = np.arange(len(self.order), dtype=np.int32)
        return self._search(self.tree.columns, self_indices, self_indices, k, batch_size=LEAF_SIZE)

    def query(self, queries: Floats, k: int) -> Neighbors:
        return self._search(queries.T, make_ungrouped(len(queries)), self.order, k, batch_size=1)

    def find_outgoing_edges(self, component_labels: Ints) -> Edges:
        """Find edges between components, including the shortest one out of each."""
        columns, node_ranges, node_bounds = self.tree
        node_groups = self._get_node_groups(component_labels)
        order = self.metric.minkowski_order

        def search_other_components(points: Ints, batch_size: int, max_distances: Floats | None = None) -> Neighbors:
            bounds = None if max_distances is None else (max_distances * BOUND_MARGIN) ** order
            query_groups = component_labels[points]
            return self._search(columns[:, points], query_groups, component_labels, 1, batch_size, node_groups, bounds)

        # The sample only bounds the later searches, so its size affects their time and never the shortest edges.
        sample = sample_per_group(component_labels, min(len(component_labels) // 64 + 1, 256))
        upper_bounds = np.full(component_labels.max() + 1, np.inf, np.float32)
        np.minimum.at(upper_bounds, component_labels[sample], search_other_components(sample, 1).distances[:, 0])

        # A leaf's first point represents it: the distances of its other points differ by at most the diagonal.
        n_leaves = len(node_ranges) // 2
        leaves = n_leaves + np.argsort(node_ranges[n_leaves:, 0], kind="stable")
        first_points = node_ranges[leaves, 0]
        leaf_labels = component_labels[first_points]
        diagonals = np.linalg.norm(node_bounds[leaves, 1] - node_bounds[leaves, 0], order, axis=1)
        nearest = search_other_components(first_points, LEAF_SIZE, upper_bounds[leaf_labels] + diagonals)
        leaf_distances = np.where(nearest.indices[:, 0] < 0, np.float32(np.inf), nearest.distances[:, 0])
        np.minimum.at(upper_bounds, leaf_labels, leaf_distances)

        leaf_distances[node_groups[leaves] == _MIXED_GROUPS] = 0
        is_near_leaf = leaf_distances <= (upper_bounds[leaf_labels] + diagonals) * BOUND_MARGIN
        points = (first_points[is_near_leaf, None] + np.arange(LEAF_SIZE)).ravel().astype(np.int32)
        points = points[points < len(component_labels)]
        leaf_of_point = points // LEAF_SIZE
        offsets = np.linalg.norm(columns.take(points, 1) - columns.take(first_points[leaf_of_point], 1), order, axis=0)
        max_leaf_distances = (upper_bounds[component_labels[points]] + offsets) * BOUND_MARGIN
        candidates = points[leaf_distances[leaf_of_point] <= max_leaf_distances]
        nearest = search_other_components(candidates, LEAF_SIZE, upper_bounds[component_labels[candidates]])
        return get_nearest_edges(candidates, nearest)

    def update_top_k(
        self, queries: Floats, query_groups: Ints, point_groups: Ints, k: int, keys: Ints, in_tree_order: bool
    ) -> None:
        """Insert the points outside each query's group into its row of `keys`.

        `in_tree_order` states that consecutive queries are close, so that they can share a traversal.
        """
        columns = np.ascontiguousarray(queries.T, np.float64)
        batch_size = LEAF_SIZE if in_tree_order else 1
        node_groups = self._get_node_groups(point_groups)
        order = self.metric.minkowski_order
        search_tree(
            0, len(queries), batch_size, columns, self.tree, query_groups, point_groups, node_groups, order, k, keys
        )

    def get_diagnostics(self) -> dict[str, Any]:
        return {"search": "tree", "recall": 1.0}

    def _get_node_groups(self, point_groups: Ints) -> Ints:
        """Return the group that all points of each node share, or _MIXED_GROUPS."""
        group_changes = np.flatnonzero(point_groups[1:] != point_groups[:-1])
        first_points = self.tree.node_ranges[:, 0]
        last_points = self.tree.node_ranges[:, 1] - 1
        is_uniform = np.searchsorted(group_changes, first_points) == np.searchsorted(group_changes, last_points)
        return np.where(is_uniform, point_groups[first_points], np.int32(_MIXED_GROUPS))

    def _search(
        self,
        query_columns: Floats,
        query_groups: Ints,
        point_groups: Ints,
        k: int,
        batch_size: int,
        node_groups: Ints | None = None,
        max_reduced_distances: Floats | None = None,
    ) -> Neighbors:
        columns = np.ascontiguousarray(query_columns, np.float64)
        order = self.metric.minkowski_order
        if node_groups is None:
            node_groups = np.full(len(self.tree.node_ranges), _MIXED_GROUPS, np.int32)

        def search_block(start: int, stop: int, keys: Ints) -> None:
            search_tree(
                start, stop, batch_size, columns, self.tree, query_groups, point_groups, node_groups, order, k, keys
            )

        return search_in_blocks(
            search_block,
            len(query_groups),
            k,
            block_size=4096,
            squared=order == 2,
            max_reduced_distances=max_reduced_distances,
        )


def split_top_levels(
    get_column: Callable[[int], Floats], n_points: int, n_features: int, depth: int
) -> tuple[Ints, Ints]:
    """Build the first `depth` levels of a tree, one column at a time. Return the point order and the subtree offsets.

    A `KDTreeIndex` of a subtree's points, in that order, equals that subtree of the whole tree.
    """
    n_leaves = -(-n_points // LEAF_SIZE)
    depth = min(depth, n_leaves.bit_length() - 1)
    node_ranges = _compute_node_ranges(n_points, n_leaves)
    order = np.arange(n_points, dtype=np.int32)
    # A tree of one column, which holds each point's coordinate along the widest side of its node.
    tree = KDTree(np.empty((1, n_points)), node_ranges, np.empty((1 << depth, 2, 1)))
    for level in _list_levels(1 << depth):
        max_extents = np.full(level.stop, -np.inf)
        for feature in range(n_features):
            values = get_column(feature)[order].astype(np.float64, copy=False)
            for node in level:
                start, stop = node_ranges[node]
                extent = np.ptp(values[start:stop])
                if extent > max_extents[node]:
                    max_extents[node] = extent
                    tree.columns[0, start:stop] = values[start:stop]
        map_blocks(_split_nodes, len(level), level.start, tree, order, size=1)
    return order, np.append(node_ranges[1 << depth : 2 << depth, 0], n_points)


def _list_levels(n_nodes: int) -> list[range]:
    return [range(1 << depth, min(2 << depth, n_nodes)) for depth in range((n_nodes - 1).bit_length())]


def _compute_node_ranges(n_points: int, n_leaves: int) -> Ints:
    """Lay out a heap in which every leaf but the last is full."""
    node_ranges = np.zeros((2 * n_leaves, 2), np.int64)
    levels = _list_levels(2 * n_leaves)
    # From left to right, the leaves of the deepest level come before those one level up.
    leaf_starts = (np.arange(n_leaves, 2 * n_leaves) - levels[-1].start) % n_leaves * LEAF_SIZE
    node_ranges[n_leaves:] = np.c_[leaf_starts, np.minimum(leaf_starts + LEAF_SIZE, n_points)]
    for level in reversed(levels):
        inner_nodes = np.arange(level.start, min(level.stop, n_leaves))
        node_ranges[inner_nodes, 0] = node_ranges[2 * inner_nodes, 0]
        node_ranges[inner_nodes, 1] = node_ranges[2 * inner_nodes + 1, 1]
    return node_ranges


@kernel
def _split_nodes(start: int, stop: int, first_node: int, tree: KDTree, order: Ints) -> None:
    """Fill the bounds of one level's nodes, and partition `tree.columns` and `order` along each one's widest side."""
    columns, node_ranges, node_bounds = tree
    for node in range(first_node + start, first_node + stop):
        low = node_ranges[node, 0]
        high = node_ranges[node, 1]
        axis = 0
        for feature in range(len(columns)):
            min_value = np.inf
            max_value = -np.inf
            for value in columns[feature, low:high]:
                min_value = min(min_value, value)
                max_value = max(max_value, value)
            node_bounds[node, 0, feature] = min_value
            node_bounds[node, 1, feature] = max_value
            if max_value - min_value > node_bounds[node, 1, axis] - node_bounds[node, 0, axis]:
                axis = feature
        if 2 * node < len(node_ranges):
            _quickselect(columns, order, axis, low, high, node_ranges[2 * node, 1])


@inline_kernel
def _quickselect(columns: Floats, order: Ints, axis: int, low: int, high: int, middle: int) -> None:
    """Reorder the points low..high so that, along `axis`, none before `middle` exceeds any from `middle` on."""
    values = columns[axis]
    while low < middle < high:
        size = high - low
        left = values[low + size // 4]
        center = values[low + size // 2]
        right = values[high - 1 - size // 4]
        pivot = max(min(left, center), min(max(left, center), right))
        boundary = _partition_points(columns, order, axis, low, high, pivot)
        if boundary == low:  # the pivot is the minimum: skip all its duplicates
            low = _partition_points(columns, order, axis, low, high, np.nextafter(pivot, np.inf))
        elif boundary <= middle:
            low = boundary
        else:
            high = boundary


@inline_kernel
def _partition_points(columns: Floats, order: Ints, axis: int, low: int, high: int, pivot: float) -> int:
    """Move the points below `pivot` to the front and return where they end. Swapping always avoids a branch."""
    boundary = np.uint64(low)
    for i in range(np.uint64(low), np.uint64(high)):
        is_below = columns[axis, i] < pivot
        for feature in range(len(columns)):
            columns[feature, i], columns[feature, boundary] = columns[feature, boundary], columns[feature, i]
        order[i], order[boundary] = order[boundary], order[i]
        boundary += np.uint64(is_below)
    return np.int64(boundary)  # type: ignore[return-value]
