"""From a point set to its hyperparameters and its neighbor graph."""

import numpy as np

from saddlecut.graph.neighbor_graph import NeighborGraph, compute_log_weights
from saddlecut.graph.scales import count_neighbors_before_gap, estimate_intrinsic_dimension
from saddlecut.pipeline.backend import Backend
from saddlecut.pipeline.hyperparameters import HYPERPARAMETER_TABLE, Hyperparameters, HyperparameterTable
from saddlecut.preprocessing import PointSet
from saddlecut.selection.gaps import MAX_SMALL_INPUT_POINTS, MIN_CLUSTER_ROWS
from saddlecut.utils.progress import start_stage

_DIMENSION_SAMPLE_SIZE = 20_000


def build_graph(
    point_set: PointSet, backend: Backend, table: HyperparameterTable = HYPERPARAMETER_TABLE
) -> tuple[NeighborGraph, Hyperparameters]:
    """Search for neighbors, interpolate `table` at the intrinsic dimension that they show, and weight the edges.

    These steps are one stage so that the neighbor distances, as large as the graph, are released when it returns.
    """

    def derive_hyperparameters(dimension: float, max_neighbors: float = np.inf) -> Hyperparameters:
        max_neighbors = min(max_neighbors, point_set.max_neighbors)
        return Hyperparameters.from_dimension(dimension, point_set.n_points, max_neighbors, table)

    start_stage("Finding neighbors")
    max_dimension = point_set.max_dimension
    neighbor_lists = backend.find_neighbors(point_set.index, derive_hyperparameters(max_dimension).graph.n_neighbors)

    sample = slice(None, None, max(point_set.n_points // _DIMENSION_SAMPLE_SIZE, 1))
    distances = neighbor_lists.get_distances(sample)
    max_neighbors = count_neighbors_before_gap(distances, max_dimension) or distances.shape[1]
    estimate = estimate_intrinsic_dimension(distances[:, :max_neighbors])
    # A curve in the plane counts as two-dimensional: it needs short neighbor lists to stay apart from the next curve.
    dimension = float(np.clip(estimate, min(max_dimension, 2), max_dimension))
    hyperparameters = derive_hyperparameters(dimension, max_neighbors)

    if point_set.n_points <= MAX_SMALL_INPUT_POINTS and point_set.weights.min() >= MIN_CLUSTER_ROWS:
        # Each of a few repeated rows may be a cluster.
        hyperparameters = hyperparameters._replace(hierarchy=hyperparameters.hierarchy._replace(min_points=1))

    start_stage("Weighting edges")
    neighbor_lists = neighbor_lists.truncate(hyperparameters.graph.n_neighbors)
    return neighbor_lists.build_graph(compute_log_weights(point_set.weights), hyperparameters.graph), hyperparameters
