"""The decision graph: each sampled row's density against its distance to the nearest denser row."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from saddlecut.neighbors.distances import GemmDistances
from saddlecut.report.graph import ReportGraph
from saddlecut.utils.arrays import Floats, Ints, Matrix

_MAX_MEASURED_ROWS = 2000
_MAX_TOP_GAMMA_ROWS = 200
_MAX_RELATIVE_DISTANCE = 2  # outliers are clipped to this, or they would compress the peaks onto the axis


class DecisionGraph(NamedTuple):
    """Coordinates of shape (n_sampled_rows,), NaN for a row that is not drawn."""

    density: Floats
    distance: Floats
    is_from_model: bool  # whether the estimator selected its centers on this graph


def find_top_gamma_rows(model: Any) -> Ints:
    """Return the rows with the highest `gamma_`, which the decision graph of a density-peak model must include."""
    if not hasattr(model, "gamma_"):
        return np.empty(0, int)
    return np.argsort(-model.gamma_)[:_MAX_TOP_GAMMA_ROWS]


def compute_decision_graph(model: Any, graph: ReportGraph, sample_rows: Ints, peak_indices: Ints) -> DecisionGraph:
    """Return a density-peak model's decision graph, or compute one on a subsample that includes `peak_indices`.

    `peak_indices` index into `sample_rows`. A computed density is relative to the median, and a computed distance is
    relative to the maximum over the peaks and the denser half of the subsample.
    """
    if hasattr(model, "gamma_"):
        return DecisionGraph(model.rho_[sample_rows], model.delta_[sample_rows], is_from_model=True)
    indices = _select_measured_indices(graph, sample_rows, peak_indices)
    rows = sample_rows[indices]
    log_density = graph.log_density[rows]
    density = np.full(len(sample_rows), np.nan)
    density[indices] = np.exp(log_density - np.median(log_density))
    distance = np.full(len(sample_rows), np.nan)
    distance[indices] = _compute_distance_to_denser(_compute_distances(graph, rows))
    denser_half = indices[: len(indices) // 2 + 1]
    scale = np.nanmax(distance[np.r_[peak_indices, denser_half]], initial=0) or 1
    return DecisionGraph(density, np.minimum(distance / scale, _MAX_RELATIVE_DISTANCE), is_from_model=False)


def _select_measured_indices(graph: ReportGraph, sample_rows: Ints, peak_indices: Ints) -> Ints:
    """Return indices into `sample_rows` of unique fitted rows, by decreasing density."""
    point_of_index = graph.point_of_row[sample_rows]
    indices = np.random.default_rng(0).permutation(len(sample_rows))[:_MAX_MEASURED_ROWS]
    indices = np.sort(indices[point_of_index[indices] >= 0])
    indices = np.r_[peak_indices, indices]  # peaks come first, so that deduplication keeps them
    _, first_occurrences = np.unique(point_of_index[indices], return_index=True)
    indices = indices[first_occurrences]
    return indices[np.argsort(-graph.log_density[sample_rows[indices]], kind="stable")]


def _compute_distance_to_denser(distances: Floats) -> Floats:
    """Return each row's minimum distance to an earlier row of the square matrix `distances`.

    A row that reaches no earlier row gets 1.1 times the maximum over the first half.
    """
    nearest = np.array([row[:index].min(initial=np.inf) for index, row in enumerate(distances)])
    first_half = nearest[: len(nearest) // 2 + 1]
    fill_value = 1.1 * first_half[np.isfinite(first_half)].max(initial=0) or 1
    return np.where(np.isfinite(nearest), nearest, fill_value)


def _compute_distances(graph: ReportGraph, rows: Ints) -> Floats:
    if graph.metric != "precomputed":
        points = graph.X[rows] if graph.points is None else graph.points[graph.point_of_row[rows]]
        if isinstance(points, np.ndarray) and graph.metric != "manhattan":
            squared_distances = GemmDistances(points).estimate_squared_distances(slice(None), slice(None))
            return np.sqrt(np.maximum(squared_distances, 0))
        from sklearn.metrics import pairwise_distances  # takes longer to import than a small report

        return pairwise_distances(points, metric="manhattan" if graph.metric == "manhattan" else "euclidean")
    if sp.issparse(graph.X):
        return approximate_path_lengths(graph.X, rows)
    return np.asarray(graph.X[np.ix_(rows, rows)], np.float64)


def approximate_path_lengths(graph: Matrix, terminals: Ints) -> Floats:
    """Return upper bounds on the shortest-path lengths between `terminals`, of shape (n_terminals, n_terminals).

    Each path passes through the terminals whose Voronoi cells it crosses.
    """
    graph = sp.csr_array(abs(graph), dtype=np.float64)
    distance_to_terminal, _, nearest_terminal = dijkstra(
        graph, directed=False, indices=terminals, min_only=True, return_predecessors=True
    )
    terminal_index = np.zeros(graph.shape[0], np.int64)
    terminal_index[terminals] = np.arange(len(terminals))
    edges = graph.tocoo()
    joins_cells = nearest_terminal[edges.row] != nearest_terminal[edges.col]
    joins_cells &= np.isfinite(distance_to_terminal[edges.row])
    heads = edges.row[joins_cells]
    tails = edges.col[joins_cells]
    cell_pairs = (terminal_index[nearest_terminal[heads]], terminal_index[nearest_terminal[tails]])
    edge_lengths = distance_to_terminal[heads] + edges.data[joins_cells] + distance_to_terminal[tails]
    cell_distances = np.full((len(terminals), len(terminals)), np.inf)
    np.minimum.at(cell_distances, cell_pairs, edge_lengths)
    return np.asarray(dijkstra(cell_distances, directed=False))
