"""Describe the clusters of a fitted model, with the columns, ids and names that the model holds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from saddlecut.description.dataset import Dataset
from saddlecut.description.describe import describe_dataset
from saddlecut.description.features import ClusterDescription
from saddlecut.description.measurement import FeatureMeasurer
from saddlecut.preprocessing.frames import get_table_columns, is_table
from saddlecut.utils.arrays import Floats, Ints


def build_model_dataset(
    model: Any, X: Any, columns: Sequence[Any] | None, table: Any, *, is_geographic: bool
) -> Dataset:
    """Return the dataset of the fitted rows. The columns of a frame X that `model` left out become part of `table`."""
    clustered_names = getattr(getattr(model, "columns_", None), "names", None)
    if clustered_names and columns is None and is_table(X) and (table is None or is_table(table)):
        X, table = _move_left_out_columns(X, table, {name.strip() for name in clustered_names})
    if is_geographic:  # unless X holds other values
        is_geographic = len(get_table_columns(X)) == 2 if is_table(X) else np.shape(X)[1:] == (2,)
    return Dataset(len(model.labels_), X, columns, table, is_geographic)


def describe_model(
    model: Any, dataset: Dataset, labels: Ints, weights: Floats | None = None
) -> tuple[list[ClusterDescription], FeatureMeasurer]:
    """Apply `describe_dataset` to the `labels` of `model`. Its `cluster_names_` replace the generated names."""
    descriptions, measurer = describe_dataset(dataset, labels, weights, getattr(model, "cluster_ids_", None))
    if names := getattr(model, "cluster_names_", None):
        descriptions = [replace(entry, name=names[entry.label] or entry.name) for entry in descriptions]
    return descriptions, measurer


def _move_left_out_columns(X: Any, table: Any, clustered_names: set[str]) -> tuple[Any, Any]:
    pairs = get_table_columns(X)
    clustered = {name: column for name, column in pairs if str(name).strip() in clustered_names}
    if len(clustered) < len(clustered_names):  # X holds other values than the input of the fit
        return X, table
    left_out = {name: column for name, column in pairs if name not in clustered}
    return clustered, left_out | ({} if table is None else dict(get_table_columns(table)))
