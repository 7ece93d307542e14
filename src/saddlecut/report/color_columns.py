"""Quantize columns to one character per drawn row, so that the page can color the map by them."""

from typing import Any

import numpy as np
import polars as pl

from saddlecut.description.columns import Column
from saddlecut.description.features import ClusterDescription
from saddlecut.description.sample import Sample
from saddlecut.report.colors import PALETTE
from saddlecut.report.examples import MAX_LABEL_LENGTH
from saddlecut.utils.arrays import Ints
from saddlecut.utils.formatting import format_cell, format_date, format_number_pair

_MAX_VALUES = 2_000_000  # over all columns; each takes one byte of the page
_MAX_COLUMNS = 1000
# The characters "?" to "Z" need no escape in JSON or HTML. The first marks a missing value.
_MISSING_CHARACTER = ord("?")
_BIN_COUNT = 27


def serialize_color_columns(
    sample: Sample, descriptions: list[ClusterDescription], include_matrix: bool
) -> list[dict[str, Any]]:
    """Return the number, date and category columns. If they exceed the budget, those in `descriptions` come first."""
    names = [column.name for column in sample.columns if column.is_numeric or column.kind == "category"]
    if include_matrix:
        names += sample.matrix_names
    described_names = {feature.column for description in descriptions for feature in description.features}
    max_columns = min(_MAX_VALUES // len(sample.rows), _MAX_COLUMNS)
    selected_names = set(sorted(names, key=lambda name: name not in described_names)[:max_columns])
    columns = [sample.get_column(name) for name in names if name in selected_names]
    return [
        _serialize_numbers(column) if column.is_numeric else _serialize_categories(column)
        for column in columns
        if column.values.count()
    ]


def _serialize_numbers(column: Column) -> dict[str, Any]:
    """Bin linearly between the 1st and 99th percentiles, or between the extremes if those are equal."""
    values = column.to_floats()
    is_observed = ~np.isnan(values)
    ordered = np.sort(values[is_observed])
    tail_count = len(ordered) // 100
    if ordered[tail_count] == ordered[-1 - tail_count]:
        tail_count = 0
    low = float(ordered[tail_count])
    high = float(ordered[-1 - tail_count])
    fractions = (np.clip(values[is_observed], low, high) / 2 - low / 2) / (high / 2 - low / 2 or 1)
    codes = np.full(len(values), -1)
    codes[is_observed] = np.round(fractions * (_BIN_COUNT - 1))
    low_text, high_text = format_number_pair(low, high)
    if column.kind == "date":
        low_text, high_text = format_date(low), format_date(high)
    return {
        "name": format_cell(column.name, MAX_LABEL_LENGTH),
        "codes": _encode_codes(codes),
        "binCount": _BIN_COUNT,
        "low": f"≤ {low_text}" if ordered[0] < low else low_text,
        "high": f"≥ {high_text}" if ordered[-1] > high else high_text,
    }


def _serialize_categories(column: Column) -> dict[str, Any]:
    """Give the most frequent categories a color each, and the others one together."""
    counts = column.values.drop_nulls().rename("value").value_counts()
    categories = counts.sort("count", "value", descending=[True, False])["value"].to_list()
    has_other = len(categories) > len(PALETTE)
    categories = sorted(categories[: len(PALETTE) - has_other], key=_get_natural_sort_key)
    codes = column.values.replace_strict(
        categories, range(len(categories)), default=len(categories), return_dtype=pl.Int64
    )
    names = [format_cell(category, MAX_LABEL_LENGTH) for category in categories]
    if has_other:
        names.append("(other)")
    return {
        "name": format_cell(column.name, MAX_LABEL_LENGTH),
        "codes": _encode_codes(np.where(column.values.is_null(), -1, codes)),
        "categories": names,
        "colors": PALETTE[: len(names)],
    }


def _encode_codes(codes: Ints) -> str:
    return (codes + _MISSING_CHARACTER + 1).astype(np.uint8).tobytes().decode("ascii")


def _get_natural_sort_key(category: str) -> tuple[int, str]:
    """Order integer codes by value, and other categories alphabetically before them."""
    return len(category) if category.isdigit() else 0, category.casefold()
