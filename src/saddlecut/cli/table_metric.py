"""Choose the metric for the selected columns of a table, and check their coordinates."""

from dataclasses import replace

import polars as pl

from saddlecut.cli.column_selection import ColumnSelection
from saddlecut.cli.feature_table import FeatureTable, build_from_columns
from saddlecut.io.table import Table
from saddlecut.preprocessing.locations import MAX_LATITUDE, MAX_LONGITUDE
from saddlecut.preprocessing.mixed.schema import find_locations, find_unscaled_columns

# In place of a metric: "mixed", "haversine" or "euclidean", as the columns require.
AUTOMATIC_METRIC = "automatic"
TABLE_METRICS = (AUTOMATIC_METRIC, "mixed")


def build_table_features(table: Table, selection: ColumnSelection, metric: str) -> FeatureTable:
    """Return the features of `selection` under `metric`, which may be AUTOMATIC_METRIC."""
    frame = selection.frame
    if metric not in (*TABLE_METRICS, "haversine") or not frame.width:
        return build_from_columns(table, selection, metric)
    locations = find_locations(get_numeric_columns(frame))
    if metric == AUTOMATIC_METRIC:
        metric = choose_metric(frame)
    if metric == "haversine":
        selection = _select_location(table, selection, locations)
        locations = [(selection.frame.columns[0], selection.frame.columns[1])]
    for latitude_name, longitude_name in locations:
        _check_degrees(table, frame[latitude_name], "latitude", MAX_LATITUDE)
        _check_degrees(table, frame[longitude_name], "longitude", MAX_LONGITUDE)
    features = build_from_columns(table, selection, metric)
    return replace(features, metric=metric) if metric == "haversine" else features


def choose_metric(frame: pl.DataFrame) -> str:
    """Return the metric that AUTOMATIC_METRIC stands for. It depends only on the distribution of each column."""
    numbers = get_numeric_columns(frame)
    if frame.width == 2 and find_locations(numbers):
        return "haversine"
    is_complete = not any(column.has_nulls() for column in frame)
    return "euclidean" if is_complete and find_unscaled_columns(numbers) == frame.columns else "mixed"


def get_numeric_columns(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Return the columns of a `ColumnSelection` that hold numbers, by name."""
    return {column.name: column for column in frame if column.dtype.is_float()}


def _select_location(table: Table, selection: ColumnSelection, locations: list[tuple[str, str]]) -> ColumnSelection:
    """Keep only the latitude and the longitude, in that order."""
    frame = selection.frame
    if len(locations) != 1 and frame.width != 2:
        raise ValueError(
            f"--metric haversine needs a latitude and a longitude, but {table.display_name} has the numeric columns "
            f"{', '.join(frame.columns[:30])}. Select two with --columns."
        )
    names = locations[0] if locations else frame.columns
    left_out = selection.left_out | {name: "not a location" for name in frame.columns if name not in names}
    return selection._replace(frame=pl.DataFrame([frame[name] for name in names]), left_out=left_out)


def _check_degrees(table: Table, column: pl.Series, kind: str, limit: int) -> None:
    invalid_rows = (column.abs() > limit).arg_true()
    if len(invalid_rows):
        row = invalid_rows[0]
        raise ValueError(
            f"Found {column[row]:g} at {table.format_location(row, column.name)}, but a {kind} is between -{limit} "
            f"and {limit} degrees. Correct it, check whether the latitude and the longitude are swapped, or pass "
            "--metric euclidean if the columns are not in degrees."
        )
