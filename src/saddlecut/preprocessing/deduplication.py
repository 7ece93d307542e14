"""Collapse identical rows into weighted points, in an order that does not depend on the order of the rows."""

from typing import NamedTuple

import numpy as np

from saddlecut.neighbors.metric import Metric
from saddlecut.utils.arrays import Floats, Ints, Matrix
from saddlecut.utils.jit import inline_kernel, kernel
from saddlecut.utils.sorting import sort_keys
from saddlecut.utils.threads import map_blocks

ZERO_ROW_HASH = 0


class UniqueRows(NamedTuple):
    """Rows grouped by key, in the order of the keys."""

    keys: Ints  # (n_groups,), sorted
    first_rows: Ints  # (n_groups,)
    weights: Floats  # (n_groups,)
    group_of_row: Ints  # (n_rows,); -1 for a row of weight 0


def deduplicate_rows(keys: Ints, weights: Floats | None) -> UniqueRows:
    """Group the rows of positive weight that share a key."""
    if weights is None:
        sorted_keys, rows = sort_keys(keys)
    else:
        rows = np.flatnonzero(weights)
        sorted_keys, order = sort_keys(keys[rows])
        rows = rows[order]
    is_first = np.r_[True, sorted_keys[1:] != sorted_keys[:-1]]
    groups = np.cumsum(is_first, dtype=np.int32) - 1
    group_of_row = np.full(len(keys), -1, np.int32)
    map_blocks(lambda start, stop: group_of_row.put(rows[start:stop], groups[start:stop]), len(rows), size=1 << 16)
    group_weights = np.bincount(groups, None if weights is None else weights[rows]).astype(np.float64, copy=False)
    return UniqueRows(sorted_keys[is_first], rows[is_first], group_weights, group_of_row)


def match_keys(keys: Ints, sorted_keys: Ints, point_of_key: Ints) -> Ints:
    """Return the point of each of `keys` that is in `sorted_keys`, and -1 for the others."""
    positions = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    return np.where(sorted_keys[positions] == keys, point_of_key[positions], np.int32(-1))


def get_float_dtype(X: Matrix) -> type[np.float32] | type[np.float64]:
    """Return float32 if it represents the dtype of X exactly, and float64 otherwise."""
    return np.float32 if np.can_cast(X.dtype, np.float32) else np.float64


def get_rows_per_block(X: Matrix) -> int:
    """Return the number of rows of X that fit in a CPU cache."""
    return max((1 << 18) // max(X.size // X.shape[0], 8), 16)


def hash_rows(X: Matrix, metric: Metric = Metric.EUCLIDEAN) -> Ints:
    """Hash the values of each row to 64 bits, independently of the dtype and of whether X is dense or sparse.

    Under cosine, rows that are positive multiples of each other (to float32 precision) have the same hash.
    A row of zeros has ZERO_ROW_HASH. Among a million unique rows, the probability of a collision is 1 in 37 million.
    """
    n_rows, n_features = X.shape
    normalize = metric is Metric.COSINE

    def hash_block(start: int, stop: int) -> Ints:
        block = X[start:stop]
        if isinstance(block, np.ndarray):
            values = block
            indptr = np.arange(stop - start + 1) * n_features
            columns = np.arange(n_features)
        else:
            values = block.data
            indptr = block.indptr.astype(np.int64)
            columns = block.indices.astype(np.int64)
        # Always a copy, so that one compiled kernel serves every dtype and memory layout.
        values = np.array(values, np.float64, order="C").ravel()
        hashes = np.empty(stop - start, np.uint64)
        _fill_hashes(values, indptr, columns, not isinstance(block, np.ndarray), normalize, hashes)
        return hashes

    return np.concatenate(map_blocks(hash_block, n_rows, size=get_rows_per_block(X)))


@inline_kernel
def _mix_bits(bits: np.uint64) -> np.uint64:
    """The finalizer of SplitMix64: every input bit affects every output bit."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _fill_hashes(values: Floats, indptr: Ints, columns: Ints, is_sparse: bool, normalize: bool, hashes: Ints) -> None:
    """Fill `hashes` from rows in CSR layout; dense rows share one list of `columns`. Overwrites `values`."""
    for i in range(len(hashes)):
        row = values[indptr[i] : indptr[i + 1]]
        row_columns = columns[indptr[i] if is_sparse else 0 :]
        if normalize:
            max_magnitude = 5e-324
            for j in range(len(row)):
                max_magnitude = max(max_magnitude, abs(row[j]))
            for j in range(len(row)):
                row[j] = np.float32(row[j] / max_magnitude)
        total = np.uint64(0)
        for j in range(len(row)):
            salt = np.uint64(row_columns[j] + 1) * np.uint64(0x9E3779B97F4A7C15)
            total += _mix_bits(_mix_bits(np.float64(row[j]).view(np.uint64)) + salt) * np.uint64(row[j] != 0)
        hashes[i] = total


@kernel
def compute_uniform_deviates(keys: Ints, stream: int) -> Floats:
    """Return a pseudo-random number in [0, 1) for each uint64 key. Different `stream` values are independent."""
    salt = _mix_bits(np.uint64(stream + 1))
    deviates = np.empty(len(keys))
    for i in range(len(keys)):
        deviates[i] = (_mix_bits(keys[i] + salt) >> np.uint64(11)) * 2.0**-53
    return deviates
