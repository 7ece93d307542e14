"""A parallel radix sort of integers, several times faster than NumPy's stable sort of 64-bit keys."""

import numpy as np

from saddlecut.utils.arrays import Ints
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import BLOCK_ROWS, map_per_thread

_DIGIT_BITS = 11
_RADIX = 1 << _DIGIT_BITS
_SAMPLE_SIZE = 1024


def sort_keys(keys: Ints) -> tuple[Ints, Ints]:
    """Stably sort non-negative integers. Return the sorted keys and their original indices."""
    if len(keys) <= BLOCK_ROWS:
        order = np.argsort(keys, kind="stable")
        return keys[order], order
    sample = np.sort(keys[:: len(keys) // _SAMPLE_SIZE])

    def sort_range(start: int, stop: int) -> tuple[Ints, Ints]:
        """Sort the keys from `sample[start]` up to `sample[stop]`, so that the results need no merging."""
        in_range = keys >= (sample[start] if start else 0)
        if stop < len(sample):
            in_range &= keys < sample[stop]
        order = np.flatnonzero(in_range)
        range_keys = keys.take(order).astype(np.uint64, copy=False)
        key_buffer = np.empty_like(range_keys)
        order_buffer = np.empty_like(order)
        for shift in range(0, int(range_keys.max(initial=0)).bit_length(), _DIGIT_BITS):
            _sort_by_digit(range_keys, order, np.uint64(shift), key_buffer, order_buffer)
            range_keys, key_buffer = key_buffer, range_keys
            order, order_buffer = order_buffer, order
        return range_keys, order

    ranges = map_per_thread(sort_range, len(sample), min_size=_SAMPLE_SIZE // 16)
    sorted_keys = np.concatenate([range_keys for range_keys, _ in ranges])
    order = np.concatenate([range_order for _, range_order in ranges])
    return sorted_keys.astype(keys.dtype, copy=False), order


@kernel
def _sort_by_digit(keys: Ints, order: Ints, shift: np.uint64, output_keys: Ints, output_order: Ints) -> None:
    cursors = np.zeros(_RADIX + 1, np.uint64)
    mask = np.uint64(_RADIX - 1)
    for key in keys:
        cursors[(key >> shift & mask) + np.uint64(1)] += np.uint64(1)
    for digit in range(_RADIX):
        cursors[digit + 1] += cursors[digit]
    for i in range(len(keys)):
        position = cursors[keys[i] >> shift & mask]
        cursors[keys[i] >> shift & mask] = position + np.uint64(1)
        output_keys[position] = keys[i]
        output_order[position] = order[i]
