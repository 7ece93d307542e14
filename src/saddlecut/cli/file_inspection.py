"""Read one of several files on a Dask worker, and describe it."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from saddlecut.backends.dask.tables import reduce_to_quantiles
from saddlecut.cli.column_selection import select_typed_columns
from saddlecut.cli.feature_table import FeatureTable
from saddlecut.cli.features import LoadOptions, extract_features, extract_named_features
from saddlecut.cli.methods import SCORE_COLUMNS
from saddlecut.cli.outputs import OutputOptions
from saddlecut.cli.table_metric import AUTOMATIC_METRIC, build_table_features
from saddlecut.io.number_parsing import AmbiguousDecimalMarkError
from saddlecut.io.reading import read_table
from saddlecut.preprocessing.columns import ColumnMoments
from saddlecut.preprocessing.input_format import InputFormat

# The metrics that change how a file is read. All others read it as numbers.
_READING_METRICS = (AUTOMATIC_METRIC, "mixed", "haversine")
_N_QUANTILES = 33


class FileColumns(NamedTuple):
    """Which columns of a file are read, and how."""

    metric: str
    names: list[str] | None = None  # None selects them from each file alone
    category_names: tuple[str, ...] = ()  # those of `names` that are not numbers
    unordered_names: tuple[str, ...] = ()  # those of `category_names` whose type differs between the files

    @property
    def table_metric(self) -> str | None:
        """`metric`, if it changes how a file is read."""
        return self.metric if self.metric in _READING_METRICS else None


class FileStatistics(NamedTuple):
    """The description of one non-empty file."""

    path: Path
    n_rows: int
    shape: tuple[int, int]  # of its features, without incomplete rows
    metric: str | None  # see `FeatureTable`
    names: list[str] | None
    category_names: tuple[str, ...]
    quantiles: pl.DataFrame  # of each column; empty for a matrix, and without a `table_metric`
    moments: ColumnMoments | None  # None under metric="mixed"
    dtype: Any  # None for a data frame
    missing_counts: dict[str, int]
    left_out: dict[str, str]
    notes: list[str]
    input_format: InputFormat


def load_features(
    path: Path, options: LoadOptions, columns: FileColumns, outputs: OutputOptions | None = None
) -> FeatureTable:
    """Extract `columns`. If `outputs` is given, check that the file can be written with its results."""
    table = read_table(path, options.parsing)
    reserved_columns = {}
    if outputs and outputs.table_path:
        reserved_columns = outputs._replace(table_path=path).reserve_columns(table, list(SCORE_COLUMNS))
    if not table.n_rows:
        return FeatureTable(table, np.empty((0, 0)), columns.names, np.ones(0, bool))
    # "cosine" keeps the columns that are constant in this file; they may vary between files.
    metric = columns.table_metric or "cosine"
    if columns.names is None:
        selects_numbers = options.numeric_only and metric != "haversine"
        return extract_features(table, options, "cosine" if selects_numbers else metric, reserved_columns)
    if metric != "mixed":
        return extract_named_features(table, columns.names, options.parsing, metric)
    selection = select_typed_columns(table, columns.names, columns.category_names, options.parsing.missing_markers)
    features = build_table_features(table, selection, metric)
    X = features.X.rename(dict(zip(features.X.columns, columns.names, strict=True)))
    return replace(features, X=X.with_columns(X[name].cast(pl.String) for name in columns.unordered_names))


def inspect_file(
    path: Path, options: LoadOptions, columns: FileColumns, outputs: OutputOptions
) -> FileStatistics | AmbiguousDecimalMarkError | None:
    """Describe a file, or return None if it has no rows."""
    try:
        features = load_features(path, options, columns, outputs)
    except AmbiguousDecimalMarkError as error:  # the other files may resolve it
        return error
    except ValueError as error:  # the files of a partitioned table often have the same name
        raise ValueError(f"In {path.parent}: {error}") from None
    if not features.table.n_rows:
        return None
    frame = features.parsed_columns
    names = columns.names or features.names
    frame = frame.rename(dict(zip(frame.columns, names or (), strict=False)))
    return FileStatistics(
        path=path,
        n_rows=features.table.n_rows,
        shape=features.X.shape,
        metric=features.metric,
        names=names,
        category_names=tuple(column.name for column in frame if not column.dtype.is_float()),
        quantiles=pl.DataFrame([reduce_to_quantiles(column, _N_QUANTILES) for column in frame if columns.table_metric]),
        moments=None if features.metric == "mixed" else ColumnMoments.from_rows(features.X),
        dtype=getattr(features.X, "dtype", None),
        missing_counts=features.missing_counts,
        left_out=features.left_out,
        notes=features.notes,
        input_format=features.get_input_format(options.parsing),
    )
