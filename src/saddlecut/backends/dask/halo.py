"""Neighbor indices in shards. A shard's *halo* is the set of points of other shards that occur in its lists.

A pass over the edges runs on each shard's subgraph, whose points are its own, followed by its halo.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from saddlecut.backends.dask.shards import Shards, stack_rows
from saddlecut.backends.dask.tasks import (
    Task,
    broadcast_value,
    compute_tasks,
    fetch_concatenated,
    make_task,
    persist_tasks,
)
from saddlecut.graph.subgraph import NeighborFunction, find_targets, map_neighbor_lists, renumber_points
from saddlecut.utils.arrays import Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class ShardedIndices(Shards):
    """The `indices` of a `NeighborGraph` that stays on the workers."""

    halos: Sequence[Task]  # per shard: its sorted halo
    halo_shards: Sequence[Ints]  # per shard: the shards that own the points of its halo

    @classmethod
    def from_blocks(cls, blocks: Sequence[Task], offsets: Ints, k: int) -> "ShardedIndices":
        """Keep `blocks` of `k` neighbor indices per point on the workers, and find their halos."""
        blocks = persist_tasks(blocks)
        halos = persist_tasks(
            [make_task(_find_halo, block, start=start) for block, start in zip(blocks, offsets[:-1], strict=True)]
        )
        halo_shards = list(compute_tasks([make_task(_find_shards, halo, offsets=offsets) for halo in halos]))
        return cls(blocks, offsets, k, np.dtype(np.int32), halos=halos, halo_shards=halo_shards)

    def renumber_blocks(self, blocks: Sequence[Task]) -> list[Task]:
        """Convert the point indices in each shard's entry of `blocks` to those of its subgraph."""
        return [
            make_task(_renumber_block, block, halo, start=start, stop=stop)
            for block, halo, (start, stop) in zip(blocks, self.halos, pairwise(self.offsets), strict=True)
        ]

    def append_halos(self, blocks: Sequence[Task]) -> list[Task]:
        """Extend each shard's entry of `blocks`, a value per point, by the values of its halo."""
        extended_blocks = []
        for block, halo, shards in zip(blocks, self.halos, self.halo_shards, strict=True):
            parts = [make_task(_select_halo_rows, blocks[shard], halo, start=self.offsets[shard]) for shard in shards]
            extended_blocks.append(make_task(stack_rows, block, *parts))
        return extended_blocks


@map_neighbor_lists.register
def _map_sharded_lists(indices: ShardedIndices, function: NeighborFunction, values: np.ndarray) -> np.ndarray:
    value_blocks = persist_tasks([broadcast_value(values[start:stop]) for start, stop in pairwise(indices.offsets)])
    subgraphs = zip(indices.renumber_blocks(indices.blocks), indices.append_halos(value_blocks), strict=True)
    return fetch_concatenated([make_task(function, *subgraph) for subgraph in subgraphs], len(indices))


def find_halo_range(halo: Ints, start: int, stop: int) -> slice:
    """Return the entries of `halo` that hold the points start..stop."""
    return slice(*np.searchsorted(halo, [start, stop]))


def _find_halo(indices: Ints, start: int) -> Ints:
    targets = find_targets(indices)
    return np.delete(targets, find_halo_range(targets, start, start + len(indices)))


def _find_shards(points: Ints, offsets: Ints) -> Ints:
    """Return the shards that hold some of the sorted `points`."""
    return np.flatnonzero(np.diff(np.searchsorted(points, offsets)))


def _renumber_block(indices: Ints, halo: Ints, start: int, stop: int) -> Ints:
    return renumber_points(indices, np.append(np.arange(start, stop), halo))


def _select_halo_rows(block: np.ndarray, halo: Ints, start: int) -> np.ndarray:
    return block[halo[find_halo_range(halo, start, start + len(block))] - start]
