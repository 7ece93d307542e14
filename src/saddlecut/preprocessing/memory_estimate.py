"""Reject an input with too many unique rows before deduplication, which needs memory for every row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from saddlecut.preprocessing.row_backend import Rows
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.memory import get_memory_limit, require_memory

_BLOCK_SIZE = 1 << 20
# With this many sampled hashes, the estimated count of n unique rows has a relative standard error of 0.2%.
_HASH_SAMPLE_SIZE = 1 << 18
_CONFIDENCE_DEVIATIONS = 6


def check_unique_row_count(
    X: Rows, compute_keys: Callable[[Any], Ints], weights: Floats | None, bytes_per_point: int
) -> None:
    """Raise a ValueError if the unique rows of positive weight exceed the memory limit, using constant memory.

    `compute_keys(X[rows])` returns row hashes. Hashes are uniform, so the unique ones below a threshold are a
    random sample of all unique rows. Reading stops as soon as that sample shows too many.
    """
    n_rows = X.shape[0]
    if n_rows <= _HASH_SAMPLE_SIZE or n_rows * bytes_per_point <= get_memory_limit():
        return
    sampling_rate = _HASH_SAMPLE_SIZE / n_rows
    max_key = np.uint64(int(sampling_rate * 2**64))
    sampled_keys: set[int] = set()
    for start in range(0, n_rows, _BLOCK_SIZE):
        rows = slice(start, start + _BLOCK_SIZE)
        keys = compute_keys(X[rows])
        is_sampled = keys < max_key
        if weights is not None:
            is_sampled &= weights[rows] > 0
        sampled_keys.update(keys[is_sampled].tolist())
        min_sample_size = len(sampled_keys) - _CONFIDENCE_DEVIATIONS * len(sampled_keys) ** 0.5
        min_points = int(min_sample_size / sampling_rate)
        require_memory(min_points * bytes_per_point, f"A fit of over {min_points:,} unique rows")
