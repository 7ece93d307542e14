"""The log densities of DPC-KNN and FKNN-DPC, from the distances to each point's k nearest neighbors."""

import numpy as np
from scipy.special import logsumexp

from saddlecut.utils.arrays import Floats

# Above this mean squared distance the density is below 1e-13, and γ ranks the points by density alone.
_MAX_MEAN_SQUARE = 30.0


def compute_knn_log_density(distances: Floats, unit: float) -> tuple[Floats, float]:
    """Return -mean((d / length_scale)²) per point, and `length_scale` in input units.

    `length_scale` is 1, as published, unless the median density would then be negligible.
    """
    mean_squares = np.einsum("ij,ij->i", distances, distances) / distances.shape[1]
    median_distance = float(np.median(mean_squares)) ** 0.5 * unit
    length_scale = median_distance if median_distance > _MAX_MEAN_SQUARE**0.5 else 1.0
    return -mean_squares * (unit / length_scale) ** 2, length_scale


def compute_fknn_log_density(distances: Floats, unit: float) -> Floats:
    """Return log Σ exp(-d) per point, with d in input units."""
    return logsumexp(-unit * distances, axis=1)
