"""Search sharded points. Queries are sent to the shards, and only their few candidates are sent back.

Each query first searches its nearest shard. The result bounds which other shards it searches, and what they return.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from saddlecut.backends.dask.layouts import Layout, QueryBatch
from saddlecut.backends.dask.shards import Shards
from saddlecut.backends.dask.tasks import Task, broadcast_value, compute_tasks, make_task, persist_tasks
from saddlecut.neighbors.base import Neighbors, make_ungrouped
from saddlecut.neighbors.metric import Metric
from saddlecut.neighbors.top_k import allocate_top_k, offset_indices, unpack_keys
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.threads import map_blocks

_BLOCK_SIZE = 8192


class SearchOptions(NamedTuple):
    """A query skips the points of its own group, and those beyond the bound of that group."""

    k: int
    queries_are_points: bool = False
    query_groups: Ints | None = None  # None: a point has its own group, and any other query has none
    point_groups: Ints | None = None  # None: each point is a group
    group_bounds: Floats | None = None  # reduced distances

    def get_point_groups(self, start: int, stop: int) -> Ints:
        """Return the groups of the points start..stop."""
        return np.arange(start, stop, dtype=np.int32) if self.point_groups is None else self.point_groups[start:stop]

    def get_query_groups(self, start: int, stop: int) -> Ints:
        """Return the groups of the queries start..stop."""
        if self.queries_are_points:
            return self.get_point_groups(start, stop)
        return make_ungrouped(stop - start) if self.query_groups is None else self.query_groups[start:stop]


class _SearchState(NamedTuple):
    """The state of a block of queries between the two rounds."""

    groups: Ints
    probes: Ints
    keys: Ints  # (n_queries, k): the top-k buffers, with global point indices
    pending_rows: dict[int, Ints]  # per shard: the queries that search it in the next round


def search_shards(layout: Layout, shards: Sequence[Task], queries: Shards, options: SearchOptions) -> Shards:
    """Return the sorted top-k keys of `queries`, which `unpack_neighbors` reads. They stay on the workers."""
    shared_layout = broadcast_value(layout)
    shared_options = broadcast_value(options)

    def run_round(states: list[Task]) -> list[Task]:
        """Return the tasks that search each block's pending shards and merge the results."""
        shard_sets = compute_tasks([make_task(_list_pending_shards, state) for state in states])
        key_blocks = []
        for block, state, shard_indices in zip(queries.blocks, states, shard_sets, strict=True):
            results = []
            for index in shard_indices:
                batch = make_task(_select_batch, block, state, shard_index=index)
                results.append(
                    make_task(_search_shard, shards[index], batch, shared_layout, shared_options, shard_index=index)
                )
            key_blocks.append(make_task(_merge_results, state, *results))
        return key_blocks

    states = persist_tasks(
        [
            make_task(_plan_first_round, block, shared_layout, shared_options, start=start)
            for block, start in zip(queries.blocks, queries.offsets[:-1], strict=True)
        ]
    )
    states = persist_tasks(
        [
            make_task(_plan_second_round, block, state, keys, shared_layout)
            for block, state, keys in zip(queries.blocks, states, run_round(states), strict=True)
        ]
    )
    key_blocks = persist_tasks(run_round(states))
    return Shards(key_blocks, queries.offsets, options.k, np.dtype(np.int64), queries.position_of_row)


def unpack_neighbors(keys: Ints, metric: Metric) -> Neighbors:
    """Convert top-k keys to indices and distances."""
    indices, reduced_distances = unpack_keys(np.ascontiguousarray(keys), keys.shape[1])
    distances = np.sqrt(reduced_distances) if metric.minkowski_order == 2 else reduced_distances.copy()
    return Neighbors(indices.copy(), distances)


def merge_keys(keys: Ints, rows: Ints, other_keys: Ints) -> None:
    """Replace the top-k `keys` of `rows` by the smallest of them and of `other_keys`."""
    keys[rows] = np.sort(np.hstack([keys[rows], other_keys]), axis=1)[:, : keys.shape[1]]


def _plan_first_round(queries: Floats, layout: Layout, options: SearchOptions, start: int) -> _SearchState:
    groups = options.get_query_groups(start, start + len(queries))
    probes = layout.plan_probes(queries, options.k)
    bounds = np.inf if options.group_bounds is None else options.group_bounds[groups]
    keys = allocate_top_k(len(queries), 1, bounds)[:, :1].copy()
    first_shards = layout.get_first_shards(probes)
    pending_rows = {int(shard): np.flatnonzero(first_shards == shard) for shard in np.unique(first_shards)}
    return _SearchState(groups, probes, keys, pending_rows)


def _plan_second_round(queries: Floats, state: _SearchState, keys: Ints, layout: Layout) -> _SearchState:
    first_shards = layout.get_first_shards(state.probes)
    batch = QueryBatch(queries, state.groups, state.probes, _get_bounds(keys))
    pending_rows = {}
    for shard_index, is_candidate in layout.find_candidate_shards(batch):
        rows = np.flatnonzero(is_candidate & (first_shards != shard_index)).astype(np.int32)
        if len(rows):
            pending_rows[shard_index] = rows
    return state._replace(keys=keys, pending_rows=pending_rows)


def _list_pending_shards(state: _SearchState) -> list[int]:
    return list(state.pending_rows)


def _select_batch(queries: Floats, state: _SearchState, shard_index: int) -> QueryBatch:
    rows = state.pending_rows[shard_index]
    return QueryBatch(queries[rows], state.groups[rows], state.probes[rows], _get_bounds(state.keys[rows, -1:]))


def _search_shard(
    shard: Any, batch: QueryBatch, layout: Layout, options: SearchOptions, shard_index: int
) -> tuple[Ints, Ints]:
    """Return the rows of `batch` that have a result within their bound, and their top-k keys."""
    shard_start, shard_stop = layout.offsets[shard_index : shard_index + 2]
    groups = options.get_point_groups(shard_start, shard_stop)
    keys = allocate_top_k(len(batch.queries), options.k, batch.bounds)

    def search_block(start: int, stop: int) -> None:
        block = batch.select_rows(slice(start, stop))
        layout.search_shard(shard_index, shard, groups, block, options.queries_are_points, options.k, keys[start:stop])

    map_blocks(search_block, len(keys), size=_BLOCK_SIZE)
    nearest_indices, _ = unpack_keys(keys, 1)
    matched_rows = np.flatnonzero(nearest_indices >= 0)
    return matched_rows, offset_indices(keys[matched_rows, : options.k], shard_start)


def _merge_results(state: _SearchState, *results: tuple[Ints, Ints]) -> Ints:
    if not results:
        return state.keys
    k = results[0][1].shape[1]
    keys = np.broadcast_to(state.keys, (len(state.keys), k)).copy()
    for batch_rows, (matched_rows, shard_keys) in zip(state.pending_rows.values(), results, strict=True):
        merge_keys(keys, batch_rows[matched_rows], shard_keys)
    return keys


def _get_bounds(keys: Ints) -> Floats:
    """Return the reduced distance of the last key in each row."""
    _, reduced_distances = unpack_keys(np.ascontiguousarray(keys[:, -1:]), 1)
    return reduced_distances[:, 0].copy()
