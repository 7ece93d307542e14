"""Which columns of a table are clustered, and the table's *numeric form*: one float per cell, NaN if it is missing."""

from collections import Counter
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from saddlecut.preprocessing.column_roles import (
    EXCLUSION_REASONS,
    MIN_IMAGE_COLUMNS,
    have_common_scale,
    infer_column_roles,
    is_numbered_series,
)
from saddlecut.preprocessing.frames import get_table_columns, is_table
from saddlecut.preprocessing.locations import MAX_LONGITUDE, find_location_pairs, normalize_coordinates
from saddlecut.preprocessing.mixed.cells import (
    convert_categories,
    convert_numbers,
    infer_string_dtype,
    normalize_level,
    read_column,
    round_numbers,
)
from saddlecut.preprocessing.validation import check_row_memory
from saddlecut.utils.arrays import Floats
from saddlecut.utils.formatting import format_count
from saddlecut.utils.threads import map_blocks

_MAX_UNSCALED_SKEWNESS = 2


class ColumnKind(StrEnum):
    """The meaning of the floats in a column of the numeric form."""

    NUMBER = "number"
    UNSCALED = "unscaled"  # one of several numbers in one unit, like coordinates, pixels or principal components
    ORDERED = "ordered"  # the rank of a category
    CATEGORY = "category"  # the hash of a category's text
    LATITUDE = "latitude"  # always followed by its longitude
    LONGITUDE = "longitude"


class SchemaColumn(NamedTuple):
    """A clustered column."""

    name: str
    position: int  # among the input's columns; used for an input without names
    kind: ColumnKind
    ordered_levels: tuple[str, ...] = ()


class TableSchema(NamedTuple):
    """The columns of a table's numeric form."""

    columns: list[SchemaColumn]
    n_input_columns: int
    has_names: bool
    left_out: dict[str, str]  # column name → reason

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def convert_table(self, X: Any, first_row: int = 0) -> Floats:
        """Return the numeric form of X, of shape (n_rows, n_columns). Error messages count rows from `first_row`."""
        columns, has_names = _list_columns(X)
        if has_names and self.has_names:
            # The command strips the whitespace around header names.
            column_of_name = {name.strip(): column for name, column in columns.items()}
            if missing_names := [name for name in self.names if name.strip() not in column_of_name]:
                needed_names = ", ".join(self.names[:30])
                raise ValueError(f"X has no column {missing_names[0]!r}. The model needs {needed_names}.")
            selected = [columns.get(name, column_of_name[name.strip()]) for name in self.names]
        elif len(columns) == self.n_input_columns:
            all_columns = list(columns.values())
            selected = [all_columns[column.position] for column in self.columns]
        elif len(columns) == len(self.columns):
            selected = list(columns.values())
        else:
            raise ValueError(
                f"X has {format_count(len(columns), 'column')}, but the model was fitted on {self.n_input_columns}. "
                "Pass the same columns as in fit, in the same order."
            )
        return self.convert_columns(list(map(read_column, self.names, selected)), first_row)

    def convert_columns(self, series_list: list[pl.Series], first_row: int = 0) -> Floats:
        """Return the numeric form of one series per column."""
        X = np.empty((len(series_list[0]), len(series_list)))

        def fill_column(index: int, _: int) -> None:
            column = self.columns[index]
            if column.kind in (ColumnKind.CATEGORY, ColumnKind.ORDERED):
                X[:, index] = convert_categories(series_list[index], column.ordered_levels)
            else:
                values = convert_numbers(series_list[index], first_row)
                X[:, index] = values if column.kind is ColumnKind.UNSCALED else round_numbers(values)

        map_blocks(fill_column, len(series_list), size=1)
        for index, column in enumerate(self.columns):
            if column.kind is ColumnKind.LATITUDE:
                pair = slice(index, index + 2)
                X[:, pair] = normalize_coordinates(X[:, pair], self.names[pair], first_row)
        X[np.isnan(X)] = np.nan  # rows are hashed by their bits, and NaN has many bit patterns
        return X


class SelectedColumns(NamedTuple):
    """Typed columns that are all clustered, whatever their names and values suggest."""

    frame: pl.DataFrame


def read_table(X: Any) -> tuple[TableSchema, Floats]:
    """Infer the schema of a data frame, a dict of columns or an array, and return it with the numeric form."""
    if isinstance(X, SelectedColumns):
        series_list = X.frame.get_columns()
        has_names = True
        left_out = {}
    else:
        series_list, has_names = read_columns(X)
        series_list = list(map(infer_string_dtype, series_list))
        left_out = find_excluded_columns(series_list, [series.name for series in series_list])
    check_row_memory(len(series_list[0]))
    schema = infer_schema(series_list, has_names, left_out)
    return schema, schema.convert_columns([series_list[column.position] for column in schema.columns])


def read_columns(X: Any) -> tuple[list[pl.Series], bool]:
    """Return the columns of X, and whether their names are the caller's."""
    columns, has_names = _list_columns(X)
    return [read_column(name, column) for name, column in columns.items()], has_names


def find_excluded_columns(series_list: list[pl.Series], all_names: list[str]) -> dict[str, str]:
    """Return the reason for each of `series_list` that is not clustered, in a table with the columns `all_names`."""
    roles = infer_column_roles(pl.DataFrame(series_list), all_names[0] if len(all_names) > 2 else None)
    return {name: EXCLUSION_REASONS[role] for name, role in roles.items() if role in EXCLUSION_REASONS}


def infer_schema(series_list: list[pl.Series], has_names: bool, left_out: dict[str, str]) -> TableSchema:
    """Return the schema of typed columns. It depends only on the distribution of each that is not `left_out`."""
    positions = {series.name: position for position, series in enumerate(series_list)}
    used = {series.name: series for series in series_list if series.name not in left_out}
    if not used:
        raise make_no_column_error(left_out)

    kinds = {name: _get_kind(series) for name, series in used.items()}
    numbers = {name: series for name, series in used.items() if kinds[name] is ColumnKind.NUMBER}
    names = list(used)
    for latitude_name, longitude_name in find_locations(numbers):
        kinds |= {latitude_name: ColumnKind.LATITUDE, longitude_name: ColumnKind.LONGITUDE}
        names.remove(longitude_name)
        names.insert(names.index(latitude_name) + 1, longitude_name)
    if has_names:
        kinds |= dict.fromkeys(find_unscaled_columns(numbers), ColumnKind.UNSCALED)
    droppable_kinds = (ColumnKind.NUMBER, ColumnKind.ORDERED, ColumnKind.CATEGORY)
    constant_names = [name for name in names if kinds[name] in droppable_kinds and _is_constant(used[name])]
    if len(constant_names) < len(names):
        left_out = left_out | dict.fromkeys(constant_names, "constant")
        names = [name for name in names if name not in left_out]
    schema_columns = [SchemaColumn(name, positions[name], kinds[name], _list_levels(used[name])) for name in names]
    return TableSchema(schema_columns, len(series_list), has_names, left_out)


def find_locations(numbers: Mapping[str, pl.Series]) -> list[tuple[str, str]]:
    """Return the (latitude, longitude) pairs among numeric columns. Projected coordinates, in meters, are not."""
    pairs = []
    for pair in find_location_pairs(list(numbers)):
        medians = [numbers[name].cast(pl.Float64).abs().median() for name in pair]
        if all(isinstance(median, float) and median <= MAX_LONGITUDE for median in medians):
            pairs.append(pair)
    return pairs


def find_unscaled_columns(numbers: Mapping[str, pl.Series]) -> list[str]:
    """Return these numeric columns, except flags and mostly empty ones, if they seem to share a unit; else none."""
    if find_locations(numbers):
        return []
    extremes = {name: (series.min(), series.max()) for name, series in numbers.items()}
    names = list(numbers)
    if not is_numbered_series(names):  # an image keeps all its pixels
        names = [name for name in names if 2 * numbers[name].null_count() < len(numbers[name])]
        names = [name for name in names if not numbers[name].is_in(list(extremes[name])).all()]
    if len(names) < 2:
        return []
    minimums, maximums = np.array([extremes[name] for name in names], np.float64).T
    if not have_common_scale(names, minimums, maximums):
        return []
    is_narrow_series = is_numbered_series(names) and len(names) < MIN_IMAGE_COLUMNS
    return [] if is_narrow_series and minimums.min() >= 0 and _are_skewed([numbers[name] for name in names]) else names


def _are_skewed(columns: list[pl.Series]) -> bool:
    """Return whether most `columns` have a long upper tail, like amounts, which need a transform in any unit."""
    n_skewed = sum((column.skew() or 0) > _MAX_UNSCALED_SKEWNESS for column in columns)
    return 2 * n_skewed > len(columns)


def make_no_column_error(left_out: Mapping[str, str]) -> ValueError:
    """Return the error for a table all of whose columns are `left_out`."""
    reasons = ", ".join(f"{name!r}: {reason}" for name, reason in left_out.items())
    return ValueError(
        f"X has no usable column ({reasons}). Pass numbers or repeated categories, and rename a column whose name "
        "wrongly suggests a label or an identifier."
    )


def _list_columns(X: Any) -> tuple[dict[str, Any], bool]:
    """Return the columns of X by name, and whether the names are the caller's."""
    if sp.issparse(X):
        raise ValueError("metric='mixed' takes a data frame or a dense array. Pass X.toarray(), or use another metric.")
    if is_table(X):
        pairs = get_table_columns(X)
    else:
        if np.ma.is_masked(X):
            X = X.astype(np.float64).filled(np.nan)
        array = np.asarray(X) if hasattr(X, "dtype") else np.array(X, object)
        if array.ndim != 2:
            raise ValueError(f"X has shape {array.shape}. Pass a table whose rows all have the same number of values.")
        pairs = list(enumerate(array.T))
    if not pairs or not len(pairs[0][1]):
        raise ValueError(f"X has no {'rows' if pairs else 'columns'}. Pass at least one.")
    has_names = all(isinstance(name, str) for name, _ in pairs)
    names = [name if has_names else f"column {name}" for name, _ in pairs]
    ((name, count),) = Counter(names).most_common(1)
    if count > 1:
        raise ValueError(f"X has {count} columns named {name!r}. Give each column its own name.")
    return dict(zip(names, (column for _, column in pairs), strict=True)), has_names


def _is_constant(series: pl.Series) -> bool:
    return not series.has_nulls() and bool((series == series[0]).all())


def _get_kind(series: pl.Series) -> ColumnKind:
    if series.dtype == pl.Enum:
        return ColumnKind.ORDERED
    return ColumnKind.NUMBER if series.dtype.is_numeric() else ColumnKind.CATEGORY


def _list_levels(series: pl.Series) -> tuple[str, ...]:
    return tuple(map(normalize_level, series.dtype.categories)) if isinstance(series.dtype, pl.Enum) else ()
