"""Contract groups of vertices to the vertices of a smaller graph."""

from collections.abc import Callable
from functools import singledispatch
from typing import NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from saddlecut.utils.arrays import EdgeArray, Floats, Ints, SparseMatrix
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import limit_threads, map_blocks

_BLOCKS_PER_THREAD = 4
_MIN_LINKS_PER_BLOCK = 1 << 17


class Links(NamedTuple):
    """Directed, weighted edges between groups."""

    sources: Ints
    targets: Ints
    weights: Floats


class GroupGraph(Protocol):
    """The adjacency lists of a matrix W, which stands for the undirected graph W + Wᵀ, wherever they are stored.

    A *block* is a `DirectedGraph` with the lists of consecutive vertices, from `first_vertex` on.
    """

    @property
    def n_vertices(self) -> int: ...

    def map_vertices(self, function: Callable[..., np.ndarray], values: np.ndarray) -> np.ndarray:
        """Concatenate `function(block, first_vertex, values)`, which has an entry per vertex, over the blocks."""

    def accumulate(self, function: Callable[..., None], *arrays: np.ndarray) -> None:
        """Call `function(block, first_vertex, *arrays)`, which updates `arrays`, on one block after the other."""

    def contract(
        self, groups: Ints, vertex_weights: Floats | None = None, recycled: "GroupGraph | None" = None
    ) -> "GroupGraph":
        """Return the graph between `groups` of vertices. See `sum_links_by_group`."""

    def to_symmetric(self) -> SparseMatrix:
        """Return W + Wᵀ."""


class DirectedGraph(NamedTuple):
    """A `GroupGraph` in this process, as one block.

    Vertex v has the links `starts[v]` up to `stops[v]`. The gaps between lists let threads write them independently.
    A link with target -1 is padding.
    """

    starts: Ints  # (n_vertices,) int64
    stops: Ints
    targets: Ints  # int32
    weights: Floats

    @classmethod
    def from_lengths(cls, lengths: Ints, targets: Ints, weights: Floats) -> "DirectedGraph":
        """Return the graph of consecutive lists without gaps."""
        stops = np.cumsum(lengths)
        return cls(stops - lengths, stops, targets, weights)

    @classmethod
    def from_neighbor_lists(cls, indices: Ints, weights: Floats) -> "DirectedGraph":
        """Return a view of `indices` and `weights`, which have shape (n_vertices, n_neighbors)."""
        offsets = np.arange(len(indices) + 1) * indices.shape[1]
        return cls(offsets[:-1], offsets[1:], indices.ravel(), weights.ravel())

    @property
    def n_vertices(self) -> int:
        return len(self.starts)

    def select_vertices(self, vertices: Ints | slice = slice(None)) -> "DirectedGraph":
        """Return a copy of the lists of `vertices`, without gaps. The targets keep their indices."""
        starts = self.starts[vertices]
        lengths = self.stops[vertices] - starts
        links = np.repeat(starts + lengths - np.cumsum(lengths), lengths)
        links += np.arange(len(links))
        return DirectedGraph.from_lengths(lengths, self.targets[links], self.weights[links])

    def map_vertices(self, function: Callable[..., np.ndarray], values: np.ndarray) -> np.ndarray:
        return function(self, 0, values)

    def accumulate(self, function: Callable[..., None], *arrays: np.ndarray) -> None:
        function(self, 0, *arrays)

    def contract(
        self, groups: Ints, vertex_weights: Floats | None = None, recycled: GroupGraph | None = None
    ) -> "DirectedGraph":
        groups = groups.astype(np.int32, copy=False)
        buffers = recycled if isinstance(recycled, DirectedGraph) else None
        return sum_links_by_group(self, groups, int(groups.max()) + 1, groups, vertex_weights, buffers)

    def to_symmetric(self) -> SparseMatrix:
        _, stops, targets, weights = self.select_vertices()
        directed = sp.csr_array((weights, targets, np.append(0, stops)), (self.n_vertices, self.n_vertices))
        return directed + directed.T


@singledispatch
def convert_neighbor_lists(indices: EdgeArray, weights: EdgeArray) -> GroupGraph:
    """Return the graph in which point i has an edge to each of `indices[i]`, wherever a back end stores the lists."""
    return DirectedGraph.from_neighbor_lists(indices, weights)


def contract_graph(indices: EdgeArray, weights: EdgeArray, vertex_weights: Floats, groups: Ints) -> SparseMatrix:
    """Return `contract_neighbor_lists` as a symmetric matrix, with the groups' internal weights on its diagonal."""
    return contract_neighbor_lists(indices, weights, vertex_weights, groups).to_symmetric()


def contract_neighbor_lists(indices: EdgeArray, weights: EdgeArray, vertex_weights: Floats, groups: Ints) -> GroupGraph:
    """Return the graph of summed weights between `groups` of points.

    Point i has an edge to each of `indices[i]`, with the weight `weights[i]` times the `vertex_weights` of both ends.
    """
    return convert_neighbor_lists(indices, weights).contract(groups, vertex_weights)


def sum_links_by_group(
    graph: DirectedGraph,
    source_groups: Ints,
    n_sources: int,
    target_groups: Ints,
    vertex_weights: Floats | None = None,
    recycled: DirectedGraph | None = None,
) -> DirectedGraph:
    """Return a list for each of `n_sources` groups, with one link per group of targets.

    A group's links are summed in the order of its vertices, so the sums do not depend on the number of threads.
    The result reuses the memory of `recycled`, which must be an earlier stage of the same contraction.
    """
    n_targets = int(target_groups.max()) + 1
    first_members, next_members, link_counts = _list_members(graph.starts, graph.stops, source_groups, n_sources)
    offsets = np.append(0, np.cumsum(np.minimum(link_counts, n_targets)))
    contracted = DirectedGraph(
        starts=np.empty(n_sources, np.int64),
        stops=np.empty(n_sources, np.int64),
        targets=recycled.targets if recycled else np.empty(offsets[-1], np.int32),
        weights=recycled.weights if recycled else np.empty(offsets[-1]),
    )
    link_ends = np.cumsum(link_counts)

    def contract_block(link_start: int, link_stop: int) -> None:
        start, stop = np.searchsorted(link_ends, [link_start, link_stop])
        sums = np.zeros(n_targets)
        cursor = offsets[start]
        _sum_links(
            start, stop, graph, vertex_weights, target_groups, first_members, next_members, sums, cursor, contracted
        )

    n_positions = int(link_ends[-1]) + 1
    with limit_threads() as n_threads:
        block_size = max(n_positions // (_BLOCKS_PER_THREAD * n_threads) + 1, _MIN_LINKS_PER_BLOCK)
        map_blocks(contract_block, n_positions, size=block_size)
    return contracted


def build_symmetric_graph(links: Links, n_groups: int) -> SparseMatrix:
    """Return a CSR array with every one of `links` in both directions."""
    directed = sp.csr_array((links.weights, (links.sources, links.targets)), shape=(n_groups, n_groups))
    return directed + directed.T


@kernel
def _list_members(starts: Ints, stops: Ints, groups: Ints, n_groups: int) -> tuple[Ints, Ints, Ints]:
    """Return each group's first vertex, each vertex's successor in its group or -1, and each group's link count."""
    first_members = np.full(n_groups, -1, np.int32)
    next_members = np.empty(len(groups), np.int32)
    link_counts = np.zeros(n_groups, np.int64)
    for vertex in range(len(groups) - 1, -1, -1):
        group = np.uint32(groups[vertex])
        next_members[vertex] = first_members[group]
        first_members[group] = vertex
        link_counts[group] += stops[vertex] - starts[vertex]
    return first_members, next_members, link_counts


@kernel
def _sum_links(
    start: int,
    stop: int,
    graph: DirectedGraph,
    vertex_weights: Floats | None,
    target_groups: Ints,
    first_members: Ints,
    next_members: Ints,
    sums: Floats,
    cursor: int,
    contracted: DirectedGraph,
) -> None:
    """Write the lists of the groups start..stop to `contracted`, from link `cursor` on. `sums` holds zeros."""
    starts, stops, targets, weights = graph
    adjacent_groups = np.empty(len(sums) + 1, np.int32)
    for group in range(start, stop):
        count = np.uint64(0)
        vertex = first_members[group]
        while vertex >= 0:
            for link in range(np.uint64(starts[vertex]), np.uint64(stops[vertex])):
                weight = np.float64(weights[link])
                if targets[link] < 0:
                    break
                target = np.uint32(targets[link])
                if vertex_weights is not None:
                    weight *= vertex_weights[vertex] * vertex_weights[target]
                target_group = np.uint32(target_groups[target])
                # Branch-free, since whether the group is new is unpredictable.
                adjacent_groups[count] = target_group
                count += np.uint64((sums[target_group] == 0) & (weight > 0))
                sums[target_group] += weight
            vertex = next_members[vertex]
        contracted.starts[group] = cursor
        for slot in range(count):
            target_group = np.uint32(adjacent_groups[slot])
            contracted.targets[np.uint64(cursor) + slot] = target_group
            contracted.weights[np.uint64(cursor) + slot] = sums[target_group]
            sums[target_group] = 0
        cursor += int(np.int64(count))
        contracted.stops[group] = cursor
