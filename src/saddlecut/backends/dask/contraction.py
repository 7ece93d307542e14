"""The graph between groups of points, on the workers until it is small.

Every sum has the order of a local contraction, so the tree is bitwise the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from saddlecut.backends.dask.halo import ShardedIndices
from saddlecut.backends.dask.shards import Shards, split_rows
from saddlecut.backends.dask.tasks import (
    Task,
    broadcast_value,
    compute_task,
    compute_tasks,
    fetch_concatenated,
    make_task,
    persist_tasks,
)
from saddlecut.hierarchy.contraction import DirectedGraph, GroupGraph, convert_neighbor_lists, sum_links_by_group
from saddlecut.utils.arrays import Floats, Ints, SparseMatrix


class _GroupLinks(NamedTuple):
    """Adjacency lists without gaps, whose targets are groups. A group may be the source of several lists."""

    sources: Ints  # (n_lists,)
    graph: DirectedGraph


@dataclass(frozen=True, eq=False)
class ShardedGraph:
    """A `GroupGraph` on the workers. Each worker receives the arrays that have an entry per vertex."""

    blocks: Sequence[Task]  # a `DirectedGraph` per shard, whose targets are indices in the whole graph
    offsets: Ints

    @property
    def n_vertices(self) -> int:
        return int(self.offsets[-1])

    def map_vertices(self, function: Callable[..., np.ndarray], values: np.ndarray) -> np.ndarray:
        shared_values = broadcast_value(values)
        tasks = [make_task(function, block, start, shared_values) for block, start in self._list_blocks()]
        return fetch_concatenated(tasks, self.n_vertices)

    def accumulate(self, function: Callable[..., None], *arrays: np.ndarray) -> None:
        state = broadcast_value(arrays)
        for block, start in self._list_blocks():
            state = make_task(_update_copies, block, state, update=function, start=start)
        for array, result in zip(arrays, compute_task(state), strict=True):
            array[:] = result

    def contract(self, groups: Ints, vertex_weights: Floats | None = None, recycled: Any = None) -> GroupGraph:
        n_groups = int(groups.max()) + 1
        offsets = split_rows(n_groups)
        shared_inputs = persist_tasks(
            [broadcast_value(groups.astype(np.int32, copy=False)), broadcast_value(vertex_weights)]
        )
        if len(offsets) == 2:
            # One group may hold most links, so the shards add to the partial sums in sequence instead.
            sums = None
            for block, start in self._list_blocks():
                sums = make_task(_add_block, sums, block, start, *shared_inputs, n_groups=n_groups)
            return compute_task(sums)

        group_ranges = list(pairwise(offsets.tolist()))
        parts: list[list[Task]] = [[] for _ in group_ranges]
        for block, (start, stop) in zip(self.blocks, pairwise(self.offsets.tolist()), strict=True):
            for shard in np.flatnonzero(np.histogram(groups[start:stop], offsets)[0]):
                part = make_task(_select_links, block, start, *shared_inputs, group_range=group_ranges[shard])
                parts[shard].append(part)
        blocks = [
            make_task(_sum_parts, *shard_parts, n_sources=stop - start, n_groups=n_groups)
            for shard_parts, (start, stop) in zip(parts, group_ranges, strict=True)
        ]
        return ShardedGraph(persist_tasks(blocks), offsets)

    def to_symmetric(self) -> SparseMatrix:
        blocks = compute_tasks([make_task(DirectedGraph.select_vertices, block) for block in self.blocks])
        return _concatenate_graphs(list(blocks)).to_symmetric()

    def _list_blocks(self) -> list[tuple[Task, int]]:
        """Return each block with its first vertex."""
        return list(zip(self.blocks, self.offsets[:-1].tolist(), strict=True))


@convert_neighbor_lists.register
def _convert_sharded_lists(indices: ShardedIndices, weights: Shards) -> ShardedGraph:
    pairs = zip(indices.blocks, weights.blocks, strict=True)
    return ShardedGraph([make_task(DirectedGraph.from_neighbor_lists, *pair) for pair in pairs], indices.offsets)


def _update_copies(
    block: DirectedGraph, arrays: Sequence[np.ndarray], update: Callable[..., None], start: int
) -> list[np.ndarray]:
    copies = [array.copy() for array in arrays]  # Dask may run a task again on the same inputs
    update(block, start, *copies)
    return copies


def _select_links(
    block: DirectedGraph, start: int, groups: Ints, vertex_weights: Floats | None, group_range: tuple[int, int]
) -> _GroupLinks:
    """Return the weighted links of the block's vertices in the groups of `group_range`, counted from its start."""
    first_group, stop_group = group_range
    block_groups = groups[start : start + block.n_vertices]
    vertices = np.flatnonzero((block_groups >= first_group) & (block_groups < stop_group))
    selected = block.select_vertices(vertices)
    weights = selected.weights.astype(np.float64, copy=False)
    if vertex_weights is not None:
        source_weights = np.repeat(vertex_weights[start + vertices], selected.stops - selected.starts)
        weights *= source_weights * vertex_weights[selected.targets]
    # Padding has weight 0, so its group does not matter.
    graph = selected._replace(targets=groups[selected.targets], weights=weights)
    return _GroupLinks(block_groups[vertices] - first_group, graph)


def _sum_parts(*parts: _GroupLinks, n_sources: int, n_groups: int) -> DirectedGraph:
    sources = np.concatenate([np.empty(0, np.int32), *(part.sources for part in parts)])
    graph = _concatenate_graphs([part.graph for part in parts])
    return sum_links_by_group(graph, sources, n_sources, np.arange(n_groups, dtype=np.int32))


def _add_block(
    sums: DirectedGraph | None,
    block: DirectedGraph,
    start: int,
    groups: Ints,
    vertex_weights: Floats | None,
    n_groups: int,
) -> DirectedGraph:
    """Continue the `sums` of the earlier blocks with the links of `block`."""
    parts = [] if sums is None else [_GroupLinks(np.arange(n_groups, dtype=np.int32), sums)]
    parts.append(_select_links(block, start, groups, vertex_weights, (0, n_groups)))
    return _sum_parts(*parts, n_sources=n_groups, n_groups=n_groups).select_vertices()


def _concatenate_graphs(graphs: Sequence[DirectedGraph]) -> DirectedGraph:
    """Return the lists of `graphs`, which have no gaps, in order."""
    return DirectedGraph.from_lengths(
        np.concatenate([np.empty(0, np.int64), *(graph.stops - graph.starts for graph in graphs)]),
        np.concatenate([np.empty(0, np.int32), *(graph.targets for graph in graphs)]),
        np.concatenate([np.empty(0), *(graph.weights for graph in graphs)]),
    )
