"""Describe what was done to each column of a table."""

from typing import Any

import numpy as np

from saddlecut.preprocessing.mixed.encoder import TableEncoder
from saddlecut.preprocessing.mixed.profile import TableProfile
from saddlecut.preprocessing.mixed.sample import TableSample
from saddlecut.preprocessing.mixed.schema import ColumnKind, TableSchema
from saddlecut.preprocessing.mixed.variables import CategoricalVariable, LocationVariable, NumericVariable

_MAX_IRRELEVANT_WEIGHT = 0.3


def describe_columns(
    schema: TableSchema, profile: TableProfile, sample: TableSample, encoder: TableEncoder
) -> dict[str, Any]:
    """Return the "names" of the numeric form, the treatment of the used "columns", and the reasons for "left_out"."""
    names = schema.names
    entries: dict[int, dict[str, Any]] = {}
    for index, variable in enumerate(profile.variables):
        entry = {"treatment": _get_treatment(schema, profile, index, encoder)}
        if entry["treatment"] == "derived":
            entry["source"] = names[profile.variables[profile.relevance.determinants[index]].column]
        entries[variable.column] = entry | {"relevance": round(float(profile.relevance.weights[index]), 2)}
        if isinstance(variable, LocationVariable):
            entries[variable.column + 1] = entries[variable.column]
    for column in encoder.unscaled_columns.tolist():
        entries[column] = {"treatment": "unscaled", "relevance": 1.0}
    columns = {names[column]: entries[column] for column in sorted(entries)}
    unusable = {
        name: why for name, why in find_unusable_columns(schema, profile, sample).items() if name not in columns
    }
    return {"names": names, "columns": columns, "left_out": schema.left_out | unusable}


def find_unusable_columns(schema: TableSchema, profile: TableProfile, sample: TableSample) -> dict[str, str]:
    """Return the reason why each column without a variable has none."""
    used_columns = {variable.column for variable in profile.variables}
    reasons = {}
    for index, column in enumerate(schema.columns):
        if index not in used_columns:
            values = sample.X[:, index]
            has_many_values = column.kind is ColumnKind.CATEGORY and len(np.unique(values[~np.isnan(values)])) > 1
            reasons[column.name] = "too many categories" if has_many_values else "constant"
    return reasons


def _get_treatment(schema: TableSchema, profile: TableProfile, index: int, encoder: TableEncoder) -> str:
    variable = profile.variables[index]
    if profile.relevance.determinants[index] >= 0:
        return "derived"
    # In a small table, a number without evidence counts nevertheless.
    if not profile.weights[index] and encoder.get_column_weights().get(variable.column, 0) <= _MAX_IRRELEVANT_WEIGHT:
        return "irrelevant"
    if isinstance(variable, CategoricalVariable):
        if not encoder.categories:
            return "redundant"
        return "flag" if variable.is_blank_a_level else "category"
    if not isinstance(variable, NumericVariable):
        return "location"
    if schema.columns[variable.column].kind is ColumnKind.ORDERED:
        return "ordered"
    return "logarithm" if variable.is_logarithmic else "number"
