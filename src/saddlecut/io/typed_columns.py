"""Convert the cells of a table to a typed data frame."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from saddlecut.io.number_parsing import (
    NUMBER_PATTERN,
    find_missing_cells,
    parse_formatted_numbers,
    parse_plain_numbers,
    strip_common_unit,
)
from saddlecut.io.table import Table
from saddlecut.preprocessing.column_roles import are_numbered_categories, clear_missing_strings, is_zero_padded
from saddlecut.utils.arrays import Bools, Floats

_INFINITY_PATTERN = r"(?i)^\s*\+?(inf|infinity|∞)\s*$"


class TypedColumns(NamedTuple):
    """Columns of a table as numbers or strings, with null for each missing value.

    A numeric column has a float dtype, and infinity in each cell that is neither missing nor a finite number. That is
    an error only if the column is used, so call `check_numeric_cells` for those columns. Strings are stripped.
    Boolean, temporal and nested columns keep their dtype, and so does an Enum where categories are allowed.
    """

    table: Table
    frame: pl.DataFrame
    notes: dict[str, str]  # per column of formatted numbers, one cell and its parsed value

    def check_numeric_cells(self, names: Iterable[str], *, allows_infinity: bool = False) -> None:
        """Raise a ValueError that names the first invalid cell in the numeric columns among `names`."""
        for name in names:
            column = self.frame[name]
            invalid_rows = np.flatnonzero(np.isinf(column.to_numpy())).tolist() if column.dtype.is_float() else []
            if invalid_rows and allows_infinity:
                is_infinity = self.table.cells[name][invalid_rows].cast(pl.String).str.contains(_INFINITY_PATTERN)
                invalid_rows = pl.Series(invalid_rows).filter(~is_infinity).to_list()
            if not invalid_rows:
                continue
            cell = self.table.cells[name][invalid_rows[0]]
            text = str(cell).strip()
            others = f" ({len(invalid_rows) - 1} more in that column)" if len(invalid_rows) > 1 else ""
            raise ValueError(
                f"Found {text!r} at {self.table.format_location(invalid_rows[0], name)}, where a finite number like "
                f"the others is expected{others}. Correct it, remove the row, pass --missing {text!r} to treat it as "
                f"a missing value, or pass --ignore {name!r}."
            )


def parse_columns(
    table: Table,
    names: Iterable[str],
    missing_markers: Sequence[str] = (),
    *,
    force_numeric: bool = False,
    allows_categories: bool = False,
) -> TypedColumns:
    """Infer the type of each column in `names`, and parse its cells. The result keeps the column order of `table`.

    `missing_markers` are words or numbers that mean "missing", besides the built-in ones. With `force_numeric`, every
    column is parsed as numbers. With `allows_categories`, a column of values such as 1, 2 and 3+ holds strings.
    """
    if not table.cells.height:
        raise ValueError(f"{table.display_name} has no rows. Pass a file with at least one.")
    selected_names = set(names)
    cells = table.cells[:, [name in selected_names for name in table.cells.columns]]
    cells = _strip_units(cells, table, missing_markers)
    markers = pl.Series(missing_markers, dtype=pl.String).to_frame()
    missing_numbers = next(parse_plain_numbers(markers, table.decimal_mark)).to_numpy()
    columns = []
    notes = {}
    for column, plain_numbers in zip(cells, parse_plain_numbers(cells, table.decimal_mark), strict=True):
        if not force_numeric and allows_categories and column.dtype == pl.Enum:  # keeps its order
            columns.append(column)
            continue
        is_categorical = column.dtype in (pl.Categorical, pl.Enum) or column.name in table.category_columns
        if not force_numeric and (is_categorical or _has_only_words(column, plain_numbers, missing_markers)):
            columns.append(parse_strings(column, missing_markers))
            continue
        if not force_numeric and column.dtype != pl.String and not column.dtype.is_numeric():
            columns.append(column)
            continue
        values = plain_numbers.to_numpy()
        is_missing = np.isnan(values)
        if plain_numbers.has_nulls():
            unparsed_rows = plain_numbers.is_null().arg_true().to_numpy()
            is_missing[unparsed_rows] = find_missing_cells(column[unparsed_rows], missing_markers).to_numpy()
            unparsed_rows = unparsed_rows[~is_missing[unparsed_rows]]
            if column.dtype == pl.String and column[unparsed_rows].str.contains(NUMBER_PATTERN).any():
                values = parse_formatted_numbers(column, table.decimal_mark).to_numpy()
                row = int(unparsed_rows[0])
                notes[column.name] = f"Read {column[row].strip()!r} in {column.name} as {values[row]:.15g}, and so on."
        if len(missing_numbers):
            is_missing |= np.isin(values, missing_numbers.astype(values.dtype))
        may_be_strings = not force_numeric and column.dtype == pl.String
        if may_be_strings and _is_string_column(column, values, is_missing, allows_categories):
            notes.pop(column.name, None)
            columns.append(parse_strings(column, missing_markers))
        else:
            columns.append(_build_numeric_column(column.name, values, is_missing))
    return TypedColumns(table, pl.DataFrame(columns), notes)


def _strip_units(cells: pl.DataFrame, table: Table, missing_markers: Sequence[str]) -> pl.DataFrame:
    def has_possible_unit(column: pl.Series) -> bool:
        if column.dtype != pl.String or column.name in table.category_columns:
            return False
        first_cell = column[0] or ""
        return not first_cell[-1:].isdecimal() or first_cell in missing_markers  # spares a wide table many calls

    return cells.with_columns(
        strip_common_unit(column, missing_markers) for column in cells if has_possible_unit(column)
    )


def parse_strings(column: pl.Series, missing_markers: Sequence[str] = ()) -> pl.Series:
    """Return the cells of `column` as stripped strings, with null for each missing value."""
    strings = column.cast(pl.String)
    distinct_strings = strings.unique().drop_nulls()
    cleaned_strings = clear_missing_strings(distinct_strings.str.strip_chars(), missing_markers)
    is_changed = cleaned_strings.ne_missing(distinct_strings)
    return strings.replace(distinct_strings.filter(is_changed), cleaned_strings.filter(is_changed))


def _has_only_words(column: pl.Series, plain_numbers: pl.Series, missing_markers: Sequence[str]) -> bool:
    """Return whether `column` has text and no number. This tests each distinct cell once, unlike the full parsing."""
    if column.dtype != pl.String or plain_numbers.count():
        return False
    distinct_cells = column.unique()
    has_text = not find_missing_cells(distinct_cells, missing_markers).all()
    return has_text and not distinct_cells.str.contains(NUMBER_PATTERN).any()


def _is_string_column(column: pl.Series, values: Floats, is_missing: Bools, allows_categories: bool) -> bool:
    """Return whether `column` holds words or zero-padded codes. `values` is NaN where a cell is not a number."""
    numbers = values[~np.isnan(values) & ~is_missing]
    if len(numbers) < np.count_nonzero(~is_missing):
        cells = column.filter(~is_missing).str.strip_chars()
        words = cells.filter(~cells.str.contains(NUMBER_PATTERN))
        # A few distinct words, however frequent, among many distinct numbers are invalid cells of a numeric column.
        if 2 * len(words) > len(cells) and (not len(numbers) or 2 * words.n_unique() > cells.n_unique()):
            return True
        if allows_categories and len(words) and are_numbered_categories(cells):
            return True
    return is_zero_padded(column) and bool((numbers == np.floor(numbers)).all())


def _build_numeric_column(name: str, values: Floats, is_missing: Bools) -> pl.Series:
    is_unparsed = np.isnan(values)
    if is_unparsed.any() or is_missing.any():
        values = np.where(is_unparsed, np.inf, values)
        values[is_missing] = np.nan
    return pl.Series(name, values, nan_to_null=True)
