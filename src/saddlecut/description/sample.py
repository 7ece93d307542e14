"""A typed sample of the rows of a dataset."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from saddlecut.description.columns import Column, convert_to_floats, find_coordinate_columns
from saddlecut.description.features import Feature
from saddlecut.preprocessing.frames import take_series
from saddlecut.utils.arrays import Floats, Ints, Matrix


@dataclass
class Sample:
    """Some rows of a `Dataset`. Column names are unique across all fields."""

    rows: Ints  # shape (n_rows,); indices into the dataset
    clustered_columns: list[Column]  # the columns of X that are not in `matrix`
    other_columns: list[Column]  # the columns that only `table` has
    matrix: Matrix  # shape (n_rows, len(matrix_names)); dense or CSC
    matrix_names: list[str]
    has_markers: bool  # whether `matrix` holds genes or terms, rather than numbered dimensions
    has_names: bool  # whether the columns of X have names
    is_geographic: bool  # whether X is latitude and longitude, whatever its names
    written_columns: dict[str, Any]  # all rows of the columns of X that `table` also has
    _cache: dict[tuple[str, str | None], Floats] = field(default_factory=dict)

    @property
    def columns(self) -> list[Column]:
        return self.clustered_columns + self.other_columns

    @cached_property
    def text_columns(self) -> list[Column]:
        return [column for column in self.columns if column.kind == "text"]

    @cached_property
    def coordinate_names(self) -> list[str]:
        """The names of the latitude and the longitude among `clustered_columns`, or an empty list."""
        return [column.name for column in find_coordinate_columns(self.clustered_columns, self.is_geographic) or ()]

    @cached_property
    def column_order(self) -> dict[str, int]:
        """The position of each name in `columns`."""
        return {column.name: index for index, column in enumerate(self.columns)}

    @cached_property
    def category_counts(self) -> dict[str, int]:
        """The number of distinct values of each categorical column, counting the missing value."""
        return {column.name: column.values.n_unique() for column in self.columns if column.kind == "category"}

    @cached_property
    def is_text_encoding(self) -> bool:
        """Whether `matrix` is an embedding or the term counts of a text column, which then describes it better."""
        if not self.text_columns or not self.matrix_names:
            return False
        if not self.has_markers or not self.has_names:
            return True
        return sum(map(str.islower, self.matrix_names)) > len(self.matrix_names) / 2

    @cached_property
    def _column_of_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def _matrix_index_of_name(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.matrix_names)}

    def get_column(self, name: str) -> Column:
        """Return the column called `name`, which may be in `matrix`."""
        if name in self._column_of_name:
            return self._column_of_name[name]
        cells = pl.Series(self._get_matrix_column(name))
        return Column(name, "number", cells, convert_to_floats(cells))

    def get_cells(self, name: str) -> pl.Series:
        """Return a column as the user wrote it, which for a number may be text such as 007 or 1,5."""
        if name in self.written_columns:
            return take_series(self.written_columns[name], self.rows)
        return self.get_column(name).cells

    def get_numbers(self, name: str) -> Floats:
        """Return a number or date column as floats of shape (n_rows,), with NaN for a missing or infinite value."""
        if name in self._column_of_name:
            key = (name, "numbers")
            if key not in self._cache:
                self._cache[key] = self._column_of_name[name].to_floats()
            return self._cache[key]
        values = self._get_matrix_column(name).astype(np.float64)
        values[np.isinf(values)] = np.nan
        return values

    def get_indicator(self, feature: Feature) -> Floats:
        """Return 1 for each row that has the category or the missing value of `feature`, and 0 for the others."""
        key = (feature.column, feature.value and f"={feature.value}")
        if key not in self._cache:
            values = self._column_of_name[feature.column].values
            matches = values.is_null() if feature.value is None else values.eq_missing(feature.value)
            self._cache[key] = matches.to_numpy()
        return self._cache[key]

    def _get_matrix_column(self, name: str) -> Floats:
        index = self._matrix_index_of_name[name]
        if isinstance(self.matrix, np.ndarray):
            return np.asarray(self.matrix[:, index])
        entries = slice(self.matrix.indptr[index], self.matrix.indptr[index + 1])
        values = np.zeros(len(self.rows), self.matrix.dtype)
        values[self.matrix.indices[entries]] = self.matrix.data[entries]
        return values
