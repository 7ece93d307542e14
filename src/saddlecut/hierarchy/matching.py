"""The bottom of a large tree: each round merges the pairs of a greedy matching and contracts the graph.

This takes nearly the same links as merging one pair at a time, in a few parallel passes. A cluster ranks its
neighbors by its outgoing links alone, so the graph is never transposed. The recorded statistics are exact.
"""

from typing import NamedTuple

import numpy as np

from saddlecut.hierarchy.agglomeration_state import (
    FACTORS_DTYPE,
    LinkageParams,
    compute_linkage_score,
    record_merge,
    set_linkage_factors,
)
from saddlecut.hierarchy.contraction import DirectedGraph, GroupGraph
from saddlecut.hierarchy.tree import MergeTree
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.indexing import take_rows
from saddlecut.utils.jit import inline_kernel, kernel
from saddlecut.utils.threads import map_blocks

# A link is eligible if it has this fraction of the priority of the best link at each of its ends.
# A lower fraction needs fewer rounds, but gives measurably worse boundaries than merging one pair at a time.
_MIN_RELATIVE_PRIORITY = 0.6
# A round is slow if it merges less than this fraction of the clusters, as around a hub.
_SLOW_ROUND_FRACTION = 0.02
_MAX_SLOW_ROUNDS = 3
_CLUSTERS_PER_BLOCK = 4096
_N_CANDIDATES = 3
# A candidate link is one 64-bit key: the leading bits of its priority above its target.
_TARGET_MASK = 0xFFFFFFFF
# Candidates are sorted by the leading 16 bits of their priority, in steps of about 3%.
_BIN_SHIFT = 47
# 3/4 of the bits of 1.0, less an offset that centers the error of `_estimate_fourth_root`.
_FOURTH_ROOT_BIAS = 0x2FF35FFFFFFFFFFF


class MatchedGraph(NamedTuple):
    """The graph between the clusters that have not been merged yet."""

    graph: GroupGraph
    nodes: Ints  # (n_vertices,): the tree node of each vertex
    vertex_of_leaf: Ints  # (n_leaves,)


def merge_matched_pairs(
    graph: GroupGraph, tree: MergeTree, min_mass: float, params: LinkageParams, max_clusters: int
) -> MatchedGraph:
    """Fill the first merges of `tree`, until at most `max_clusters` clusters remain or the rounds become slow.

    Overwrites `graph`.
    """
    nodes = np.arange(tree.n_leaves, dtype=np.int32)
    vertex_of_leaf = nodes
    previous_graph = None
    n_slow_rounds = 0
    while len(nodes) > max_clusters and n_slow_rounds < _MAX_SLOW_ROUNDS:
        first_node = 2 * tree.n_leaves - len(nodes)
        pairs = _merge_once(graph, nodes, first_node, tree, min_mass, params)
        n_slow_rounds += len(pairs) < _SLOW_ROUND_FRACTION * len(nodes)
        groups, nodes = _renumber_vertices(pairs, nodes, first_node)
        vertex_of_leaf = take_rows(groups, vertex_of_leaf)
        graph, previous_graph = graph.contract(groups, recycled=previous_graph), graph
    return MatchedGraph(graph, nodes, vertex_of_leaf)


def _merge_once(
    graph: GroupGraph, nodes: Ints, first_node: int, tree: MergeTree, min_mass: float, params: LinkageParams
) -> Ints:
    """Match vertices greedily among their best links, record the merges, and return them with shape (n_pairs, 2)."""
    factors = np.empty(len(nodes), FACTORS_DTYPE)
    map_blocks(_compute_factors, len(nodes), nodes, tree, min_mass, params, factors)
    candidates = graph.map_vertices(_find_candidates, factors)
    partners, pairs = _match_greedily(candidates, candidates[:, 0].view(np.float64).copy())
    del candidates
    weights = graph.map_vertices(_find_partner_weights, partners)
    map_blocks(_record_merges, len(pairs), pairs, first_node, weights, nodes, factors, tree, size=_CLUSTERS_PER_BLOCK)
    return pairs


def _find_candidates(block: DirectedGraph, first_vertex: int, factors: np.ndarray) -> Ints:
    """Return the keys of each vertex's best links, padded with 0."""
    candidates = np.empty((block.n_vertices, _N_CANDIDATES), np.int64)
    map_blocks(_find_best_links, block.n_vertices, block, first_vertex, factors, candidates, size=_CLUSTERS_PER_BLOCK)
    return candidates


def _find_partner_weights(block: DirectedGraph, first_vertex: int, partners: Ints) -> Floats:
    """Return the weight of each vertex's link to its partner, or 0 if it has no such link."""
    weights = np.empty(block.n_vertices)
    map_blocks(_find_link_weights, block.n_vertices, block, partners[first_vertex:], weights)
    return weights


@kernel
def _compute_factors(
    start: int, stop: int, nodes: Ints, tree: MergeTree, min_mass: float, params: LinkageParams, factors: np.ndarray
) -> None:
    for vertex in range(start, stop):
        node = nodes[vertex]
        set_linkage_factors(factors[vertex], tree.size[node], tree.volume[node], tree.mass[node] < min_mass, params)


@inline_kernel
def _estimate_fourth_root(value: float) -> float:
    """Return value^¼ within 4%, by dividing its exponent. Two square roots would double the time of a round."""
    return np.int64((np.float64(value).view(np.int64) >> 2) + _FOURTH_ROOT_BIAS).view(np.float64)


@kernel
def _find_best_links(
    start: int, stop: int, block: DirectedGraph, first_vertex: int, factors: np.ndarray, candidates: Ints
) -> None:
    starts, stops, targets, weights = block
    for row in range(start, stop):
        vertex = first_vertex + row
        cluster = factors[vertex]
        first = second = third = 0
        for link in range(np.uint64(starts[row]), np.uint64(stops[row])):
            target = np.uint32(targets[link])
            neighbor = factors[target]
            weight = 2 * weights[link]  # the reverse link has about the same weight
            score = compute_linkage_score(cluster, neighbor, weight, _estimate_fourth_root(weight))
            priority = score * max(cluster.priority_factor, neighbor.priority_factor)
            key = (np.float64(priority).view(np.int64) & ~_TARGET_MASK | np.int64(target)) * (target != vertex)
            third = max(third, min(second, key))
            second = max(second, min(first, key))
            first = max(first, key)
        candidates[row, 0] = first
        candidates[row, 1] = second
        candidates[row, 2] = third


@kernel
def _match_greedily(candidates: Ints, best_priorities: Floats) -> tuple[Ints, Ints]:
    """Take the eligible `candidates` in order of priority while both ends are free.

    Return each vertex's partner or -1, and the pairs by lower end.
    """
    n_vertices = len(candidates)
    keys = candidates.ravel()
    # A counting sort by decreasing bin. Ineligible candidates go to bin 0.
    bins = np.empty(len(keys), np.uint16)
    cursors = np.zeros(1 << (63 - _BIN_SHIFT), np.int64)
    for index, key in enumerate(keys):
        best_priority = max(best_priorities[index // _N_CANDIDATES], best_priorities[key & _TARGET_MASK])
        is_competitive = np.int64(key).view(np.float64) >= _MIN_RELATIVE_PRIORITY * best_priority
        bins[index] = max(key >> _BIN_SHIFT, 1) * (is_competitive & (key > 0))
        cursors[bins[index]] += 1
    n_eligible = len(keys) - cursors[0]
    position = 0
    for bin_index in range(len(cursors) - 1, -1, -1):
        count = cursors[bin_index]
        cursors[bin_index] = position
        position += count
    links = np.empty((len(keys), 2), np.uint32)
    for index, key in enumerate(keys):
        position = cursors[bins[index]]
        cursors[bins[index]] += 1
        links[position, 0] = index // _N_CANDIDATES
        links[position, 1] = key & _TARGET_MASK
    partners = np.full(n_vertices, -1, np.int32)
    for position in range(n_eligible):
        source = links[position, 0]
        target = links[position, 1]
        if (partners[source] & partners[target]) < 0:
            partners[source] = target
            partners[target] = source
    pairs = np.empty((n_vertices // 2 + 1, 2), np.int32)
    n_pairs = 0
    for vertex in range(n_vertices):
        pairs[n_pairs, 0] = vertex
        pairs[n_pairs, 1] = partners[vertex]
        n_pairs += partners[vertex] > vertex
    return partners, pairs[:n_pairs]


@kernel
def _find_link_weights(start: int, stop: int, block: DirectedGraph, partners: Ints, weights: Floats) -> None:
    for row in range(start, stop):
        weights[row] = 0
        if partners[row] < 0:
            continue
        for link in range(np.uint64(block.starts[row]), np.uint64(block.stops[row])):
            if block.targets[link] == partners[row]:
                weights[row] = block.weights[link]
                break


@kernel
def _record_merges(
    start: int,
    stop: int,
    pairs: Ints,
    first_node: int,
    partner_weights: Floats,
    nodes: Ints,
    factors: np.ndarray,
    tree: MergeTree,
) -> None:
    """Record `pairs[i]` as the node `first_node + i` of `tree`, for i in start..stop."""
    for pair in range(start, stop):
        source = pairs[pair, 0]
        target = pairs[pair, 1]
        weight = partner_weights[source] + partner_weights[target]
        score = compute_linkage_score(factors[source], factors[target], weight, np.sqrt(np.sqrt(weight)))
        left = nodes[target]
        right = nodes[source]
        node = first_node + pair
        record_merge(tree, node, left, right, weight, score)
        tree.boundary_weight[node] = max(tree.boundary_weight[left] + tree.boundary_weight[right] - 2 * weight, 0.0)


@kernel
def _renumber_vertices(pairs: Ints, nodes: Ints, first_node: int) -> tuple[Ints, Ints]:
    """Return each vertex's index after `pairs` have merged, and the tree node of each new vertex."""
    groups = np.full(len(nodes), -1, np.int32)
    new_nodes = np.empty(len(nodes) - len(pairs), np.int32)
    n_groups = pair = 0
    for vertex in range(len(nodes)):
        if groups[vertex] >= 0:
            continue
        groups[vertex] = n_groups
        new_nodes[n_groups] = nodes[vertex]
        if pair < len(pairs) and pairs[pair, 0] == vertex:
            groups[pairs[pair, 1]] = n_groups
            new_nodes[n_groups] = first_node + pair
            pair += 1
        n_groups += 1
    return groups, new_nodes
