"""Fit a `TableModel` to a sample of a table, and choose between the graph and latent classes.

The graph finds clusters of any shape, but only in numbers. Latent classes use the categories, but are convex. So they
are used if some category is related to other columns, unless the numbers have gaps that account for the categories.
"""

import numpy as np

from saddlecut.neighbors.metric import Metric
from saddlecut.pipeline.backend import Backend
from saddlecut.pipeline.partitioning import build_partition
from saddlecut.pipeline.scoring import build_partition_inputs
from saddlecut.pipeline.table_model import TableModel
from saddlecut.pipeline.table_partitioning import rank_constrained_counts
from saddlecut.preprocessing import PointSet, build_point_set
from saddlecut.preprocessing.deduplication import deduplicate_rows
from saddlecut.preprocessing.known_labels import LabelConstraints
from saddlecut.preprocessing.mixed.diagnostics import describe_columns, find_unusable_columns
from saddlecut.preprocessing.mixed.encoder import TableEncoder, find_empty_rows, fit_encoder, fit_unscaled_encoder
from saddlecut.preprocessing.mixed.profile import TableProfile, compute_codes, fit_profile
from saddlecut.preprocessing.mixed.relevance import compute_residual_dependence
from saddlecut.preprocessing.mixed.sample import TableSample, select_sample_rows
from saddlecut.preprocessing.mixed.schema import ColumnKind, TableSchema, make_no_column_error
from saddlecut.preprocessing.row_backend import Rows
from saddlecut.refinement.latent_classes import compute_variable_gains, count_codes
from saddlecut.selection.class_counts import CountScore, score_class_counts
from saddlecut.selection.cluster_range import ClusterRange
from saddlecut.selection.level_selection import select_level
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.progress import start_stage

# The probability that independent categories are taken for evidence of latent classes.
_SIGNIFICANCE_LEVEL = 0.01
# The graph is preferred if its clusters cut less than this multiple of the edges that the classes cut. The second value
# applies if the categories have less than _MINOR_GAIN_FRACTION of the classes' likelihood gain.
MAX_CUT_RATIO = 0.1
_MAX_MINOR_CUT_RATIO = 0.25
_MINOR_GAIN_FRACTION = 0.05
# The graph's clusters account for the categories if these share less information within them, in nats.
_MAX_RESIDUAL_INFORMATION = 0.05


def fit_table_model(
    X: Rows, weights: Floats | None, schema: TableSchema, backend: Backend, local_backend: Backend
) -> tuple[TableModel, Floats | None]:
    """Fit the numeric form X of a table. Also return `weights` with 0 for each empty row.

    `local_backend` clusters the sample.
    """
    start_stage("Profiling the columns")
    is_empty = backend.collect_rows(X, find_empty_rows)
    observed_weights = ~is_empty * (1.0 if weights is None else weights)
    if is_empty.any() and observed_weights.any():
        model = _fit_weighted_rows(X, observed_weights, schema, backend, local_backend)
        if not model.encoder.empty_row_has_value:
            return model, observed_weights
    return _fit_weighted_rows(X, weights, schema, backend, local_backend), weights


def complete_table_model(
    model: TableModel, X: Rows, point_set: PointSet, constraints: LabelConstraints | None, backend: Backend
) -> TableModel:
    """Add the codes of the points and, under known labels, rank the numbers of classes again."""
    model = model._replace(point_codes=backend.collect_rows(X, model.compute_codes)[point_set.row_of_point])
    if constraints is None or not model.uses_classes:
        return model
    return model._replace(class_counts=rank_constrained_counts(model, point_set, constraints))


def _fit_weighted_rows(
    X: Rows, weights: Floats | None, schema: TableSchema, backend: Backend, local_backend: Backend
) -> TableModel:
    sample_rows, row_weights = select_sample_rows(deduplicate_rows(backend.hash_rows(X, Metric.MIXED), weights))
    sample = TableSample.from_rows(backend.collect_rows(X[sample_rows], np.asarray), row_weights)
    profile = fit_profile(sample, [column.kind for column in schema.columns])
    if not profile.variables and len(sample_rows) > 1:
        raise make_no_column_error(schema.left_out | find_unusable_columns(schema, profile, sample))

    indices = profile.get_modeled_indices()
    variables = [profile.variables[index] for index in indices]
    sample_codes = compute_codes(variables, sample.X)
    numeric_encoder = _fit_numeric_encoder(schema, profile, sample)
    column_weights = numeric_encoder.get_column_weights()
    graph_weights = np.array([column_weights.get(variable.column, 0.0) for variable in variables]) ** 2
    model = TableModel(
        encoder=numeric_encoder,
        variables=variables,
        graph_weights=graph_weights,
        class_counts=[],
        sample_rows=sample_rows,
        sample_codes=sample_codes,
        sample_weights=sample.weights,
        sample_points=np.empty((len(sample_rows), 0), np.float32),
        point_codes=sample_codes[:0],
        column_diagnostics={},
    )
    is_graph_input = profile.is_continuous | (~profile.is_categorical & (profile.weights > 0))
    has_numbers = is_graph_input.any() or len(numeric_encoder.unscaled_columns) > 0
    if variables and (_has_related_category(profile) or not has_numbers):
        encoder = fit_encoder(profile, sample, use_categories=True)
        class_model = model._replace(
            encoder=encoder,
            graph_weights=None,
            sample_points=encoder.encode(sample.X).astype(np.float32),
        )
        scores = score_class_counts(class_model.build_class_sample())
        if not has_numbers or _prefers_classes(model, scores[0], profile, sample, local_backend):
            class_counts = [score.n_classes for score in scores]
            has_groups = scores[0].score > 0 and _has_related_category(profile)
            model = class_model._replace(class_counts=class_counts if has_groups else [1, *class_counts])
    return model._replace(column_diagnostics=describe_columns(schema, profile, sample, model.encoder))


def _fit_numeric_encoder(schema: TableSchema, profile: TableProfile, sample: TableSample) -> TableEncoder:
    unscaled_columns = np.flatnonzero([column.kind is ColumnKind.UNSCALED for column in schema.columns])
    if len(unscaled_columns):
        return fit_unscaled_encoder(profile, sample, unscaled_columns)
    if not profile.variables:  # all rows are equal
        return fit_unscaled_encoder(profile, sample, np.arange(sample.X.shape[1]))
    return fit_encoder(profile, sample, use_categories=False)


def _has_related_category(profile: TableProfile) -> bool:
    p_values = np.where(profile.weights > 0, profile.relevance.p_values, 1)[profile.is_categorical]
    return bool(p_values.min(initial=1) * max(len(p_values), 1) < _SIGNIFICANCE_LEVEL)


def _prefers_classes(
    model: TableModel, best: CountScore, profile: TableProfile, sample: TableSample, backend: Backend
) -> bool:
    """Compare the `best` latent classes of the sample with the graph of `model`, which has only the numbers."""
    class_sample = model.build_class_sample()
    counts = count_codes(class_sample.space, class_sample.rows, best.labels, best.n_classes)
    gains = compute_variable_gains(class_sample.space, counts)
    is_categorical = profile.is_categorical[profile.get_modeled_indices()]
    if best.score <= 0:
        return False
    are_categories_minor = gains[is_categorical].sum() < _MINOR_GAIN_FRACTION * gains.sum()

    point_set = build_point_set(model.encoder.encode(sample.X), sample.weights, Metric.MIXED, backend)
    inputs = build_partition_inputs(point_set, backend)
    n_clusters = select_level(inputs.hierarchy, inputs.scores, ClusterRange(1, point_set.n_points), None).n_clusters
    if n_clusters == 1:
        return not are_categories_minor
    point_labels = build_partition(inputs, n_clusters).memberships.labels
    neighbors = inputs.hierarchy.graph.indices
    class_cut = _count_cut_edges(neighbors, best.labels[point_set.row_of_point])
    max_ratio = _MAX_MINOR_CUT_RATIO if are_categories_minor else MAX_CUT_RATIO
    if _count_cut_edges(neighbors, point_labels) > max_ratio * class_cut:
        return True
    categories = [model.variables[index] for index in np.flatnonzero(is_categorical)]
    row_labels = point_labels[point_set.point_of_row]
    residual = compute_residual_dependence(
        categories, model.sample_codes[:, is_categorical], sample.weights, row_labels
    )
    return residual > _MAX_RESIDUAL_INFORMATION


def _count_cut_edges(neighbors: Ints, labels: Ints) -> int:
    return int(np.count_nonzero((labels[neighbors] != labels[:, None]) & (neighbors >= 0)))
