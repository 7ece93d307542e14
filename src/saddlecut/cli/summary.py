"""The summary of a command: a dictionary for --json, and its text form."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any

import numpy as np

from saddlecut.cli.column_selection import BY_REQUEST
from saddlecut.cli.feature_table import FeatureTable
from saddlecut.cli.mixed_summary import format_mixed_summary
from saddlecut.cli.outputs import OutputOptions
from saddlecut.io.table import STANDARD_STREAM
from saddlecut.preprocessing.columns import ColumnPreprocessor
from saddlecut.utils.formatting import format_count

# Longer lists of the columns that were used, such as pixels, are abbreviated. Columns that were left out never are.
_MAX_LISTED_FEATURES = 100
_MAX_LISTED_CLUSTERS = 20
_SCORE_KEYS = ("probability", "stability")


def summarize_input(features: FeatureTable, preprocessor: ColumnPreprocessor, metric: str) -> dict[str, Any]:
    """Return the summary entries that describe what was read from the file."""
    text_columns = [features.source_column] if features.embedder else None
    return {
        "file": str(features.table.path),
        "rows": features.table.n_rows,
        "incomplete_rows": int(np.count_nonzero(~features.is_complete)),
        "missing_values": dict(sorted(features.missing_counts.items(), key=lambda item: -item[1])),
        "n_columns": 1 if text_columns else features.X.shape[1],
        "columns": text_columns or features.names,
        "metric": metric,
        "embedding_model": features.embedder.name if features.embedder else None,
        "precomputed_graph": features.table.is_precomputed,
        "left_out": features.left_out,
        "standardised": preprocessor.scaling is not None,
        "notes": features.notes,
    }


def summarize_clusters(
    results: Mapping[str, Any], cluster_names: Sequence[str | None] | None = None, min_n_clusters: int = 0
) -> dict[str, Any]:
    """Return each cluster's size and, where available, its mean probability and its name."""
    bin_indices = results["cluster"] + 1  # bin 0 counts the label -1
    probabilities = results.get("probability")
    sizes = np.bincount(bin_indices, minlength=min_n_clusters + 1)
    probability_sums = np.bincount(bin_indices, probabilities, minlength=min_n_clusters + 1)
    clusters = []
    for label, size in enumerate(sizes[1:].tolist()):
        cluster: dict[str, Any] = {"cluster": label, "rows": size}
        if probabilities is not None:
            cluster["probability"] = round(probability_sums[label + 1] / size, 4) if size else None
        if cluster_names:
            cluster["name"] = cluster_names[label]
        clusters.append(cluster)
    return {"n_clusters": len(clusters), "clusters": clusters, "noise_rows": int(sizes[0])}


def summarize_fit(model: Any) -> dict[str, Any]:
    """Return the number of all-zero rows, the alternative cluster counts and the diagnostics."""
    other_counts = [count for count in getattr(model, "candidate_counts_", []) if count != model.n_clusters_]
    zero_rows = model.diagnostics_.get("zero_rows", 0)
    return {"zero_rows": zero_rows, "other_counts": other_counts, "diagnostics": model.diagnostics_}


def format_input_summary(summary: Mapping[str, Any]) -> list[str]:
    """Return the entries of `summarize_input` as sentences."""
    lines = list(summary["notes"])
    has_feature_columns = not summary["embedding_model"] and not summary["precomputed_graph"]
    if has_feature_columns:
        lines.append(f"Used {_format_features(summary['columns'], summary['n_columns'])}.")
    if summary["left_out"]:
        # The automatic choices come first, because the user knows the others.
        reasons = sorted(summary["left_out"].items(), key=lambda item: item[1] == BY_REQUEST)
        lines.append(f"Left out {_format_columns([f'{name} ({reason})' for name, reason in reasons])}.")
    is_prediction = "model" in summary
    if summary["metric"] == "mixed":
        lines += format_mixed_summary(summary)
    elif summary["metric"] == "haversine":
        lines.append("Compared the locations by their great-circle distance.")
    elif summary["standardised"] and is_prediction:
        lines.append("Standardised the columns as when the model was fitted.")
    elif summary["standardised"]:
        lines.append("Standardised the columns; --no-scale keeps their scales.")
    elif has_feature_columns and not is_prediction:
        lines.append("Kept the columns' scales; --scale standardises them.")
    if summary["incomplete_rows"]:
        rows = format_count(summary["incomplete_rows"], "row")
        columns = _format_columns([f"{name} ({count:,})" for name, count in summary["missing_values"].items()])
        lines.append(f"Gave no cluster to {rows} with missing values in {columns}.")
    if summary.get("zero_rows"):
        rows = format_count(summary["zero_rows"], "row")
        lines.append(f"Gave the label -1 to {rows} of all zeros, for which the cosine distance is undefined.")
    return lines


def redirect_summary(outputs: OutputOptions) -> AbstractContextManager[Any]:
    """Redirect `print` to standard error if the table is written to standard output."""
    return redirect_stdout(sys.stderr if outputs.table_path == STANDARD_STREAM else sys.stdout)


def print_summary(summary: Mapping[str, Any], outputs: OutputOptions) -> None:
    """Print the summary of `cluster` or `predict`."""
    with redirect_summary(outputs):
        if outputs.json:
            print_json(summary, outputs)
            return
        print(*format_input_summary(summary), sep="\n")
        print_clusters(summary)
        print_output_paths(outputs)
        if not outputs.table_path and not outputs.file_paths:
            print("Wrote no file; -o FILE writes the rows with their clusters, and --report FILE.html a report.")


def print_json(summary: Mapping[str, Any], outputs: OutputOptions) -> None:
    """Print one JSON object, with null for each non-finite number."""
    document = {**summary, "written": list(map(str, outputs.file_paths))}
    text = json.dumps(document, default=lambda value: value.tolist())
    print(json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2))


def print_output_paths(outputs: OutputOptions) -> None:
    """Print the names of the files that were written."""
    if outputs.file_paths:
        print(f"Wrote {', '.join(map(str, outputs.file_paths))}")


def print_clusters(summary: Mapping[str, Any]) -> None:
    """Print the entries of `summarize_clusters` as a table, followed by the alternative counts."""
    clusters = summary["clusters"]
    n_rows = summary["noise_rows"] + sum(cluster["rows"] for cluster in clusters)
    if "model" in summary:
        print(f"Labelled {format_count(n_rows, 'row')} by the model's {format_count(len(clusters), 'cluster')}.")
    else:
        print(f"Found {format_count(len(clusters), 'cluster')} in {format_count(n_rows, 'row')}.")
    score_keys = [key for key in _SCORE_KEYS if any(cluster.get(key) is not None for cluster in clusters)]
    has_names = any(cluster.get("name") for cluster in clusters)
    score_headers = "".join(f"  {key}" for key in score_keys)
    print(f"\n{'cluster':>9} {'rows':>11} {'share':>7}{score_headers}{'  name' if has_names else ''}")
    entries = clusters[:_MAX_LISTED_CLUSTERS]
    if unlisted := clusters[_MAX_LISTED_CLUSTERS:]:
        entries.append({"cluster": f"{len(unlisted)} more", "rows": sum(cluster["rows"] for cluster in unlisted)})
    n_zero_rows = summary.get("zero_rows", 0)
    n_empty_rows = summary.get("empty_rows", 0)
    if n_noise_rows := summary["noise_rows"] - n_zero_rows - n_empty_rows:
        entries.append({"cluster": "noise", "rows": n_noise_rows})
    if n_empty_rows:
        entries.append({"cluster": "empty", "rows": n_empty_rows})
    if n_zero_rows:
        entries.append({"cluster": "all zeros", "rows": n_zero_rows})
    for entry in entries:
        size = f"{entry['cluster']:>9} {entry['rows']:>11,} {entry['rows'] / n_rows:>7.1%}"
        scores = "".join(_format_score(entry.get(key)).rjust(len(key) + 2) for key in score_keys)
        print(f"{size}{scores}  {entry.get('name') or ''}".rstrip())
    print()
    for line in _format_changes(summary.get("cluster_changes", [])):
        print(line)
    if "outlier_rows" in summary:
        n_outliers = summary["outlier_rows"]
        print(
            f"Found {format_count(n_outliers, 'row')} ({n_outliers / n_rows:.1%}) with an outlier_score above "
            f"{summary['outlier_threshold']:.2f}; about 1% is normal."
        )
    if counts := summary.get("other_counts"):
        print(f"Other good numbers of clusters, best first: {', '.join(map(str, counts))}.")


def _format_score(score: float | None) -> str:
    return "" if score is None else f"{score:.2f}"


def _format_changes(changes: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """Yield a line for each kind of change in `cluster_changes_`."""
    for change in "continued", "merged", "split", "appeared", "vanished":
        items = []
        for entry in changes:
            if entry["change"] == change:
                sources = " and ".join(map(str, entry["previous"]))
                items.append(
                    f"{entry['cluster']} (from {sources})" if change in ("merged", "split") else str(entry["cluster"])
                )
        if len(items) > _MAX_LISTED_CLUSTERS:
            items[_MAX_LISTED_CLUSTERS:] = [f"and {len(items) - _MAX_LISTED_CLUSTERS} more"]
        if items:
            yield f"{change.capitalize()}: {', '.join(items)}."


def _format_features(names: Sequence[str] | None, n_columns: int) -> str:
    if names is None:
        return format_count(n_columns, "column")
    if n_columns > _MAX_LISTED_FEATURES:
        return f"{format_count(n_columns, 'column')}, from {names[0]} to {names[-1]}"
    return _format_columns(names)


def _format_columns(names: Sequence[str]) -> str:
    return f"{format_count(len(names), 'column')}: {', '.join(names)}"
