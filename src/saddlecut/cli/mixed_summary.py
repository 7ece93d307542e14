"""The part of a summary that says what was done to each column of a mixed table."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from saddlecut.utils.formatting import format_count

_MAX_LISTED_COLUMNS = 100
# Keyed by the "treatment" of a column in `diagnostics_`.
_TREATMENT_SENTENCES = {
    "number": "Scaled {}, limiting the effect of extreme values.",
    "logarithm": "Scaled {} logarithmically, because of skew.",
    "unscaled": "Kept the scales of {}, which seem to share a unit.",
    "ordered": "Read {} as ordered categories.",
    "category": "Read {} as categories.",
    "flag": "Read {} as marked or blank.",
    "location": "Read {} as a location on the globe.",
    "derived": "Did not count {}, to avoid counting one fact twice.",
    "irrelevant": "Gave almost no weight to {}: no sign of groups, and no relation to the other columns.",
    "redundant": "Did not need {}: the numbers alone separate the clusters.",
}


def summarize_mixed_fit(summary: Mapping[str, Any], diagnostics: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `summary` that a fit under metric="mixed" adds or corrects."""
    columns = diagnostics["columns"]
    return {
        "n_columns": len(columns),
        "columns": list(columns) if summary["columns"] else None,
        "left_out": summary["left_out"] | diagnostics["left_out"],
        "missing_values": {
            name: count
            for name, count in summary["missing_values"].items()
            if name in columns and columns[name]["treatment"] != "flag"
        },
        "column_treatments": columns,
        "deciding_column": diagnostics["deciding_column"],
        "empty_rows": diagnostics["empty_rows"],
    }


def format_treatments(columns: Mapping[str, Any]) -> Iterator[str]:
    """Yield a sentence for each treatment in `columns`, the entry of `diagnostics_`."""
    names_by_treatment = defaultdict(list)
    for name, column in columns.items():
        label = f"{name} (derived from {column['source']})" if "source" in column else name
        names_by_treatment[column["treatment"]].append(label)
    for treatment, sentence in _TREATMENT_SENTENCES.items():
        if names := names_by_treatment[treatment]:
            yield sentence.format(_join_names(names))


def format_mixed_summary(summary: Mapping[str, Any]) -> Iterator[str]:
    """Yield the sentences on the columns' treatment and on missing values."""
    yield from format_treatments(summary.get("column_treatments", {}))
    if name := summary.get("deciding_column"):
        yield f"{name} alone decides the clusters; --ignore {name!r} clusters the other columns."
    if counts := summary["missing_values"]:
        names = [f"{name} ({count:,})" for name, count in counts.items()]
        yield f"Labelled the rows with missing values in {_join_names(names)} by their other values."
    if n_empty_rows := summary.get("empty_rows"):
        yield f"Gave no cluster to {format_count(n_empty_rows, 'row')} with no value in any column that was used."


def _join_names(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= _MAX_LISTED_COLUMNS else format_count(len(names), "column")
