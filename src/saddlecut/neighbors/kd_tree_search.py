"""The k-nearest-neighbor kernel of the k-d tree. A batch of nearby queries shares one traversal, one query per lane."""

from typing import TYPE_CHECKING, Any

import numpy as np

from saddlecut.neighbors.base import NO_GROUP
from saddlecut.neighbors.top_k import MASK_BITS, expand_lane_masks, get_kth_distance, insert_candidate
from saddlecut.neighbors.vector import (
    add_magnitudes,
    add_squares,
    fill_vector,
    find_first_lane,
    find_lanes_within,
    load_vector,
    round_to_float32,
    store_vector,
    subtract_lanes,
    take_maximum,
    take_minimum,
)
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import inline_kernel, kernel

if TYPE_CHECKING:
    from saddlecut.neighbors.kd_tree import KDTree

LEAF_SIZE = MASK_BITS
MAX_DEPTH = 64
# Boxes are tested in float32, relative to one query of the batch. To cover the rounding error, a query's bound is
# multiplied by this factor, and increased by a fraction of its reduced distance to that query.
_BOX_BOUND_FACTOR = np.float32(1 + 2e-5)
_L1_ORIGIN_ERROR = 2.0**-21
_L2_ORIGIN_ERROR = 4e-9
_MIN_BOX_BOUND = 1e-37


@kernel
def search_tree(
    start: int,
    stop: int,
    batch_size: int,
    query_columns: Floats,
    tree: "KDTree",
    query_groups: Ints,
    point_groups: Ints,
    node_groups: Ints,
    minkowski_order: int,
    k: int,
    keys: Ints,
) -> None:
    """Fill `keys` for the queries start..stop, skipping the points of each query's own group.

    `query_columns` has shape (n_features, n_queries). `batch_size` consecutive queries, at most LEAF_SIZE, share one
    traversal.
    """
    columns, node_ranges, node_bounds = tree
    n_features = len(columns)
    is_l1 = minkowski_order == 1
    origin = np.empty(n_features)
    offsets = np.zeros((n_features, LEAF_SIZE), np.float32)
    margins = np.zeros(LEAF_SIZE, np.float32)
    box_bounds = np.empty(LEAF_SIZE, np.float32)
    distances = np.empty(LEAF_SIZE * LEAF_SIZE, np.float32)
    masks = np.empty(LEAF_SIZE, np.int64)
    positions = np.empty(len(distances) + MASK_BITS, np.uint64)
    stack = np.empty(MAX_DEPTH, np.int64)
    for batch_start in range(start, stop, batch_size):
        n_queries = min(batch_size, stop - batch_start)
        first_row = batch_start - start
        _center_batch(query_columns, batch_start, n_queries, is_l1, origin, offsets, margins)
        batch_group = query_groups[batch_start]
        box_bounds[n_queries:] = -1
        for lane in range(n_queries):
            batch_group = batch_group if query_groups[batch_start + lane] == batch_group else NO_GROUP
            box_bounds[lane] = get_kth_distance(keys, first_row + lane, k) * _BOX_BOUND_FACTOR + margins[lane]
        stack[0] = 1
        depth = np.uint64(1)
        while depth:
            depth -= np.uint64(1)
            node = np.uint64(stack[depth])
            if node_groups[node] == batch_group:
                continue
            box_distances = _compute_box_distances(node_bounds, node, origin, offsets, is_l1)
            active_lanes = find_lanes_within(box_distances, load_vector(box_bounds, (0,), LEAF_SIZE))
            if node_groups[node] >= 0 and batch_group == NO_GROUP:
                for lane in range(n_queries):
                    active_lanes &= ~((query_groups[batch_start + lane] == node_groups[node]) << lane)
            if not active_lanes:
                continue
            left = 2 * stack[depth]
            if left < len(node_ranges):
                is_left_nearer = _is_left_child_nearer(node_bounds, left, origin)
                stack[depth] = left + is_left_nearer
                stack[depth + np.uint64(1)] = left + 1 - is_left_nearer
                depth += np.uint64(2)
                continue
            leaf_start = node_ranges[node, 0]
            occupied_lanes = (1 << (node_ranges[node, 1] - leaf_start)) - 1
            count = np.uint64(0)
            while active_lanes:
                lane = find_first_lane(active_lanes)
                active_lanes &= active_lanes - 1
                leaf_distances = _compute_leaf_distances(columns, leaf_start, query_columns, batch_start + lane, is_l1)
                store_vector(distances, (lane * LEAF_SIZE,), leaf_distances)
                point_lanes = find_lanes_within(leaf_distances, box_bounds[np.uint64(lane)]) & occupied_lanes
                masks[count] = lane * LEAF_SIZE << MASK_BITS | point_lanes
                count += np.uint64(point_lanes != 0)
            for slot in range(expand_lane_masks(masks, count, positions)):
                position = positions[slot]
                query_lane = position // np.uint64(LEAF_SIZE)
                point = leaf_start + np.int64(position % np.uint64(LEAF_SIZE))
                if point_groups[np.uint64(point)] != query_groups[np.uint64(batch_start) + query_lane]:
                    insert_candidate(keys, first_row + np.int64(query_lane), distances[position], point)
            for slot in range(count):
                query_lane = np.uint64(masks[slot] >> MASK_BITS) // np.uint64(LEAF_SIZE)
                kth_distance = get_kth_distance(keys, first_row + np.int64(query_lane), k)
                box_bounds[query_lane] = kth_distance * _BOX_BOUND_FACTOR + margins[query_lane]


@inline_kernel
def _center_batch(
    query_columns: Floats, start: int, n_queries: int, is_l1: bool, origin: Floats, offsets: Floats, margins: Floats
) -> None:
    """Set `origin` to the batch's middle query, `offsets` to the queries relative to it, and their error `margins`."""
    margins[:n_queries] = _MIN_BOX_BOUND
    for feature in range(len(origin)):
        origin[feature] = query_columns[feature, start + n_queries // 2]
        for lane in range(n_queries):
            offset = query_columns[feature, np.uint64(start + lane)] - origin[feature]
            offsets[feature, lane] = offset
            margins[lane] += _L1_ORIGIN_ERROR * abs(offset) if is_l1 else _L2_ORIGIN_ERROR * offset * offset


@inline_kernel
def _compute_box_distances(node_bounds: Floats, node: np.uint64, origin: Floats, offsets: Floats, is_l1: bool) -> Any:
    """Return the vector of approximate reduced distances from the batch's queries to the bounding box of `node`."""
    sums = fill_vector(np.float32(0), LEAF_SIZE)
    for feature in range(np.uint64(len(origin))):
        values = load_vector(offsets, (feature, 0), LEAF_SIZE)
        nearest = take_maximum(values, node_bounds[node, 0, feature] - origin[feature])
        nearest = take_minimum(nearest, node_bounds[node, 1, feature] - origin[feature])
        gaps = subtract_lanes(nearest, values)
        sums = add_magnitudes(sums, gaps) if is_l1 else add_squares(sums, gaps)
    return sums


@inline_kernel
def _compute_leaf_distances(columns: Floats, leaf_start: int, query_columns: Floats, query: int, is_l1: bool) -> Any:
    """Return the float32 vector of reduced distances from `query` to the points of a leaf."""
    sums = fill_vector(0.0, LEAF_SIZE)
    for feature in range(np.uint64(len(columns))):
        values = load_vector(columns, (feature, leaf_start), LEAF_SIZE)
        differences = subtract_lanes(values, query_columns[feature, np.uint64(query)])
        sums = add_magnitudes(sums, differences) if is_l1 else add_squares(sums, differences)
    return round_to_float32(sums)


@inline_kernel
def _is_left_child_nearer(node_bounds: Floats, left: int, origin: Floats) -> bool:
    """Return whether the box of the node `left` is at most as far from `origin` as that of its sibling."""
    left_node = np.uint64(left)
    right_node = np.uint64(left + 1)
    difference = 0.0
    for feature in range(np.uint64(len(origin))):
        value = origin[feature]
        left_gap = min(max(value, node_bounds[left_node, 0, feature]), node_bounds[left_node, 1, feature]) - value
        right_gap = min(max(value, node_bounds[right_node, 0, feature]), node_bounds[right_node, 1, feature]) - value
        difference += left_gap * left_gap - right_gap * right_gap
    return difference <= 0
