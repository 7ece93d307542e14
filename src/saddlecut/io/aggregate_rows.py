"""Detect rows of totals or means, which spreadsheet exports often include and which are not observations."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from saddlecut.io.table import Table
from saddlecut.utils.arrays import Floats

_MEAN_PATTERN = r"(?i)^\s*(mean|average|mittelwert)\b"
_AGGREGATE_PATTERN = r"(?i)^\s*((grand )?totals?|sum(me)?|(ins)?gesamt\w*|mean|average|mittelwert)\b"
_MAX_CANDIDATE_ROWS = 20
_RELATIVE_TOLERANCE = 5e-3


def check_aggregate_rows(table: Table, features: pl.DataFrame) -> None:
    """Raise a ValueError if a row is labeled as a total or a mean, and equals that of all rows above or below it."""
    for column in table.cells:
        if column.dtype != pl.String or column.name in features:
            continue
        for row_index in column.str.contains(_AGGREGATE_PATTERN).arg_true().head(_MAX_CANDIDATE_ROWS):
            label = column[row_index]
            if re.match(_MEAN_PATTERN, label):
                is_aggregate = all(_equals_aggregate(feature.to_numpy(), row_index, np.mean) for feature in features)
            else:
                is_aggregate = any(_equals_aggregate(feature.to_numpy(), row_index, np.sum) for feature in features)
            if is_aggregate:
                location = table.format_location(row_index, column.name)
                raise ValueError(f"Found {label!r} at {location}. Remove the rows of totals and means.")


def _equals_aggregate(values: Floats, row_index: int, aggregate: Callable[[Floats], Any]) -> bool:
    if values[row_index] == 0:
        return False
    for other_values in values[:row_index], values[row_index + 1 :]:
        observed = other_values[~np.isnan(other_values)]
        if len(observed) > 1 and np.isclose(aggregate(observed), values[row_index], _RELATIVE_TOLERANCE):
            return True
    return False
