"""Infer whether a sampled column holds numbers, dates, categories, free text or identifiers."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from saddlecut.preprocessing.locations import MAX_LATITUDE, MAX_LONGITUDE, find_location_pairs
from saddlecut.utils.arrays import Floats

ColumnKind: TypeAlias = Literal["number", "date", "category", "text", "identifier"]

_MAX_CATEGORIES = 200
_MIN_ROWS_PER_CATEGORY = 3
_MAX_INTEGER_CODES = 20  # an unclustered integer column with no more distinct values is categorical
_MAX_TEXT_LENGTH = 2000
_MIN_WORDS_IN_UNIQUE_TEXT = 2  # mean words per cell
_MIN_WORDS_IN_REPEATED_TEXT = 5
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|index|row|key)$|^unnamed)|[a-z](ID|Id)$")


@dataclass(frozen=True)
class Column:
    """The sampled rows of one column."""

    name: str
    kind: ColumnKind
    cells: pl.Series  # as the user wrote them
    values: pl.Series  # Float64 for a number or a date (in seconds), otherwise String; null if blank or infinite

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "date")

    def to_floats(self) -> Floats:
        """Return the values of a number or date column, with NaN for a missing value."""
        return self.values.to_numpy()


def infer_column(name: str, cells: pl.Series, is_clustered: bool) -> Column:
    """Return `cells` with their inferred kind. Integer codes are categories only if `is_clustered` is False."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
        strings = pl.Series([None if cell is None else str(cell) for cell in cells.to_list()], dtype=pl.String)
        return Column(name, "identifier", strings, strings)
    typed_cells = _parse_strings(cells) if cells.dtype == pl.String else cells
    if typed_cells.dtype in (pl.Date, pl.Datetime):
        return Column(name, "date", cells, convert_to_floats(typed_cells))
    if typed_cells.dtype.is_numeric() or typed_cells.dtype == pl.Duration:
        numbers = convert_to_floats(typed_cells)
        kind = _infer_numeric_kind(name, numbers, is_clustered)
        if kind == "number":
            return Column(name, kind, cells, numbers)
        return Column(name, kind, cells, numbers.cast(pl.Int64, strict=False).cast(pl.String))
    strings = _clean_strings(cells.cast(pl.String))
    return Column(name, _infer_string_kind(strings), cells, strings)


def find_coordinate_columns(columns: list[Column], is_geographic: bool = False) -> tuple[Column, Column] | None:
    """Return the first latitude and longitude columns whose names match and whose values are valid degrees.

    If `is_geographic` is True, `columns` are those two whatever their names.
    """
    numbers = [column for column in columns if column.kind == "number" and column.values.count()]
    column_of_name = {column.name: column for column in numbers}
    for latitude_name, longitude_name in find_location_pairs(list(column_of_name)):
        latitude = column_of_name[latitude_name]
        longitude = column_of_name[longitude_name]
        has_valid_latitudes = np.nanmax(np.abs(latitude.to_floats())) <= MAX_LATITUDE
        if has_valid_latitudes and np.nanmax(np.abs(longitude.to_floats())) <= MAX_LONGITUDE:
            return latitude, longitude
    return (numbers[0], numbers[1]) if is_geographic and len(numbers) == 2 else None


def convert_to_floats(series: pl.Series) -> pl.Series:
    """Convert numbers, durations (to days) or dates (to seconds) to Float64, with null for NaN and infinity."""
    if series.dtype == pl.Duration:
        series = series.dt.total_microseconds() / 86_400e6
    elif series.dtype == pl.Date:
        series = series.dt.epoch("s")
    elif series.dtype == pl.Datetime:
        series = series.dt.replace_time_zone(None).dt.epoch("s")
    numbers = series.cast(pl.Float64)
    return numbers.set(~numbers.is_finite().fill_null(False), None)


def _clean_strings(strings: pl.Series) -> pl.Series:
    return strings.str.slice(0, _MAX_TEXT_LENGTH).str.strip_chars().replace("", None)


def _parse_strings(cells: pl.Series) -> pl.Series:
    """Return `cells` as numbers or ISO dates if all non-blank cells parse, and otherwise unchanged."""
    strings = _clean_strings(cells)
    numbers = strings.cast(pl.Float64, strict=False)
    if numbers.null_count() == strings.null_count():
        has_leading_zeros = strings.str.contains(r"^0\d").any()  # as in postal codes
        return cells if has_leading_zeros else numbers
    if strings.str.contains(r"^\d{4}-\d\d-\d\d([T ]\d\d:|$)").all():
        with suppress(pl.exceptions.InvalidOperationError):
            return strings.str.slice(0, 10).str.to_date("%Y-%m-%d")
    return cells


def _infer_numeric_kind(name: str, numbers: pl.Series, is_clustered: bool) -> ColumnKind:
    observed = numbers.drop_nulls().to_numpy()
    if not len(observed) or (observed != np.round(observed)).any() or np.abs(observed).max() > 2**53:
        return "number"
    distinct_values = np.unique(observed)
    if set(distinct_values[:3]) <= {0, 1}:
        return "category"
    if len(distinct_values) == len(observed) and _IDENTIFIER_NAME.search(name):
        return "identifier"
    max_codes = min(_MAX_INTEGER_CODES, len(observed) / _MIN_ROWS_PER_CATEGORY)
    if not is_clustered and len(distinct_values) <= max_codes:
        return "category"
    return "number"


def _infer_string_kind(strings: pl.Series) -> ColumnKind:
    observed = strings.drop_nulls()
    distinct_count = observed.n_unique()
    is_repetitive = distinct_count <= min(_MAX_CATEGORIES, max(len(observed) / _MIN_ROWS_PER_CATEGORY, 2))
    min_words = _MIN_WORDS_IN_REPEATED_TEXT if is_repetitive else _MIN_WORDS_IN_UNIQUE_TEXT
    word_counts = observed.str.slice(0, 200).str.count_matches(r"(?:^|\s)\p{L}{2}")
    if len(observed) and word_counts.sum() >= min_words * len(observed):
        return "text"
    if is_repetitive or distinct_count <= len(observed) / (10 * _MIN_ROWS_PER_CATEGORY):
        return "category"
    return "identifier"
