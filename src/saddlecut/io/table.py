"""The contents of an input file, with the metadata needed to locate a cell and to write the rows back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from saddlecut.utils.arrays import Matrix

STANDARD_STREAM = Path("-")


class ParseOptions(NamedTuple):
    """User overrides for reading a file. None means that the value is detected from the file."""

    has_header: bool | None = None
    decimal_mark: str | None = None
    encoding: str | None = None
    missing_markers: tuple[str, ...] = ()  # words or numbers that mean "missing", besides the built-in ones
    sheet_name: str | None = None
    array_name: str | None = None
    cofactor: float | None = None  # of the arcsinh transform of an .fcs file
    default_decimal_mark: str | None = None  # used only if the cells do not determine the mark
    prefers_graph: bool = False  # read the neighbor graph of an .h5ad file, if it has one, instead of a matrix


class Dialect(NamedTuple):
    """The syntax of a delimited text file."""

    separator: str = ","
    line_terminator: str = "\n"
    has_byte_order_mark: bool = False


@dataclass(frozen=True)
class Table:
    """The rows of a file. The cells of a delimited text file are strings, exactly as written."""

    path: Path
    cells: pl.DataFrame  # has no columns if the file is a bare array
    header_names: list[str]  # as written, so possibly empty or repeated; the names in `cells` are unique
    notes: tuple[str, ...] = ()  # what the reader skipped or assumed, for the summary
    row_numbers: pl.Series | None = None  # 1-based, as a spreadsheet program shows them
    decimal_mark: str = "."
    dialect: Dialect | None = None  # set for delimited text only
    workbook_rows: list[list[Any]] | None = None  # set for workbooks only, where each cell has its own type
    arrow_table: Any = None  # set for Parquet only: the columns with their exact types, to be written back
    matrix: Matrix | None = None  # features that the file stores as one array, apart from `cells`
    matrix_columns: list[str] | None = None
    is_precomputed: bool = False  # `matrix` holds the distances between the rows
    excluded_columns: dict[str, str] = field(default_factory=dict)  # non-features by the file's metadata: name → reason
    category_columns: tuple[str, ...] = ()  # categories by the file's metadata, also if their cells are numbers

    @property
    def display_name(self) -> str:
        """The name of the file in messages."""
        return get_display_name(self.path)

    @property
    def n_rows(self) -> int:
        """The number of data rows."""
        return self.cells.height if self.matrix is None else int(self.matrix.shape[0])

    def format_location(self, row_index: int, column_name: str) -> str:
        """Return the position of a cell for an error message."""
        row_number = row_index + 1 if self.row_numbers is None else self.row_numbers[row_index]
        return f"row {row_number}, column {column_name!r} of {self.display_name}"

    def resolve_column(self, name: str) -> str:
        """Return the column of `cells` that matches `name` exactly or, failing that, case-insensitively."""
        if name in self.cells:
            return name
        matches = [column for column in self.cells.columns if column.casefold() == name.strip().casefold()]
        if len(matches) == 1:
            return matches[0]
        hint = (
            f"Its columns are {', '.join(self.cells.columns[:30])}" if self.cells.width else "It has no named columns"
        )
        raise ValueError(f"{self.display_name} has no column {name!r}. {hint}.")


def get_display_name(path: Path) -> str:
    """Return the name of an input file in messages."""
    return "standard input" if path == STANDARD_STREAM else path.name


def has_text_form(dtype: pl.DataType) -> bool:
    """Return whether Polars can cast a column of `dtype` to strings."""
    return not dtype.is_nested() and dtype not in (pl.Binary, pl.Object, pl.Duration)
