"""The cutoff distance d_c: a low quantile of the pairwise distances."""

import math

import numpy as np

from saddlecut.neighbors.distances import compute_pair_distances
from saddlecut.preprocessing.unprojected import UnprojectedPointSet
from saddlecut.utils.arrays import Floats

MAX_EXACT_POINTS = 5000
# The range of d_c within which its square is a normal float64.
MIN_CUTOFF = 1e-150
MAX_CUTOFF = 1e150
_N_SAMPLED_PAIRS = 1 << 20
_PAIRS_PER_BATCH = 1 << 18
# `clip_duplicate_weights` limits a weight to this multiple of the largest among so many neighbors.
_MAX_WEIGHT_RATIO = 4
_N_WEIGHT_NEIGHBORS = 4


def compute_cutoff_distance(point_set: UnprojectedPointSet, quantile: float) -> float:
    """Return the `quantile` of the distances between rows, estimated from a sample above `MAX_EXACT_POINTS` points.

    If pairs of duplicate rows make up more than `quantile / 2` of all pairs, each unique row counts once.
    """
    n_points = len(point_set)
    if n_points == 1:
        return 1.0
    # Hash order is a pseudo-random permutation, so points i and i + shift form a random pair.
    points = point_set.points[point_set.point_of_key]
    weights = point_set.weights[point_set.point_of_key]
    if _duplicates_dominate(weights, quantile):
        weights = np.ones(n_points)
    n_pairs, n_duplicate_pairs = _count_pairs(weights)
    rank = quantile * (n_pairs - 1) - n_duplicate_pairs
    if n_points <= MAX_EXACT_POINTS:
        n_shifts = n_points // 2
    else:
        n_shifts = math.ceil(_N_SAMPLED_PAIRS / n_points)
        rank *= 2 * n_shifts / (n_points - 1)
    distances, counts = _find_smallest_distances(points, weights, n_shifts, int(rank) + 2)
    # Different rows are at distance 0 if their squared difference underflows.
    return max(_interpolate_at_rank(distances, counts, rank), MIN_CUTOFF)


def clip_duplicate_weights(point_set: UnprojectedPointSet, quantile: float) -> Floats:
    """Return each point's weight in a density: its row count, clipped if duplicates dominate the cutoff `quantile`.

    Rounded data keeps its counts, which vary smoothly. One row that is repeated thousands of times is clipped, since
    it would turn all the rows around it into centers.
    """
    weights = point_set.weights
    if len(weights) == 1 or not _duplicates_dominate(weights, quantile):
        return weights
    neighbors = point_set.index.find_neighbors(min(_N_WEIGHT_NEIGHBORS, len(weights) - 1))
    return np.minimum(weights, _MAX_WEIGHT_RATIO * weights[neighbors.indices].max(axis=1))


def _find_smallest_distances(points: Floats, weights: Floats, n_shifts: int, n_smallest: int) -> tuple[Floats, Floats]:
    """Return at least the `n_smallest` distances of the pairs (i, i + shift), and the row pairs that each represents.

    The shifts are 1 to `n_shifts`, and indices wrap around.
    """
    n_points = len(points)
    sources = np.arange(n_points, dtype=np.int32)
    shifts_per_batch = max(_PAIRS_PER_BATCH // n_points, 1)
    distances = np.empty(0)
    counts = np.empty(0)
    max_distance = np.inf
    for first_shift in range(1, n_shifts + 1, shifts_per_batch):
        shifts = np.arange(first_shift, min(first_shift + shifts_per_batch, n_shifts + 1), dtype=np.int32)
        targets = sources[:, None] + shifts
        targets[targets >= n_points] -= n_points
        batch_distances = compute_pair_distances(points, sources, targets)
        if 2 * shifts[-1] == n_points:  # this shift lists each pair twice
            batch_distances[n_points // 2 :, -1] = np.inf
        selected = np.flatnonzero(batch_distances < max_distance)
        distances = np.r_[distances, batch_distances.ravel()[selected]]
        counts = np.r_[counts, weights[selected // len(shifts)] * weights[targets.ravel()[selected]]]
        if len(distances) > 2 * n_smallest:
            smallest = np.argpartition(distances, n_smallest - 1)[:n_smallest]
            distances = distances[smallest]
            counts = counts[smallest]
            max_distance = distances[-1]
    return distances, counts


def _count_pairs(weights: Floats) -> tuple[float, float]:
    """Return the number of row pairs, and the number of pairs of duplicate rows."""
    n_rows = weights.sum()
    return n_rows * (n_rows - 1) / 2, float(weights @ (weights - 1)) / 2


def _duplicates_dominate(weights: Floats, quantile: float) -> bool:
    n_pairs, n_duplicate_pairs = _count_pairs(weights)
    return n_duplicate_pairs > quantile * (n_pairs - 1) / 2


def _interpolate_at_rank(values: Floats, counts: Floats, rank: float) -> float:
    """Return the value at a fractional `rank` in `np.repeat(values, counts)`, interpolated as by `np.quantile`."""
    order = np.argsort(values)
    indices = np.searchsorted(np.cumsum(counts[order]), [int(rank), int(rank) + 1], "right")
    lower, upper = values[order[np.minimum(indices, len(values) - 1)]]
    return float(lower + (upper - lower) * (rank % 1))
