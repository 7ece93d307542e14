"""Exact float64 search for hundreds of neighbors per point, processed one batch at a time.

Insertion into the indexes' top-k buffers is quadratic in k. Here a matrix product and a partition select the
candidates, and exact distances are computed only for those.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.spatial import KDTree

from saddlecut.neighbors.distances import GemmDistances, compute_distance, compute_pair_distances
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import map_blocks

Result = TypeVar("Result")

_MAX_TREE_FEATURES = 4
_MAX_PRODUCT_ENTRIES = 1 << 22
# A repeated tree search is cheap, so with a tree at most this many neighbor indices are cached.
_MAX_CACHED_INDICES = 1 << 25


class NeighborBatch(NamedTuple):
    """The neighbors of some points, in no particular order unless sorted."""

    rows: Ints  # (batch_size,)
    indices: Ints  # (batch_size, k) int32
    distances: Floats  # (batch_size, k) float64

    def sort_by_distance(self) -> "NeighborBatch":
        """Return the batch with each list sorted by distance, then by point index."""
        order = np.lexsort((self.indices, self.distances))
        indices = np.take_along_axis(self.indices, order, axis=1)
        return NeighborBatch(self.rows, indices, np.take_along_axis(self.distances, order, axis=1))


class BatchedKnn:
    """The `k` nearest other points of each point, or of `rows`. A tie at the k-th distance goes to the lower index."""

    def __init__(self, points: Floats, k: int, rows: Ints | None = None) -> None:
        self.points = points
        self.k = k
        self._gemm = GemmDistances(points)
        self._tree = KDTree(points) if points.shape[1] <= _MAX_TREE_FEATURES and len(points) > 4 * k else None
        order = np.arange(len(points)) if self._tree is None else self._tree.indices
        self._rows = (order if rows is None else order[np.isin(order, rows)]).astype(np.int32)
        self._use_cache = self._tree is None or len(self._rows) * k <= _MAX_CACHED_INDICES
        self._cached_indices: dict[int, Ints] = {}

    def map(self, function: Callable[[NeighborBatch], Result]) -> list[Result]:
        """Call `function` on every batch, in parallel, and return the results."""

        def process_batch(start: int, stop: int) -> Result:
            rows = self._rows[start:stop]
            if (indices := self._cached_indices.get(start)) is not None:
                return function(NeighborBatch(rows, indices, compute_pair_distances(self.points, rows, indices)))
            batch = self._search(rows)
            if self._use_cache:
                self._cached_indices[start] = batch.indices
            return function(batch)

        return map_blocks(process_batch, len(self._rows), size=128)

    def _search(self, rows: Ints) -> NeighborBatch:
        candidates = self._find_candidates(rows)
        if len(rows) * len(candidates) > _MAX_PRODUCT_ENTRIES and len(rows) > 32:
            first = self._search(rows[: len(rows) // 2])
            second = self._search(rows[len(rows) // 2 :])
            indices = np.concatenate([first.indices, second.indices])
            return NeighborBatch(rows, indices, np.concatenate([first.distances, second.distances]))
        estimates = self._gemm.estimate_squared_distances(rows, slice(None) if self._tree is None else candidates)
        kth_estimates = np.partition(estimates, self.k, axis=1)[:, self.k]  # the point itself is a candidate too
        bounds = kth_estimates + 2 * self._gemm.compute_error_bound(rows, kth_estimates)
        batch = NeighborBatch(rows, np.empty((len(rows), self.k), np.int32), np.empty((len(rows), self.k)))
        _select_nearest(self.points, candidates, estimates, bounds, batch)
        return batch

    def _find_candidates(self, rows: Ints) -> Ints:
        """Return sorted point indices that include all neighbors of `rows`."""
        if self._tree is None:
            return np.arange(len(self.points), dtype=np.int32)
        queries = self.points[rows]
        center = (queries.min(axis=0) + queries.max(axis=0)) / 2
        center_distances, _ = self._tree.query(center, [self.k + 1])
        # A query at distance t from the center has k neighbors within t plus the center's k-th distance.
        radius = center_distances[0] + 2 * np.linalg.norm(queries - center, axis=1).max()
        return np.sort(np.array(self._tree.query_ball_point(center, radius * (1 + 1e-9)), np.int32))


@kernel
def _select_nearest(points: Floats, candidates: Ints, estimates: Floats, bounds: Floats, batch: NeighborBatch) -> None:
    """Fill `batch` with the nearest of the candidates whose squared-distance `estimates` are within `bounds`."""
    rows, indices, distances = batch
    k = indices.shape[1]
    accepted = np.empty(len(candidates) + 1, np.int32)
    exact_distances = np.empty(len(candidates))
    for i in range(len(rows)):
        n_accepted = 0
        for j in range(len(candidates)):
            accepted[n_accepted] = candidates[j]
            n_accepted += (estimates[i, j] <= bounds[i]) & (candidates[j] != rows[i])
        for j in range(n_accepted):
            exact_distances[j] = compute_distance(points, rows[i], accepted[j])
        kth_distance = np.inf
        n_tie_slots = 0
        if n_accepted > k:
            kth_distance = _select_kth_smallest(exact_distances[:n_accepted].copy(), k)
            n_tie_slots = k
            for j in range(n_accepted):
                n_tie_slots -= exact_distances[j] < kth_distance
        slot = 0
        for j in range(n_accepted):
            if exact_distances[j] < kth_distance or (exact_distances[j] == kth_distance and n_tie_slots > 0):
                n_tie_slots -= exact_distances[j] == kth_distance
                indices[i, slot] = accepted[j]
                distances[i, slot] = exact_distances[j]
                slot += 1


@kernel
def _select_kth_smallest(values: Floats, k: int) -> float:
    """Return the k-th smallest of `values` by quickselect, in place. numba's np.partition takes seconds to compile."""
    low = 0
    high = len(values) - 1
    while low < high:
        pivot = values[(low + high) // 2]
        i = low
        j = high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i += 1
                j -= 1
        if j < k - 1:
            low = i
        if k - 1 < i:
            high = j
    return values[k - 1]
