"""Merge the vertices of a graph into a tree, highest linkage score first.

The two phases let the caller connect the components of the graph in between, when the graph is small.
"""

from typing import NamedTuple

import numpy as np

from saddlecut.hierarchy.agglomeration_state import (
    SMALL_CLUSTER_PRIORITY,
    AgglomerationState,
    LinkAccumulator,
    LinkageParams,
    init_state,
    merge_pair,
    update_best_link,
)
from saddlecut.hierarchy.contraction import DirectedGraph, GroupGraph
from saddlecut.hierarchy.matching import merge_matched_pairs
from saddlecut.hierarchy.tree import MergeTree
from saddlecut.utils.arrays import Floats, Ints, SparseMatrix
from saddlecut.utils.jit import inline_kernel, kernel
from saddlecut.utils.sorting import sort_keys
from saddlecut.utils.threads import map_blocks

# The last clusters, at most this many, merge one pair at a time.
MAX_SEQUENTIAL_CLUSTERS = 4096
_CLUSTER_ID_MASK = 0xFFFFFFFF
_MIN_VOLUME = np.finfo(float).tiny


class ContractedGraph(NamedTuple):
    """The symmetric graph between the clusters that have not been merged yet."""

    graph: SparseMatrix
    nodes: Ints  # (n_vertices,): the tree node of each vertex
    vertex_of_leaf: Ints  # (n_leaves,)


class PartialTree(NamedTuple):
    """A tree whose last merges are not filled yet, and the graph between its current clusters."""

    tree: MergeTree
    contracted: ContractedGraph
    min_mass: float
    params: LinkageParams


def start_merging(
    graph: GroupGraph, sizes: Floats, masses: Floats, min_mass: float, params: LinkageParams
) -> PartialTree:
    """Merge the vertices of `graph` until at most about MAX_SEQUENTIAL_CLUSTERS clusters remain."""
    # One compiled signature.
    min_mass = float(min_mass)
    params = LinkageParams._make(map(float, params))
    n_leaves = graph.n_vertices
    n_nodes = 2 * n_leaves - 1
    node_sizes = np.zeros(n_nodes)
    tree = MergeTree(
        children=np.empty((n_leaves - 1, 2), np.int32),
        cut_weight=np.empty(n_leaves - 1),
        linkage_score=np.empty(n_leaves - 1),
        size=node_sizes,
        mass=node_sizes if np.array_equal(masses, sizes) else np.zeros(n_nodes),  # one array saves memory
        volume=np.zeros(n_nodes),
        boundary_weight=np.zeros(n_nodes),
    )
    tree.size[:n_leaves] = sizes
    tree.mass[:n_leaves] = masses
    volumes = tree.volume[:n_leaves]
    graph.accumulate(_add_leaf_weights, volumes, tree.boundary_weight[:n_leaves])
    volumes += tree.boundary_weight[:n_leaves]
    np.maximum(volumes, _MIN_VOLUME, out=volumes)
    matched = merge_matched_pairs(graph, tree, min_mass, params, MAX_SEQUENTIAL_CLUSTERS)
    contracted = ContractedGraph(matched.graph.to_symmetric(), matched.nodes, matched.vertex_of_leaf)
    return PartialTree(tree, contracted, min_mass, params)


def finish_merging(partial_tree: PartialTree, connecting_links: SparseMatrix | None = None) -> MergeTree:
    """Complete `partial_tree` in place. Its graph, plus the symmetric `connecting_links`, must be connected."""
    tree, contracted, min_mass, params = partial_tree
    graph = contracted.graph
    if connecting_links is not None and connecting_links.nnz:
        graph = graph + connecting_links
        tree.volume[contracted.nodes] += connecting_links.sum(axis=1)
    state = init_state(graph, contracted.nodes, tree, min_mass, params)
    _merge_sequentially(state, LinkAccumulator.from_state(state), tree)
    if tree.n_leaves > MAX_SEQUENTIAL_CLUSTERS:
        _sort_merges(tree, min_mass)
    return tree


def _sort_merges(tree: MergeTree, min_mass: float) -> None:
    """Reorder the merges in place, as if made one at a time: by priority, but none before those of its children."""
    n_leaves = tree.n_leaves
    keys = np.zeros(2 * n_leaves - 1, np.int32)
    _compute_merge_sort_keys(tree, min_mass, keys)
    _, order = sort_keys(keys[n_leaves:])
    new_node_ids = np.arange(2 * n_leaves - 1, dtype=np.int32)
    new_node_ids[n_leaves:][order] = new_node_ids[n_leaves:].copy()

    fields = list({id(field): field for field in tree}.values())  # `mass` may be `size`

    def reorder_field(index: int, _: int) -> None:
        merge_values = fields[index][1 - n_leaves :]
        reordered = merge_values.take(order, axis=0)
        merge_values[:] = new_node_ids.take(reordered) if fields[index] is tree.children else reordered

    map_blocks(reorder_field, len(fields), size=1)


@kernel
def _compute_merge_sort_keys(tree: MergeTree, min_mass: float, keys: Ints) -> None:
    """Give each inner node a key that decreases with its priority and is at least the keys of its children."""
    for merge in range(len(tree.children)):
        left = tree.children[merge, 0]
        right = tree.children[merge, 1]
        has_small_child = min(tree.mass[left], tree.mass[right]) < min_mass
        priority = tree.linkage_score[merge] * (SMALL_CLUSTER_PRIORITY if has_small_child else 1.0)
        key = 0x7FFFFFFF - (np.float64(priority).view(np.int64) >> 32)
        keys[len(tree.children) + 1 + merge] = max(key, keys[left], keys[right])


def _add_leaf_weights(block: DirectedGraph, first_vertex: int, loop_weights: Floats, boundary_weights: Floats) -> None:
    """Add the links of `block` to the weights of their ends in W + Wᵀ: loops to one array, the others to the second."""
    # Unlike a kernel, this function is pickled by name, so workers use their cache of compiled code.
    _add_link_weights(block, first_vertex, loop_weights, boundary_weights)


@kernel
def _add_link_weights(block: DirectedGraph, first_vertex: int, loop_weights: Floats, boundary_weights: Floats) -> None:
    starts, stops, targets, weights = block
    for row in range(len(starts)):
        vertex = first_vertex + row
        loop_weight = outgoing_weight = 0.0
        for link in range(np.uint64(starts[row]), np.uint64(stops[row])):
            target = np.uint32(targets[link])
            weight = weights[link] * (target != vertex)
            loop_weight += weights[link] - weight
            outgoing_weight += weight
            boundary_weights[target] += weight
        loop_weights[vertex] = 2 * loop_weight
        boundary_weights[vertex] += outgoing_weight


@inline_kernel
def _sift_down(heap: Ints, heap_size: int, position: int, key: int) -> None:
    """Insert `key` at `position` of a max-heap, and restore the heap order below it."""
    while 2 * position + 1 < heap_size:
        child = 2 * position + 1
        child += heap[child] < heap[min(child + 1, heap_size - 1)]
        if heap[child] <= key:
            break
        heap[position] = heap[child]
        position = child
    heap[position] = key


@kernel
def _merge_sequentially(state: AgglomerationState, accumulator: LinkAccumulator, tree: MergeTree) -> None:
    """Fill the last merges of `tree` from the connected graph of `state`.

    Each cluster has one heap key: the leading bits of its last computed priority, and its id. A link changes only when
    one of its ends merges, and the merged cluster then updates all its links. So if neither end of the top key's link
    has changed, that link has the highest priority of all.
    """
    n_clusters = len(state.parent)
    heap = np.empty(n_clusters, np.int64)
    best_neighbor_node = np.empty(n_clusters, np.int32)
    heap_size = n_clusters
    n_uninserted = n_clusters
    new_node = len(tree.size) - n_clusters + 1
    while new_node < len(tree.size):
        if n_uninserted:  # the heap is built bottom-up in this loop, so that the update is inlined only once
            n_uninserted -= 1
            cluster_id = n_uninserted
        else:
            cluster_id = heap[0] & _CLUSTER_ID_MASK
            if state.parent[cluster_id] != cluster_id:
                heap_size -= 1
                _sift_down(heap, heap_size, 0, heap[heap_size])
                continue
            if state.clusters[state.best_neighbor[cluster_id]].node == best_neighbor_node[cluster_id]:
                merge_pair(state, cluster_id, new_node, tree)
                new_node += 1
        update_best_link(state, cluster_id, accumulator, tree.boundary_weight)
        best_neighbor_node[cluster_id] = state.clusters[state.best_neighbor[cluster_id]].node
        priority_bits = int(np.float64(state.priority[cluster_id]).view(np.int64)) & ~_CLUSTER_ID_MASK
        _sift_down(heap, heap_size, n_uninserted, priority_bits | cluster_id)
