"""Type the columns of a user's table, and convert their cells to floats."""

import hashlib
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from saddlecut.preprocessing.column_roles import (
    MISSING_PATTERN,
    are_numbered_categories,
    clear_missing_strings,
    is_zero_padded,
)
from saddlecut.preprocessing.frames import take_series
from saddlecut.utils.arrays import Floats

# Parsers of decimal text differ in the last bit. Dropping this many makes the rows' hashes independent of the parser.
_N_DROPPED_BITS = 12
_MAX_MAGNITUDE = 1e290


def read_column(name: str, column: Any) -> pl.Series:
    """Return a column of any container as a series, with null for each missing value. An ordered one is an Enum."""
    series = take_series(column).alias(name)
    if getattr(getattr(column, "dtype", None), "ordered", False):
        categories = take_series(column.dtype.categories).cast(pl.String)
        return series.cast(pl.String).cast(pl.Enum(categories))
    if series.dtype.is_float():
        return series.fill_nan(None)
    if series.dtype == pl.Decimal:
        return series.cast(pl.Float64)
    if series.dtype == pl.Duration:
        return series.dt.total_microseconds() / 1e6
    return series


def infer_string_dtype(series: pl.Series) -> pl.Series:
    """Return a column of strings as floats if its values are numbers, and otherwise with its blanks as null."""
    if series.dtype != pl.String:
        return series
    strings = series.str.strip_chars()
    distinct_strings = strings.unique().drop_nulls()
    distinct_strings = distinct_strings.filter(~distinct_strings.str.contains(MISSING_PATTERN))
    n_words = distinct_strings.cast(pl.Float64, strict=False).null_count()
    is_numeric = 2 * n_words < len(distinct_strings) and not is_zero_padded(strings)
    if not is_numeric or (n_words and are_numbered_categories(strings)):
        return clear_missing_strings(strings)
    return pl.Series(series.name, convert_numbers(series), nan_to_null=True)


def convert_numbers(series: pl.Series, first_row: int = 0) -> Floats:
    """Return floats, with NaN for a missing value. Raise a ValueError for a cell that is not a finite number."""
    if series.dtype.is_numeric() or series.dtype in (pl.Boolean, pl.Null):
        values = series.cast(pl.Float64).to_numpy()
        is_invalid = np.isinf(values)
    else:
        strings = series.cast(pl.String).str.strip_chars()
        values = strings.cast(pl.Float64, strict=False).to_numpy()
        is_invalid = ~np.isfinite(values) & ~strings.str.contains(MISSING_PATTERN).fill_null(True).to_numpy()
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise ValueError(
            f"X has {series[row]!r} at row {first_row + row}, column {series.name!r}, but the column holds finite "
            "numbers. Correct the value, or replace it by a missing value."
        )
    return values


def round_numbers(values: Floats) -> Floats:
    """Return `values` with 40 significant bits, and limited so that differences are finite. Integers stay exact."""
    values = np.clip(values, -_MAX_MAGNITUDE, _MAX_MAGNITUDE) * (np.abs(values) >= 1 / _MAX_MAGNITUDE)
    mantissas, exponents = np.frexp(values)
    precision = 2.0 ** (np.finfo(float).nmant - _N_DROPPED_BITS)
    rounded = np.ldexp(np.round(mantissas * precision) / precision, exponents)
    return np.where(values == np.floor(values), values, rounded)


def convert_categories(series: pl.Series, ordered_levels: Sequence[str] = ()) -> Floats:
    """Return the hash of each cell's normalized text or, given `ordered_levels`, its rank. Missing values are NaN.

    Unlike an index into a vocabulary, a hash does not depend on the other rows.
    """
    strings = series.cast(pl.String)
    distinct_strings = clear_missing_strings(strings.unique()).drop_nulls()
    levels = map(normalize_level, distinct_strings)
    if ordered_levels:
        rank_of_level = {level: float(rank) for rank, level in enumerate(ordered_levels)}
        values = pl.Series([rank_of_level.get(level) for level in levels], dtype=pl.Float64)
    else:
        values = pl.Series(list(map(_hash_level, levels)), dtype=pl.Float64)
    return strings.replace_strict(distinct_strings, values, default=None, return_dtype=pl.Float64).to_numpy()


def normalize_level(text: str) -> str:
    """Return one spelling for "New  York ", "new york" and "NEW YORK", and one for "2" and "2.0"."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return text.removesuffix(".0") if text.replace(".", "", 1).lstrip("-").isdigit() else text


def _hash_level(level: str) -> float:
    return float(int.from_bytes(hashlib.blake2b(level.encode(), digest_size=6).digest()))
