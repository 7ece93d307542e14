"""A Dask array or data frame as validated rows. The input is read again for each pass, unless it is mixed."""

import zlib
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import validate_data

from saddlecut.backends.dask.shards import Shards, count_shards, stack_rows
from saddlecut.backends.dask.tables import SelectedChunks, infer_chunked_schema
from saddlecut.backends.dask.tasks import (
    Task,
    broadcast_value,
    compute_task,
    compute_tasks,
    fetch_concatenated,
    make_task,
    persist_tasks,
)
from saddlecut.neighbors.metric import Metric
from saddlecut.preprocessing.deduplication import hash_rows
from saddlecut.preprocessing.model_input import clear_file_metadata, read_input, store_schema
from saddlecut.preprocessing.row_backend import LOCAL_ROWS, RowFunction
from saddlecut.preprocessing.transform import FeatureTransform
from saddlecut.preprocessing.validation import check_row_memory
from saddlecut.utils.arrays import Floats, Ints, Matrix
from saddlecut.utils.indexing import invert_permutation

_COLUMN_ATTRIBUTES = ("n_features_in_", "feature_names_in_", "columns_")
_CHANGED_INPUT_MESSAGE = (
    "A chunk of X held other rows when it was read again. Store X, or call X.persist(), and pass that."
)


class _ChunkSummary(NamedTuple):
    """The result of the first pass over a chunk."""

    n_rows: int | None  # None if the chunk is invalid
    checksum: int = 0  # of the hashes of its rows
    n_features: int = 0
    dtype: Any = None
    is_sparse: bool = False


@dataclass(frozen=True, eq=False)
class Chunks:
    """Some rows of the input, with their hashes. Indexing selects rows and moves no data."""

    table: Shards
    keys: Shards  # (len(table),)
    is_sparse: bool
    selected_rows: Ints | None = None  # None for all rows of `table`

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.table if self.selected_rows is None else self.selected_rows), self.table.n_columns

    def __getitem__(self, rows: Ints | slice) -> "Chunks":
        return replace(self, selected_rows=self.list_rows()[rows])

    def list_rows(self) -> Ints:
        """Return the indices of the rows in `table`."""
        return np.arange(len(self.table), dtype=np.int32) if self.selected_rows is None else self.selected_rows

    def fetch_keys(self) -> Ints:
        """Copy the hashes of the rows to this process."""
        return self.keys.fetch_all() if self.selected_rows is None else self.keys[self.selected_rows].ravel()

    def fetch_rows(self) -> Matrix:
        """Copy the rows to this process."""
        return self.table[self.list_rows()].astype(self.table.dtype, copy=False)

    def map_rows(self, function: RowFunction) -> "Chunks":
        """Return the rows that `function` computes from these. They stay on the workers."""
        shared_function = broadcast_value(function)
        blocks = [make_task(_apply_to_rows, block, shared_function) for block in self.table.blocks]
        first_row = function(self.table[:1])
        table = Shards(blocks, self.table.offsets, first_row.shape[1], first_row.dtype).persist()
        keys = replace(self.keys, blocks=[make_task(hash_rows, block) for block in table.blocks])
        return Chunks(table, keys, is_sparse=False, selected_rows=self.selected_rows)

    def collect_rows(self, function: RowFunction) -> np.ndarray:
        """Return the results of `function` for the rows, of which there is at least one, in this process."""
        shared_function = broadcast_value(function)
        if self.selected_rows is None:
            return self.table.fetch_all(_apply_to_rows, shared_function)
        task_by_start, order = self.table.map_selected_rows(self.selected_rows, _apply_to_rows, shared_function)
        return fetch_concatenated(list(task_by_start.values()), len(order))[invert_permutation(order)]

    def transform_rows(self, transform: FeatureTransform) -> Shards:
        """Return the points of the rows, of which there is at least one. The points stay on the workers."""
        rows = self.list_rows()
        n_rows = len(rows)
        task_by_start, order = self.table.map_selected_rows(rows, _transform_block, broadcast_value(transform))
        # However finely the input is chunked, the points are stored in few blocks.
        tasks = list(task_by_start.values())
        starts = np.array([*task_by_start, n_rows])
        splits = np.unique(np.searchsorted(starts, np.linspace(0, n_rows, count_shards(n_rows) + 1)))
        return Shards(
            blocks=[make_task(stack_rows, *tasks[start:stop]) for start, stop in pairwise(splits)],
            offsets=starts[splits],
            n_columns=self.table.n_columns if transform.components is None else transform.components.shape[1],
            dtype=np.dtype(transform.dtype),
            position_of_row=invert_permutation(order),
        ).persist()


def list_row_chunks(X: Any) -> list[Task]:
    """Return one task per chunk of rows of X, with all its columns."""
    if X.ndim != 2:
        raise ValueError(f"X has {X.ndim} dimension{'s' * (X.ndim != 1)}. Pass a table with one row per item.")
    chunks = X.to_delayed()
    return chunks if isinstance(chunks, list) else [make_task(_stack_columns, *row) for row in chunks]


def make_validator(estimator: Any) -> Any:
    """Return an estimator that validates rows as `estimator` does, but is small enough to send to every worker."""
    validator = type(estimator)()
    vars(validator).update({name: value for name, value in vars(estimator).items() if name in _COLUMN_ATTRIBUTES})
    return validator


def read_chunks(estimator: Any, X: Any, metric: Metric, *, reset: bool) -> Chunks:
    """Validate every row as `read_input` does, and compute its hash and each chunk's size, in one pass."""
    chunks = list_row_chunks(X)
    if reset and metric is Metric.MIXED:
        store_schema(estimator, infer_chunked_schema(chunks, selects_columns=not isinstance(X, SelectedChunks)), X)
    elif reset:
        _record_columns(estimator, X, chunks)
    validator = broadcast_value(make_validator(estimator))
    results = persist_tasks([make_task(_hash_chunk, chunk, validator, metric=metric) for chunk in chunks])
    summary_tasks = [make_task(itemgetter(0), result) for result in results]
    blocks = []
    key_blocks = []
    summaries = []
    offsets = [0]
    for chunk, result, summary in zip(chunks, results, compute_tasks(summary_tasks), strict=True):
        if summary.n_rows is None:  # the chunk's first row, which the message needs, is known only now
            compute_task(make_task(_raise_chunk_error, chunk, validator, metric=metric, first_row=offsets[-1]))
        elif summary.n_rows:
            blocks.append(make_task(_reread_chunk, chunk, validator, metric=metric, checksum=summary.checksum))
            key_blocks.append(make_task(itemgetter(1), result))
            summaries.append(summary)
            offsets.append(offsets[-1] + summary.n_rows)
    if not summaries:
        raise ValueError("X has no rows. Pass at least one.")
    dtype = np.result_type(*{summary.dtype for summary in summaries})
    table = Shards(blocks, np.array(offsets), summaries[0].n_features, dtype)
    return Chunks(
        table=table.persist() if metric is Metric.MIXED else table,  # a mixed table takes many passes
        keys=Shards(key_blocks, table.offsets, 1, np.dtype(np.uint64)),
        is_sparse=any(summary.is_sparse for summary in summaries),
    )


def _record_columns(estimator: Any, X: Any, chunks: list[Task]) -> None:
    """Set `n_features_in_` and `feature_names_in_` from the metadata of X."""
    clear_file_metadata(estimator)
    if hasattr(X, "columns"):
        header = X._meta
    else:
        n_rows, n_features = X.shape
        if not np.isnan(n_rows):
            check_row_memory(n_rows)
        if np.isnan(n_features):
            _, n_features = compute_task(make_task(np.shape, chunks[0]))
        header = np.empty((0, n_features))
    validate_data(estimator, header, skip_check_array=True)


def _apply_to_rows(block: Floats, function: RowFunction, rows: Ints | slice = slice(None)) -> np.ndarray:
    return LOCAL_ROWS.collect_rows(block[rows], function)


def _stack_columns(*blocks: Matrix) -> Matrix:
    if len(blocks) == 1:
        return blocks[0]
    if any(map(sp.issparse, blocks)):
        return sp.hstack(blocks, format="csr")
    return np.ma.hstack(blocks) if any(map(np.ma.is_masked, blocks)) else np.hstack(blocks)


def _hash_chunk(chunk: Any, validator: Any, metric: Metric) -> tuple[_ChunkSummary, Ints | None]:
    """Return the summary of a chunk and, if it has valid rows, their hashes."""
    if not chunk.shape[0]:
        return _ChunkSummary(0), None
    try:
        X = read_input(validator, chunk, metric, reset=False)
    except (ValueError, TypeError):
        return _ChunkSummary(None), None
    keys = hash_rows(X, metric)
    return _ChunkSummary(len(keys), zlib.crc32(keys.data), X.shape[1], X.dtype, sp.issparse(X)), keys


def _raise_chunk_error(chunk: Any, validator: Any, metric: Metric, first_row: int) -> None:
    read_input(validator, chunk, metric, reset=False, first_row=first_row)
    raise ValueError(_CHANGED_INPUT_MESSAGE)


def _reread_chunk(chunk: Any, validator: Any, metric: Metric, checksum: int) -> Matrix:
    X = read_input(validator, chunk, metric, reset=False)
    if zlib.crc32(hash_rows(X, metric).data) != checksum:
        raise ValueError(_CHANGED_INPUT_MESSAGE)
    return X


def _transform_block(block: Matrix, transform: FeatureTransform, rows: Ints) -> Floats:
    return transform.transform(block, rows)
