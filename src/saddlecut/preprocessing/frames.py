"""Read columns from pandas and Polars frames, dicts, arrays and lists as Polars series."""

import datetime
import math
from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from saddlecut.utils.arrays import Ints
from saddlecut.utils.formatting import format_cell, format_count


def is_table(data: Any) -> bool:
    """Return whether `data` is a data frame or a dict of columns."""
    return hasattr(data, "columns") or (isinstance(data, Mapping) and not sp.issparse(data))


def get_table_columns(table: Any) -> list[tuple[Any, Any]]:
    """Return the (name, column) pairs of a data frame or dict. Names may repeat."""
    if hasattr(table, "items"):
        return list(table.items())
    return list(zip(table.columns, table, strict=True))


def check_row_count(name: str, data: Any, n_rows: int) -> None:
    """Raise ValueError if `data`, the argument called `name`, does not have `n_rows` rows."""
    if isinstance(data, Mapping) and not sp.issparse(data):
        for column in data.values():
            check_row_count(name, column, n_rows)
        return
    length = data.shape[0] if hasattr(data, "shape") else len(data)
    if length != n_rows:
        raise ValueError(
            f"{name} has {format_count(length, 'row')}, but there are {format_count(n_rows, 'label')}. "
            "Pass the fitted rows, in the same order."
        )


def take_series(column: Any, rows: Ints | None = None) -> pl.Series:
    """Return `rows` of `column`, or all rows. Every kind of missing value other than a float NaN becomes null."""
    if isinstance(column, pl.Series):
        series = column.alias("")  # Polars reads a name such as "*" or "^a$" as a pattern
        return series if rows is None else series.gather(rows)
    if hasattr(column, "isna"):
        return _convert_pandas_column(column if rows is None else column.take(rows))
    if isinstance(column, np.ndarray):
        return _convert_array(column if rows is None else column[rows])
    return _convert_objects(list(column) if rows is None else [column[row] for row in rows.tolist()])


def _convert_pandas_column(column: Any) -> pl.Series:
    if getattr(column.dtype, "tz", None) is not None:
        local_times = getattr(column, "dt", column).tz_localize(None)
        return _convert_array(local_times.to_numpy())
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return _convert_array(column.to_numpy())
    values = np.array(column.astype(object), object)
    values[np.asarray(column.isna())] = None
    series = _convert_objects(values.tolist())
    if str(column.dtype) == "category":
        return series.cast(pl.String).cast(pl.Categorical)
    return series


def _convert_array(values: np.ndarray) -> pl.Series:
    if values.ndim == 1 and values.dtype.kind in "biuf":
        return pl.Series(values.astype(np.float32) if values.dtype == np.float16 else values)
    if values.ndim == 1 and values.dtype.kind in "mM":
        unit = "datetime64[us]" if values.dtype.kind == "M" else "timedelta64[us]"
        return pl.Series(values.astype(unit))
    return _convert_objects(values.tolist())


def _convert_objects(values: list[Any]) -> pl.Series:
    """Return a Boolean, numeric or datetime series if all of `values` have that type, and otherwise strings."""
    if float in set(map(type, values)):
        values = [None if isinstance(value, float) and math.isnan(value) else value for value in values]
    types = set(map(type, values)) - {type(None)}
    if all(issubclass(value_type, str) for value_type in types):
        return _convert_strings(values)
    if all(issubclass(value_type, bool | np.bool_) for value_type in types):
        return pl.Series([None if value is None else bool(value) for value in values], dtype=pl.Boolean)
    if all(issubclass(value_type, int | np.integer) for value_type in types):
        return pl.Series([None if value is None else int(value) for value in values], dtype=pl.Int128, strict=False)
    if all(issubclass(value_type, Number) and not issubclass(value_type, complex) for value_type in types):
        return pl.Series(np.array(values, np.float64))
    if types in ({datetime.date}, {datetime.datetime}):
        return pl.Series(values)
    return _convert_strings([None if value is None else format_cell(value) for value in values])


def _convert_strings(strings: list[str | None]) -> pl.Series:
    try:
        return pl.Series(strings, dtype=pl.String)
    except UnicodeEncodeError:  # a file name can hold lone surrogates
        return pl.Series([string and string.encode(errors="replace").decode() for string in strings], dtype=pl.String)
