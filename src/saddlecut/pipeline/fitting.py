"""All stages of a fit, in order."""

from typing import Any, NamedTuple

import numpy as np

from saddlecut.graph.isolation import Isolation, compute_isolation
from saddlecut.graph.queries import connect_training_rows
from saddlecut.pipeline.background_removal import Background, compute_background_level, find_background_points
from saddlecut.pipeline.fitted_stages import FittedStages
from saddlecut.pipeline.partitioning import PartitionInputs
from saddlecut.pipeline.scoring import build_partition_inputs
from saddlecut.pipeline.table_partitioning import select_partition
from saddlecut.pipeline.training_rows import TrainingRows
from saddlecut.preprocessing import PointSet, build_point_set
from saddlecut.preprocessing.known_labels import LabelConstraints, build_constraints
from saddlecut.preprocessing.residuals import compute_point_residuals
from saddlecut.refinement.confidence import add_confidence
from saddlecut.selection.cluster_range import ClusterRange, parse_cluster_range
from saddlecut.utils.arrays import Bools, Floats


class FitOptions(NamedTuple):
    """The parameters of `SaddleCut` that determine the clusters, apart from the metric."""

    n_clusters: Any
    min_cluster_size: float | None
    noise: bool


class _ScoredPoints(NamedTuple):
    """The results of the stages up to the level scores."""

    point_set: PointSet
    constraints: LabelConstraints | None
    cluster_range: ClusterRange
    inputs: PartitionInputs
    isolation: Isolation


def fit_stages(rows: TrainingRows, options: FitOptions) -> FittedStages:
    """Cluster `rows`."""
    scored = _score_points(rows, rows.weights, options)
    all_points = scored.point_set
    all_residuals = scored.isolation.residuals
    table = None if rows.table_source is None else rows.table_source.build_model(all_points, scored.constraints)
    uses_classes = table is not None and table.uses_classes

    is_background_row = _find_background_rows(scored, options) if options.noise and not uses_classes else None
    if is_background_row is not None:
        del scored  # releases the first graph
        scored = _score_points(rows, ~is_background_row * (1.0 if rows.weights is None else rows.weights), options)
        table = None if table is None else table.restrict_to_subsample(all_points, scored.point_set)

    point_set, constraints, cluster_range, inputs, isolation = scored
    edges = connect_training_rows(rows.X, point_set, inputs.hierarchy.graph, isolation, rows.backend)
    if rows.table_source is not None:
        edges = rows.table_source.annotate_edges(edges)
    background = None
    if is_background_row is not None:
        level = compute_background_level(edges, is_background_row, isolation)
        background = Background(all_points.release_input(), all_residuals, level)

    selection, partition = select_partition(table, inputs, cluster_range, constraints, options.noise)
    if constraints is None and not uses_classes:
        partition = add_confidence(partition, inputs.hierarchy, inputs.scores, cluster_range)
    stages = FittedStages(
        point_set=point_set.release_input(),
        constraints=constraints,
        hierarchy=inputs.hierarchy,
        sample=inputs.sample,
        refinement_params=inputs.params,
        selection=selection,
        partition=partition,
        training_edges=edges,
        table=table,
        isolation=isolation,
        background=background,
    )
    return stages._replace(partition=stages.apply_isolation(partition))


def _score_points(rows: TrainingRows, weights: Floats | None, options: FitOptions) -> _ScoredPoints:
    point_set = build_point_set(rows.X, weights, rows.metric, rows.backend)
    constraints = build_constraints(rows.known_labels, point_set)
    cluster_range = parse_cluster_range(options.n_clusters, point_set.n_points, constraints)
    total_weight = point_set.weights.sum()
    if options.min_cluster_size is not None and options.min_cluster_size > total_weight:
        raise ValueError(
            f"min_cluster_size={options.min_cluster_size} exceeds the total weight of the rows ({total_weight:g}). "
            "Decrease it."
        )
    inputs = build_partition_inputs(point_set, rows.backend, options.min_cluster_size)
    graph = inputs.hierarchy.graph
    residuals = compute_point_residuals(rows.X, point_set, rows.backend)
    isolation = compute_isolation(graph.statistics, graph.indices, residuals)
    return _ScoredPoints(point_set, constraints, cluster_range, inputs, isolation)


def _find_background_rows(scored: _ScoredPoints, options: FitOptions) -> Bools | None:
    """Return whether each row belongs to a background. Return None if there is none, or too few would remain."""
    is_background = find_background_points(scored.inputs, scored.isolation)
    if is_background is None:
        return None
    if scored.constraints is not None:
        is_background[scored.constraints.points] = False
    weights = scored.point_set.weights[~is_background]
    min_clusters = scored.cluster_range.minimum
    if len(weights) < min_clusters or weights.sum() < min_clusters * (options.min_cluster_size or 0):
        return None
    return np.asarray(np.append(is_background, False)[scored.point_set.point_of_row])
