"""The parameter-free graph of Alshammari, Stavrakakis and Takatsuka (Array 15, 2022)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from saddlecut.graph.binning import Bins, compute_freedman_diaconis_bins
from saddlecut.graph.edges import EdgeBatch, build_directed_graph, keep_mutual_edges
from saddlecut.graph.filtered_knn import make_batched_knn
from saddlecut.neighbors.batched import BatchedKnn, NeighborBatch
from saddlecut.utils.arrays import Floats, Ints, SparseMatrix
from saddlecut.utils.jit import kernel
from saddlecut.utils.memory import require_memory
from saddlecut.utils.progress import start_stage

MAX_NEIGHBORS = 1000
# An outlier is farther from the median than this multiple of the radius that holds `_INLIER_QUANTILE` of the points.
_OUTLIER_RADIUS_RATIO = 10
_INLIER_QUANTILE = 0.98
_MIN_BYTES_PER_POINT = 1000  # mostly the selected edges, which may take several times as much


class ParameterFreeGraph(NamedTuple):
    """The edges that each point selects, and the statistics that selected them. Lengths are in point units.

    A point with no neighbor within its `reach` selects no edge: its `sigma` is 0 and its `threshold` is infinity.
    """

    directed_graph: SparseMatrix  # row p has the affinities that p selects; the paper's graph is its mutual edges
    reach: Floats  # (n_points,) the radius within which `sigma` is the mean distance
    sigma: Floats  # (n_points,)
    threshold: Floats  # (n_points,) the smallest affinity that the point selects
    distance_bins: Bins
    affinity_bins: Bins
    knn: BatchedKnn


def get_max_neighbors(n_points: int) -> int:
    """Return the paper's kmax, the number of neighbors in each point's histogram."""
    return min(max(n_points - 2, 1), MAX_NEIGHBORS)


def build_parameter_free_graph(points: Floats, unit: float) -> ParameterFreeGraph:
    """Select the edges of two or more points. The paper rounds its bins in input units, which are `points * unit`."""
    n_points = len(points)
    require_memory(_MIN_BYTES_PER_POINT * n_points, f"The parameter-free graph of {n_points:,} rows")
    knn = make_batched_knn(points, get_max_neighbors(n_points))
    reach = np.empty(n_points)
    sigma = np.empty(n_points)
    threshold = np.empty(n_points)

    def map_distances(function: Callable[[Floats], Any]) -> list[Any]:
        return knn.map(lambda batch: function(batch.distances))

    def map_affinities(function: Callable[[Floats], Any]) -> list[Any]:
        return knn.map(lambda batch: function(compute_affinities(batch, sigma)))

    start_stage("Binning distances")
    distance_bins = compute_freedman_diaconis_bins(map_distances, unit)
    bin_edges = distance_bins.get_edges()
    knn.map(lambda batch: _fill_reach_and_sigma(batch.rows, batch.distances, bin_edges, reach, sigma))

    start_stage("Binning affinities")
    affinity_bins = compute_freedman_diaconis_bins(map_affinities)
    min_affinity = affinity_bins.start + affinity_bins.width  # the first bin is discarded

    def select_edges(batch: NeighborBatch) -> EdgeBatch:
        affinities = compute_affinities(batch, sigma)
        _fill_thresholds(batch.rows, affinities, min_affinity, threshold)
        is_selected = (affinities > min_affinity) & (affinities >= threshold[batch.rows, None])
        return EdgeBatch.from_mask(batch, is_selected, affinities)

    start_stage("Filtering edges")
    directed_graph = build_directed_graph(knn.map(select_edges), n_points)
    return ParameterFreeGraph(directed_graph, reach, sigma, threshold, distance_bins, affinity_bins, knn)


def build_graph_without_outliers(points: Floats, unit: float) -> SparseMatrix:
    """Return the symmetric parameter-free graph of unique points, with extreme outliers as isolated vertices.

    The bin width grows with the range of the distances, so one extreme outlier would put all others in a single bin.
    """
    radii = np.linalg.norm(points - np.median(points, axis=0), axis=1)
    is_inlier = radii <= _OUTLIER_RADIUS_RATIO * np.quantile(radii, _INLIER_QUANTILE, method="lower")
    if is_inlier.all() or is_inlier.sum() < 2:
        return keep_mutual_edges(build_parameter_free_graph(points, unit).directed_graph)
    graph = keep_mutual_edges(build_parameter_free_graph(points[is_inlier], unit).directed_graph)
    indptr = graph.indptr[np.r_[0, np.cumsum(is_inlier)]]
    inliers = np.flatnonzero(is_inlier).astype(graph.indices.dtype)
    return sp.csr_array((graph.data, inliers[graph.indices], indptr), shape=(len(points), len(points)))


def compute_affinities(batch: NeighborBatch, sigma: Floats) -> Floats:
    """Return exp(-d² / (σᵢ σⱼ)) for each pair in `batch`, or 0 where the distance or either σ is 0."""
    exponents = np.empty_like(batch.distances)
    _fill_exponents(batch.rows, batch.indices, batch.distances, sigma, exponents)
    return np.exp(exponents, out=exponents)


def select_farthest_neighbors(knn: BatchedKnn, counts: Ints) -> SparseMatrix:
    """Return a CSR array of the distances from each point p to the `counts[p]` farthest of its `knn.k` neighbors."""

    def select_edges(batch: NeighborBatch) -> EdgeBatch:
        batch = batch.sort_by_distance()
        is_selected = np.arange(knn.k) >= knn.k - counts[batch.rows, None]
        return EdgeBatch.from_mask(batch, is_selected, batch.distances)

    return build_directed_graph(knn.map(select_edges), len(counts))


@kernel
def _fill_reach_and_sigma(rows: Ints, distances: Floats, bin_edges: Floats, reach: Floats, sigma: Floats) -> None:
    """Write `reach[rows]` and `sigma[rows]`; sigma is 0 where no non-zero distance is within the reach."""
    n_bins = len(bin_edges) - 1
    bin_width = bin_edges[1] - bin_edges[0]
    counts = np.zeros(n_bins)
    smoothed = np.zeros(n_bins)
    for i in range(len(rows)):
        last_bin = 0
        for distance in distances[i]:
            estimate = min(int((distance - bin_edges[0]) / bin_width), n_bins - 1)
            # The division may round across an edge.
            corrected = estimate + (distance >= bin_edges[estimate + 1]) - (distance < bin_edges[estimate])
            bin_index = max(min(corrected, n_bins - 1), 0)
            counts[bin_index] += 1
            last_bin = max(last_bin, bin_index)

        smoothed_sum = 0.0
        for j in range(2, last_bin + 1):  # the first two bins have no smoothed value
            smoothed[j] = counts[j - 2] * counts[j - 1] * counts[j] / ((j - 1) * j * (j + 1))
            smoothed_sum += smoothed[j]
        reach_bin = min(2, n_bins - 1)
        for j in range(last_bin, 1, -1):
            if smoothed[j] > smoothed_sum / (n_bins - 2):
                reach_bin = j
        counts[: last_bin + 1] = 0

        radius = bin_edges[reach_bin + 1]
        distance_sum = 0.0
        n_inside = 0
        for distance in distances[i]:
            distance_sum += distance * (distance <= radius)
            n_inside += (distance > 0) & (distance <= radius)
        reach[rows[i]] = radius
        sigma[rows[i]] = distance_sum / max(n_inside, 1)


@kernel
def _fill_exponents(rows: Ints, indices: Ints, distances: Floats, sigma: Floats, exponents: Floats) -> None:
    for i in range(len(rows)):
        for slot in range(indices.shape[1]):
            distance = distances[i, slot]
            sigma_product = sigma[rows[i]] * sigma[indices[i, slot]]
            is_defined = (distance > 0) & (sigma_product > 0)
            exponents[i, slot] = -distance * distance / sigma_product if is_defined else -np.inf


@kernel
def _fill_thresholds(rows: Ints, affinities: Floats, min_affinity: float, threshold: Floats) -> None:
    """Write `threshold[rows]` from the mean and sample standard deviation of the affinities above `min_affinity`."""
    for i in range(len(rows)):
        max_affinity = 0.0
        for affinity in affinities[i]:
            max_affinity = max(max_affinity, affinity)
        # Summing offsets from the maximum gives equal affinities exactly their own mean, so they are selected.
        offset_sum = 0.0
        count = 0
        for affinity in affinities[i]:
            offset_sum += (affinity - max_affinity) * (affinity > min_affinity)
            count += affinity > min_affinity
        mean = max_affinity + offset_sum / max(count, 1)
        squared_error = 0.0
        for affinity in affinities[i]:
            squared_error += (affinity - mean) ** 2 * (affinity > min_affinity)
        std = np.sqrt(squared_error / max(count - 1, 1))
        if count == 0:
            threshold[rows[i]] = np.inf
        elif max_affinity > mean + std:
            threshold[rows[i]] = mean + std
        else:
            threshold[rows[i]] = mean - std
