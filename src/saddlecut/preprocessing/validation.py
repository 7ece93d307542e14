"""Validate the caller's arrays. Each error names the location and the correction."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import validate_data

from saddlecut.preprocessing.deduplication import get_rows_per_block
from saddlecut.utils.arrays import Bools, Floats, Matrix
from saddlecut.utils.memory import require_memory
from saddlecut.utils.threads import map_blocks

# The memory of deduplication. The later stages depend on the number of unique rows.
_BYTES_PER_ROW = 64


@contextmanager
def rollback_on_error(estimator: Any) -> Iterator[None]:
    """Restore the attributes of `estimator` if the context raises, so that its previous fit stays usable."""
    attributes = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(attributes)
        raise


def validate_rows(
    estimator: Any,
    X: Any,
    *,
    reset: bool,
    first_row: int = 0,
    column_names: list[Any] | None = None,
    require_finite: bool = True,
) -> Matrix:
    """Return X as a two-dimensional array or canonical CSR array, which may share the caller's memory.

    With `reset`, record the columns on `estimator`; otherwise compare them with the recorded ones. Error messages
    count rows from `first_row`, and use `column_names` if X has none.
    """
    if hasattr(X, "columns"):
        column_names = list(X.columns)
    if np.ma.is_masked(X):
        X = X.astype(np.float64).filled(np.nan)
    try:
        X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype="numeric", ensure_all_finite=False)
        if X.dtype.kind not in "biuf":
            X = _convert_objects(X)
    except (ValueError, TypeError) as error:
        raise _translate_error(error, None if reset else estimator, X, column_names, first_row) from None
    if reset:
        check_row_memory(X.shape[0])
    if sp.issparse(X):
        X = sp.csr_array(X)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    if require_finite and X.dtype.kind == "f" and (cell := find_first_cell(X, lambda values: ~np.isfinite(values))):
        row, column = cell
        description = "NaN (a missing value)" if np.isnan(X[row, column]) else "infinity"
        location = format_location(first_row + row, column, column_names)
        hint = "Drop such rows or fill in the values first."
        if np.isnan(X[row, column]):
            hint += " SaddleCut(metric='mixed') takes missing values as they are."
        raise ValueError(f"X has {description} at {location}. {hint}")
    return X


def check_row_memory(n_rows: int) -> None:
    """Raise a ValueError if no fit of `n_rows` rows is possible within the memory limit."""
    require_memory(_BYTES_PER_ROW * n_rows, f"A fit of {n_rows:,} rows")


def check_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    """Return one finite, non-negative weight per row, or None if `sample_weight` is None."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows. Pass one weight per row.")
    invalid_rows = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(invalid_rows):
        row = invalid_rows[0]
        raise ValueError(f"sample_weight is {weights[row]} at row {row}. Weights must be finite and at least 0.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero. Give at least one row a non-zero weight.")
    return weights


def _convert_objects(X: np.ndarray) -> Floats:
    if X.dtype != object:
        raise ValueError(f"X has dtype {X.dtype}. Convert it to a numeric dtype first.")
    return np.asarray(X, np.float64)


def format_location(row: int, column: int, column_names: list[Any] | None = None) -> str:
    """Return the location of a cell, for an error message."""
    return f"row {row}, column {column if column_names is None else column_names[column]!r}"


def find_first_cell(X: Matrix, is_invalid: Callable[[np.ndarray], Bools]) -> tuple[int, int] | None:
    """Return the row and column of the first stored value for which `is_invalid` is true."""
    if not isinstance(X, np.ndarray):
        entries = np.flatnonzero(is_invalid(X.data))
        if not len(entries):
            return None
        return int(np.searchsorted(X.indptr, entries[0], "right")) - 1, int(X.indices[entries[0]])

    def search_block(start: int, stop: int) -> tuple[int, int] | None:
        mask = is_invalid(X[start:stop])
        return divmod(start * X.shape[1] + int(mask.argmax()), X.shape[1]) if mask.any() else None

    return next(filter(None, map_blocks(search_block, len(X), size=get_rows_per_block(X))), None)


def _translate_error(
    error: Exception, fitted_estimator: Any, X: Any, column_names: list[Any] | None, first_row: int
) -> Exception:
    """Inspect an X that scikit-learn rejected. Return an error that names the cause, or else `error` itself."""
    expected_names = getattr(fitted_estimator, "feature_names_in_", None)
    if expected_names is not None and hasattr(X, "columns") and list(expected_names) != column_names:
        return error
    if isinstance(X, list | tuple):
        X = np.asarray(X, object)
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if shape[:1] == (0,):
        return ValueError("X has no rows. Pass at least one.")
    if len(shape) == 2 and shape[1] != getattr(fitted_estimator, "n_features_in_", shape[1]):
        return ValueError(f"{error} Pass the same columns as in fit, in the same order.")
    if not (isinstance(X, np.ndarray) or hasattr(X, "columns")):
        return error
    cells = np.asarray(X, object)
    if cells.ndim == 1:
        return _find_ragged_row(cells) or error
    if cells.ndim == 2:
        return _find_text_cell(cells, column_names, first_row) or error
    return error


def _find_ragged_row(rows: np.ndarray) -> ValueError | None:
    """Return an error for the first row whose length differs from that of row 0."""
    lengths = np.array([np.size(row) for row in rows])
    ragged_rows = np.flatnonzero(lengths != lengths[0])
    if not len(ragged_rows):
        return None
    return ValueError(
        f"Row {ragged_rows[0]} of X has {lengths[ragged_rows[0]]} values, but row 0 has {lengths[0]}. "
        "Give every row the same number of values."
    )


def _find_text_cell(cells: np.ndarray, column_names: list[Any] | None, first_row: int) -> ValueError | None:
    """Return an error for the first non-numeric string or date in the first column that has one."""
    for column in range(cells.shape[1]):
        for row, value in enumerate(cells[:, column]):
            if not (isinstance(value, str | bytes) or hasattr(value, "isoformat")):
                continue
            try:
                float(value)
            except (ValueError, TypeError):
                return ValueError(
                    f"X has {value!r} at {format_location(first_row + row, column, column_names)}, "
                    "but a number is expected. Correct the value, or drop or encode the column. "
                    "SaddleCut(metric='mixed') takes categories as they are."
                )
    return None
