"""Fit the stored rows of a model together with new ones, under the model's preprocessing."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from saddlecut.graph.queries import QueryEdges
from saddlecut.pipeline.backend import Backend
from saddlecut.pipeline.fitted_stages import FittedStages
from saddlecut.pipeline.fitting import FitOptions, fit_stages
from saddlecut.pipeline.table_model import TableModel, add_table_fields
from saddlecut.pipeline.table_partitioning import rank_constrained_counts
from saddlecut.pipeline.training_rows import TrainingRows
from saddlecut.preprocessing import PointSet
from saddlecut.preprocessing.deduplication import deduplicate_rows, hash_rows, match_keys
from saddlecut.preprocessing.features import FeaturePointSet
from saddlecut.preprocessing.known_labels import LabelConstraints
from saddlecut.preprocessing.mixed.sample import TableSample, select_sample_rows
from saddlecut.preprocessing.residuals import compute_residuals
from saddlecut.preprocessing.row_backend import LOCAL_ROWS
from saddlecut.preprocessing.stored_rows import StoredRows, get_point_keys
from saddlecut.selection.class_counts import score_class_counts
from saddlecut.utils.arrays import Floats, Ints, Matrix


def fit_appended_stages(
    stages: FittedStages, X: Matrix, weights: Floats | None, options: FitOptions, stored_backend: Backend
) -> FittedStages:
    """Cluster the rows of `stages`, followed by the validated rows X. `stored_backend` takes `StoredRows`."""
    old_points, old_residuals = stages.get_all_points()
    assert isinstance(old_points, FeaturePointSet)
    old_rows = StoredRows.from_point_set(old_points, old_residuals, _find_stored_points(stages, old_points))
    rows = _append_rows(old_rows, old_points, stages.encode_rows(X, LOCAL_ROWS))
    all_weights = np.r_[compute_row_weights(old_points), np.ones(X.shape[0]) if weights is None else weights]

    known_labels = None
    if stages.constraints is not None:
        known_labels = np.full(len(all_weights), -1)
        known_labels[stages.point_set.row_of_point[stages.constraints.points]] = stages.constraints.labels
    table_source = None
    if stages.table is not None:
        table_source = _StoredTable.from_stages(stages, rows, X)
        all_weights[np.isinf(table_source.outlier_factors)] = 0
    training_rows = TrainingRows(rows, old_points.metric, stored_backend, all_weights, known_labels, table_source)
    new_stages = fit_stages(training_rows, options)

    if new_stages.background is not None:
        all_points = _restore_keys(new_stages.background.all_points, old_points)
        new_stages = new_stages._replace(background=new_stages.background._replace(all_points=all_points))
    return new_stages._replace(point_set=_restore_keys(new_stages.point_set, old_points))


def compute_row_weights(point_set: PointSet) -> Floats:
    """Return a weight per row: an equal part of its point's weight, or 0 if it was excluded from the fit."""
    row_counts = np.bincount(point_set.point_of_row + 1)[1:]
    return np.append(point_set.weights / row_counts, 0)[point_set.point_of_row]


def _find_stored_points(stages: FittedStages, all_points: PointSet) -> Ints:
    """Return each row's point in `all_points`. A row of weight 0 has none, so the nearest point replaces it."""
    edges = stages.training_edges
    point_map = all_points.point_of_row[stages.point_set.row_of_point]
    nearest_points = edges.gather_values(point_map, np.append(point_map, np.int32(-1))[edges.indices[:, 0]])
    return np.where(all_points.point_of_row >= 0, all_points.point_of_row, nearest_points)


def _append_rows(rows: StoredRows, point_set: FeaturePointSet, X: Any) -> StoredRows:
    """Append X to the `rows` of `point_set`. A row that is already stored gets the key of its point."""
    keys = hash_rows(X, point_set.metric)
    matched_points = match_keys(keys, point_set.keys, point_set.point_of_key)
    is_new = matched_points < 0
    old_points = rows.points[np.arange(point_set.n_points)]  # fetches the points of a Dask fit
    new_points = rows.transform.transform(X, np.arange(X.shape[0]))
    stack_points = np.vstack if isinstance(old_points, np.ndarray) else sp.vstack
    residuals = compute_residuals(X, point_set, LOCAL_ROWS)
    point_of_new_row = np.where(is_new, point_set.n_points + np.arange(len(keys)), matched_points)
    return StoredRows(
        transform=rows.transform,
        points=stack_points([old_points, new_points]),
        residuals=None if rows.residuals is None or residuals is None else np.r_[rows.residuals, residuals],
        point_of_row=np.r_[rows.point_of_row, point_of_new_row],
        keys=np.r_[rows.keys, np.where(is_new, keys, get_point_keys(point_set)[matched_points])],
    )


def _restore_keys(point_set: PointSet, old_points: FeaturePointSet) -> PointSet:
    """Add the keys of the near-duplicates that `old_points` had merged, which `StoredRows` do not hold."""
    assert isinstance(point_set, FeaturePointSet)
    if len(old_points.keys) == old_points.n_points:
        return point_set
    new_points = match_keys(get_point_keys(old_points), point_set.keys, point_set.point_of_key)[old_points.point_of_key]
    keys, first_indices = np.unique(np.r_[point_set.keys, old_points.keys[new_points >= 0]], return_index=True)
    point_of_key = np.r_[point_set.point_of_key, new_points[new_points >= 0]][first_indices]
    return replace(point_set, keys=keys, point_of_key=point_of_key)


@dataclass(frozen=True, eq=False)
class _StoredTable:
    """A `TableSource` that keeps the encoder and the variables of `model`, and samples all rows again."""

    model: TableModel
    rows: StoredRows
    codes: Ints  # (n_rows, n_variables)
    outlier_factors: Floats  # (n_rows,)

    @classmethod
    def from_stages(cls, stages: FittedStages, rows: StoredRows, X: Floats) -> "_StoredTable":
        """`rows` are those of `stages`, followed by those of the numeric form X."""
        model = stages.table
        edges = stages.training_edges
        assert model is not None
        assert edges.outlier_factors is not None
        old_codes = edges.gather_values(
            model.point_codes, model.point_codes[:0] if edges.codes is None else edges.codes
        )
        codes = np.vstack([old_codes, LOCAL_ROWS.collect_rows(X, model.compute_codes)])
        outlier_factors = np.r_[
            edges.outlier_factors, LOCAL_ROWS.collect_rows(X, model.encoder.compute_outlier_factors)
        ]
        return cls(model, rows, codes, outlier_factors)

    def build_model(self, point_set: PointSet, constraints: LabelConstraints | None) -> TableModel:
        sample_rows, weights = select_sample_rows(deduplicate_rows(self.rows.keys, compute_row_weights(point_set)))
        sample_points = np.asarray(self.rows.take_points(sample_rows), np.float32)
        model = self.model._replace(
            sample_rows=sample_rows,
            sample_codes=self.codes[sample_rows],
            sample_weights=TableSample.from_rows(self.codes[sample_rows], weights).weights,
            sample_points=sample_points if self.model.uses_classes else sample_points[:, :0],
            point_codes=self.codes[point_set.row_of_point],
        )
        if not model.uses_classes:
            return model
        scores = score_class_counts(model.build_class_sample())
        counts = [score.n_classes for score in scores]
        model = model._replace(class_counts=counts if scores[0].score > 0 else [1, *counts])
        if constraints is None:
            return model
        return model._replace(class_counts=rank_constrained_counts(model, point_set, constraints))

    def annotate_edges(self, edges: QueryEdges) -> QueryEdges:
        return add_table_fields(edges, self.outlier_factors, lambda rows: self.codes[rows])
