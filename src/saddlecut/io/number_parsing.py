"""Parse formatted numbers: either decimal mark, thousands separators, currency symbols, percent signs and units."""

import re
from collections.abc import Iterator, Sequence

import polars as pl

from saddlecut.io.table import ParseOptions, has_text_form
from saddlecut.preprocessing.column_roles import MISSING_PATTERN

_SYMBOL = r"[$€£¥%]"
_GROUP_SEPARATOR = r"['’\s]"
# Text that looks like a number in some locale, whether or not it parses in the file's: 1.5e3, 1,5, 1 234.50, $5, 12%.
NUMBER_PATTERN = (
    rf"^\s*[-+−(]?{_SYMBOL}?\s?[-−]?"
    rf"(\d{{1,3}}(([,.]|{_GROUP_SEPARATOR})\d{{2,3}})*(([,.]|{_GROUP_SEPARATOR})\d{{3}})([.,]\d+)?|\d*[.,]?\d+\.?)"
    rf"([eE][-+−]?\d+)?\s?{_SYMBOL}?[-)]?\s*$"
)
_UNIT_PATTERN = r"\d\s?([\p{L}°][\p{L}/²³]{0,9})$"
_GROUPED_PATTERN = rf"^[-+]?[1-9]\d{{0,2}}((,\d{{2}})*(,\d{{3}})+|({_GROUP_SEPARATOR}\d{{3}})+)(\.\d*)?$"
_AMBIGUOUS_PATTERN = r"^[1-9]\d{0,2}[.,]\d{3}$"
_DOTTED_DATE_PATTERN = r"^\d+\.\d\d\.\d+$"
_DECIMAL_COMMA_PATTERN = r"^(\d+(\.\d{3})*)?,\d+([eE]\d+)?$|^\d+(\.\d{3}){2,}$"
_DECIMAL_POINT_PATTERN = r"^(\d+(,\d{2,3})*)?\.\d+([eE]\d+)?$|^\d+(,\d{2,3})+,\d{3}$"
# Text that a spreadsheet program displays unchanged as a number, unlike 007, 1e5 or 1.50.
_LOSSLESS_PATTERN = re.compile(r"(?=.{1,15}$)(0|-?[1-9][0-9]*|-?(0|[1-9][0-9]*)\.[0-9]*[1-9])")
_SWAP_MARKS = str.maketrans(",.", ".,")
_UNIT_SAMPLE_SIZE = 32
_SAMPLE_CELL_COUNT = 50_000
_COLUMN_BATCH_SIZE = 64  # uses all threads, without holding a second copy of a wide table


class AmbiguousDecimalMarkError(ValueError):
    """The cells of a file do not determine its decimal mark."""


def is_number(cell: str) -> bool:
    """Return whether `cell` looks like a number in any locale."""
    return re.match(NUMBER_PATTERN, cell) is not None or cell.strip().lower() in ("inf", "-inf")


def find_missing_cells(column: pl.Series, missing_markers: Sequence[str] = ()) -> pl.Series:
    """Return a mask of the cells that are null, NaN, a common missing-value marker or one of `missing_markers`."""
    if not has_text_form(column.dtype):
        return column.is_null()
    text = column.cast(pl.String)
    is_missing = text.str.contains(MISSING_PATTERN) | text.str.strip_chars().is_in(list(missing_markers))
    return is_missing.fill_null(True)


def strip_common_unit(column: pl.Series, missing_markers: Sequence[str] = ()) -> pl.Series:
    """Remove the unit from a column of strings if every value is a number followed by the same unit, as in 72 kg."""
    # The first cells rule out most columns quickly, and all cells must then agree.
    for cells in column.head(_UNIT_SAMPLE_SIZE), column:
        values = cells.filter(~find_missing_cells(cells, missing_markers)).str.strip_chars()
        units = values.str.extract(_UNIT_PATTERN).unique()
        if len(units) > 1 or units.has_nulls():
            return column
    if units.is_empty() or not values.str.strip_suffix(units[0]).str.contains(NUMBER_PATTERN).all():
        return column
    numbers = column.str.strip_chars().str.strip_suffix(units[0])
    return column.zip_with(find_missing_cells(column, missing_markers), numbers)


def parse_plain_numbers(cells: pl.DataFrame, decimal_mark: str) -> Iterator[pl.Series]:
    """Yield each column of `cells` as floats, with null where a cell is not an unformatted number."""

    def cast_to_float(index: int, dtype: pl.DataType) -> pl.Expr:
        column = pl.nth(index)  # by name, Polars would treat "*" or "^a$" as a pattern
        if dtype == pl.String:
            column = column.str.strip_chars()
            if decimal_mark == ",":
                column = column.str.replace_many([",", "."], [".", ","])
        elif not dtype.is_numeric() and dtype != pl.Boolean:
            column = pl.repeat(None, pl.len())
        return column.cast(pl.Float32 if dtype == pl.Float32 else pl.Float64, strict=False).alias(str(index))

    for start in range(0, cells.width, _COLUMN_BATCH_SIZE):
        batch = cells[:, start : start + _COLUMN_BATCH_SIZE]
        yield from batch.select(cast_to_float(index, dtype) for index, dtype in enumerate(batch.dtypes))


def parse_formatted_numbers(column: pl.Series, decimal_mark: str) -> pl.Series:
    """Parse cells such as 1,234.5, −3, (12), $5 and 12%. A cell without the column's most common symbol is null."""
    text = column.str.strip_chars()
    symbols = text.str.extract(f"({_SYMBOL})").fill_null("")
    column_symbol = symbols.filter(text.str.contains(r"\d")).mode().max() or ""
    text = text.str.replace(rf"\s?{_SYMBOL}\s?", "").str.replace_all("−", "-", literal=True)
    text = text.str.replace(r"^\((.*)\)$|^(.+)-$", "-${1}${2}")
    if decimal_mark == ",":
        text = text.str.replace_many([",", "."], [".", ","])
    is_grouped = text.str.contains(_GROUPED_PATTERN).fill_null(False)
    text = text.str.replace_all(f",|{_GROUP_SEPARATOR}", "").zip_with(is_grouped, text)
    if column_symbol == "%":
        text = text + "e-2"  # exact, unlike a division by 100
    return text.cast(pl.Float64, strict=False).set(symbols != column_symbol, None)


def parse_if_lossless(cell: str | None, decimal_mark: str) -> float | str | None:
    """Return `cell` as a float if a spreadsheet program would display the same characters, and unchanged otherwise."""
    if not cell:
        return cell
    text = cell.translate(_SWAP_MARKS) if decimal_mark == "," else cell
    return float(text) if _LOSSLESS_PATTERN.fullmatch(text) else cell


def detect_decimal_mark(cells: pl.DataFrame, file_name: str, separator: str | None, options: ParseOptions) -> str:
    """Return "." or ",": from `options`, or by a vote of the cells that parse in only one way, like 1,5 or 1.234,56."""
    if options.decimal_mark:
        return options.decimal_mark
    strings = cells.select(pl.selectors.string())
    sample = strings.head(max(_SAMPLE_CELL_COUNT // max(strings.width, 1), 10))
    for rows in sample, strings:
        numbers = _extract_punctuated_numbers(rows)
        is_ambiguous = numbers.str.contains(_AMBIGUOUS_PATTERN)
        ambiguous = numbers.filter(is_ambiguous)
        unambiguous = numbers.filter(~is_ambiguous & ~numbers.str.contains(_DOTTED_DATE_PATTERN))
        comma_votes = int(unambiguous.str.contains(_DECIMAL_COMMA_PATTERN).sum())
        point_votes = int(unambiguous.str.contains(_DECIMAL_POINT_PATTERN).sum())
        decimal_mark = "," if comma_votes > point_votes else "."
        # One mistyped 1,5 must not turn a file of values like 12.345 into thousands.
        n_read_as_thousands = (~ambiguous.str.contains(decimal_mark, literal=True)).sum()
        if max(comma_votes, point_votes) > n_read_as_thousands / 20:
            return decimal_mark
    if ambiguous.is_empty():  # the mark then affects only the output, where semicolons imply decimal commas
        return "," if separator == ";" else "."
    if options.default_decimal_mark:
        return options.default_decimal_mark
    with_comma = ambiguous.filter(ambiguous.str.contains(","))
    # Semicolons usually go with decimal commas, which would make 45.000 thousands.
    if len(with_comma) or (separator == ";" and not comma_votes + point_votes):
        example = with_comma[0] if len(with_comma) else ambiguous[0]
        raise AmbiguousDecimalMarkError(
            f"{example!r} in {file_name} could be a decimal fraction or thousands. "
            "Pass the decimal mark: --decimal , or --decimal ."
        )
    return "."


def _extract_punctuated_numbers(strings: pl.DataFrame) -> pl.Series:
    """Return the numbers that contain a point or a comma, without signs, symbols and spaces."""
    cells = pl.concat([pl.Series(dtype=pl.String), *strings])
    cells = cells.filter(cells.str.contains_any([",", "."]))
    return cells.filter(cells.str.contains(NUMBER_PATTERN)).str.replace_all(r"[^\d.,eE]", "")
