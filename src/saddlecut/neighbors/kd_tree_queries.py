"""Two exact float64 queries on a k-d tree: the weight within a radius, and the nearest point of lower rank."""

import numpy as np

from saddlecut.neighbors.kd_tree import KDTree
from saddlecut.neighbors.kd_tree_search import MAX_DEPTH
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import inline_kernel, inline_reduction_kernel, kernel
from saddlecut.utils.threads import map_blocks


def sum_weights_within_radius(tree: KDTree, weights: Floats, radius: float) -> Floats:
    """Return the sum of the integer `weights` at a distance below `radius` from each point, itself included."""
    # The smallest value whose square root rounds to at least `radius`, so that ties are resolved as for distances.
    squared_radius = radius**2 * (1 - 2.0**-50)
    while np.sqrt(squared_radius) < radius:
        squared_radius = np.nextafter(squared_radius, np.inf)
    cumulative_weights = np.r_[0, np.cumsum(weights)]
    node_weights = cumulative_weights[tree.node_ranges[:, 1]] - cumulative_weights[tree.node_ranges[:, 0]]
    totals = np.zeros(len(weights))
    n_leaves = len(tree.node_ranges) // 2
    map_blocks(_sum_weights_per_leaf, n_leaves, tree, weights, node_weights, squared_radius, totals, size=128)
    return totals


def find_nearest_lower_rank(tree: KDTree, ranks: Ints, max_distance: float) -> tuple[Ints, Floats]:
    """See `ranked.find_nearest_of_lower_rank`."""
    nearest_points = np.full(len(ranks), -1, np.int32)
    squared_distances = np.full(len(ranks), max_distance**2)
    min_ranks = np.empty(len(tree.node_ranges), np.int32)
    _compute_min_ranks(tree.node_ranges, ranks, min_ranks)
    n_leaves = len(tree.node_ranges) // 2
    map_blocks(_find_nearest_per_leaf, n_leaves, tree, ranks, min_ranks, nearest_points, squared_distances, size=512)
    return nearest_points, np.where(nearest_points >= 0, np.sqrt(squared_distances), np.inf)


@inline_kernel
def _compute_squared_distances(columns: Floats, point: int, start: int, stop: int, output: Floats) -> None:
    """Fill `output` with the squared distances from `point` to the points start..stop."""
    for j in range(stop - start):
        output[j] = 0.0
    for feature in range(len(columns)):
        value = columns[feature, point]
        for j in range(stop - start):
            output[j] += (columns[feature, np.uint64(start + j)] - value) ** 2


@inline_kernel
def _compute_node_distance(columns: Floats, point: int, node_bounds: Floats, node: int) -> float:
    """Return the squared distance from `point` to the bounding box of `node`."""
    total = 0.0
    for feature in range(len(columns)):
        value = columns[feature, point]
        total += max(node_bounds[node, 0, feature] - value, value - node_bounds[node, 1, feature], 0.0) ** 2
    return total


@inline_reduction_kernel
def _sum_weights_below(
    squared_distances: Floats, squared_radius: float, weights: Floats, start: int, stop: int
) -> float:
    total = 0.0
    for j in range(stop - start):
        total += weights[np.uint64(start + j)] * (squared_distances[j] < squared_radius)
    return total


@kernel
def _sum_weights_per_leaf(
    start: int, stop: int, tree: KDTree, weights: Floats, node_weights: Floats, squared_radius: float, totals: Floats
) -> None:
    """Add to `totals` for the points of the leaves start..stop. A node entirely within the radius is added at once."""
    columns, node_ranges, node_bounds = tree
    n_leaves = len(node_ranges) // 2
    stack = np.empty(MAX_DEPTH, np.int64)
    squared_distances = np.empty(columns.shape[1])
    for leaf in range(n_leaves + start, n_leaves + stop):
        stack[0] = 1
        depth = 1
        common_weight = 0.0
        while depth:
            depth -= 1
            node = stack[depth]
            min_squared_distance = 0.0
            max_squared_distance = 0.0
            for feature in range(len(columns)):
                gap_above = node_bounds[node, 0, feature] - node_bounds[leaf, 1, feature]
                gap_below = node_bounds[leaf, 0, feature] - node_bounds[node, 1, feature]
                min_squared_distance += max(gap_above, gap_below, 0.0) ** 2
                max_squared_distance += min(gap_above, gap_below) ** 2
            if max_squared_distance < squared_radius:
                common_weight += node_weights[node]
            elif min_squared_distance < squared_radius and node < n_leaves:
                stack[depth] = 2 * node
                stack[depth + 1] = 2 * node + 1
                depth += 2
            elif min_squared_distance < squared_radius:
                node_start = node_ranges[node, 0]
                node_stop = node_ranges[node, 1]
                for point in range(node_ranges[leaf, 0], node_ranges[leaf, 1]):
                    if _compute_node_distance(columns, point, node_bounds, node) < squared_radius:
                        _compute_squared_distances(columns, point, node_start, node_stop, squared_distances)
                        totals[point] += _sum_weights_below(
                            squared_distances, squared_radius, weights, node_start, node_stop
                        )
        for point in range(node_ranges[leaf, 0], node_ranges[leaf, 1]):
            totals[point] += common_weight


@kernel
def _compute_min_ranks(node_ranges: Ints, ranks: Ints, min_ranks: Ints) -> None:
    for node in range(len(node_ranges) - 1, 0, -1):
        if 2 * node < len(node_ranges):
            min_ranks[node] = min(min_ranks[2 * node], min_ranks[2 * node + 1])
        else:
            min_ranks[node] = ranks[node_ranges[node, 0]]
            for point in range(node_ranges[node, 0], node_ranges[node, 1]):
                min_ranks[node] = min(min_ranks[node], ranks[point])


@kernel
def _find_nearest_per_leaf(
    start: int, stop: int, tree: KDTree, ranks: Ints, min_ranks: Ints, nearest_points: Ints, squared_bounds: Floats
) -> None:
    """Fill `nearest_points` and lower `squared_bounds` for the points of the leaves start..stop."""
    columns, node_ranges, node_bounds = tree
    n_leaves = len(node_ranges) // 2
    stack = np.empty(2 * MAX_DEPTH, np.int64)
    squared_distances = np.empty(columns.shape[1])
    for leaf in range(n_leaves + start, n_leaves + stop):
        for point in range(node_ranges[leaf, 0], node_ranges[leaf, 1]):
            # The point's own leaf, then the sibling of each ancestor: near nodes first, which prunes the far ones.
            stack[0] = leaf
            depth = 1
            ancestor = leaf
            nearest = -1
            bound = squared_bounds[point]
            while depth or ancestor > 1:
                if depth:
                    depth -= 1
                    node = stack[depth]
                else:
                    node = ancestor ^ 1
                    ancestor >>= 1
                if min_ranks[node] >= ranks[point] or _compute_node_distance(columns, point, node_bounds, node) > bound:
                    continue
                if node < n_leaves:
                    left = _compute_node_distance(columns, point, node_bounds, 2 * node)
                    right = _compute_node_distance(columns, point, node_bounds, 2 * node + 1)
                    nearer_child = 2 * node + (right < left)
                    stack[depth] = nearer_child ^ 1
                    stack[depth + 1] = nearer_child
                    depth += 2
                    continue
                node_start = node_ranges[node, 0]
                node_stop = node_ranges[node, 1]
                _compute_squared_distances(columns, point, node_start, node_stop, squared_distances)
                for other in range(node_start, node_stop):
                    squared_distance = squared_distances[other - node_start]
                    is_candidate = (squared_distance <= bound) & (ranks[other] < ranks[point])
                    if is_candidate and (squared_distance < bound or (nearest >= 0 and ranks[other] < ranks[nearest])):
                        nearest = other
                        bound = squared_distance
            nearest_points[point] = nearest
            squared_bounds[point] = bound
