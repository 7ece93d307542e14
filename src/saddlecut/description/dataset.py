"""The user's data behind one interface, whatever its container, and typed samples of its rows."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from saddlecut.description.columns import convert_to_floats, infer_column
from saddlecut.description.lazy_matrix import LazyMatrix
from saddlecut.description.sample import Sample
from saddlecut.preprocessing.deduplication import get_float_dtype, hash_rows
from saddlecut.preprocessing.frames import check_row_count, get_table_columns, is_table, take_series
from saddlecut.utils.arrays import Floats, Ints, Matrix
from saddlecut.utils.formatting import format_count

_MAX_TABLE_COLUMNS = 200
_MAX_HASHED_COLUMNS = 6
_MIN_ANONYMOUS_COLUMNS = 21
_MIN_DENSE_MARKER_COLUMNS = 101
_GENE_SYMBOL = re.compile(r"[A-Z][A-Za-z0-9.-]*\d[A-Za-z0-9.-]*|[A-Z-]{2,10}")


class Dataset:
    """The columns by which clusters are described. See `describe_clusters` for the parameters.

    Many columns of one kind, such as an embedding, pixels, genes or terms, form a matrix. All other columns are typed
    one by one.
    """

    def __init__(
        self, n_rows: int, X: Any, columns: Sequence[Any] | None = None, table: Any = None, geographic: bool = False
    ) -> None:
        if table is not None and not is_table(table):
            raise TypeError(f"table must be a data frame or a dict of columns, not a {type(table).__name__}.")
        for argument_name, argument in ("X", X), ("table", table):
            if argument is not None:
                check_row_count(argument_name, argument, n_rows)
        self._geographic = geographic
        self._array: Matrix | None = None  # X, if it is a numeric array or a sparse matrix
        self._lazy_matrix = X if isinstance(X, LazyMatrix) else None
        self._frame_columns: list[Any] = []  # the columns of any other X
        self._has_names = columns is not None
        self._names = _make_unique(self._read_input(X, columns))
        self._index_of_name = {name: index for index, name in enumerate(self._names)}
        if geographic and len(self._names) != 2:
            raise ValueError(f"geographic=True needs 2 columns, latitude and longitude, but X has {len(self._names)}.")
        self._has_markers, self._matrix_indices = self._find_matrix_columns()
        table_columns = [] if table is None else get_table_columns(table)
        table_names = _make_unique([str(name) for name, _ in table_columns])
        self._table = {name: column for name, (_, column) in zip(table_names, table_columns, strict=True)}

    @property
    def values_per_row(self) -> float:
        """The mean number of stored values in a row of X."""
        if self._lazy_matrix is not None:
            return self._lazy_matrix.values_per_row
        if sp.issparse(self._array):
            return float(self._array.nnz / max(self._array.shape[0], 1))  # type: ignore[union-attr]
        return len(self._names)

    def take_sample(self, rows: Ints) -> Sample:
        """Return the typed columns of `rows`."""
        matrix_names = [self._names[index] for index in self._matrix_indices]
        matrix_name_set = set(matrix_names)
        clustered_columns = [
            infer_column(name, take_series(self._get_column(name), rows), is_clustered=True)
            for name in self._names
            if name not in matrix_name_set
        ]
        other_names = [name for name in self._table if name not in self._index_of_name][:_MAX_TABLE_COLUMNS]
        other_columns = [
            infer_column(name, take_series(self._table[name], rows), is_clustered=False) for name in other_names
        ]
        return Sample(
            rows=rows,
            clustered_columns=clustered_columns,
            other_columns=other_columns,
            matrix=self._take_matrix(rows),
            matrix_names=matrix_names,
            has_markers=self._has_markers,
            has_names=self._has_names,
            is_geographic=self._geographic,
            written_columns={name: self._table[name] for name in self._names if name in self._table},
        )

    def read_numbers(self, name: str) -> Floats | None:
        """Return all rows of a number or date column as floats, with NaN for a missing value.

        Return None for a column of the matrix and for strings, which are too slow to convert.
        """
        index = self._index_of_name.get(name)
        if index is not None and index in self._matrix_indices:
            return None
        column = self._table[name] if index is None else self._get_column(name)
        if not _has_numeric_dtype(column, include_dates=True):
            return None
        return convert_to_floats(take_series(column)).to_numpy()

    def hash_rows(self, n_rows: int) -> Ints:
        """Return a hash of each row's content: of the whole row of an array, or of a few columns of a frame."""
        if self._array is not None and self._array.shape[1]:
            return hash_rows(self._array)
        columns = self._frame_columns or list(self._table.values())
        columns = sorted(columns, key=lambda column: not _has_numeric_dtype(column))[:_MAX_HASHED_COLUMNS]
        hashes = np.zeros(n_rows, np.uint64)
        for seed, column in enumerate(columns):
            series = take_series(column)
            if series.dtype == pl.Categorical:
                series = series.cast(pl.String)  # the codes depend on the row order
            if series.dtype != pl.Object:
                hashes += series.hash(seed).to_numpy()
        return hashes

    def _read_input(self, X: Any, columns: Sequence[Any] | None) -> list[str]:
        """Store X as an array or as a list of columns, and return the column names."""
        frame_names: list[Any] = []
        if is_table(X):
            frame_names = [name for name, _ in get_table_columns(X)]
            self._frame_columns = [column for _, column in get_table_columns(X)]
        elif sp.issparse(X):
            self._array = sp.csr_array(X)
        elif X is not None and self._lazy_matrix is None:
            array = np.asarray(X) if hasattr(X, "dtype") else _convert_sequence(X)
            array = array.reshape(len(array), -1)
            if array.dtype.kind in "biuf":
                self._array = array
            else:
                self._frame_columns = list(array.T)
        matrix = self._lazy_matrix or self._array
        n_columns = len(self._frame_columns) if matrix is None else matrix.shape[1]
        if columns is not None:
            if len(columns) != n_columns:
                raise ValueError(
                    f"columns has {format_count(len(columns), 'name')}, but the data has "
                    f"{format_count(n_columns, 'column')}. Pass one name per column."
                )
            return list(map(str, columns))
        if self._geographic and not frame_names and n_columns == 2:
            self._has_names = True
            return ["latitude", "longitude"]
        library_defaults = (list(range(n_columns)), [f"column_{index}" for index in range(n_columns)])
        if frame_names and frame_names not in library_defaults:
            self._has_names = True
            return list(map(str, frame_names))
        return [f"column {index}" for index in range(n_columns)]

    def _find_matrix_columns(self) -> tuple[bool, list[int]]:
        """Return whether the matrix holds markers (genes or terms), and the indices of its columns."""
        indices = list(range(len(self._names)))
        if sp.issparse(self._array) or self._lazy_matrix is not None:
            return True, indices
        if self._array is None:
            indices = [index for index in indices if _has_numeric_dtype(self._frame_columns[index])]
        if numbered_indices := _find_numbered_columns(self._names, indices):
            return False, numbered_indices
        symbol_count = sum(bool(_GENE_SYMBOL.fullmatch(self._names[index])) for index in indices)
        if len(indices) >= _MIN_DENSE_MARKER_COLUMNS and symbol_count > len(indices) / 2:
            return True, indices
        return False, []

    def _get_column(self, name: str) -> Any:
        index = self._index_of_name[name]
        return self._frame_columns[index] if self._array is None else self._array[:, index]

    def _take_matrix(self, rows: Ints) -> Matrix:
        if not self._matrix_indices:
            return np.empty((len(rows), 0))
        if self._lazy_matrix is not None:
            matrix = self._lazy_matrix.read_rows(rows)
        elif self._array is not None:
            matrix = self._array[rows]
        else:
            columns = [take_series(self._frame_columns[index], rows) for index in self._matrix_indices]
            return np.column_stack([column.cast(pl.Float64).to_numpy() for column in columns])
        matrix = matrix.astype(get_float_dtype(matrix), copy=False)
        if sp.issparse(matrix):
            matrix = sp.csc_array(matrix)
            matrix.sum_duplicates()
            return matrix
        return matrix if len(self._matrix_indices) == matrix.shape[1] else matrix[:, self._matrix_indices]


def _convert_sequence(rows: Sequence[Any]) -> np.ndarray:
    """Return nested lists as a float array if possible, and otherwise as an object array that keeps each type."""
    array = np.array(rows, object)
    if all(isinstance(value, int | float | np.number) for value in array.flat):
        return array.astype(np.float64)
    return array


def _has_numeric_dtype(column: Any, include_dates: bool = False) -> bool:
    if isinstance(column, pl.Series):
        return column.dtype.is_numeric() or (include_dates and column.dtype.is_temporal())
    dtype_kind = getattr(getattr(column, "dtype", None), "kind", "O")
    return dtype_kind in ("iufmM" if include_dates else "iuf")


def _find_numbered_columns(names: list[str], indices: list[int]) -> list[int]:
    """Return the largest group of `indices` whose names differ only by a counter, such as dim_0, dim_1, dim_2."""
    groups = defaultdict(list)
    for index in indices:
        if re.search(r"\d", names[index]):
            groups[re.sub(r"\d+", "", names[index])].append(index)
    group = max(groups.values(), key=len, default=[])
    if len(group) < _MIN_ANONYMOUS_COLUMNS:
        return []
    counters = {int(re.findall(r"\d+", names[index])[-1]) for index in group}
    is_counter = min(counters) <= 1 and max(counters) <= len(counters)  # unlike CD3, CD4, CD19
    return group if is_counter else []


def _make_unique(names: list[str]) -> list[str]:
    """Append " (2)", " (3)" and so on to repeated names."""
    unique_names: dict[str, None] = {}
    for name in names:
        unique_name = name
        occurrence = 1
        while unique_name in unique_names:
            occurrence += 1
            unique_name = f"{name} ({occurrence})"
        unique_names[unique_name] = None
    return list(unique_names)
