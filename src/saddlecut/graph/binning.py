"""MATLAB's Freedman–Diaconis histogram bins, computed over a stream of blocks."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import kernel

# Applies its argument to each block of values, possibly on several threads, and returns the results.
BlockMapper = Callable[[Callable[[Floats], Any]], list[Any]]

# Non-negative floats sort like their bit patterns, so the leading bits identify a bucket of 0.4% relative width.
_BUCKET_SHIFT = 44
_N_BUCKETS = 1 << (63 - _BUCKET_SHIFT)


class Bins(NamedTuple):
    """Equal-width bins. Each includes its left edge, and the last also its right edge."""

    start: float
    width: float
    n_bins: int

    def get_edges(self) -> Floats:
        """Return the `n_bins + 1` edges."""
        return self.start + self.width * np.arange(self.n_bins + 1)


def compute_freedman_diaconis_bins(map_values: BlockMapper, unit: float = 1.0) -> Bins:
    """Bin non-negative float64 values, rounding the bin width as if they were multiplied by `unit`.

    One pass bounds the quartiles, which nearly always determines the rounded width. Otherwise a second pass finds them.
    """
    bucket_counts = np.zeros(_N_BUCKETS, np.int64)
    lock = threading.Lock()

    def count_block(values: Floats) -> tuple[float, float]:
        with lock:
            _count_buckets(values.reshape(-1).view(np.int64), bucket_counts)
        return values.min(), values.max()

    extremes = np.array(map_values(count_block))
    min_value = float(extremes.min())
    max_value = float(extremes.max())
    if min_value == max_value:
        return Bins(0.0, 2 * max_value or 1.0, 1)
    cumulative_counts = np.cumsum(bucket_counts)
    n_values = int(cumulative_counts[-1])
    positions = np.clip(n_values * np.array([0.25, 0.75]) - 0.5, 0, n_values - 1)  # Hazen's quartiles
    ranks = np.c_[np.floor(positions), np.ceil(positions)].astype(np.int64)
    buckets = np.searchsorted(cumulative_counts, ranks, "right")

    def compute_width(interquartile_range: float) -> float:
        value_range = max(interquartile_range, (max_value - min_value) / 10)
        return _round_width(2 * value_range * n_values ** (-1 / 3) * unit) / unit

    lower_bounds = _get_bucket_starts(buckets[:, 0])
    upper_bounds = _get_bucket_starts(buckets[:, 1] + 1)
    width = compute_width(lower_bounds[1] - upper_bounds[0])
    if width != compute_width(upper_bounds[1] - lower_bounds[0]):
        ranks_in_bucket = ranks - (cumulative_counts - bucket_counts)[buckets]
        lower, upper = _select_by_rank(map_values, buckets, ranks_in_bucket).T
        quartiles = lower + (upper - lower) * (positions % 1)
        width = compute_width(quartiles[1] - quartiles[0])
    start = min(float(np.floor(min_value / width)) * width, min_value)
    return Bins(start, width, max(int(np.ceil((max_value - start) / width)), 1))


def _get_bucket_starts(buckets: Ints) -> Floats:
    return (buckets << _BUCKET_SHIFT).view(np.float64)


def _round_width(width: float) -> float:
    """Round to 1, 2, 3 or 5 times a power of ten."""
    magnitude = 10.0 ** np.floor(np.log10(width))
    choice = np.searchsorted([1.5, 2.5, 4, 7.5], width / magnitude, "right")
    return float(magnitude * (1, 2, 3, 5, 10)[choice])


def _select_by_rank(map_values: BlockMapper, buckets: Ints, ranks: Ints) -> Floats:
    """Return the value at each of `ranks` within the corresponding bucket."""

    def collect_block(values: Floats) -> tuple[Floats, Ints]:
        in_buckets = np.isin(values.view(np.int64) >> _BUCKET_SHIFT, buckets)
        return np.unique(values[in_buckets], return_counts=True)

    blocks = map_values(collect_block)
    values = np.concatenate([block_values for block_values, _ in blocks])
    counts = np.concatenate([block_counts for _, block_counts in blocks])
    order = np.argsort(values)
    values = values[order]
    offsets = np.r_[0, np.cumsum(counts[order])]
    bucket_offsets = offsets[np.searchsorted(values, _get_bucket_starts(buckets))]
    return values[np.searchsorted(offsets, bucket_offsets + ranks, "right") - 1]


@kernel
def _count_buckets(bit_patterns: Ints, counts: Ints) -> None:
    for bits in bit_patterns:
        counts[bits >> _BUCKET_SHIFT] += 1
