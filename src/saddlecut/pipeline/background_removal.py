"""Under noise=True, a background is left out of the graph, so that it can neither be a cluster nor connect two."""

from typing import NamedTuple

import numpy as np

from saddlecut.density.background import PointSample, find_background
from saddlecut.graph.isolation import Isolation
from saddlecut.graph.queries import QueryEdges
from saddlecut.pipeline.partitioning import PartitionInputs
from saddlecut.preprocessing import PointSet
from saddlecut.preprocessing.features import FeaturePointSet
from saddlecut.selection.cluster_range import ClusterRange
from saddlecut.selection.tree_levels import find_best_level
from saddlecut.utils.arrays import Bools, Floats

_MIN_FINE_CLUSTERS = 8
# The threshold that makes all of the background noise may make this fraction of the other points noise too.
_MAX_FOREGROUND_NOISE_FRACTION = 0.02


class Background(NamedTuple):
    """What remains of a background that was removed."""

    all_points: PointSet  # before the removal; `partial_fit` continues from these
    all_residuals: Floats | None
    log_density: float  # a row that is sparser, among the remaining points, is noise

    def get_diagnostics(self, remaining_points: PointSet) -> dict[str, int]:
        """Return the entries of `diagnostics_` that count all points and the rows of the background."""
        is_removed = (self.all_points.point_of_row >= 0) & (remaining_points.point_of_row < 0)
        return {"distinct_rows": self.all_points.n_points, "background_rows": int(np.count_nonzero(is_removed))}


def find_background_points(inputs: PartitionInputs, isolation: Isolation) -> Bools | None:
    """Return whether each point belongs to a background, or None if there is none."""
    hierarchy = inputs.hierarchy
    sample = inputs.sample
    assert sample is not None
    best_level = find_best_level(hierarchy, inputs.scores, ClusterRange(1, hierarchy.max_clusters))
    fine_level = min(max(2 * best_level, _MIN_FINE_CLUSTERS), hierarchy.max_clusters)
    residuals = np.zeros(len(sample.points))
    n_features = sample.coordinates.shape[1]
    if isolation.residuals is not None and isinstance(inputs.point_set, FeaturePointSet):
        residuals = isolation.residuals[sample.points].astype(np.float64)
        n_features = np.size(inputs.point_set.feature_transform.center)  # type: ignore[arg-type]
    return find_background(
        isolation.log_density,
        hierarchy.graph.indices,
        hierarchy.basin_tree.label_points(fine_level),
        PointSample(sample.points, sample.coordinates, residuals, n_features, hierarchy.graph.params.dimension),
    )


def compute_background_level(edges: QueryEdges, is_background_row: Bools, isolation: Isolation) -> float:
    """Return `Background.log_density`, from the `edges` of the training rows to the remaining points."""
    densest = edges.log_density[is_background_row[edges.point_of_row < 0]].max(initial=-np.inf)
    limit = np.quantile(isolation.log_density, _MAX_FOREGROUND_NOISE_FRACTION, method="lower")
    return float(min(np.nextafter(densest, np.float32(np.inf)), limit))
