"""Convert descriptions to a tidy data frame with one row per cluster and feature."""

from typing import Any

import polars as pl

from saddlecut.description.features import ClusterDescription, Feature

_FEATURE_SCHEMA = {
    "kind": pl.String,
    "column": pl.String,
    "value": pl.String,
    "direction": pl.String,
    "statistic": pl.String,
    "cluster_value": pl.Float64,
    "overall_value": pl.Float64,
    "effect_size": pl.Float64,
    "description": pl.String,
}
_STATISTIC_PREFIXES = {"median": "median ", "mean": "mean ", "fraction": "", "radius_km": "half of the rows within "}


def prefers_pandas(X: Any, table: Any) -> bool:
    """Return whether X is a pandas frame, or `table` is one and X is no frame."""
    return hasattr(X if hasattr(X, "columns") or table is None else table, "iloc")


def convert_to_frame(descriptions: list[ClusterDescription], use_pandas: bool = False) -> Any:
    """Return `descriptions` as a Polars frame, or as a pandas frame if `use_pandas` is True."""
    is_weighted = any(isinstance(description.size, float) for description in descriptions)
    size_dtype = pl.Float64 if is_weighted else pl.Int64
    schema = {"cluster": pl.Int64, "name": pl.String, "size": size_dtype, "fraction": pl.Float64} | _FEATURE_SCHEMA
    records = []
    for description in descriptions:
        cluster_fields = {
            "cluster": description.cluster_id,
            "name": description.name,
            "size": description.size,
            "fraction": description.fraction,
        }
        feature_records = [get_feature_fields(feature) for feature in description.features] or [{}]
        records += [cluster_fields | feature_fields for feature_fields in feature_records]
    frame = pl.DataFrame(records, schema)
    if not use_pandas:
        return frame
    import pandas as pd

    return pd.DataFrame({column.name: column.to_numpy() for column in frame})  # to_pandas() would import PyArrow


def format_feature(feature: Feature) -> str:
    """Return a sentence such as "high income: median 86 (all rows: 61.5)"."""
    cluster_text, overall_text = feature.format_values()
    return f"{feature.phrase}: {_STATISTIC_PREFIXES[feature.statistic]}{cluster_text} (all rows: {overall_text})"


def get_feature_fields(feature: Feature) -> dict[str, Any]:
    """Return the cells of `feature` in the frame, by column name."""
    fields = vars(feature) | {"description": format_feature(feature)}
    if feature.kind == "date":  # a count of seconds is not in the user's units
        median_date, _ = feature.format_values()
        fields |= {"value": median_date, "cluster_value": None, "overall_value": None}
    return {name: fields[name] for name in _FEATURE_SCHEMA}
