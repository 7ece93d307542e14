"""Read and write delimited text: any common separator, title rows, empty rows, decimal commas, optional header."""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from typing import IO

import polars as pl

from saddlecut.io.header import HeaderInfo, detect_header
from saddlecut.io.number_parsing import detect_decimal_mark
from saddlecut.io.separator import detect_separator, is_space_separated, iterate_records, replace_spaces_with_tabs
from saddlecut.io.table import Dialect, ParseOptions, Table, get_display_name
from saddlecut.utils.formatting import format_count

_CELLS_PER_WRITE = 1 << 21
_BYTE_ORDER_MARK = "\ufeff"


def read_delimited(path: Path, content: bytes, options: ParseOptions) -> Table:
    """Parse `content`, the bytes of the file at `path`, into a table of strings."""
    file_name = get_display_name(path)
    text = _decode_text(content, options.encoding, file_name)
    # A program that saved in another encoding needs the byte order mark to recognize the UTF-8 output.
    has_byte_order_mark = text.startswith(_BYTE_ORDER_MARK) or options.encoding not in (None, "utf-8")
    text = text.removeprefix(_BYTE_ORDER_MARK)
    first_line_break = re.search(r"\r\n?|\n", text)
    line_terminator = first_line_break[0] if first_line_break else "\n"
    if line_terminator == "\r":
        text = re.sub(r"\r\n?", "\n", text)
        line_terminator = "\n"
    text = re.sub(r'\A"?sep=."?(?=\r?\n)', "", text)  # a directive for Excel

    sample = detect_separator(text, file_name, options)
    if not sample.rows:
        raise ValueError(f"{file_name} has no rows. Pass a file with at least one.")
    if is_space_separated(sample.rows):
        text = replace_spaces_with_tabs(text)
        sample = detect_separator(text, file_name, options)
    header = detect_header(sample.rows, options.has_header)
    first_line_index = sample.line_indices[header.n_title_rows]
    cells, row_numbers = _parse_cells(file_name, text, sample.separator, first_line_index, header)
    return Table(
        path,
        cells,
        header.names,
        notes=tuple(header.format_notes(first_line_index + 1, row_numbers)),
        row_numbers=row_numbers,
        decimal_mark=detect_decimal_mark(cells, file_name, sample.separator, options),
        dialect=Dialect(sample.separator if cells.width > 1 else ",", line_terminator, has_byte_order_mark),
    )


def write_delimited(
    file: IO[bytes], header_names: list[str], frame: pl.DataFrame, dialect: Dialect, decimal_mark: str
) -> None:
    """Write `header_names` and the rows of `frame` as UTF-8."""
    header = io.StringIO()
    if dialect.has_byte_order_mark:
        header.write(_BYTE_ORDER_MARK)
    csv.writer(header, delimiter=dialect.separator, lineterminator=dialect.line_terminator).writerow(header_names)
    file.write(header.getvalue().encode())
    # Writing each batch from Python allows compression and interruption, and makes a full disk an OSError.
    for batch in frame.iter_slices(max(_CELLS_PER_WRITE // frame.width, 1)):
        buffer = io.BytesIO()
        batch.write_csv(
            buffer,
            include_header=False,
            separator=dialect.separator,
            line_terminator=dialect.line_terminator,
            decimal_comma=decimal_mark == ",",
        )
        remaining = buffer.getbuffer()
        while remaining:  # unbuffered standard output may write only a prefix, and raises on the next call
            remaining = remaining[file.write(remaining) :]


def _decode_text(content: bytes, encoding: str | None, file_name: str) -> str:
    try:
        return content.decode(encoding or "utf-8")
    except UnicodeError:
        raise ValueError(
            f"{file_name} is not {encoding or 'UTF-8'} text. Save it as 'CSV UTF-8', or pass its encoding: "
            "Excel's plain CSV is usually --encoding cp1252, and its 'Unicode text' --encoding utf-16."
        ) from None


def _parse_cells(
    file_name: str, text: str, separator: str, first_line_index: int, header: HeaderInfo
) -> tuple[pl.DataFrame, pl.Series]:
    """Return the non-empty data rows from `first_line_index` on, and their 1-based row numbers."""
    body = text.split("\n", first_line_index)[-1]
    n_columns = len(header.names)
    # An extra column, named "", absorbs a trailing separator. The first line makes Polars expect that column.
    schema = dict.fromkeys([*header.unique_names, ""], pl.String)
    content = (separator * n_columns + "\n" + body).encode()
    # If no cell starts with a quotation mark, one inside a cell is literal, as in 5" nail.
    is_quoted = '"' in body and (b'\n"' in content or f'{separator}"' in body)
    try:
        cells = pl.read_csv(
            content, has_header=False, separator=separator, schema=schema, quote_char='"' if is_quoted else None
        )
    except pl.exceptions.PolarsError:
        _check_row_lengths(file_name, body, separator, first_line_index, header)
        raise ValueError(
            f"{file_name} has an unbalanced quotation mark. Close it, or double it inside a quoted cell."
        ) from None
    cells = cells.slice(1 + header.has_header)
    # With one column, a row with a missing value is written as "", which Polars distinguishes from a blank line.
    is_populated = (
        _find_populated_rows(cells)
        if n_columns > 1
        else cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    )
    if not is_populated.all():
        cells = cells.filter(is_populated)

    # Polars pads a short row with nulls. The separator count rules that out faster than a scan of the rows.
    expected_separator_count = (n_columns - 1) * (cells.height + header.has_header)
    last_column = cells.to_series(n_columns - 1)
    may_have_short_rows = last_column.has_nulls() and (is_quoted or body.count(separator) != expected_separator_count)
    has_long_rows = _find_populated_rows(cells[:, n_columns:]).any()
    if may_have_short_rows or has_long_rows:
        _check_row_lengths(file_name, body, separator, first_line_index, header)
    return cells.drop(""), is_populated.arg_true() + (first_line_index + 1 + header.has_header)


def _find_populated_rows(cells: pl.DataFrame) -> pl.Series:
    """Return a mask of the rows that have a non-blank cell. The first column decides most rows."""
    is_populated = pl.all().str.strip_chars().fill_null("") != ""
    mask = cells[:, :1].select(is_populated).to_series()
    if cells.width > 1 and not mask.all():
        undecided_rows = cells.filter(~mask)
        mask.scatter((~mask).arg_true(), undecided_rows.select(pl.any_horizontal(is_populated)).to_series())
    return mask


def _check_row_lengths(file_name: str, body: str, separator: str, first_line_index: int, header: HeaderInfo) -> None:
    """Raise a ValueError that names the first row with the wrong number of cells, if there is one."""
    n_columns = len(header.names)
    try:
        for line_index, row in islice(iterate_records(body, separator), header.has_header, None):
            if len(row) not in (n_columns, n_columns + 1) or "".join(row[n_columns:]).strip():
                raise ValueError(
                    f"Line {first_line_index + line_index + 1} of {file_name} has {format_count(len(row), 'cell')}, "
                    f"but line {first_line_index + 1} has {n_columns}. Remove the line if it is a comment; otherwise "
                    f"give every row the same number of cells, and quote any cell that contains {separator!r}."
                )
    except csv.Error:  # an unquoted carriage return, which Polars accepts
        return
