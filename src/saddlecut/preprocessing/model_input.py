"""Read the X that is passed to an estimator: apply the model's `columns_`, and validate."""

from typing import Any

import numpy as np

from saddlecut.neighbors.metric import Metric
from saddlecut.preprocessing.columns import ColumnPreprocessor
from saddlecut.preprocessing.distance_validation import check_distances, expand_condensed
from saddlecut.preprocessing.locations import compute_unit_vectors, is_longitude_first, normalize_coordinates
from saddlecut.preprocessing.mixed.schema import TableSchema, read_table
from saddlecut.preprocessing.validation import validate_rows
from saddlecut.utils.arrays import Floats, Matrix


def read_input(estimator: Any, X: Any, metric: Metric, *, reset: bool, first_row: int = 0) -> Matrix:
    """Return X as validated features, distances or unit vectors, or as a table's numeric form. See `read_rows`."""
    if metric is Metric.MIXED:
        return _read_mixed_table(estimator, X, reset=reset, first_row=first_row)
    if metric is Metric.HAVERSINE:
        return _read_locations(estimator, X, reset=reset, first_row=first_row)
    if metric is not Metric.PRECOMPUTED:
        return read_rows(estimator, X, reset=reset, first_row=first_row)
    X = expand_condensed(X, None if reset else estimator.n_features_in_)
    X = read_rows(estimator, X, reset=reset, first_row=first_row, require_finite=False)
    return check_distances(X, is_training=reset, first_row=first_row)


def read_rows(estimator: Any, X: Any, *, reset: bool, first_row: int = 0, require_finite: bool = True) -> Matrix:
    """Return X as validated rows in the model's units. See `validate_rows` for the options.

    A model that the command fitted has `columns_`, which selects and scales the columns. `reset` removes it.
    """
    if reset:
        clear_file_metadata(estimator)
    preprocessor: ColumnPreprocessor | None = getattr(estimator, "columns_", None)
    if preprocessor is None:
        return validate_rows(estimator, X, reset=reset, first_row=first_row, require_finite=require_finite)
    column_names = None
    if hasattr(X, "columns"):
        column_names = preprocessor.names or list(X.columns)
        X = preprocessor.select(X).to_numpy()
    X = validate_rows(
        estimator, X, reset=False, first_row=first_row, column_names=column_names, require_finite=require_finite
    )
    return preprocessor.scale(X)


def _read_mixed_table(estimator: Any, X: Any, *, reset: bool, first_row: int) -> Floats:
    """Return the numeric form of X. With `reset`, infer its schema and store that in `columns_`."""
    if not reset:
        return estimator.columns_.schema_.convert_table(X, first_row)
    schema, numeric_form = read_table(X)
    store_schema(estimator, schema, X)
    return numeric_form


def store_schema(estimator: Any, schema: TableSchema, X: Any) -> None:
    """Set the attributes of `estimator` that describe the columns of the mixed table X."""
    clear_file_metadata(estimator)
    estimator.columns_ = ColumnPreprocessor.from_scaling(schema.names if schema.has_names else None, None)
    estimator.columns_.schema_ = schema
    estimator.n_features_in_ = schema.n_input_columns
    vars(estimator).pop("feature_names_in_", None)
    if schema.has_names and hasattr(X, "columns"):
        estimator.feature_names_in_ = np.array(list(X.columns), object)


def _read_locations(estimator: Any, X: Any, *, reset: bool, first_row: int) -> Floats:
    """Return the unit vectors of (latitude, longitude) rows. Column names override that order."""
    coordinates = read_rows(estimator, X, reset=reset, first_row=first_row)
    if coordinates.shape[1] != 2:
        raise ValueError(
            f"metric='haversine' needs 2 columns, a latitude and a longitude in degrees, but X has "
            f"{coordinates.shape[1]}. Select those two, or use metric='mixed' to keep the others."
        )
    coordinates = coordinates if isinstance(coordinates, np.ndarray) else coordinates.toarray()
    names = get_location_names(estimator)
    if is_longitude_first(names):
        coordinates = coordinates[:, ::-1]
        names = names[::-1]
    return compute_unit_vectors(*normalize_coordinates(coordinates, names, first_row).T)


def get_location_names(estimator: Any) -> list[Any]:
    """Return the names, or else the indices, of the two columns of an estimator under metric="haversine"."""
    return list(getattr(estimator, "feature_names_in_", range(2)))


def clear_file_metadata(estimator: Any) -> None:
    """Remove the attributes that the command set on `estimator`, which do not apply to a new fit."""
    vars(estimator).pop("columns_", None)
    vars(estimator).pop("cluster_names_", None)
