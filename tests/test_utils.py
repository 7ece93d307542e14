"""The parallel replacements for NumPy functions, and the thread pool."""

import numpy as np
import pytest

from saddlecut.utils.indexing import take_rows
from saddlecut.utils.sorting import sort_keys
from saddlecut.utils.threads import limit_threads, map_blocks


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize(("n_keys", "limit"), [(5, 3), (70_000, 1), (70_000, 50), (70_000, 2**64)])
def test_sort_keys_is_stable(n_keys, limit, n_jobs, rng):
    keys = rng.integers(limit, size=n_keys, dtype=np.uint64)
    with limit_threads(n_jobs):
        sorted_keys, order = sort_keys(keys)
    np.testing.assert_array_equal(order, np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(sorted_keys, keys[order])


def test_take_rows_matches_numpy(rng):
    values = rng.random((9, 2))
    indices = rng.integers(-1, 9, 150_000, np.int32)
    np.testing.assert_array_equal(take_rows(values, indices), values[indices])


@pytest.mark.parametrize("n_jobs", [1, 4])
def test_map_blocks_returns_results_in_order_and_raises_first_error(n_jobs):
    def fail_from_row_6(start, stop):
        if start >= 6:
            raise ValueError(f"block {start}")

    with limit_threads(n_jobs):
        assert map_blocks(lambda *block: block, 7, "x", size=3) == [(0, 3, "x"), (3, 6, "x"), (6, 7, "x")]
        with pytest.raises(ValueError, match=r"block 6$"):
            map_blocks(fail_from_row_6, 100, size=2)
