"""A two-dimensional array whose rows are stored on the workers in consecutive blocks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from saddlecut.backends.dask.tasks import (
    Task,
    broadcast_value,
    compute_tasks,
    fetch_concatenated,
    make_task,
    persist_tasks,
)
from saddlecut.utils.arrays import Floats, Ints, Matrix
from saddlecut.utils.indexing import invert_permutation

ROWS_PER_EXCHANGE = 8192


def count_shards(n_rows: int) -> int:
    """Return the number of shards for `n_rows` rows. No result depends on it.

    Each shard may exchange rows with every other, and a small exchange costs the scheduler more than the workers.
    """
    return max(math.ceil(math.sqrt(n_rows / ROWS_PER_EXCHANGE)), 1)


def split_rows(n_rows: int) -> Ints:
    """Return the offsets of `count_shards(n_rows)` shards of about equal size."""
    return np.linspace(0, n_rows, count_shards(n_rows) + 1).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Shards:
    """Indexing by rows, or by `[:, columns]`, fetches them, so the stages can sample from it as from a local array.

    `np.asarray`, pickling and saving fetch the whole array.
    """

    blocks: Sequence[Task]
    offsets: Ints  # (n_blocks + 1,): the start of each block, and the end of the last
    n_columns: int
    dtype: np.dtype[Any]
    position_of_row: Ints | None = None  # None if the rows are stored in order

    @classmethod
    def from_array(cls, array: Floats) -> "Shards":
        """Split a local `array` into blocks."""
        offsets = split_rows(len(array))
        blocks = [broadcast_value(array[start:stop]) for start, stop in pairwise(offsets)]
        return cls(blocks, offsets, array.shape[1], array.dtype)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_columns

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def to_local(self) -> Floats:
        """Return the whole array in this process."""
        return self.fetch_all()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.asarray(self.to_local(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self.to_local(),)

    def __getitem__(self, rows: Ints | slice | tuple[slice, slice]) -> Matrix:
        if isinstance(rows, tuple):
            rows, columns = rows
            return self.fetch_all(_select_columns, columns=columns)[rows]
        rows = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        if not len(rows):
            return np.empty((0, self.n_columns), self.dtype)
        task_by_start, order = self.map_selected_rows(rows, _select_rows)
        return _stack_and_unsort(*compute_tasks(list(task_by_start.values())), order=order)

    def map_selected_rows(
        self, rows: Ints, function: Callable[..., Any], *inputs: Task
    ) -> tuple[dict[int, Task], Ints]:
        """Create the task `function(block, *inputs, rows=...)` for each block that holds some of `rows`.

        Also return the `order` that sorts `rows` by position. A task's key is its start index in `rows[order]`.
        """
        positions = rows if self.position_of_row is None else self.position_of_row[rows]
        order = np.argsort(positions).astype(np.int32)
        positions = positions[order]
        ranges = pairwise(np.searchsorted(positions, self.offsets).tolist())
        task_by_start = {}
        for block, offset, (start, stop) in zip(self.blocks, self.offsets[:-1], ranges, strict=True):
            if start < stop:
                block_rows = (positions[start:stop] - offset).astype(np.int32)
                task_by_start[start] = make_task(function, block, *inputs, rows=block_rows)
        return task_by_start, order

    def permute_rows(self, order: Ints, offsets: Ints) -> "Shards":
        """Return the rows `order`, in blocks with these `offsets`."""
        blocks = []
        for start, stop in pairwise(offsets):
            task_by_start, block_order = self.map_selected_rows(order[start:stop], _select_rows)
            blocks.append(make_task(_stack_and_unsort, *task_by_start.values(), order=block_order))
        return replace(self, blocks=blocks, offsets=offsets, position_of_row=None)

    def persist(self) -> "Shards":
        """Compute the blocks, and keep them on the workers."""
        return replace(self, blocks=persist_tasks(self.blocks))

    def fetch_all(self, function: Callable[..., Any] = np.asarray, *inputs: Any, **constants: Any) -> Floats:
        """Return `function(block, ...)` of all blocks as one local array with an entry per row."""
        values = fetch_concatenated(
            [make_task(function, block, *inputs, **constants) for block in self.blocks], len(self)
        )
        return values if self.position_of_row is None else values[self.position_of_row]


def stack_rows(*blocks: Matrix) -> Matrix:
    """Concatenate dense or sparse blocks of rows."""
    return sp.vstack(blocks, format="csr") if any(map(sp.issparse, blocks)) else np.concatenate(blocks)


def _select_rows(block: Matrix, rows: Ints) -> Matrix:
    return block[rows]


def _select_columns(block: Floats, columns: slice) -> Floats:
    return block[:, columns].copy()


def _stack_and_unsort(*blocks: Matrix, order: Ints) -> Matrix:
    return stack_rows(*blocks)[invert_permutation(order)]
