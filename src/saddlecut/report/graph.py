"""The neighbors and densities that the report is drawn from."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from saddlecut.backends.local import LocalBackend
from saddlecut.estimators.saddle_cut import SaddleCut
from saddlecut.neighbors.metric import Metric
from saddlecut.pipeline.appending import compute_row_weights
from saddlecut.pipeline.scoring import build_partition_inputs
from saddlecut.preprocessing import build_point_set
from saddlecut.preprocessing.model_input import read_input, read_rows
from saddlecut.preprocessing.row_backend import LOCAL_ROWS
from saddlecut.utils.arrays import Floats, Ints, Matrix, SparseMatrix


class ReportGraph(NamedTuple):
    """The unique rows of a fit as points, with their neighbors."""

    metric: str
    point_of_row: Ints  # (n_rows,); -1 for a row that is excluded from the fit
    neighbors: Ints  # (n_points, n_neighbors), nearest first, padded with -1
    points: Floats | None  # (n_points, n_coordinates); None without coordinates
    log_density: Floats  # (n_rows,); -inf for an excluded row
    outlier_scores: Floats  # (n_rows,)
    max_clusters: int  # the highest level at which every cluster has the minimum size
    X: Matrix  # the rows, or their distances, that `metric` applies to


def read_fitted_input(model: Any, X: Any) -> Matrix:
    """Validate X as the `predict` method of `model` does."""
    if isinstance(model, SaddleCut):
        stages = model.get_stages()
        return stages.encode_rows(read_input(model, X, stages.point_set.metric, reset=False), LOCAL_ROWS)
    return read_rows(model, X, reset=False)


def extract_report_graph(model: Any, X: Matrix) -> ReportGraph:
    """Return the graph of `model` if it is a SaddleCut, and otherwise that of a SaddleCut fitted to X."""
    if not isinstance(model, SaddleCut):
        metric = getattr(model, "metric", None)
        if getattr(model, "graph", None) == "precomputed":
            X = _convert_affinities_to_distances(X)
            metric = "precomputed"
        if metric not in list(Metric):
            metric = "euclidean"
        model = SaddleCut(1, metric=str(metric), n_jobs=getattr(model, "n_jobs", None)).fit(X)
    elif not model.get_stages().point_set.was_built_from(X):
        raise ValueError(
            "X is not the input that was fitted. Pass the same rows in the same order, and any unscaled ones as values."
        )
    stages = model.get_stages()
    point_set = stages.point_set
    hierarchy = stages.hierarchy
    max_clusters = hierarchy.max_clusters
    if stages.background is not None:  # the model's graph lacks its rows
        point_set = build_point_set(X, compute_row_weights(stages.background.all_points), point_set.metric)
        hierarchy = build_partition_inputs(point_set, LocalBackend()).hierarchy
    return ReportGraph(
        metric=model.metric,
        point_of_row=point_set.point_of_row,
        neighbors=np.asarray(hierarchy.graph.indices),
        points=point_set.index.points,
        log_density=np.append(hierarchy.graph.statistics.log_density, -np.inf)[point_set.point_of_row],
        outlier_scores=model.outlier_scores_,
        max_clusters=max_clusters,
        X=X,
    )


def _convert_affinities_to_distances(affinities: Matrix) -> SparseMatrix:
    """Return distances that decrease with the affinity. The smallest is 1, since 0 would mean a duplicate row."""
    edges = sp.coo_array(affinities, dtype=np.float64)
    is_edge = (edges.row != edges.col) & (edges.data > 0)
    log_affinities = np.log(edges.data[is_edge])
    distances = 1 + log_affinities.max(initial=-np.inf) - log_affinities
    return sp.csr_array((distances, (edges.row[is_edge], edges.col[is_edge])), shape=edges.shape)
