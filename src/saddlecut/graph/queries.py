"""Connect rows to a fitted neighbor graph."""

from typing import NamedTuple

import numpy as np

from saddlecut.graph.affinity import compute_affinities
from saddlecut.graph.isolation import Isolation, compute_isolation
from saddlecut.graph.neighbor_graph import NeighborGraph, compute_local_statistics
from saddlecut.preprocessing import PointSet
from saddlecut.preprocessing.residuals import compute_residuals
from saddlecut.preprocessing.row_backend import RowBackend, Rows
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.indexing import take_rows


class QueryEdges(NamedTuple):
    """Each row either equals a fitted point, or is *unmatched* and has weighted edges to fitted points."""

    point_of_row: Ints  # (n_rows,); -1 for an unmatched row
    indices: Ints  # (n_unmatched, n_neighbors), padded with -1
    weights: Floats  # (n_unmatched, n_neighbors)
    log_density: Floats  # (n_unmatched,)
    log_isolation: Floats | None = None  # (n_unmatched,); None in a model of format 1
    # Under metric="mixed":
    codes: Ints | None = None  # (n_unmatched, n_variables)
    outlier_factors: Floats | None = None  # (n_rows,)

    @classmethod
    def from_points(cls, point_of_row: Ints, graph: NeighborGraph) -> "QueryEdges":
        """Return the edges of rows that all equal a point of `graph`."""
        no_values = graph.statistics.log_density[:0]
        return cls(point_of_row, graph.indices[:0], graph.weights[:0], no_values, no_values)

    def gather_values(self, point_values: np.ndarray, unmatched_values: np.ndarray) -> np.ndarray:
        """Return one value per row: that of its point, or else the next of `unmatched_values`."""
        values = take_rows(point_values, self.point_of_row)
        values[self.point_of_row < 0] = unmatched_values
        return values


def connect_queries(
    X: Rows, point_set: PointSet, graph: NeighborGraph, isolation: Isolation | None, backend: RowBackend
) -> QueryEdges:
    """Match each row of X to a point, or compute its edges. `isolation` is that of the points."""
    point_of_row, neighbors = point_set.match_or_query(X, graph.params.n_neighbors, backend)
    statistics = compute_local_statistics(neighbors, graph.log_weights, graph.params)
    weights = compute_affinities(neighbors, statistics, graph.statistics, graph.indices, graph.params.affinity)
    if isolation is None:
        return QueryEdges(point_of_row, neighbors.indices, weights, statistics.log_density)
    residuals = compute_residuals(X, point_set, backend) if len(weights) else None
    if residuals is not None:
        residuals = residuals[point_of_row < 0]
    _, log_density, log_isolation = compute_isolation(statistics, neighbors.indices, residuals, isolation)
    return QueryEdges(point_of_row, neighbors.indices, weights, log_density, log_isolation)


def connect_training_rows(
    X: Rows, point_set: PointSet, graph: NeighborGraph, isolation: Isolation, backend: RowBackend
) -> QueryEdges:
    """Like `connect_queries` for the input of `point_set`. Only the rows excluded from the fit need a search."""
    point_of_row = point_set.point_of_row
    excluded_rows = np.flatnonzero(point_of_row < 0)
    if not len(excluded_rows):
        return QueryEdges.from_points(point_of_row, graph)
    edges = connect_queries(X[excluded_rows], point_set, graph, isolation, backend)
    point_of_row = point_of_row.copy()
    point_of_row[excluded_rows] = edges.point_of_row
    return edges._replace(point_of_row=point_of_row)
