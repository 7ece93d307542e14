"""Find a background: the sparsest points, if they have no structure and surround the other points.

A valley in the distribution of the densities proposes a split. A sparse cluster also makes one, but it lies beside the
other clusters. So do several sparse clusters, a ring or a shell, but they leave empty space.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from saddlecut.density.outliers import compute_density_stats
from saddlecut.utils.arrays import Bools, EdgeArray, Floats, Ints

_MIN_POINTS = 6  # of the background and of the foreground
_MIN_FOREGROUND_FRACTION = 0.03
_GRID_SIZE = 256
# A valley's count is below this fraction of both peaks, and this many Poisson deviations below them.
_MAX_VALLEY_RATIO = 0.75
_MIN_VALLEY_DEVIATIONS = 2.5
# Of equally low positions in a valley, this penalty per window selects the one nearest the background.
_POSITION_PENALTY = 0.01
_SPARSE_CLUSTER_QUANTILES = (0.5, 0.75, 0.9)
_N_LINKS = 6
# A spurious component has fewer points than this many neighbor lists, and at most 4 times the threshold's density.
_MAX_SPURIOUS_NEIGHBORHOODS = 3
_MAX_SPURIOUS_LOG_RATIO = np.log(4)  # per volume

_BACKGROUND_SAMPLE_SIZE = 1000
_PROBE_COUNT = 500
_N_PROBE_NEIGHBORS = 3
# Limits on the squared distance of the foreground from the background's center, in background variances. The corner
# of a box is at 3. A Gaussian has no such bound, and a wide one is more probably a cluster.
_MAX_BOX_OFFSET = 3.0
_MAX_GAUSSIAN_OFFSET = 1.5
# The squared radii in D columns have a relative variance of 0.8 / D in a cube, and 2 / D in a Gaussian.
_MAX_BOX_RADIUS_VARIANCE = 1.4
# The limit on the log ratio of the neighbor distances of probes and of background points, as a + b / dimension.
_MAX_LOG_DISTANCE_RATIO = 0.02
_MAX_LOG_VOLUME_RATIO = 0.4


class PointSample(NamedTuple):
    """Points in a pseudo-random order, with what `find_background` reads about them apart from their densities."""

    points: Ints  # (n_draws,)
    coordinates: Floats  # (n_draws, n_coordinates)
    residuals: Floats  # (n_draws,): the distances from the subspace of the coordinates
    n_features: int  # before the projection
    dimension: float  # intrinsic


def find_background(log_density: Floats, neighbors: EdgeArray, labels: Ints, sample: PointSample) -> Bools | None:
    """Return whether each point belongs to the background, or None if there is no background.

    `neighbors` has shape (n_points, n_neighbors), and `labels` is a fine partition of the points.
    """
    valleys = find_density_valleys(log_density)
    for threshold in reversed(_find_sparse_cluster_levels(log_density, labels, sample.dimension) + valleys):
        is_background = log_density < threshold
        if _is_background(is_background, sample, is_whole_mode=threshold in valleys):
            margin = min(threshold - np.median(log_density[is_background]), _MAX_SPURIOUS_LOG_RATIO / sample.dimension)
            return _add_spurious_components(is_background, neighbors, log_density > threshold + margin)
    return None


def find_density_valleys(log_density: Floats) -> list[float]:
    """Return the significant minima of the histogram of `log_density`, in increasing order.

    The window at each position is the interquartile range of the values below it, so a mode of any width is resolved.
    """
    values = np.sort(log_density).astype(np.float64)
    n_values = len(values)
    last_index = n_values - max(_MIN_POINTS, int(_MIN_FOREGROUND_FRACTION * n_values))
    if last_index <= _MIN_POINTS:
        return []

    def count_values(centers: Floats, widths: Floats) -> Ints:
        return np.searchsorted(values, centers + widths / 2) - np.searchsorted(values, centers - widths / 2)

    positions = np.linspace(values[_MIN_POINTS], values[last_index], _GRID_SIZE)
    ranks = np.searchsorted(values, positions)
    widths = values[3 * ranks // 4] - values[ranks // 4] + 1e-6
    quantiles = values[np.linspace(0, n_values - 1, _GRID_SIZE).astype(int)]
    quantile_counts = count_values(quantiles, widths[:, None])
    is_below = quantiles < positions[:, None]
    lower_peaks = np.max(quantile_counts, axis=1, where=is_below, initial=0)
    # The foreground may be spread over many windows.
    upper_peaks = np.maximum(np.max(quantile_counts, axis=1, where=~is_below, initial=0), (n_values - ranks) / 4)
    peaks = np.minimum(lower_peaks, upper_peaks)
    counts = count_values(positions, widths)
    is_significant = peaks - counts > _MIN_VALLEY_DEVIATIONS * np.sqrt(peaks + counts)
    is_valley = is_significant & (counts < _MAX_VALLEY_RATIO * peaks)

    valleys = []
    for start, stop in np.flatnonzero(np.diff(is_valley, prepend=False, append=False)).reshape(-1, 2):
        run = positions[start:stop]
        heights = count_values(run, widths[start]) / lower_peaks[start]
        valleys.append(float(run[np.argmin(heights + _POSITION_PENALTY * run / widths[start])]))
    return valleys


def _find_sparse_cluster_levels(log_density: Floats, labels: Ints, dimension: float) -> list[float]:
    """Return thresholds for a background too small to make a valley: above the clusters that are as sparse as noise."""
    noise_threshold = compute_density_stats(np.zeros_like(labels), log_density, dimension).noise_threshold[0]
    is_sparse = compute_density_stats(labels, log_density, dimension).median_log_density < noise_threshold
    if not is_sparse.any():
        return []
    levels = np.quantile(log_density[is_sparse[labels]], _SPARSE_CLUSTER_QUANTILES, method="higher")
    return np.nextafter(levels, np.inf).tolist()


def _add_spurious_components(is_background: Bools, neighbors: EdgeArray, is_dense: Bools) -> Bools:
    """Add the small components of the other points that have no dense point: they are random fluctuations."""
    n_points, n_neighbors = neighbors.shape
    links = neighbors[:, :_N_LINKS]
    sources, slots = np.nonzero(~is_background[:, None] & ~is_background[links] & (links >= 0))
    graph = sp.csr_array((np.ones(len(sources), bool), (sources, links[sources, slots])), (n_points, n_points))
    _, components = connected_components(graph, directed=False)
    is_small = np.bincount(components) < _MAX_SPURIOUS_NEIGHBORHOODS * n_neighbors
    is_spurious = (is_small & (np.bincount(components, is_dense) == 0))[components]
    return is_background if is_spurious.all() else is_spurious


def _is_background(is_sparse: Bools, sample: PointSample, *, is_whole_mode: bool) -> bool:
    """Test samples of the sparse points and of the others."""
    is_sparse_draw = is_sparse[sample.points]
    sparse_draws = np.flatnonzero(is_sparse_draw)[:_BACKGROUND_SAMPLE_SIZE]
    draws = np.r_[sparse_draws, np.flatnonzero(~is_sparse_draw)[:_PROBE_COUNT]]
    n_sparse = len(sparse_draws)
    if not _MIN_POINTS <= n_sparse < len(draws):
        return False
    coordinates = sample.coordinates[draws].astype(np.float64)
    coordinates -= coordinates[:n_sparse].mean(axis=0)
    _, axes = np.linalg.eigh(coordinates[:n_sparse].T @ coordinates[:n_sparse])
    coordinates = coordinates @ axes
    radii = _compute_relative_squared_radii(coordinates, sample.residuals[draws], n_sparse)
    # The sparse part of a Gaussian is a shell, whose radii vary as little as those of a box.
    is_box = is_whole_mode and sample.n_features * radii[:n_sparse].var() < _MAX_BOX_RADIUS_VARIANCE
    if np.median(radii[n_sparse:]) > (_MAX_BOX_OFFSET if is_box else _MAX_GAUSSIAN_OFFSET):
        return False
    max_log_ratio = _MAX_LOG_DISTANCE_RATIO + _MAX_LOG_VOLUME_RATIO / sample.dimension
    return _compute_probe_log_ratio(coordinates, n_sparse) < max_log_ratio


def _compute_relative_squared_radii(coordinates: Floats, residuals: Floats, n_sparse: int) -> Floats:
    """Return Mahalanobis distances, squared and scaled to a mean of about 1, from the first `n_sparse` points.

    The `coordinates` are on the principal axes of those points.
    """
    squares = coordinates**2
    variances = squares[:n_sparse].mean(axis=0)
    # Few points underestimate the small variances.
    shrunk_variances = variances + (variances.mean() - variances) * min(3 * len(variances) / n_sparse, 1)
    squared_radii = squares @ (variances.mean() / shrunk_variances) + residuals**2
    return squared_radii / (variances.sum() + np.mean(residuals[:n_sparse] ** 2))


def _compute_probe_log_ratio(coordinates: Floats, n_sparse: int) -> float:
    """Return Hopkins' statistic as a log ratio, which is about 0 if the first `n_sparse` points have no structure.

    The probes are uniform in the ellipsoid that has the covariance of those points.
    """
    from scipy.spatial.distance import cdist

    deviations = coordinates[:n_sparse].std(axis=0)
    axes = np.flatnonzero(deviations > 1e-4 * deviations.max())
    # A uniform sphere in d + 2 dimensions projects to a uniform ball in d.
    directions = np.random.default_rng(0).normal(size=(_PROBE_COUNT, len(axes) + 2))
    directions *= np.sqrt(len(axes) + 2) / np.linalg.norm(directions, axis=1, keepdims=True)
    probes = np.zeros((_PROBE_COUNT, len(deviations)))
    probes[:, axes] = directions[:, : len(axes)] * deviations[axes]

    def compute_mean_log_distance(queries: Floats, n_skipped: int) -> float:
        distances = np.sort(cdist(queries, coordinates), axis=1)[:, n_skipped : n_skipped + _N_PROBE_NEIGHBORS]
        return float(np.log(distances.mean(axis=1) + np.finfo(float).tiny).mean())

    own_points = coordinates[: min(n_sparse, _PROBE_COUNT)]
    return compute_mean_log_distance(probes, 0) - compute_mean_log_distance(own_points, 1)
