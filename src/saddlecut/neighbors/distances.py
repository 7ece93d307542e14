"""Euclidean distances in float64: estimated by a matrix product, and exact for selected pairs."""

import numpy as np

from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.jit import inline_kernel, inline_reduction_kernel, kernel
from saddlecut.utils.threads import map_blocks

# Up to this many features, squares are summed in column order as in SciPy, so that the same distances tie.
_MAX_SEQUENTIAL_FEATURES = 32


@inline_reduction_kernel
def _sum_squares_vectorized(points: Floats, first: int, second: int) -> float:
    total = 0.0
    for feature in range(points.shape[1]):
        total += (points[first, feature] - points[second, feature]) ** 2
    return total


@inline_kernel
def compute_distance(points: Floats, first: int, second: int) -> float:
    """Return the distance between two points. It is bitwise symmetric."""
    if points.shape[1] > _MAX_SEQUENTIAL_FEATURES:
        return np.sqrt(_sum_squares_vectorized(points, first, second))
    total = 0.0
    for feature in range(points.shape[1]):
        total += (points[first, feature] - points[second, feature]) ** 2
    return np.sqrt(total)


def compute_pair_distances(points: Floats, rows: Ints, indices: Ints) -> Floats:
    """Return the distance from each of `points[rows]` to the points in its row of `indices`."""
    distances = np.empty(indices.shape)
    indices = np.ascontiguousarray(indices, np.int32)
    map_blocks(_fill_pair_distances, len(rows), points, rows.astype(np.int32), indices, distances)
    return distances


@kernel
def _fill_pair_distances(start: int, stop: int, points: Floats, rows: Ints, indices: Ints, distances: Floats) -> None:
    for i in range(start, stop):
        for slot in range(indices.shape[1]):
            distances[i, slot] = compute_distance(points, rows[i], indices[i, slot])


class GemmDistances:
    """Estimates of the squared distances between many points, by one matrix product, with an error bound."""

    def __init__(self, points: Floats) -> None:
        # With p and q centered on the median, (-2q, |q|², 1) · (p, 1, |p|²) = |q - p|².
        self.augmented = np.ones((len(points), points.shape[1] + 2))
        centered = self.augmented[:, :-2]
        np.subtract(points, np.median(points[:: max(len(points) // 512, 1)], axis=0), out=centered)
        self.augmented[:, -1] = np.einsum("ij,ij->i", centered, centered)

    def estimate_squared_distances(self, rows: Ints | slice, columns: Ints | slice) -> Floats:
        """Return the estimated squared distances from the points `rows` to the points `columns`."""
        queries = self.augmented[rows]
        return np.c_[-2 * queries[:, :-2], queries[:, -1], queries[:, -2]] @ self.augmented[columns].T

    def compute_error_bound(self, rows: Ints | slice, squared_distances: Floats | float) -> Floats:
        """Return a bound on the rounding error of estimates up to `squared_distances` from each of `rows`."""
        return (self.augmented.shape[1] + 8) * 2.0**-49 * (self.augmented[rows, -1] + np.abs(squared_distances))

    @staticmethod
    def get_block_size(n_columns: int) -> int:
        """Return a block size at which the product is efficient and its result is small."""
        return int(np.clip((1 << 21) // n_columns, 16, 256))
