"""How far a row is from the fitted points, inside and outside the projection: the basis of outlier scores."""

from typing import NamedTuple

import numpy as np

from saddlecut.graph.affinity import LocalStatistics
from saddlecut.graph.subgraph import map_neighbor_lists
from saddlecut.utils.arrays import EdgeArray, Floats, Ints
from saddlecut.utils.jit import kernel
from saddlecut.utils.threads import map_blocks

# A distance is divided by its neighbors' own distances to this power. At 0, all of a sparse region would be novel;
# at 1, a row beside a few outliers would be familiar.
NEIGHBORHOOD_EXPONENT = 0.4
# The weight of a squared residual in the distance to the nearest neighbors, whose residuals are correlated with it.
_NEAREST_RESIDUAL_WEIGHT = 0.75


class Isolation(NamedTuple):
    """Float32 values per row."""

    residuals: Floats | None  # see `preprocessing.residuals`
    log_density: Floats  # with the residuals included in the distances
    log_isolation: Floats  # the log of the distance to its nearest neighbors, relative to theirs


def compute_isolation(
    statistics: LocalStatistics, indices: EdgeArray, residuals: Floats | None, points: Isolation | None = None
) -> Isolation:
    """Return the isolation of the rows that have these `statistics`, neighbor `indices` and `residuals`.

    `points` is the isolation of the fitted points, or None if the rows are those points.
    """
    log_density = statistics.log_density
    log_distances = np.log(statistics.bandwidth)
    point_residuals = residuals if points is None else points.residuals
    if residuals is not None and point_residuals is not None:
        # The residuals of unrelated rows are orthogonal, so both add their square to the squared distance.
        squares = np.square(residuals, dtype=np.float64)
        neighbor_squares = np.square(
            map_neighbor_lists(indices, _compute_neighbor_means, point_residuals), dtype=np.float64
        )
        log_density = -_add_squares(-log_density, squares + neighbor_squares)
        log_distances = _add_squares(log_distances, _NEAREST_RESIDUAL_WEIGHT * squares)
    point_log_density = log_density if points is None else points.log_density
    neighbor_log_density = map_neighbor_lists(indices, _compute_neighbor_means, point_log_density)
    return Isolation(residuals, log_density, log_distances + np.float32(NEIGHBORHOOD_EXPONENT) * neighbor_log_density)


def _add_squares(log_distances: Floats, squares: Floats) -> Floats:
    """Return the log of the distances after `squares` is added to their squares."""
    return np.asarray(0.5 * np.log(np.exp(2 * log_distances.astype(np.float64)) + squares), np.float32)


def _compute_neighbor_means(indices: Ints, values: Floats) -> Floats:
    """Return the mean of the `values` of each row's neighbors, or 0 if it has none."""
    means = np.empty(len(indices), np.float32)
    map_blocks(_fill_neighbor_means, len(indices), indices, values, means)
    return means


@kernel
def _fill_neighbor_means(start: int, stop: int, indices: Ints, values: Floats, means: Floats) -> None:
    for i in range(start, stop):
        total = 0.0
        count = 0
        for j in indices[i]:
            if j >= 0:
                total += values[np.uint32(j)]
                count += 1
        means[i] = total / max(count, 1)
