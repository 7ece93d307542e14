"""Density estimates from the distances and the weights of neighbors."""

import numpy as np

from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.threads import map_blocks


def compute_log_density(mean_distances: Floats, indices: Ints, log_weights: Floats | None, dimension: float) -> Floats:
    """Return the log of points per unit length, given each query's mean distance to its neighbors `indices`."""
    return compute_mean_log_weight(indices, log_weights) / np.float32(dimension) - np.log(mean_distances)


def compute_mean_log_weight(indices: Ints, log_weights: Floats | None) -> Floats:
    """Return the log of the geometric mean of the weights of each query's neighbors.

    On quantized data the weights are the only evidence of density. The geometric mean keeps one row with a million
    duplicates from turning its neighborhood into a cluster.
    """
    if log_weights is None:
        return np.zeros(len(indices), np.float32)
    means = np.empty(len(indices), np.float32)

    def fill_block(start: int, stop: int) -> None:
        block = indices[start:stop]
        is_neighbor = block >= 0
        values = log_weights.take(block, mode="wrap")
        if is_neighbor.all():
            means[start:stop] = values.sum(axis=1) / np.float32(block.shape[1])
        else:
            neighbor_counts = np.maximum(is_neighbor.sum(axis=1, dtype=np.float32), 1)
            means[start:stop] = values.sum(axis=1, where=is_neighbor) / neighbor_counts

    map_blocks(fill_block, len(indices), size=4096)
    return means
