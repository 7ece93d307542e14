"""Check that a previous SaddleCut is comparable with a new one, and compare their clusters."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from saddlecut.backends import select_backend
from saddlecut.neighbors.base import sample_per_group
from saddlecut.neighbors.metric import Metric
from saddlecut.pipeline.appending import compute_row_weights
from saddlecut.pipeline.cluster_ids import (
    ClusterIds,
    ClusterOverlap,
    assign_cluster_ids,
    measure_predicted_overlap,
    measure_stored_overlap,
)
from saddlecut.pipeline.fitted_stages import FittedStages
from saddlecut.pipeline.isolated_rows import label_rows
from saddlecut.preprocessing.columns import ColumnPreprocessor
from saddlecut.utils.arrays import Floats
from saddlecut.utils.formatting import format_count
from saddlecut.utils.progress import start_stage

_SAMPLE_SIZE = 20_000
_MAX_LISTED_COLUMNS = 30


def check_previous_metric(previous: Any, metric: str, name: str = "previous_model") -> None:
    """Raise a ValueError unless the fitted model `previous`, called `name`, can label the rows of a fit by `metric`."""
    previous_metric = previous.get_stages().point_set.metric
    if metric != previous_metric:
        raise ValueError(
            f"{name} was fitted with the metric {previous_metric.value!r}, not {metric!r}. Use the same metric in both."
        )
    if previous_metric is Metric.PRECOMPUTED:
        raise ValueError(
            f"{name} was fitted to precomputed distances, which do not relate the new rows to its own. "
            "Fit both models to features."
        )


def check_previous_columns(previous: Any, model: Any) -> None:
    """Raise a ValueError if `model`, which has just read its input, has other columns than `previous`."""
    names = _get_column_names(model)
    previous_names = _get_column_names(previous)
    if names is None or previous_names is None:
        if model.n_features_in_ != previous.n_features_in_:
            raise ValueError(
                f"X has {format_count(model.n_features_in_, 'column')}, but previous_model was fitted on "
                f"{previous.n_features_in_}. Pass the same columns in the same order."
            )
    elif difference := format_column_difference(names, previous_names, _get_left_out(model) | _get_left_out(previous)):
        raise ValueError(f"X has other columns than previous_model: {difference}. Pass the same columns.")


def format_column_difference(names: Sequence[str], previous_names: Sequence[str], ignored: Collection[str]) -> str:
    """Return a phrase that lists the new and the missing columns, apart from `ignored`; "" if there are none."""
    phrases = []
    for word, own_names, other_names in ("new", names, previous_names), ("missing", previous_names, names):
        known_names = {name.strip() for name in (*other_names, *ignored)}
        if unknown_names := [name for name in own_names if name.strip() not in known_names]:
            verb = "is" if len(unknown_names) == 1 else "are"
            phrases.append(f"{', '.join(map(repr, unknown_names[:_MAX_LISTED_COLUMNS]))} {verb} {word}")
    return ", and ".join(phrases)


def match_predicted_clusters(stages: FittedStages, previous: Any, X: Any) -> ClusterIds:
    """Match the clusters of `stages` to those that `previous` predicts. X holds the rows as `previous` reads them."""
    start_stage("Matching the clusters")
    previous_stages = previous.get_stages()
    if hasattr(previous, "feature_names_in_") and hasattr(X, "columns") and previous_stages.table is None:
        names = list(previous.feature_names_in_)
        X = ColumnPreprocessor.from_scaling(names, None).select(X)
        X.columns = names  # `select` returns a new frame, whose names may differ in surrounding whitespace
    backend = select_backend(X)
    rows = backend.read_input(previous, X, previous_stages.point_set.metric, reset=False)
    labels = stages.partition.memberships.labels
    points = sample_per_group(labels, _SAMPLE_SIZE)
    edges = previous_stages.connect_rows(rows[stages.point_set.row_of_point[points]], backend)
    prediction = label_rows(previous_stages.partition, edges)
    previous_points = sample_per_group(previous_stages.partition.memberships.labels, _SAMPLE_SIZE)
    overlap = measure_predicted_overlap(
        labels[points],
        prediction.labels,
        stages.point_set.weights[points],
        _compute_cluster_fractions(previous_stages),
        is_old=edges.point_of_row >= 0,
        scores=prediction.outlier_scores,
        old_scores=previous.outlier_scores_[previous_stages.point_set.row_of_point[previous_points]],
        old_threshold=previous.outlier_threshold_,
    )
    return _assign_ids(overlap, previous)


def match_stored_clusters(stages: FittedStages, previous: Any) -> ClusterIds:
    """Match the clusters of `stages` to those of `previous`, whose rows are the first ones of `stages`."""
    point_of_row = stages.point_set.point_of_row
    previous_labels = np.pad(previous.labels_, (0, len(point_of_row) - len(previous.labels_)), constant_values=-1)
    rows = np.flatnonzero(point_of_row >= 0)
    overlap = measure_stored_overlap(
        stages.partition.memberships.labels[point_of_row[rows]],
        previous_labels[rows],
        compute_row_weights(stages.point_set)[rows],
        _compute_cluster_fractions(previous.get_stages()),
    )
    return _assign_ids(overlap, previous)


def store_cluster_ids(model: Any, cluster_ids: ClusterIds) -> None:
    """Set the attributes of a SaddleCut that hold `cluster_ids`."""
    model.cluster_ids_, model.cluster_changes_, model._next_cluster_id = cluster_ids


def _assign_ids(overlap: ClusterOverlap, previous: Any) -> ClusterIds:
    return assign_cluster_ids(overlap, previous.cluster_ids_, previous._next_cluster_id)


def _compute_cluster_fractions(stages: FittedStages) -> Floats:
    weights = stages.point_set.weights
    return np.asarray(np.bincount(stages.partition.memberships.labels, weights) / weights.sum())


def _get_column_names(model: Any) -> list[str] | None:
    names = getattr(getattr(model, "columns_", None), "names", getattr(model, "feature_names_in_", None))
    return None if names is None else list(names)


def _get_left_out(model: Any) -> set[str]:
    schema = getattr(getattr(model, "columns_", None), "schema_", None)
    return set() if schema is None else set(schema.left_out)
