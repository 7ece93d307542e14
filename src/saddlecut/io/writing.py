"""Write an input table, with result columns appended, in any supported format."""

import gzip
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

import polars as pl

from saddlecut.io.delimited import write_delimited
from saddlecut.io.formats import NUMPY_FORMATS, TEXT_FORMATS, WRITABLE_FORMATS, get_file_format, is_gzip
from saddlecut.io.h5ad import write_h5ad
from saddlecut.io.number_parsing import NUMBER_PATTERN, parse_if_lossless
from saddlecut.io.numpy_files import write_npy, write_npz
from saddlecut.io.table import STANDARD_STREAM, Dialect, Table, has_text_form
from saddlecut.utils.progress import update_progress

# Excel's limits; the header takes one more row.
MAX_WORKBOOK_ROWS = 1_048_575
MAX_WORKBOOK_COLUMNS = 16_384
# Digits gain little from a higher level, which would take longer than the clustering.
_GZIP_LEVEL = 1
# A lone sign, as in "-" or "+/-", is not a formula.
_FORMULA_PATTERN = r"(?s)^\s*(=|[-+@].*\w)"


def check_output_format(path: Path, table: Table, n_result_columns: int) -> None:
    """Raise a ValueError if the format of `path` cannot hold `table` and the result columns."""
    output_format = get_file_format(path, WRITABLE_FORMATS)
    if output_format == ".h5ad" and get_file_format(table.path) != ".h5ad":
        raise ValueError("Only an .h5ad input can be written as .h5ad. Write a .csv or .parquet file instead.")
    n_columns = table.cells.width + n_result_columns
    if output_format == ".xlsx" and (table.n_rows > MAX_WORKBOOK_ROWS or n_columns > MAX_WORKBOOK_COLUMNS):
        raise ValueError(
            f"{table.display_name} has more rows or columns than Excel allows. Write a .csv or .parquet file."
        )
    if output_format in (*TEXT_FORMATS, ".xlsx"):
        for name, dtype in table.cells.schema.items():
            if not has_text_form(dtype):
                raise ValueError(
                    f"Column {name!r} has type {dtype}, which a {output_format} file cannot hold. "
                    "Write a .parquet file instead."
                )


def write_table(path: Path, temporary_path: Path, table: Table, features: pl.DataFrame, results: pl.DataFrame) -> None:
    """Write `table` and `results` to `temporary_path`, in the format of `path`.

    A result column replaces an input column of the same name. `features` holds the columns that were parsed as
    numbers; a typed format stores those in place of their text.
    """
    output_format = get_file_format(path, WRITABLE_FORMATS)
    if output_format == ".h5ad":
        write_h5ad(temporary_path, table.path, results)
        return
    if path == STANDARD_STREAM:
        _write_text(sys.stdout.buffer, output_format, table, results)
        sys.stdout.buffer.flush()
        return
    with temporary_path.open("wb") as file:
        if output_format in NUMPY_FORMATS:
            # Python's own write reports a full disk with its errno; NumPy's does not.
            buffer = io.BytesIO()
            write_arrays = write_npz if output_format == ".npz" else write_npy
            write_arrays(buffer, results)
            file.write(buffer.getbuffer())
        elif output_format == ".parquet":
            from saddlecut.io.parquet import write_parquet

            write_parquet(file, table, _substitute_features(table, features), results)
        elif output_format == ".xlsx":
            from saddlecut.io.workbook import write_workbook

            rows = _iterate_workbook_rows(table, features, results)
            write_workbook(file, _get_header_names(table, results), rows, temporary_path.parent)
        elif is_gzip(path):
            with gzip.GzipFile(path.name, "wb", _GZIP_LEVEL, file, mtime=0) as gzip_file:
                _write_text(cast(IO[bytes], gzip_file), output_format, table, results)
        else:
            _write_text(file, output_format, table, results)


def _append_results(cells: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    return cells.with_columns(results) if cells.width else results


def _get_header_names(table: Table, results: pl.DataFrame) -> list[str]:
    return table.header_names + [name for name in results.columns if name not in table.cells]


def _substitute_features(table: Table, features: pl.DataFrame) -> pl.DataFrame:
    """Return the cells with each text column replaced by its parsed numbers, unless it is zero-padded like 007."""
    if table.dialect is None and table.workbook_rows is None:
        return table.cells
    replacements = []
    for feature in features:
        column = table.cells[feature.name]
        if column.dtype == pl.String and not column.str.contains(r"^0\d").any():
            replacements.append(feature)
    return table.cells.with_columns(replacements)


def _iterate_workbook_rows(table: Table, features: pl.DataFrame, results: pl.DataFrame) -> Iterator[list[Any]]:
    frame = _append_results(_substitute_features(table, features), results)
    # A direct cast would show the float32 rounding error in the cell: 0.1 as 0.100000001.
    frame = frame.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64))
    input_indices = [index for index, name in enumerate(table.cells.columns) if name not in results]
    dtypes = frame.dtypes
    untyped_indices = [index for index in input_indices if table.dialect and dtypes[index] == pl.String]
    for row_index, row in enumerate(map(list, frame.iter_rows())):
        for index in untyped_indices:
            row[index] = parse_if_lossless(row[index], table.decimal_mark)
        if table.workbook_rows:
            for index in input_indices:
                row[index] = table.workbook_rows[row_index][index]
        if row_index % 1000 == 0:
            update_progress(row_index / frame.height)
        yield row


def _write_text(file: IO[bytes], output_format: str, table: Table, results: pl.DataFrame) -> None:
    # Excel needs the byte order mark to recognize UTF-8.
    dialect = table.dialect or Dialect(has_byte_order_mark=table.workbook_rows is not None)
    if output_format == ".tsv":
        dialect = dialect._replace(separator="\t")
    elif output_format == ".csv" and dialect.separator == "\t" and get_file_format(table.path) != ".csv":
        dialect = dialect._replace(separator=";" if table.decimal_mark == "," else ",")
    # Cells that came from delimited text are copied verbatim. Any other string must not become a formula.
    cells = table.cells if table.dialect else pl.DataFrame(list(map(_escape_formulas, table.cells)))
    frame = _append_results(cells, pl.DataFrame(list(map(_escape_formulas, results))))
    header_names = _escape_formulas(pl.Series(_get_header_names(table, results))).to_list()
    if table.dialect:
        header_names[: cells.width] = table.header_names
    write_delimited(file, header_names, frame, dialect, table.decimal_mark)


def _escape_formulas(column: pl.Series) -> pl.Series:
    """Put an apostrophe before each string that a spreadsheet program would evaluate, such as =1+1 or @SUM(A1)."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    strings = column.cast(pl.String)
    is_formula = strings.str.contains(_FORMULA_PATTERN) & ~strings.str.contains(NUMBER_PATTERN)
    return ("'" + strings).zip_with(is_formula.fill_null(False), strings).alias(column.name)
