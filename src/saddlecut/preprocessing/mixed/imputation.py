"""Hot-deck imputation: a missing coordinate is copied from a similar row.

A mean would put all incomplete rows on one hyperplane, whose density would make them a cluster.
"""

import numpy as np

from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import inline_reduction_kernel, kernel

# Each row chooses among this many consecutive donors, which bounds the cost and varies the result.
_N_CANDIDATES = 128
# Copied values are perturbed by up to this fraction, so that an incomplete row is no duplicate of its donor.
_RELATIVE_JITTER = 1e-7


@kernel
def impute_coordinates(points: Floats, keys: Ints, donors: Floats, scales: Floats) -> None:
    """Replace each NaN of `points` in place by that coordinate of the nearest candidate donor that has one.

    A row's candidates depend only on its hash in `keys`. `scales` is the standard deviation of each coordinate.
    """
    n_candidates = min(_N_CANDIDATES, len(donors))
    distances = np.empty(n_candidates)
    for i in range(len(points)):
        point = points[i]
        if not np.isnan(point.sum()):
            continue
        first_donor = np.int64(keys[i] % np.uint64(len(donors) - n_candidates + 1))
        for slot in range(n_candidates):
            distances[slot] = _compute_expected_distance(point, donors[first_donor + slot], scales)
        bits = keys[i]
        for axis in range(len(point)):
            if not np.isnan(point[axis]):
                continue
            value = 0.0
            min_distance = np.inf
            for slot in range(n_candidates):
                if distances[slot] < min_distance and not np.isnan(donors[first_donor + slot, axis]):
                    min_distance = distances[slot]
                    value = donors[first_donor + slot, axis]
            bits = bits * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            point[axis] = value + _RELATIVE_JITTER * scales[axis] * (np.float64(bits) * 2.0**-63 - 1)


@inline_reduction_kernel
def _compute_expected_distance(point: Floats, donor: Floats, scales: Floats) -> float:
    """Return the squared distance over the coordinates that `point` has; a donor's missing one is a random draw."""
    total = 0.0
    for axis in range(len(point)):
        value = point[axis]
        term = (value - donor[axis]) ** 2 if donor[axis] == donor[axis] else value**2 + scales[axis] ** 2
        total += term if value == value else 0.0
    return total
