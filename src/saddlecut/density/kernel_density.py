"""The densities of Rodriguez and Laio: the number of other rows within d_c, or a Gaussian kernel sum over them."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from saddlecut.density.cutoff import MAX_EXACT_POINTS
from saddlecut.density.gauss_grid import MAX_GRID_FEATURES, MAX_PAIR_ERROR, compute_gauss_transform
from saddlecut.neighbors import KDTreeIndex
from saddlecut.neighbors.distances import GemmDistances
from saddlecut.neighbors.kd_tree_queries import sum_weights_within_radius
from saddlecut.preprocessing.unprojected import UnprojectedPointSet
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.threads import map_blocks

# Without a grid or a tree, the sum is exact up to this many pairs, and runs over a sample of the rows above it.
MAX_PAIRS = 400_000_000
_MIN_SAMPLE_SIZE = 4096
_MAX_CDIST_FEATURES = 8
# A matrix product is used only if its rounding error is below this fraction of the squared bandwidth.
_MAX_RELATIVE_GEMM_ERROR = 1e-6


def compute_kernel_density(
    point_set: UnprojectedPointSet, weights: Floats, bandwidth: float, *, gaussian: bool
) -> tuple[Floats, dict[str, Any]]:
    """Return the density at each point, which represents `weights` rows, and diagnostics that name the algorithm."""
    points = point_set.points
    n_points, n_features = points.shape
    if n_features <= MAX_GRID_FEATURES:
        if not gaussian and isinstance(point_set.index, KDTreeIndex):
            return sum_weights_within_radius(point_set.index.tree, weights, bandwidth) - 1, {"density": "exact"}
        if gaussian and n_points > MAX_EXACT_POINTS:
            sums = compute_gauss_transform(points, weights, bandwidth)
            return np.maximum(sums - 1, 0), {"density": "grid", "density_error_per_pair": MAX_PAIR_ERROR}
    sample_size = max(MAX_PAIRS // n_points, _MIN_SAMPLE_SIZE)
    diagnostics: dict[str, Any]
    if sample_size >= n_points:
        sources = np.arange(n_points)
        source_weights = weights
        diagnostics = {"density": "exact"}
    else:
        sources, source_weights = _sample_sources(point_set, weights, sample_size)
        diagnostics = {"density": "sampled", "density_sample": sample_size}
    n_duplicates = weights - 1
    return _sum_kernel(points, sources, source_weights, bandwidth, gaussian) + n_duplicates, diagnostics


def _sample_sources(point_set: UnprojectedPointSet, weights: Floats, sample_size: int) -> tuple[Ints, Floats]:
    """Return sorted point indices and their weights, by systematic sampling in hash order.

    Hash order is pseudo-random, and systematic sampling cannot miss a point of large weight.
    """
    cumulative_weights = np.cumsum(weights[point_set.point_of_key])
    total_weight = cumulative_weights[-1]
    positions = (np.arange(sample_size) + 0.5) * total_weight / sample_size
    sample = point_set.point_of_key[np.searchsorted(cumulative_weights, positions)]
    sources, counts = np.unique(sample, return_counts=True)
    return sources, counts * total_weight / sample_size


def _sum_kernel(points: Floats, sources: Ints, weights: Floats, bandwidth: float, gaussian: bool) -> Floats:
    """Sum the kernel at each point over the sorted, weighted `sources`, excluding the point itself."""
    gemm = GemmDistances(points)
    prefers_gemm = points.shape[1] > _MAX_CDIST_FEATURES and (gaussian or len(points) > MAX_EXACT_POINTS)
    source_selector = slice(None) if len(sources) == len(points) else sources
    source_points = points[sources]

    def sum_block(start: int, stop: int) -> Floats:
        errors = gemm.compute_error_bound(slice(start, stop), bandwidth**2)
        if prefers_gemm and errors.max() < _MAX_RELATIVE_GEMM_ERROR * bandwidth**2:
            squared_distances = gemm.estimate_squared_distances(slice(start, stop), source_selector)
            if not gaussian:
                squared_distances += errors[:, None]  # a pair at exactly the cutoff distance is excluded
        else:
            squared_distances = cdist(points[start:stop], source_points, "sqeuclidean")
        self_columns = np.arange(np.searchsorted(sources, start), np.searchsorted(sources, stop))
        squared_distances[sources[self_columns] - start, self_columns] = np.inf
        if not gaussian:
            return (np.sqrt(squared_distances, out=squared_distances) < bandwidth) @ weights
        with np.errstate(over="ignore"):
            squared_distances *= -1 / bandwidth**2
        return np.exp(squared_distances, out=squared_distances) @ weights

    return np.concatenate(map_blocks(sum_block, len(points), size=gemm.get_block_size(len(sources))))
