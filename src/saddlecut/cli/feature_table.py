"""The feature matrix that an estimator is given, with its relation to the rows and columns of the file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from saddlecut.cli.column_selection import ColumnSelection
from saddlecut.io.table import ParseOptions, Table
from saddlecut.preprocessing.input_format import InputFormat
from saddlecut.preprocessing.text.embedders import Embedder
from saddlecut.utils.arrays import Bools, Matrix


@dataclass(frozen=True)
class FeatureTable:
    """The features of a table's complete rows, in the file's units."""

    table: Table
    X: Any  # (n_complete_rows, n_features); a data frame for the columns of a mixed table
    names: list[str] | None  # of the columns of X
    is_complete: Bools  # (table.n_rows,)
    missing_counts: dict[str, int] = field(default_factory=dict)  # of the columns that have missing values
    parsed_columns: pl.DataFrame = field(default_factory=pl.DataFrame)  # all rows, if X was built from columns
    left_out: dict[str, str] = field(default_factory=dict)  # column name → reason
    notes: list[str] = field(default_factory=list)
    source_column: str | None = None  # the column of texts or vectors that X was built from
    embedder: Embedder | None = None
    metric: str | None = None  # "mixed" or "haversine", if the columns call for it

    def get_input_format(self, options: ParseOptions) -> InputFormat:
        """Return what `saddlecut predict` needs to read another file as this one was read with `options`."""
        columns = (self.table.cells[column.name] for column in self.parsed_columns if column.dtype.is_float())
        uses_mark = any(column.dtype == pl.String and column.str.contains("[.,]").any() for column in columns)
        return InputFormat(
            decimal_mark=self.table.decimal_mark if uses_mark else options.decimal_mark,
            missing_markers=options.missing_markers,
            array_name=None if self.embedder else self.source_column or options.array_name,
            cofactor=options.cofactor,
            text_column=self.source_column if self.embedder else None,
            embedder=self.embedder,
        )


def build_from_columns(table: Table, selection: ColumnSelection, metric: str) -> FeatureTable:
    """Return the features in the parsed columns of `selection`."""
    frame = selection.frame
    if not frame.width:
        reasons = ", ".join(f"{name!r}: {reason}" for name, reason in selection.left_out.items())
        raise ValueError(
            f"{table.display_name} has no usable column ({reasons}). Select columns with "
            "--columns, of text with --text, or of vectors with --array. In a text file, separate the columns by "
            "commas, semicolons or tabs."
        )
    missing_counts = {column.name: column.null_count() for column in frame if column.has_nulls()}
    notes = [*table.notes, *selection.notes]
    is_complete = np.ones(table.n_rows, bool)
    if metric == "mixed":
        return FeatureTable(
            table, frame, frame.columns, is_complete, missing_counts, frame, selection.left_out, notes, metric=metric
        )
    for name in missing_counts:
        is_complete &= frame[name].is_not_null().to_numpy()
    _check_missing_values(table, is_complete, missing_counts, metric)
    complete_rows = frame.filter(is_complete) if missing_counts else frame
    X = complete_rows.to_numpy(order="c", writable=True)
    return FeatureTable(table, X, frame.columns, is_complete, missing_counts, frame, selection.left_out, notes)


def build_from_matrix(
    table: Table, X: Matrix, names: Sequence[str] | None, metric: str, source_column: str | None = None
) -> FeatureTable:
    """Return the rows of X, of shape (table.n_rows, n_features), that have no NaN."""
    is_complete = np.ones(table.n_rows, bool)
    missing_counts = {}
    values = X if isinstance(X, np.ndarray) else X.data
    if metric != "mixed" and values.size and np.isnan(values.max()):  # the maximum propagates NaN, and needs no mask
        nan_rows, nan_columns = (X != X).nonzero()
        is_complete[nan_rows] = False
        if source_column:
            missing_counts[source_column] = int(np.count_nonzero(~is_complete))
        else:
            for index, count in zip(*np.unique(nan_columns, return_counts=True), strict=True):
                missing_counts[names[index] if names else f"column {index + 1}"] = int(count)
        _check_missing_values(table, is_complete, missing_counts, metric)
        X = X[np.flatnonzero(is_complete)]
    names = None if names is None else list(names)
    return FeatureTable(
        table,
        X,
        names,
        is_complete,
        missing_counts,
        notes=list(table.notes),
        source_column=source_column,
        metric=metric if metric == "mixed" else None,
    )


def _check_missing_values(table: Table, is_complete: Bools, missing_counts: dict[str, int], metric: str) -> None:
    if not missing_counts or (metric != "precomputed" and is_complete.any()):
        return
    name = max(missing_counts, key=missing_counts.__getitem__)
    subject = "A row of distances" if is_complete.any() else "Every row"
    raise ValueError(
        f"{subject} of {table.display_name} has a missing value; column {name!r} has {missing_counts[name]:,}. "
        "Fill in the values, or exclude such columns with --ignore."
    )
