"""Detect the title rows and the header row at the top of a text file or a worksheet."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from saddlecut.io.number_parsing import is_number
from saddlecut.preprocessing.column_roles import MISSING_PATTERN
from saddlecut.utils.formatting import format_count

SAMPLE_ROW_COUNT = 200
_MAX_TITLE_ROWS = 30
_MIN_YEAR = 1900
_MAX_YEAR = 2100


class HeaderInfo(NamedTuple):
    """The layout of the first non-empty rows of a table."""

    n_title_rows: int
    has_header: bool
    names: list[str]  # as written
    unique_names: list[str]

    def format_notes(self, first_row_number: int, row_numbers: pl.Series) -> list[str]:
        """Describe what was skipped or assumed.

        `first_row_number` is that of the first row below the title, and `row_numbers` are those of the data rows.
        """
        notes = []
        if self.n_title_rows:
            notes.append(f"Skipped the title above row {first_row_number}.")
        if not self.has_header:
            notes.append("Found no header; pass --header if the first row is one.")
        elif 2 * sum(map(is_number, self.names)) > len(self.names):
            notes.append(f"Read the numbers in row {first_row_number} as a header; pass --no-header if they are data.")
        n_empty_rows = row_numbers[-1] - row_numbers[0] + 1 - len(row_numbers) if len(row_numbers) else 0
        if n_empty_rows:
            notes.append(f"Skipped {format_count(n_empty_rows, 'empty row')} between the others.")
        return notes


def detect_header(rows: list[list[str]], has_header: bool | None) -> HeaderInfo:
    """Return the layout of `rows`, the first non-empty rows of a table. `has_header=None` detects the header."""
    n_title_rows = _count_title_rows(rows)
    first_row = rows[n_title_rows]
    rows_below = rows[n_title_rows + 1 :]
    if has_header is not False and _lacks_index_header(first_row, rows_below):
        first_row = ["", *first_row]
        has_header = True
    if has_header is None:
        has_header = _is_header(first_row, rows_below)
    if not has_header:
        names = [f"column {index + 1}" for index in range(len(first_row))]
        return HeaderInfo(n_title_rows, False, names, names)
    names = list(first_row)
    while not names[-1].strip() and all(len(row) < len(names) for row in rows_below):  # a trailing separator
        names.pop()
    return HeaderInfo(n_title_rows, True, names, make_names_unique(names))


def make_names_unique(names: list[str]) -> list[str]:
    """Return stripped, non-empty, unique column names that are safe to use in Polars."""
    unique_names: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        candidate = name.strip() or f"unnamed {position}"
        candidate = re.sub(r"^(\*|\^.*\$)$", r"(\1)", candidate)  # Polars treats "*" and "^…$" as patterns
        while candidate in unique_names:
            candidate += f" ({position})"
        unique_names[candidate] = None
    return list(unique_names)


def _count_title_rows(rows: list[list[str]]) -> int:
    """Return the number of sparsely populated rows above the header."""
    cell_counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    typical_count = Counter(cell_counts[len(rows) // 2 :]).most_common(1)[0][0]
    for index, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        if typical_count == 1 and row[0].startswith("# ") and rows[index + 1 :] and _is_word(rows[index + 1][0]):
            continue  # a comment above the name of a single column
        is_full = cell_counts[index] >= typical_count
        has_names = _has_column_names(row, rows[index + 1 :])
        if is_full and not has_names:
            break
        if index + 1 == len(rows) or len(row) < typical_count or not has_names:
            continue
        is_next_row_fuller = cell_counts[index] < cell_counts[index + 1]
        is_above_header = is_next_row_fuller and _has_column_names(rows[index + 1], rows[index + 2 :])
        if is_full or (2 * cell_counts[index] > typical_count and not is_above_header):
            return index
    # There is no header, so a row is a title only if it cannot be data: a comment, or a lone word in the wrong column.
    is_first_column_numeric = _has_number_at(rows[len(rows) // 2 :], 0)
    for index, row in enumerate(rows):
        is_lone_word = cell_counts[index] == 1 < typical_count and _is_word(row[0])
        is_title = is_lone_word and (len(row) == 1 or is_first_column_numeric)
        if not is_title and not row[0].startswith("# "):
            return index
    return 0


def _has_column_names(row: list[str], rows_below: list[list[str]]) -> bool:
    """Return whether most cells of `row` that stand above numeric columns are words."""
    data_rows = rows_below[len(rows_below) // 2 :][:5]
    cells = [cell for index, cell in enumerate(row) if not data_rows or _has_number_at(data_rows, index)]
    number_count = sum(map(is_number, cells))
    word_count = sum(map(_is_word, cells))
    return word_count > number_count or not cells or _is_numeric_header(row, rows_below)


def _is_word(cell: str) -> bool:
    return not is_number(cell) and not re.match(MISSING_PATTERN, cell)


def _has_number_at(rows: list[list[str]], column_index: int) -> bool:
    return any(column_index < len(row) and is_number(row[column_index]) for row in rows)


def _is_numeric_header(row: list[str], rows_below: list[list[str]]) -> bool:
    """Return whether the numbers in `row` are names, such as years or wavelengths: monotonic, and unlike the data."""
    indices = [index for index, cell in enumerate(row) if is_number(cell)]
    header_values = np.array([_parse_float(row[index]) for index in indices])
    steps = np.diff(header_values)
    is_monotonic = (steps > 0).all() or (steps < 0).all()
    data_rows = [data_row for data_row in rows_below[:50] if len(data_row) >= len(row)]
    if len(indices) < 2 or len(data_rows) < 5 or not is_monotonic:
        return False
    values = np.array([[_parse_float(data_row[index]) for index in indices] for data_row in data_rows])
    if len(indices) > 3 and np.allclose(steps, steps[0]):
        is_evenly_spaced = np.isclose(np.diff(values, 2), 0).all(axis=1)
        return not is_evenly_spaced.any()
    if np.isin(header_values, np.arange(_MIN_YEAR, _MAX_YEAR + 1)).all():
        return bool(np.mean((values >= _MIN_YEAR) & (values <= _MAX_YEAR)) < 0.2)
    minimum = np.fmin.reduce(values)
    maximum = np.fmax.reduce(values)
    is_out_of_range = (header_values < 2 * minimum - maximum) | (header_values > 2 * maximum - minimum)
    return bool(is_out_of_range.all()) and len(row) > 2 and (len(indices) > 5 or len(indices) < len(row))


def _parse_float(cell: str) -> float:
    """Parse a plain number with either decimal mark; return NaN for other text, or if arithmetic could overflow."""
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return np.nan
    return value if abs(value) < 1e300 else np.nan


def _lacks_index_header(row: list[str], rows_below: list[list[str]]) -> bool:
    """Return whether `row` is a header with no cell above the row names, as R's `write.table` writes it."""
    if len(row) < 2 or not rows_below or any(len(data_row) != len(row) + 1 for data_row in rows_below):
        return False
    row_names = [data_row[0] for data_row in rows_below]
    is_counter = row_names == [str(index + 1) for index in range(len(row_names))]
    has_row_names = is_counter or not any(map(is_number, row_names))
    has_last_column = any(data_row[-1].strip() for data_row in rows_below)
    return has_row_names and has_last_column and not any(map(is_number, row))


def _is_header(row: list[str], rows_below: list[list[str]]) -> bool:
    # pandas names unnamed columns 0, 1, 2 …, after an empty cell if it writes the index.
    has_index = row[0] == ""
    names = row[1:] if has_index else row
    if names == [str(index) for index in range(len(names))]:
        return len(names) > 3 or has_index or any("." in cell for data_row in rows_below for cell in data_row)
    return _has_column_names(row, rows_below)
