"""Detect the separator of delimited text from its first rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import polars as pl

from saddlecut.io.header import SAMPLE_ROW_COUNT
from saddlecut.io.number_parsing import is_number
from saddlecut.io.table import ParseOptions
from saddlecut.io.vectors import VECTOR_START_PATTERN

# In order of priority, so that "1,5;2,5" is two numbers.
_SEPARATORS = "\t;|,"
# A separator of lower priority wins only with this multiple of the best score so far.
_MIN_SCORE_RATIO = 1.2
_SINGLE_COLUMN_SCORE = 0.01
_MIN_TABLE_FRACTION = 0.9
# One in ten fractions starts with 0, so this many without one are integers, with a probability of error of 0.5%.
_MIN_INTEGER_EVIDENCE = 50
_SAMPLE_CHARACTER_COUNT = 1 << 22


class RowSample(NamedTuple):
    """The first non-empty rows of a text, split at `separator`."""

    separator: str
    rows: list[list[str]]
    line_indices: list[int]  # the 0-based line on which each row starts


def detect_separator(text: str, file_name: str, options: ParseOptions) -> RowSample:
    """Return the first rows of `text`, split at the separator that gives the most rows the same number of cells."""
    best_sample = None
    best_score = 0.0
    for separator in _SEPARATORS:
        try:
            records = list(islice(iterate_records(text[:_SAMPLE_CHARACTER_COUNT], separator), SAMPLE_ROW_COUNT))
        except csv.Error:  # a line break that is inside quotation marks only under another separator
            continue
        sample = RowSample(separator, [row for _, row in records], [line_index for line_index, _ in records])
        score = _score_sample(sample, file_name, options)
        if score > _MIN_SCORE_RATIO * best_score:
            best_sample = sample
            best_score = score
    if best_sample is None:
        raise ValueError(f"{file_name} has an unquoted carriage return. Remove it, or put its cell in quotation marks.")
    return best_sample


def iterate_records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the 0-based line index and the cells of each non-empty row."""
    csv.field_size_limit(2**31 - 1)  # the default rejects a long document in one cell
    reader = csv.reader(io.StringIO(text), delimiter=separator)
    line_index = 0
    for row in reader:
        if any(cell.strip() for cell in row):
            yield line_index, row
        line_index = reader.line_num


def is_space_separated(rows: list[list[str]]) -> bool:
    """Return whether `rows` hold space-separated numbers, as `numpy.savetxt` writes them, and not one like 1 234."""
    data_rows = rows[len(rows) // 2 :]
    if any(len(row) != 1 for row in data_rows):
        return False
    lines = [row[0] for row in data_rows]
    return all(is_number(token) for line in lines for token in line.split()) and not all(map(is_number, lines))


def replace_spaces_with_tabs(text: str) -> str:
    """Convert space-separated text to tab-separated text, without the "#" that `numpy.savetxt` puts before a header."""
    lines = pl.Series(text.removeprefix("#").split("\n"))
    return lines.str.strip_chars().str.replace_all(" +", "\t").str.join("\n").item()


def _score_sample(sample: RowSample, file_name: str, options: ParseOptions) -> float:
    """Return the fraction of rows with the most common number of cells, halved if no cell is a number."""
    rows = sample.rows
    if not rows:
        return _SINGLE_COLUMN_SCORE
    n_columns, n_matching_rows = Counter(map(len, rows)).most_common(1)[0]
    is_single_column = n_columns == 1 or (n_columns == 2 and _is_single_number_column(sample, file_name, options))
    is_single_column |= n_matching_rows < _MIN_TABLE_FRACTION * len(rows) and _is_prose(sample)
    score = _SINGLE_COLUMN_SCORE if is_single_column else n_matching_rows / len(rows)
    # Without numbers, the separator may only be splitting text, as in a|b.
    has_numbers = any(is_number(cell) or re.match(VECTOR_START_PATTERN, cell) for row in rows[-20:] for cell in row)
    return score if has_numbers else score / 2


def _is_prose(sample: RowSample) -> bool:
    """Return whether the separator is punctuation: most cells after it start with a space and have several words."""
    cells = [cell for row in sample.rows for cell in row[1:]]
    return 2 * sum(cell.startswith(" ") and len(cell.split()) > 1 for cell in cells) > len(cells)


def _is_single_number_column(sample: RowSample, file_name: str, options: ParseOptions) -> bool:
    """Return whether lines like 65,50639 are one number below a column name, and not two integers below a title.

    Raise a ValueError if neither the values nor `options` decide it.
    """
    if sample.separator != "," or len(sample.rows[0]) != 1:
        return False
    pairs = [row for row in sample.rows if len(row) == 2]
    lines = [",".join(pair) for pair in pairs]
    if options.has_header is False or not all(map(is_number, lines)):
        return False
    if options.has_header:
        return True
    has_thousands_groups = all(re.fullmatch(r"\W*\d{1,3},\d{3}(\.\d+)?\W*", line) for line in lines)
    if decimal_mark := options.decimal_mark or options.default_decimal_mark:
        return decimal_mark == "," or has_thousands_groups
    has_lone_number = any(len(row) == 1 and is_number(row[0]) for row in sample.rows[1:])
    fractions = [fraction for _, fraction in pairs if len(fraction) > 1]
    if has_lone_number or any(fraction.startswith("0") for fraction in fractions):
        return True
    if len(set(fractions)) >= _MIN_INTEGER_EVIDENCE:
        return False
    raise ValueError(
        f"{lines[0]!r} in {file_name} could be one number below a column name, or two cells below a title. "
        "Pass --header for one number, or --no-header for two cells."
    )
