"""Local scales and the intrinsic dimension, from the distances to neighbors."""

import numpy as np

from saddlecut.utils.arrays import Floats
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import map_blocks

# Points have a spread of about 1. Within these limits, a product of two distances neither underflows nor overflows.
MIN_DISTANCE = 1e-18
MAX_DISTANCE = 1e18
_MAX_DIMENSION_RANK = 16
_MIN_GAP_RANK = 5
_MIN_GAP_RATIO = 1.5
# From this many dimensions, distances vary so little that a lower ratio can be a gap. Below it, a grid has such ratios.
_MIN_WIDE_DIMENSION = 8
_MIN_WIDE_GAP_RATIO = 1.2


def compute_mean_distances(distances: Floats, k: int) -> Floats:
    """Return the mean of the first `k` finite distances in each row, or MAX_DISTANCE if there is none."""
    means = np.empty(len(distances), np.float32)
    map_blocks(_fill_mean_distances, len(distances), distances, min(k, distances.shape[1]), means)
    return means


@kernel
def _fill_mean_distances(start: int, stop: int, distances: Floats, k: int, means: Floats) -> None:
    for i in range(start, stop):
        total = 0.0
        count = 0
        while count < k and distances[i, count] < np.inf:
            total += distances[i, count]
            count += 1
        means[i] = min(max(total / count, MIN_DISTANCE), MAX_DISTANCE) if count else MAX_DISTANCE


def estimate_intrinsic_dimension(distances: Floats) -> float:
    """Estimate the dimension d from sorted neighbor `distances`, which grow as rank^(1/d). Return 0 if impossible."""
    far_rank = min(distances.shape[1], _MAX_DIMENSION_RANK)
    near_rank = max(far_rank // 3, 1)
    near_distances = distances[:, near_rank - 1].astype(np.float64)
    far_distances = distances[:, far_rank - 1].astype(np.float64)
    is_usable = (near_distances > 0) & np.isfinite(far_distances)
    if near_rank == far_rank or not is_usable.any():
        return 0.0
    log_ratio = np.median(np.log(far_distances[is_usable] / near_distances[is_usable]))
    # The median distance to the j-th neighbor encloses about j - 1/3 points.
    return float(np.log((far_rank - 1 / 3) / (near_rank - 1 / 3)) / max(log_ratio, 1e-3))


def count_neighbors_before_gap(distances: Floats, max_dimension: float) -> int | None:
    """Return how many neighbors lie before a wide gap in most rows of sorted `distances`, or None without one.

    Such points form clusters that are smaller than a neighbor list, and longer lists would connect them.
    """
    # In d dimensions, the ratio of successive distances exceeds t at rank j with probability t^(-j d).
    min_ratio = _MIN_GAP_RATIO ** (2 / min(max_dimension, 2))
    ranks = np.arange(_MIN_GAP_RANK, distances.shape[1])
    inner = distances[:, ranks - 1]
    outer = distances[:, ranks]
    is_gap = outer > min_ratio * inner
    if max_dimension >= _MIN_WIDE_DIMENSION:
        # Along a curve, the distance grows more over the preceding half of the ranks than at any one rank.
        growth = inner / np.clip(distances[:, ranks // 2], MIN_DISTANCE, MAX_DISTANCE).astype(np.float64)
        is_gap |= outer > np.maximum(growth, _MIN_WIDE_GAP_RATIO) * inner
    is_gap &= np.isfinite(outer)
    has_gap = is_gap.any(axis=1)
    if has_gap.mean() < 0.5:
        return None
    return _MIN_GAP_RANK + int(np.median(is_gap[has_gap].argmax(axis=1)))
