"""A bounded sample of the points with coordinates, on which levels and partitions are compared."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from saddlecut.graph.neighbor_graph import NeighborGraph, build_graph_from_points
from saddlecut.hierarchy.cluster_hierarchy import ClusterHierarchy
from saddlecut.preprocessing import PointSet
from saddlecut.preprocessing.deduplication import compute_uniform_deviates
from saddlecut.preprocessing.dequantization import Dequantizer
from saddlecut.preprocessing.features import FeaturePointSet
from saddlecut.preprocessing.scaling import normalize_rows
from saddlecut.preprocessing.svd import compute_principal_components
from saddlecut.preprocessing.transform import MAX_UNPROJECTED_FEATURES, N_COMPONENTS
from saddlecut.selection.landmarks import embed_by_landmarks
from saddlecut.utils.arrays import Floats, Ints, SparseMatrix
from saddlecut.utils.indexing import invert_permutation

SAMPLE_SIZE = 4096
# Distances from the median are clipped at this multiple of their 95th percentile, so that no outlier dominates a sum.
_MAX_RELATIVE_RADIUS = 10
_N_SMOOTHING_STEPS = 2
_N_DIRECTION_STEPS = 4


class CoordinateSample(NamedTuple):
    """Unweighted draws from the points, in a pseudo-random order that does not depend on the order of the rows."""

    points: Ints  # (n_draws,); a point of a lattice is drawn in proportion to its weight
    coordinates: Floats  # (n_draws, n_features) float32
    is_embedding: bool  # the coordinates are not those of the index, so other points have none


@dataclass(frozen=True, eq=False)
class SampleGraph:
    """The neighbor graph of a sample and coordinates smoothed along it, built on first use: the plane needs none."""

    sample: CoordinateSample
    full_graph: NeighborGraph

    @cached_property
    def covers_all_points(self) -> bool:
        """Whether every point is drawn exactly once."""
        points = self.sample.points
        return len(points) == len(self.full_graph.indices) and bool(np.bincount(points).max() == 1)

    @cached_property
    def affinities(self) -> SparseMatrix:
        """The symmetric edge weights, of shape (n_draws, n_draws)."""
        if self.covers_all_points:
            graph = self.full_graph
            draw_of_point = invert_permutation(self.sample.points)
        else:
            index, graph = build_graph_from_points(self.sample.coordinates, self.full_graph.params)
            draw_of_point = index.order
        indices = np.asarray(graph.indices)
        sources, slots = np.nonzero(indices >= 0)
        edges = draw_of_point[sources], draw_of_point[indices[sources, slots]]
        weights = np.asarray(graph.weights)[sources, slots]
        directed = sp.csr_array((weights, edges), (len(draw_of_point), len(draw_of_point)))
        return directed + directed.T

    @cached_property
    def centered_coordinates(self) -> Floats:
        return self.sample.coordinates - self.sample.coordinates.mean(axis=0)

    @cached_property
    def smoothed_coordinates(self) -> Floats:
        """The centered coordinates, averaged over the neighbors to remove noise."""
        return self._average_over_neighbors(self.centered_coordinates, _N_SMOOTHING_STEPS)

    @cached_property
    def smoothed_directions(self) -> Floats:
        """Unit vectors along further smoothed coordinates. Hubs and a cluster's spread affect them less."""
        return normalize_rows(self._average_over_neighbors(self.smoothed_coordinates, _N_DIRECTION_STEPS))

    def _average_over_neighbors(self, coordinates: Floats, n_steps: int) -> Floats:
        degrees = np.maximum(self.affinities.sum(axis=1), np.finfo(np.float32).tiny)[:, None]
        for _ in range(n_steps):
            coordinates = self.affinities @ coordinates / degrees
        return coordinates


def draw_sample(point_set: PointSet, hierarchy: ClusterHierarchy) -> CoordinateSample:
    """Draw up to SAMPLE_SIZE points. If they have no coordinates, compute some from their distances."""
    index_points = point_set.index.points
    if isinstance(point_set, FeaturePointSet):
        shuffled_points = point_set.get_shuffled_points()
    else:
        keys = hierarchy.graph.statistics.bandwidth.view(np.uint32).astype(np.uint64)
        shuffled_points = np.argsort(compute_uniform_deviates(keys, 0), kind="stable")

    points = shuffled_points[:SAMPLE_SIZE].astype(np.int32)
    if index_points is None:
        coordinates = embed_by_landmarks(point_set.index, hierarchy, points)
    elif dequantizer := get_lattice_dequantizer(point_set):
        points, coordinates = _draw_lattice_rows(index_points, point_set.weights, shuffled_points, dequantizer)
    else:
        coordinates = index_points[points]
    coordinates = _clip_outliers(np.asarray(coordinates, np.float64))
    is_wide = coordinates.shape[1] > MAX_UNPROJECTED_FEATURES
    if is_wide:
        coordinates = compute_principal_components(coordinates, N_COMPONENTS)
    return CoordinateSample(points, np.ascontiguousarray(coordinates, np.float32), is_wide or index_points is None)


def get_lattice_dequantizer(point_set: PointSet) -> Dequantizer | None:
    """Return the dequantizer of `point_set` if all its columns are discrete."""
    dequantizer = point_set.feature_transform.dequantizer if isinstance(point_set, FeaturePointSet) else None
    return dequantizer if dequantizer is not None and dequantizer.is_lattice else None


def _draw_lattice_rows(
    index_points: Floats, weights: Floats, shuffled_points: Ints, dequantizer: Dequantizer
) -> tuple[Ints, Floats]:
    """Draw rows instead of points, each with its own offsets: on a lattice, the density is in the weights."""
    cumulative_weights = np.cumsum(weights[shuffled_points] / weights.min())
    n_draws = int(min(cumulative_weights[-1], SAMPLE_SIZE))
    # Evenly spaced positions in a shuffled order, so that any prefix is a sample too.
    order = np.argsort(compute_uniform_deviates(np.arange(n_draws, dtype=np.uint64), 0))
    positions = (order + 0.5) * cumulative_weights[-1] / n_draws
    points = shuffled_points[np.searchsorted(cumulative_weights, positions)].astype(np.int32)
    coordinates = np.array(index_points[points], np.float64)
    dequantizer.redraw_offsets(coordinates, np.arange(n_draws, dtype=np.uint64))
    return points, coordinates


def _clip_outliers(coordinates: Floats) -> Floats:
    center = np.median(coordinates[:512], axis=0)
    deviations = coordinates - center
    radii = np.linalg.norm(deviations, axis=1)
    max_radius = _MAX_RELATIVE_RADIUS * np.quantile(radii, 0.95, method="higher")
    is_outlier = (radii > max_radius) & (max_radius > 0)
    coordinates[is_outlier] = center + deviations[is_outlier] * (max_radius / radii[is_outlier, None])
    return coordinates
