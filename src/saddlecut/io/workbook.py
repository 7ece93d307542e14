"""Read the values of one worksheet, and write rows to a new .xlsx workbook."""

import io
import math
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import polars as pl
import xlsxwriter
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from saddlecut.io.header import SAMPLE_ROW_COUNT, detect_header
from saddlecut.io.number_parsing import detect_decimal_mark
from saddlecut.io.table import ParseOptions, Table

# Excel's limits.
_MAX_TEXT_LENGTH = 32_767
_EXACT_INTEGER_LIMIT = 10**15
# The default sheet must have this many times the cells of every other visible sheet.
_MIN_SHEET_SIZE_RATIO = 5
_DATE_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}


class _RoundTripFloat(float):
    """A float that keeps all its digits. XlsxWriter formats numbers with 16, but a float64 can need 17."""

    def __format__(self, format_spec: str) -> str:
        return float.__repr__(self).removesuffix(".0").upper()


def read_workbook(path: Path, options: ParseOptions) -> Table:
    """Read the sheet `options.sheet_name`, or by default the one that is much larger than the others."""
    notes = []
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet = _select_sheet(workbook, path.name, options.sheet_name)
            if len(workbook.sheet_names) > 1:
                notes.append(f"Read the sheet {sheet.name!r}; --sheet selects another.")
    except CalamineError as error:
        raise ValueError(f"{path.name} is not a readable workbook ({error}). Save it again, unprotected.") from None
    sheet_rows = sheet.to_python(preserve_errors=True, empty_as_none=True)
    row_indices = [index for index, row in enumerate(sheet_rows) if any(_format_cell(cell).strip() for cell in row)]
    if not row_indices:
        raise ValueError(f"The sheet {sheet.name!r} of {path.name} has no rows. Pass one with at least one.")
    sample_rows = [list(map(_format_cell, sheet_rows[index])) for index in row_indices[:SAMPLE_ROW_COUNT]]
    header = detect_header(sample_rows, options.has_header)
    data_indices = row_indices[header.n_title_rows + header.has_header :]
    rows = [[_normalize_cell(cell) for cell in sheet_rows[index]] for index in data_indices]

    strings = pl.Series([cell for row in rows for cell in row if isinstance(cell, str)], dtype=pl.String)
    decimal_mark = detect_decimal_mark(strings.to_frame(), path.name, None, options)
    columns = [
        _build_column(name, [row[index] for row in rows], decimal_mark)
        for index, name in enumerate(header.unique_names)
    ]
    row_offset = 1 + (sheet.start[0] if sheet.start else 0)
    row_numbers = pl.Series(data_indices, dtype=pl.Int64) + row_offset
    notes += header.format_notes(row_indices[header.n_title_rows] + row_offset, row_numbers)
    return Table(path, pl.DataFrame(columns), header.names, tuple(notes), row_numbers, decimal_mark, workbook_rows=rows)


def write_workbook(file: IO[bytes], header_names: list[str], rows: Iterable[Sequence[Any]], directory: Path) -> None:
    """Write a header and rows of Python values. A string is never converted to a formula, a link or a number.

    The uncompressed rows are buffered in a temporary subdirectory of `directory`, not in memory.
    """
    buffer = io.BytesIO()
    with TemporaryDirectory(prefix=".", dir=directory) as temporary_directory:
        options = {"constant_memory": True, "tmpdir": temporary_directory, "use_zip64": True}
        workbook = xlsxwriter.Workbook(buffer, options)
        sheet = workbook.add_worksheet("clusters")
        header_format = workbook.add_format({"bold": True})
        date_formats = {
            cell_type: workbook.add_format({"num_format": code}) for cell_type, code in _DATE_FORMATS.items()
        }
        sheet.freeze_panes(1, 0)
        for column_index, name in enumerate(header_names):
            sheet.set_column(column_index, column_index, min(max(len(name) + 2, 12), 40))
            _write_string(sheet, 0, column_index, name, header_format)
        for row_index, row in enumerate(rows, 1):
            for column_index, cell in enumerate(row):
                _write_cell(sheet, row_index, column_index, cell, date_formats)
        try:
            workbook.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the wrapped OSError
    file.write(buffer.getbuffer())


def _select_sheet(workbook: CalamineWorkbook, file_name: str, sheet_name: str | None) -> CalamineSheet:
    worksheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    hint = f"Pass --sheet with one of {', '.join(repr(sheet.name) for sheet in worksheets)}."
    if sheet_name is None:
        names = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
        description = "visible sheet"
    else:
        names = [sheet.name for sheet in worksheets if sheet.name.casefold() == sheet_name.casefold()]
        description = f"sheet {sheet_name!r}"
    if not names:
        raise ValueError(f"{file_name} has no {description}. {hint}")
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    sizes = [sheet.height * sheet.width for sheet in sheets]
    if sum(_MIN_SHEET_SIZE_RATIO * size > max(sizes) for size in sizes) > 1:
        raise ValueError(f"{file_name} has several tables. {hint}")
    return sheets[sizes.index(max(sizes))]


def _normalize_cell(cell: Any) -> Any:
    """Convert an integral float to int, and a formula error to its text."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < _EXACT_INTEGER_LIMIT:
        return int(cell)
    return cell.value if isinstance(cell, CellError) else cell


def _format_cell(cell: Any, decimal_mark: str = ".") -> str:
    value = _normalize_cell(cell)
    if isinstance(value, float):
        return str(value).replace(".", decimal_mark)
    return "" if value is None else str(value)


def _build_column(name: str, values: list[Any], decimal_mark: str) -> pl.Series:
    """Return a column with the type of `values`. Mixed types become strings, with floats using `decimal_mark`."""
    value_types = set(map(type, values)) - {type(None)}
    if value_types == {int, float}:
        return pl.Series(name, values, pl.Float64)
    if len(value_types) == 1 and value_types != {timedelta}:
        return pl.Series(name, values)
    return pl.Series(name, [_format_cell(value, decimal_mark) or None for value in values], pl.String)


def _write_cell(sheet: Any, row_index: int, column_index: int, cell: Any, date_formats: dict[type, Any]) -> None:
    match cell:
        case None:
            pass
        case float() if math.isfinite(cell):
            sheet.write_number(row_index, column_index, _RoundTripFloat(cell))
        case bool():
            sheet.write_boolean(row_index, column_index, cell)
        case int() | Decimal() if abs(float(cell)) < _EXACT_INTEGER_LIMIT and cell == Decimal(repr(float(cell))):
            sheet.write_number(row_index, column_index, _RoundTripFloat(cell))
        case date() | time() | timedelta() if _is_excel_date(cell):
            sheet.write_datetime(row_index, column_index, cell, date_formats[type(cell)])
        case _:  # strings, and values that Excel cannot represent exactly
            _write_string(sheet, row_index, column_index, str(cell))


def _is_excel_date(value: date | time | timedelta) -> bool:
    """Return whether Excel can represent `value`: it has no time zones, and its calendar is wrong up to 1900."""
    is_too_early = isinstance(value, date) and value.year <= 1900
    return not is_too_early and not getattr(value, "tzinfo", None)


def _write_string(sheet: Any, row_index: int, column_index: int, text: str, *cell_format: Any) -> None:
    if len(text) > _MAX_TEXT_LENGTH:
        raise ValueError(
            f"Row {row_index + 1}, column {column_index + 1} has over {_MAX_TEXT_LENGTH:,} characters, more than "
            "Excel allows. Write a .csv or .parquet file instead."
        )
    if text.startswith("<r>") and text.endswith("</r>"):  # `write_string` would copy this unescaped, as XML
        sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:], *cell_format)
    else:
        sheet.write_string(row_index, column_index, text, *cell_format)
