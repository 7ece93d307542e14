"""Passes over neighbor lists that need only the points in those lists, so that they can run on part of a graph."""

from collections.abc import Callable
from functools import singledispatch

import numpy as np

from saddlecut.utils.arrays import EdgeArray, Ints

# Maps neighbor indices of shape (n_rows, k), and an array that they index, to one result per row.
NeighborFunction = Callable[[Ints, np.ndarray], np.ndarray]


@singledispatch
def map_neighbor_lists(indices: EdgeArray, function: NeighborFunction, values: np.ndarray) -> np.ndarray:
    """Return `function(indices, values)`, wherever a back end stores the lists.

    On a shard of a graph, `function` receives renumbered points, of which the first are those that own the lists.
    """
    return function(indices, values)


def find_targets(indices: Ints) -> Ints:
    """Return the sorted, unique points in `indices`, without the padding."""
    is_target = np.zeros(indices.max(initial=0) + 2, bool)
    is_target[indices] = True  # the padding index -1 marks the extra last entry
    return np.flatnonzero(is_target[:-1]).astype(np.int32)


def renumber_points(indices: Ints, points: Ints) -> Ints:
    """Return the position of each of `indices` in `points`, or -1 if it is padding or not among them."""
    shifted_positions = np.zeros(max(indices.max(initial=0), points.max(initial=0)) + 2, np.int32)
    shifted_positions[points] = np.arange(1, len(points) + 1)
    return shifted_positions[indices] - 1
