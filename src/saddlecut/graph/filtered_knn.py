"""Exact long neighbor lists among many wide points, with a float32 filter in front of the float64 search.

A sample gives each query a radius that almost surely contains its k neighbors. One pass of cache-sized float32 matrix
products collects the points within it. A query whose result cannot be proven exact falls back to `BatchedKnn`.
"""

import numpy as np

from saddlecut.neighbors.batched import BatchedKnn, NeighborBatch
from saddlecut.neighbors.distances import compute_distance
from saddlecut.utils.arrays import Bools, Floats, Ints
from saddlecut.utils.jit import kernel

# With fewer features `BatchedKnn` uses a tree. With fewer points per neighbor, the filter rejects too few.
_MIN_FEATURES = 5
_MIN_POINTS_PER_NEIGHBOR = 6
_MIN_POINTS = 2048
_SAMPLE_FRACTION = 1 / 16
# The radius exceeds its estimate by this many standard errors.
_RADIUS_MARGIN = 4
_TILE_POINTS = 2048
# `BatchedKnn` splits a larger batch, which would filter its halves again.
_FALLBACK_BATCH_SIZE = 32


def make_batched_knn(points: Floats, k: int, rows: Ints | None = None) -> BatchedKnn:
    """Return the fastest exact search for the `k` nearest neighbors of each point, or of `rows`."""
    n_points, n_features = points.shape
    if n_features >= _MIN_FEATURES and n_points >= max(_MIN_POINTS_PER_NEIGHBOR * k, _MIN_POINTS):
        return FilteredKnn(points, k, rows)
    return BatchedKnn(points, k, rows)


class FilteredKnn(BatchedKnn):
    """A `BatchedKnn` with bitwise identical results."""

    def __init__(self, points: Floats, k: int, rows: Ints | None = None) -> None:
        super().__init__(points, k, rows)
        n_points = len(points)
        self._augmented = self._gemm.augmented.astype(np.float32)  # each row is (p, 1, |p|²)
        sample = np.random.default_rng(0).choice(n_points, int(_SAMPLE_FRACTION * n_points), replace=False)
        self._sample = self._augmented[sample]
        expected_rank = (k + 1) * _SAMPLE_FRACTION
        self._sample_rank = int(expected_rank + _RADIUS_MARGIN * expected_rank**0.5) + 2
        self._capacity = int((self._sample_rank + _RADIUS_MARGIN * self._sample_rank**0.5 + 8) / _SAMPLE_FRACTION)

    def _search(self, rows: Ints) -> NeighborBatch:
        k = self.k
        candidates, estimates, radii = self._collect_candidates(rows)
        kth_estimates = np.partition(estimates, k, axis=1)[:, k].astype(np.float64)  # the query is a candidate too
        # Twice the bound on the rounding error of a float32 estimate, including underflow.
        magnitudes = self._augmented[rows, -1] + np.abs(kth_estimates)
        bounds = kth_estimates + (self._augmented.shape[1] + 8) * 2.0**-19 * magnitudes + 1e-30
        is_proven = bounds <= radii

        batch = NeighborBatch(rows, np.empty((len(rows), k), np.int32), np.empty((len(rows), k)))
        if is_proven.any():
            candidates = candidates[is_proven]
            distances = np.full(candidates.shape, np.inf)
            width = _rerank(
                self.points, rows[is_proven], estimates[is_proven], bounds[is_proven], candidates, distances
            )
            is_nearest = _mark_smallest(distances[:, :width], k)
            batch.indices[is_proven] = candidates[:, :width][is_nearest].reshape(-1, k)
            batch.distances[is_proven] = distances[:, :width][is_nearest].reshape(-1, k)
        unproven = np.flatnonzero(~is_proven)
        for start in range(0, len(unproven), _FALLBACK_BATCH_SIZE):
            positions = unproven[start : start + _FALLBACK_BATCH_SIZE]
            _, batch.indices[positions], batch.distances[positions] = super()._search(rows[positions])
        return batch

    def _collect_candidates(self, rows: Ints) -> tuple[Ints, Floats, Floats]:
        """Return each query's candidates in index order, their estimated squared distances, and its squared radius.

        The lists are padded with infinite estimates. If a list overflows, its radius is -inf.
        """
        points = self._augmented[rows]
        queries = np.c_[-2 * points[:, :-2], points[:, -1], points[:, -2]]
        radii = np.partition(queries @ self._sample.T, self._sample_rank, axis=1)[:, self._sample_rank]
        candidates = np.empty((len(rows), self._capacity), np.int32)
        estimates = np.full((len(rows), self._capacity), np.inf, np.float32)
        counts = np.zeros(len(rows), np.int64)
        for start in range(0, len(self._augmented), _TILE_POINTS):
            tile = queries @ self._augmented[start : start + _TILE_POINTS].T
            _append_candidates(tile, np.flatnonzero(tile <= radii[:, None]), start, counts, candidates, estimates)
        return candidates, estimates, np.where(counts <= self._capacity, radii, -np.inf)


def _mark_smallest(values: Floats, k: int) -> Bools:
    """Mark the `k` smallest values of each row. Ties go to the earlier column."""
    kth_values = np.partition(values, k - 1, axis=1)[:, k - 1 : k]
    is_smaller = values < kth_values
    is_tied = values == kth_values
    n_tie_slots = k - is_smaller.sum(axis=1, keepdims=True)
    return is_smaller | (is_tied & (is_tied.cumsum(axis=1) <= n_tie_slots))


@kernel
def _append_candidates(
    tile: Floats, hits: Ints, first_point: int, counts: Ints, candidates: Ints, estimates: Floats
) -> None:
    """Append the entries of `tile` at the sorted flat indices `hits`. `counts` keeps counting past a full list."""
    query = 0
    row_start = 0
    for hit in hits:
        while hit >= row_start + tile.shape[1]:
            query += 1
            row_start += tile.shape[1]
        slot = counts[query]
        counts[query] += 1
        if slot < candidates.shape[1]:
            candidates[query, slot] = first_point + hit - row_start
            estimates[query, slot] = tile[query, hit - row_start]


@kernel
def _rerank(points: Floats, rows: Ints, estimates: Floats, bounds: Floats, candidates: Ints, distances: Floats) -> int:
    """Move the other points within `bounds` to the front of `candidates`, and fill their exact `distances`.

    Return the length of the longest list.
    """
    max_count = 0
    for i in range(len(rows)):
        count = 0
        for slot in range(candidates.shape[1]):
            candidate = candidates[i, slot]
            candidates[i, count] = candidate
            count += (estimates[i, slot] <= bounds[i]) & (candidate != rows[i])
        for slot in range(count):
            distances[i, slot] = compute_distance(points, rows[i], candidates[i, slot])
        max_count = max(max_count, count)
    return max_count
