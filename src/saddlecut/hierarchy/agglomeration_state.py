"""The mutable state of agglomeration: a union-find structure with adjacency lists, and the kernels that update it."""

from typing import Any, NamedTuple

import numpy as np

from saddlecut.hierarchy.tree import MergeTree
from saddlecut.utils.arrays import Floats, Ints, SparseMatrix
from saddlecut.utils.jit import inline_kernel, kernel
from saddlecut.utils.threads import map_blocks

# The priority of a link of a cluster below the minimum mass is multiplied by this, so it precedes all others.
SMALL_CLUSTER_PRIORITY = 2.0**400


class LinkageParams(NamedTuple):
    """The linkage criterion.

    For a cluster of n points, let x be a link's weight divided by the cluster's mean degree. The cluster contributes
    (x + weak_link_bias · x^¼) / n^size_exponent. The *linkage score* is the sum of both clusters' contributions,
    divided by the product of their sizes to the power `size_product_exponent`.
    """

    size_exponent: float  # makes small clusters merge first
    weak_link_bias: float  # a weak link between few points is little evidence of a gap
    size_product_exponent: float  # in many dimensions a large cluster is adjacent to all others and would absorb them


_FACTOR_FIELDS = [
    ("link_factor", np.float64),  # a link of weight w contributes link_factor · w + bias_factor · w^¼
    ("bias_factor", np.float64),
    ("size_factor", np.float64),
    ("priority_factor", np.float64),  # SMALL_CLUSTER_PRIORITY or 1
]
FACTORS_DTYPE = np.dtype(_FACTOR_FIELDS, align=True)
_CLUSTER_DTYPE = np.dtype(
    [
        ("best_weight", np.float64),  # of its best link, as of the last `update_best_link`
        ("best_score", np.float64),
        ("row_end", np.int64),  # its adjacency list is a linked list of its leaves' CSR rows, so it never grows
        ("next_row", np.int32),
        ("last_row", np.int32),
        ("node", np.int32),
        *_FACTOR_FIELDS,  # not first, since numba warns about a record that extends another
    ],
    align=True,
)


class AgglomerationState(NamedTuple):
    """The id of a cluster is one of its vertices, so that adjacent clusters stay close in memory."""

    indptr: Ints  # the graph in CSR layout
    indices: Ints
    weights: Floats
    clusters: np.ndarray
    parent: Ints  # the union-find parent
    best_neighbor: Ints  # the cluster at the other end of the best link, as of the last `update_best_link`
    priority: Floats  # of that link; 0 if there is none
    min_mass: float
    params: LinkageParams


class LinkAccumulator(NamedTuple):
    """Scratch arrays for summing a cluster's links by neighbor."""

    slot_of_cluster: Ints  # the position in `neighbors` plus one, or 0
    neighbors: Ints
    sums: Floats

    @classmethod
    def from_state(cls, state: AgglomerationState) -> "LinkAccumulator":
        """Allocate arrays that suffice for any cluster of `state`."""
        capacity = len(state.parent) + 1
        return cls(np.zeros(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity))


def init_state(
    graph: SparseMatrix, nodes: Ints, tree: MergeTree, min_mass: float, params: LinkageParams
) -> AgglomerationState:
    """Create one cluster per vertex of `graph`. Vertex i is the tree node `nodes[i]`. Merging overwrites `graph`."""
    n_vertices = len(nodes)
    state = AgglomerationState(
        indptr=graph.indptr.astype(np.int64),
        indices=graph.indices.astype(np.int32, copy=False),
        weights=graph.data,
        clusters=np.empty(n_vertices, _CLUSTER_DTYPE),
        parent=np.empty(n_vertices, np.int32),
        best_neighbor=np.empty(n_vertices, np.int32),
        priority=np.empty(n_vertices),
        min_mass=min_mass,
        params=params,
    )
    map_blocks(_init_clusters, n_vertices, state, nodes, tree)
    return state


@kernel
def _init_clusters(start: int, stop: int, state: AgglomerationState, nodes: Ints, tree: MergeTree) -> None:
    for cluster_id in range(start, stop):
        state.parent[cluster_id] = cluster_id
        cluster = state.clusters[cluster_id]
        cluster.row_end = state.indptr[cluster_id + 1]
        cluster.next_row = -1
        cluster.last_row = cluster_id
        node = nodes[cluster_id]
        cluster.node = node
        set_linkage_factors(cluster, tree.size[node], tree.volume[node], tree.mass[node] < state.min_mass, state.params)


@inline_kernel
def set_linkage_factors(cluster: Any, size: float, volume: float, is_small: bool, params: LinkageParams) -> None:
    """Fill the fields of FACTORS_DTYPE in the record `cluster`."""
    inverse_degree = size / volume
    size_discount = size**-params.size_exponent
    cluster.priority_factor = SMALL_CLUSTER_PRIORITY if is_small else 1.0
    cluster.size_factor = size**-params.size_product_exponent
    cluster.link_factor = inverse_degree * size_discount
    cluster.bias_factor = params.weak_link_bias * np.sqrt(np.sqrt(inverse_degree)) * size_discount


@inline_kernel
def compute_linkage_score(cluster: Any, neighbor: Any, weight: float, fourth_root: float) -> float:
    """Return the score of a link between two records of FACTORS_DTYPE. `fourth_root` is that of its `weight`."""
    score = weight * (cluster.link_factor + neighbor.link_factor)
    score += fourth_root * (cluster.bias_factor + neighbor.bias_factor)
    return score * (cluster.size_factor * neighbor.size_factor)


@inline_kernel
def record_merge(tree: MergeTree, node: int, left: int, right: int, weight: float, score: float) -> None:
    """Write the inner `node` to `tree`, except for its boundary weight."""
    merge = node - len(tree.children) - 1
    tree.children[merge, 0] = left
    tree.children[merge, 1] = right
    tree.cut_weight[merge] = weight
    tree.linkage_score[merge] = score
    tree.size[node] = tree.size[left] + tree.size[right]
    tree.mass[node] = tree.mass[left] + tree.mass[right]
    tree.volume[node] = tree.volume[left] + tree.volume[right]


@inline_kernel
def merge_pair(state: AgglomerationState, cluster_id: int, new_node: int, tree: MergeTree) -> None:
    """Merge `cluster_id` with its best neighbor into `new_node`. The result keeps the id; its best link is stale."""
    neighbor_id = state.best_neighbor[cluster_id]
    cluster = state.clusters[cluster_id]
    neighbor = state.clusters[neighbor_id]
    record_merge(tree, new_node, neighbor.node, cluster.node, cluster.best_weight, cluster.best_score)
    state.clusters[cluster.last_row].next_row = neighbor_id
    state.parent[neighbor_id] = cluster_id
    neighbor.node = -1
    cluster.node = new_node
    is_small = tree.mass[new_node] < state.min_mass
    set_linkage_factors(cluster, tree.size[new_node], tree.volume[new_node], is_small, state.params)


@inline_kernel
def update_best_link(
    state: AgglomerationState, cluster_id: int, accumulator: LinkAccumulator, boundary_weight: Floats
) -> None:
    """Compact the adjacency list of `cluster_id`, and set its `best_neighbor`, `priority` and `boundary_weight`.

    Other clusters are unchanged, apart from path compression in `parent`.
    """
    n_neighbors = _sum_links(state, cluster_id, accumulator)
    boundary_weight[state.clusters[cluster_id].node] = _store_links(state, cluster_id, accumulator, n_neighbors)


@inline_kernel
def _sum_links(state: AgglomerationState, cluster_id: int, accumulator: LinkAccumulator) -> int:
    """Sum the links of `cluster_id` by the current cluster of their other end. Return the number of those clusters."""
    indptr = state.indptr
    indices = state.indices
    weights = state.weights
    clusters = state.clusters
    parent = state.parent
    slot_of_cluster, neighbors, sums = accumulator
    count = 0
    row = cluster_id
    while row >= 0:
        for entry in range(np.uint64(indptr[row]), np.uint64(clusters[row].row_end)):
            vertex = np.uint32(indices[entry])
            root = np.uint32(parent[vertex])
            while parent[root] != root:
                root = np.uint32(parent[root])
                parent[vertex] = root
            # Branch-free, since whether the neighbor is new is unpredictable.
            is_new = slot_of_cluster[root] == 0
            neighbors[count] = root
            sums[count] = 0.0
            count += is_new
            slot_of_cluster[root] += count * is_new
            sums[np.uint32(slot_of_cluster[root] - 1)] += weights[entry]
        row = clusters[row].next_row
    return count


@inline_kernel
def _store_links(state: AgglomerationState, cluster_id: int, accumulator: LinkAccumulator, n_neighbors: int) -> float:
    """Overwrite the adjacency list of `cluster_id` with the summed links, record the best, and return their total."""
    indptr = state.indptr
    indices = state.indices
    weights = state.weights
    clusters = state.clusters
    slot_of_cluster, neighbors, sums = accumulator
    cluster = clusters[cluster_id]
    row = cluster_id
    entry = indptr[cluster_id]
    best_neighbor = cluster_id
    best_priority = best_weight = best_score = total_weight = 0.0
    for slot in range(n_neighbors):
        neighbor_id = np.uint32(neighbors[slot])
        weight = sums[slot]
        neighbor = clusters[neighbor_id]
        slot_of_cluster[neighbor_id] = 0
        if neighbor_id == cluster_id:
            continue
        while entry == indptr[row + 1]:
            clusters[row].row_end = entry
            row = clusters[row].next_row
            entry = indptr[row]
        indices[np.uint64(entry)] = neighbor_id
        weights[np.uint64(entry)] = weight
        entry += 1
        total_weight += weight
        score = compute_linkage_score(cluster, neighbor, weight, np.sqrt(np.sqrt(weight)))
        priority = score * max(cluster.priority_factor, neighbor.priority_factor)
        if priority >= best_priority:
            best_neighbor = int(neighbor_id)
            best_priority = priority
            best_weight = weight
            best_score = score
    clusters[row].row_end = entry
    clusters[row].next_row = -1
    cluster.last_row = row
    cluster.best_weight = best_weight
    cluster.best_score = best_score
    state.best_neighbor[cluster_id] = best_neighbor
    state.priority[cluster_id] = best_priority
    return total_weight
