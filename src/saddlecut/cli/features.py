"""Decide what to cluster in a table: a stored matrix, a column of texts or of vectors, or the numeric columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from saddlecut.cli.column_selection import (
    BY_REQUEST,
    ColumnSelection,
    find_result_columns,
    resolve_model_columns,
    select_mixed_columns,
    select_named_columns,
    select_numeric_columns,
)
from saddlecut.cli.feature_table import FeatureTable, build_from_matrix
from saddlecut.cli.table_metric import TABLE_METRICS, build_table_features
from saddlecut.cli.text_column import embed_text_column
from saddlecut.io.reading import read_table
from saddlecut.io.table import ParseOptions, Table
from saddlecut.io.vectors import find_vector_columns, read_vectors
from saddlecut.preprocessing.column_roles import have_common_scale
from saddlecut.preprocessing.columns import ColumnPreprocessor
from saddlecut.preprocessing.distance_validation import expand_condensed
from saddlecut.preprocessing.text.embedders import DEFAULT_EMBEDDING_MODEL, Embedder
from saddlecut.utils.progress import start_stage

# The metrics that ignore a constant column and depend on the columns' units.
_MINKOWSKI_METRICS = ("euclidean", "manhattan")
# A shorter vector, such as a bounding box, does not take priority over the numeric columns.
_MIN_EMBEDDING_DIMENSION = 16


class LoadOptions(NamedTuple):
    """The options that control how a file becomes a feature matrix. The defaults detect everything from the file."""

    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    scale: bool | None = None
    parsing: ParseOptions = ParseOptions()
    text_column: str | None = None
    embedder: Embedder | str | None = None  # a fitted embedder, or the value of --embedding-model
    allows_text: bool = True  # embed free text if there is nothing else to cluster
    n_jobs: int | None = None
    numeric_only: bool = False


def load_table(path: Path, options: ParseOptions) -> Table:
    """Read `path` as a stage of the progress display."""
    start_stage("Reading the file")
    return read_table(path, options)


def expand_condensed_table(table: Table) -> Table:
    """Return `table` with a square matrix, if it holds distances in the condensed form of `pdist`."""
    if not isinstance(table.matrix, np.ndarray) or table.matrix.shape[1] > 1 or table.n_rows == 1:
        return table
    return replace(table, cells=pl.DataFrame(), header_names=[], matrix=expand_condensed(table.matrix[:, 0], None))


def extract_features(
    table: Table, options: LoadOptions, metric: str, reserved_columns: Mapping[str, str] = {}
) -> FeatureTable:
    """Select the features of `table`. `reserved_columns` maps the columns that have another use to that use."""
    requested_names = _split_names(options.columns, table)
    ignored_names = _split_names(options.ignore, table)
    uses_text = bool(options.text_column or options.embedder)
    if _uses_matrix(table, requested_names) and not uses_text:
        excluded = {**table.excluded_columns, **reserved_columns}
        return _extract_matrix_columns(table, requested_names, ignored_names, excluded, metric)

    excluded = {}
    if not requested_names:
        excluded = table.excluded_columns | dict.fromkeys(find_result_columns(table.cells.columns), "earlier result")
    excluded |= dict.fromkeys(map(table.resolve_column, ignored_names), BY_REQUEST)
    excluded |= reserved_columns
    if options.text_column:
        return _extract_text(table, table.resolve_column(options.text_column), options, excluded, metric)
    if options.parsing.array_name and table.matrix is None:
        return _extract_vectors(table, table.resolve_column(options.parsing.array_name), options, excluded, metric)
    if metric == "precomputed" and not requested_names:
        requested_names = _find_distance_columns(table, excluded)
    if not requested_names:
        return _extract_automatically(table, options, excluded, metric)

    names = [name for name in map(table.resolve_column, requested_names) if name not in excluded]
    if len(names) == 1 and names[0] in find_vector_columns(table):
        return _extract_vectors(table, names[0], options, excluded, metric)
    allows_categories = metric in TABLE_METRICS and not options.numeric_only
    selection = select_named_columns(
        table,
        names,
        options.parsing.missing_markers,
        allows_categories=allows_categories,
        allows_infinity=metric == "precomputed",
    )
    if metric == "haversine":  # the order of --columns says which is the latitude
        selection = selection._replace(frame=pl.DataFrame([selection.frame[name] for name in dict.fromkeys(names)]))
    return build_table_features(table, selection._replace(left_out=selection.left_out | excluded), metric)


def extract_named_features(table: Table, names: list[str], options: ParseOptions, metric: str) -> FeatureTable:
    """Extract the columns `names`, in that order. A matrix without column names is returned whole."""
    if _uses_matrix(table, names):
        features = _extract_matrix_columns(table, names if table.matrix_columns else (), (), {}, metric)
        return replace(features, left_out={})
    resolved_names = resolve_model_columns(table, names)
    selection = select_named_columns(
        table, resolved_names, options.missing_markers, allows_infinity=metric == "precomputed"
    )
    frame = pl.DataFrame([selection.frame[name] for name in resolved_names])
    return build_table_features(table, ColumnSelection(frame, {}, selection.notes), metric)


def fit_preprocessor(features: FeatureTable, metric: str, scale: bool | None) -> ColumnPreprocessor:
    """Fit a preprocessor that standardizes if `scale` is true, or if it is None and the columns' units differ."""
    check_scale_option(metric, scale)
    if metric == "mixed":
        return ColumnPreprocessor.from_scaling(features.names, None)
    columns = features.parsed_columns
    if scale is None and columns.width and metric in _MINKOWSKI_METRICS:
        minimums = np.array([column.min() for column in columns])
        maximums = np.array([column.max() for column in columns])
        scale = not have_common_scale(columns.columns, minimums, maximums)
    # The estimator rejects an infinite value, with a message that names the cell.
    standardize = bool(scale and np.isfinite([features.X.min(), features.X.max()]).all())
    return ColumnPreprocessor(features.names, standardize).fit(features.X)


def check_scale_option(metric: str, scale: bool | None) -> None:
    """Raise a ValueError if `metric` does not allow this value of --scale."""
    if scale and metric == "precomputed":
        raise ValueError("Precomputed distances cannot be standardised. Remove --scale.")
    if scale is not None and metric in ("mixed", "haversine"):
        raise ValueError(f"--metric {metric} sets the columns' scales itself. Remove --scale and --no-scale.")


def _extract_automatically(table: Table, options: LoadOptions, excluded: dict[str, str], metric: str) -> FeatureTable:
    """Use the only embedding column; otherwise the numeric columns; otherwise the only vector or text column."""
    dimensions = {name: dimension for name, dimension in find_vector_columns(table).items() if name not in excluded}
    embedding_names = [name for name, dimension in dimensions.items() if dimension >= _MIN_EMBEDDING_DIMENSION]
    if embedding_names and not options.embedder:
        name = _require_single_column(table, embedding_names, "vectors", "--array")
        return _extract_vectors(table, name, options, excluded, metric)
    excluded = excluded | dict.fromkeys(dimensions, "not numbers")
    missing_markers = options.parsing.missing_markers
    if metric in TABLE_METRICS and not options.numeric_only:
        selection = select_mixed_columns(table, excluded, missing_markers)
    else:
        drop_constant = metric in (*_MINKOWSKI_METRICS, *TABLE_METRICS)
        selection = select_numeric_columns(table, excluded, missing_markers, drop_constant=drop_constant)
    text_names = selection.free_text_names if options.allows_text else ()
    has_numbers = any(dtype.is_float() for dtype in selection.frame.dtypes)
    if dimensions and not has_numbers and not options.embedder:
        name = _require_single_column(table, list(dimensions), "vectors", "--array")
        return _extract_vectors(table, name, options, selection.left_out, metric)
    if options.embedder or (text_names and not selection.frame.width):
        name = _require_single_column(table, text_names, "free text", "--text")
        return _extract_text(table, name, options, selection.left_out, metric)
    features = build_table_features(table, selection, metric)
    if text_names:
        features.notes.append(f"Column {text_names[0]!r} holds free text; --text clusters that instead.")
    return features


def _require_single_column(table: Table, names: Sequence[str], content: str, flag: str) -> str:
    if not names:
        raise ValueError(f"Found no column of {content} in {table.display_name}. Select one with {flag}.")
    if len(names) > 1:
        raise ValueError(
            f"{table.display_name} has several columns of {content}. Pass {flag} with one of {list(names)}."
        )
    return names[0]


def _extract_text(
    table: Table, name: str, options: LoadOptions, excluded: Mapping[str, str], metric: str
) -> FeatureTable:
    if metric == "precomputed":
        raise ValueError("Text cannot be clustered as precomputed distances. Remove --metric.")
    embedder = options.embedder or DEFAULT_EMBEDDING_MODEL
    column = embed_text_column(table, name, embedder, options.parsing.missing_markers, options.n_jobs)
    n_missing = int(np.count_nonzero(~column.is_embedded))
    return FeatureTable(
        table,
        column.X,
        None,
        column.is_embedded,
        missing_counts={name: n_missing} if n_missing else {},
        left_out=_list_other_columns(table, name, excluded),
        notes=[*table.notes, *column.notes],
        source_column=name,
        embedder=column.embedder,
    )


def _extract_vectors(
    table: Table, name: str, options: LoadOptions, excluded: Mapping[str, str], metric: str
) -> FeatureTable:
    X = read_vectors(table, name, options.parsing.missing_markers)
    features = build_from_matrix(table, X, None, metric, source_column=name)
    features.notes.append(f"Read the vectors in column {name!r}; --columns selects other columns instead.")
    return replace(features, left_out=_list_other_columns(table, name, excluded))


def _list_other_columns(table: Table, source_column: str, excluded: Mapping[str, str]) -> dict[str, str]:
    return {name: excluded.get(name, "not embedded") for name in table.cells.columns if name != source_column}


def _uses_matrix(table: Table, requested_names: Sequence[str]) -> bool:
    """Return whether `requested_names` select from `table.matrix` rather than from the cells beside it."""
    if table.matrix is None:
        return False
    is_in_matrix = set(requested_names) <= set(table.matrix_columns or ())
    return is_in_matrix or not all(name in table.cells for name in requested_names)


def _extract_matrix_columns(
    table: Table, requested_names: Sequence[str], ignored_names: Sequence[str], excluded: dict[str, str], metric: str
) -> FeatureTable:
    """Extract `requested_names` from `table.matrix`, or by default all columns that are not `excluded`."""
    all_names = table.matrix_columns
    if all_names is None:
        if requested_names or ignored_names:
            raise ValueError(f"The array in {table.display_name} has no column names. Remove --columns and --ignore.")
        return build_from_matrix(table, table.matrix, None, metric)
    indices = {name: index for index, name in enumerate(all_names)}
    for name in (*requested_names, *ignored_names):
        if name not in indices:
            raise ValueError(
                f"{table.display_name} has no column {name!r}. Its first columns are {', '.join(all_names[:30])}."
            )
    candidates = requested_names or [name for name in all_names if name not in excluded]
    names = [name for name in dict.fromkeys(candidates) if name not in ignored_names]
    if not names:
        raise ValueError(f"Every column of {table.display_name} is excluded. Select some with --columns.")
    X = table.matrix
    if X is not None and names != all_names:
        X = X[:, [indices[name] for name in names]]
    # Only table columns and --ignore are listed, not the thousands of genes that --columns leaves out.
    unused_names = set(all_names) - set(names)
    listed_names = [
        name for name in all_names if name in unused_names and (name in table.cells or name in ignored_names)
    ]
    left_out = {name: excluded.get(name, BY_REQUEST) for name in listed_names}
    return replace(build_from_matrix(table, X, names, metric), left_out=left_out)


def _find_distance_columns(table: Table, excluded: Mapping[str, str]) -> list[str]:
    """Return the columns of a square matrix, after an optional column of row names.

    They are found by their count, because integer distances can look like row numbers.
    """
    names = [name for name in table.cells.columns if name not in excluded]
    return names[-table.n_rows :] if len(names) - table.n_rows in (0, 1) else []


def _split_names(option_values: Sequence[str], table: Table) -> list[str]:
    """Split each comma-separated value of an option, unless the whole value is a column name."""
    names = []
    for value in option_values:
        names += [value] if value in table.cells else value.split(",")
    return [name for name in names if name]
