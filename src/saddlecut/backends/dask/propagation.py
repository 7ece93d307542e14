"""Label propagation on the workers. Between rounds, the shards exchange only the memberships of their halos."""

from itertools import pairwise
from operator import itemgetter

import numpy as np

from saddlecut.backends.dask.halo import ShardedIndices, find_halo_range
from saddlecut.backends.dask.search import merge_keys
from saddlecut.backends.dask.shards import Shards
from saddlecut.backends.dask.tasks import Task, compute_tasks, make_task, persist_tasks
from saddlecut.neighbors.top_k import offset_indices
from saddlecut.refinement.propagation import Memberships, propagate_labels
from saddlecut.refinement.random_walk import add_reverse_edges, append_key_edges, find_reverse_keys
from saddlecut.utils.arrays import Floats, Ints


@propagate_labels.register
def _propagate_on_workers(
    indices: ShardedIndices, weights: Shards, memberships: Memberships, n_rounds: int, fixed_points: Ints | None = None
) -> None:
    ranges = list(pairwise(indices.offsets.tolist()))
    fixed_points = np.empty(0, np.int64) if fixed_points is None else fixed_points
    fixed_rows = [fixed_points[(fixed_points >= start) & (fixed_points < stop)] - start for start, stop in ranges]
    subgraph_indices = persist_tasks(indices.renumber_blocks(indices.blocks))
    blocks = persist_tasks([_send_memberships(memberships, slice(start, stop)) for start, stop in ranges])
    for _ in range(n_rounds):
        inputs = zip(subgraph_indices, weights.blocks, indices.append_halos(blocks), strict=True)
        blocks = persist_tasks(
            [
                make_task(_propagate_once, *shard_inputs, fixed_rows=rows)
                for shard_inputs, rows in zip(inputs, fixed_rows, strict=True)
            ]
        )
    for (start, stop), block in zip(ranges, compute_tasks(blocks), strict=True):
        memberships.set_rows(np.arange(start, stop), _unpack_memberships(block))


@add_reverse_edges.register
def _add_reverse_edges_on_workers(indices: ShardedIndices, weights: Shards) -> tuple[ShardedIndices, Shards]:
    ranges = list(pairwise(indices.offsets.tolist()))
    inputs = zip(indices.renumber_blocks(indices.blocks), weights.blocks, indices.halos, ranges, strict=True)
    key_blocks = [make_task(_find_subgraph_keys, *shard_inputs) for shard_inputs in inputs]
    parts: list[list[Task]] = [[] for _ in ranges]
    for keys, halo, shards in zip(key_blocks, indices.halos, indices.halo_shards, strict=True):
        for shard in shards:
            parts[shard].append(make_task(_select_halo_keys, keys, halo, point_range=ranges[shard]))
    edge_blocks = persist_tasks(
        [
            make_task(_append_merged_keys, *shard_inputs, *shard_parts)
            for *shard_inputs, shard_parts in zip(indices.blocks, weights.blocks, key_blocks, parts, strict=True)
        ]
    )
    k = 2 * indices.n_columns
    index_blocks = [make_task(itemgetter(0), block) for block in edge_blocks]
    weight_blocks = [make_task(itemgetter(1), block) for block in edge_blocks]
    return (
        ShardedIndices.from_blocks(index_blocks, indices.offsets, k),
        Shards(weight_blocks, indices.offsets, k, weights.dtype).persist(),
    )


def _send_memberships(memberships: Memberships, rows: slice) -> Task:
    """Return a task for the packed memberships of `rows`. A point with one certain cluster is sent as its label."""
    clusters = memberships.clusters[rows]
    probabilities = memberships.probabilities[rows]
    soft_rows = np.flatnonzero((clusters[:, 1] >= 0) | (probabilities[:, 0] != 1))
    soft = Memberships(clusters[soft_rows], probabilities[soft_rows])
    return make_task(_expand_labels, labels=clusters[:, 0].copy(), soft_rows=soft_rows, soft=soft)


def _expand_labels(labels: Ints, soft_rows: Ints, soft: Memberships) -> Ints:
    memberships = Memberships.from_labels(labels)
    memberships.set_rows(soft_rows, soft)
    return _pack_memberships(memberships, len(labels))


def _pack_memberships(memberships: Memberships, n_points: int) -> Ints:
    """Return the clusters of the first `n_points` and the bits of their probabilities, as one array."""
    return np.stack([memberships.clusters[:n_points], memberships.probabilities[:n_points].view(np.int32)], axis=1)


def _unpack_memberships(packed: Ints) -> Memberships:
    return Memberships(packed[:, 0].copy(), packed[:, 1].view(np.float32).copy())


def _propagate_once(indices: Ints, weights: Floats, packed: Ints, fixed_rows: Ints) -> Ints:
    memberships = _unpack_memberships(packed)
    propagate_labels(indices, weights, memberships, 1, fixed_rows)
    return _pack_memberships(memberships, len(indices))


def _find_subgraph_keys(indices: Ints, weights: Floats, halo: Ints, point_range: tuple[int, int]) -> Ints:
    """Return the top-k keys of a shard's edges into each point of its subgraph."""
    return offset_indices(find_reverse_keys(indices, weights, len(indices) + len(halo)), point_range[0])


def _select_halo_keys(keys: Ints, halo: Ints, point_range: tuple[int, int]) -> tuple[Ints, Ints]:
    """Return the points of `halo` in `point_range`, counted from its start, and their keys."""
    entries = find_halo_range(halo, *point_range)
    return halo[entries] - point_range[0], keys[-len(halo) :][entries]


def _append_merged_keys(indices: Ints, weights: Floats, keys: Ints, *parts: tuple[Ints, Ints]) -> tuple[Ints, Floats]:
    keys = keys[: len(indices)].copy()
    for rows, part_keys in parts:
        merge_keys(keys, rows, part_keys)
    return append_key_edges(indices, weights, keys)
