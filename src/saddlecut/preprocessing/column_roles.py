"""Infer from names and values what the columns of a typed data frame represent."""

import re
from collections import Counter
from collections.abc import Collection
from enum import Enum, auto

import numpy as np
import polars as pl

from saddlecut.utils.arrays import Floats


class ColumnRole(Enum):
    """What a column represents."""

    MEASUREMENT = auto()
    BINARY = auto()  # Booleans, or only 0 and 1, or only 1 and 2
    CATEGORY = auto()  # repeated strings
    FREE_TEXT = auto()
    CLASS_LABEL = auto()
    IDENTIFIER = auto()
    ROW_NUMBER = auto()
    DATE = auto()
    EMPTY = auto()
    UNSUPPORTED = auto()  # lists, structs, bytes


# Why a column with one of these roles is not clustered; the values of `left_out` in summaries.
EXCLUSION_REASONS = {
    ColumnRole.FREE_TEXT: "text",
    ColumnRole.CLASS_LABEL: "group codes",
    ColumnRole.IDENTIFIER: "identifier",
    ColumnRole.ROW_NUMBER: "row number",
    ColumnRole.DATE: "dates",
    ColumnRole.EMPTY: "empty",
    ColumnRole.UNSUPPORTED: "not numbers",
}
# Common markers of a missing value, including spreadsheet errors such as #DIV/0!.
MISSING_PATTERN = r"(?i)^\s*(|n/?a|n\.a\.?|<na>|-?nan|null|none|\\n|-+|[–—?.]|#(n/a|nv|[a-z/0]+[!?]))\s*$"
# "none" marks a missing number, but it is an ordinary category.
_NONE_PATTERN = r"(?i)^\s*none\s*$"
# Numbers and words with at most this many distinct values, such as 0, 1, 2 and 3+, are categories.
_MAX_NUMBERED_CATEGORIES = 12

# The name patterns match the output of `_normalize_name`.
_ENTITY = "customer|client|user|member|employee|patient|subject|account|order|invoice|product|item|sample|cell|record"
_IDENTIFIER_NAME = re.compile(rf"^id |\b(id|sku|({_ENTITY}) ?(id|key|no|nr|#))$")
_POSTAL_CODE_NAME = re.compile(r"\b(zip|plz|postleitzahl|(zip|post|postal) ?code)$")
_TELEPHONE_NAME = re.compile(r"\b(tel|(tele)?phone)$")
_UNIQUE_IDENTIFIER_NAME = re.compile(
    rf"^(index|idx|row|rowid|#|unnamed( [01]( \d+)?)?|{_ENTITY})$|\b(no|nr|num|key|code)$|num[bm]er$"
)
_CLASS_LABEL_NAME = re.compile(
    r"^(category|group|outcome|churn(ed)?|cultivar|(ground )?truth)$"
    r"|^((true|target|class) )?(class|labels?|target|species)( name)?$"
)
_DATE_NAME = re.compile(r"(date|datum|timestamp)\b|\b(dob|birthday)$")
# Names that dates share with durations and amounts.
_EVENT_NAME = re.compile(r"\b(time|ts|start|end|since|sign ?up|login|joined|created|updated|at|on)$")
# The words from an inner preposition on only qualify the subject: salary_at_start is a salary.
_QUALIFIER = re.compile(r" (at|on|in|to|of|by|for|per|from|since|until|before|after) .*")
_COORDINATE_NAMES = {"x", "y", "z", "lat", "latitude", "lon", "lng", "long", "longitude", "easting", "northing"}
_DATE_PATTERN = r"^\s*(\d{4}-\d\d?-\d\d?|\d\d?[./-]\d\d?[./-]\d{2,4})(\b|T)"
# Numeric dates as (value at 1970-01-01, value per day): spreadsheet serials, and Unix time in seconds to nanoseconds.
_SERIAL_DATE_UNIT = (25_569, 1.0)
_UNIX_TIME_UNITS = [(0, 86_400 * per_second) for per_second in (1.0, 1e3, 1e6, 1e9)]
_ZERO_PADDED_PATTERN = re.compile(r" *0\d\d+ *")
# Numbered columns have a common scale unless their ranges differ by more than these factors.
_MAX_RANGE_RATIO = 4
_MAX_COMPONENT_RANGE_RATIO = 50
MIN_IMAGE_COLUMNS = 16
# Fewer integers than this can be increasing, or two-valued, by chance.
_MIN_PATTERN_ROWS = 20
# Telephone numbers, card numbers and database keys are in this range in every row; few measurements are.
_MIN_LONG_CODE = 1e9
_MAX_LONG_CODE = 1e20
# Free text averages at least this many words per cell; names of people and cities have fewer.
_MIN_FREE_TEXT_WORDS = 3
# Up to this many distinct, repeated phrases are categories, however long they are.
_MAX_PHRASE_CATEGORIES = 50
_STRING_SAMPLE_SIZE = 2000


def infer_column_roles(frame: pl.DataFrame, first_column: str | None = None) -> dict[str, ColumnRole]:
    """Return the role of each column of `frame`. Null, NaN and infinite values are ignored.

    `first_column` is the name of the table's first column, which is also tested for row numbers with gaps.
    """
    return {column.name: _infer_role(column, column.name == first_column) for column in frame}


def is_numbered_series(names: Collection[str]) -> bool:
    """Return whether `names` differ only in a number, like those of pixels, components or unnamed columns."""
    return len(_count_name_stems(names)) == 1


def have_common_scale(names: Collection[str], minimums: Floats, maximums: Floats) -> bool:
    """Return whether numeric columns with these extremes seem to share a unit: coordinates, pixels, an embedding."""
    is_varying = maximums > minimums
    ranges = (maximums / 2 - minimums / 2)[is_varying]  # halved to avoid overflow
    if _are_coordinate_names(names) or not len(ranges):
        return True
    if not is_numbered_series(names):
        return False
    lower_quartile = np.quantile(ranges, 0.25, method="lower")
    # Principal components are centered, and the first is among the widest; the last can be far narrower.
    is_centered = ((minimums < 0) & (maximums > 0))[is_varying].all()
    if is_centered and ranges[0] >= ranges.max() / 2:
        return bool(ranges.max() / _MAX_COMPONENT_RANGE_RATIO <= lower_quartile)
    # The pixels at the border of an image hardly vary.
    typical_range = np.median(ranges) if len(ranges) >= MIN_IMAGE_COLUMNS else lower_quartile
    return bool(ranges.max() / _MAX_RANGE_RATIO <= typical_range)


def are_numbered_categories(strings: pl.Series) -> bool:
    """Return whether `strings`, some of which are numbers, are few and repeated enough to be categories."""
    counts = strings.drop_nulls().unique_counts()
    return len(counts) <= _MAX_NUMBERED_CATEGORIES and bool((counts > 1).all())


def clear_missing_strings(strings: pl.Series, missing_markers: Collection[str] = ()) -> pl.Series:
    """Replace each common marker of a missing category, and each of `missing_markers`, by null."""
    is_missing = strings.str.contains(MISSING_PATTERN) & ~strings.str.contains(_NONE_PATTERN)
    return strings.set((is_missing | strings.is_in(list(missing_markers))).fill_null(False), None)


def is_zero_padded(column: pl.Series) -> bool:
    """Return whether the first cells of a string column include a code such as 007."""
    return any(_ZERO_PADDED_PATTERN.fullmatch(cell) for cell in column.head(200).to_list() if cell)


def _infer_role(column: pl.Series, is_first: bool) -> ColumnRole:
    if column.dtype.is_temporal():
        return ColumnRole.DATE
    if column.null_count() == len(column):
        return ColumnRole.EMPTY
    if column.dtype == pl.Boolean:
        return ColumnRole.BINARY
    name = _normalize_name(column.name)
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return _infer_string_role(name, column.drop_nulls().cast(pl.String))
    if not column.dtype.is_numeric():
        return ColumnRole.UNSUPPORTED
    values = column.cast(pl.Float64).to_numpy()
    finite_values = values[np.isfinite(values)]
    if not len(finite_values):
        return ColumnRole.EMPTY if np.isnan(values).all() else ColumnRole.MEASUREMENT
    return _infer_numeric_role(name, finite_values, len(column), is_first)


def _infer_string_role(name: str, strings: pl.Series) -> ColumnRole:
    unique_strings = strings.unique()
    is_mostly_unique = 2 * len(unique_strings) > max(len(strings), 4)
    if (is_mostly_unique or len(unique_strings) > _MAX_PHRASE_CATEGORIES) and _has_sentences(unique_strings):
        return ColumnRole.FREE_TEXT
    if strings.head(100).str.contains(_DATE_PATTERN).all():
        return ColumnRole.DATE
    has_code_name = _IDENTIFIER_NAME.search(name) or _POSTAL_CODE_NAME.search(name)
    if is_mostly_unique or has_code_name or is_zero_padded(strings):
        return ColumnRole.IDENTIFIER
    return ColumnRole.CLASS_LABEL if _CLASS_LABEL_NAME.search(name) else ColumnRole.CATEGORY


def _has_sentences(unique_strings: pl.Series) -> bool:
    # Sampling by hash does not depend on the order of the rows.
    sample = unique_strings.filter(unique_strings.hash() % max(len(unique_strings) // _STRING_SAMPLE_SIZE, 1) == 0)
    # Chinese and Japanese have no spaces, so two characters count as a word.
    word_counts = sample.str.count_matches(r"[\p{Han}\p{Hiragana}\p{Katakana}]{2}|\p{L}\S*")
    return bool(word_counts.sum() >= _MIN_FREE_TEXT_WORDS * len(sample))


def _infer_numeric_role(name: str, values: Floats, n_rows: int, is_first: bool) -> ColumnRole:
    """Return the role of a column of `n_rows` cells, whose finite `values` are given in row order."""
    minimum = float(values.min())
    maximum = float(values.max())
    if _is_elapsed_time_date(name, minimum, maximum):
        return ColumnRole.DATE
    if (values != np.floor(values)).any():
        return ColumnRole.MEASUREMENT
    if _is_calendar_date(name, values, minimum, maximum):
        return ColumnRole.DATE
    if _is_named_identifier(name, values, maximum):
        return ColumnRole.IDENTIFIER
    if _CLASS_LABEL_NAME.search(name) and 2 * len(np.unique(values)) <= len(values):
        return ColumnRole.CLASS_LABEL
    if n_rows >= _MIN_PATTERN_ROWS and (minimum, maximum) in ((0, 1), (1, 2)):
        return ColumnRole.BINARY
    if len(values) < 10 or len(values) < n_rows or name in _COORDINATE_NAMES:
        return ColumnRole.MEASUREMENT
    is_consecutive = maximum == minimum + n_rows - 1 and _are_unique(values)
    if is_consecutive or (is_first and n_rows >= _MIN_PATTERN_ROWS and _increases_in_small_steps(values)):
        return ColumnRole.ROW_NUMBER
    is_long_code = minimum >= _MIN_LONG_CODE and maximum < min(_MAX_LONG_CODE, 100 * minimum)
    return ColumnRole.IDENTIFIER if is_long_code and _are_unique(values) else ColumnRole.MEASUREMENT


def _is_elapsed_time_date(name: str, minimum: float, maximum: float) -> bool:
    """Return whether a column counts days or seconds from an epoch. A vaguer name needs more recent dates."""
    if _DATE_NAME.search(name):
        first_years = [(_SERIAL_DATE_UNIT, 1927), *((unit, 1980) for unit in _UNIX_TIME_UNITS)]
        last_year = 2050
    elif _EVENT_NAME.search(name):
        first_years = [(unit, 2000) for unit in (_SERIAL_DATE_UNIT, *_UNIX_TIME_UNITS)]
        last_year = 2040
    else:
        return False
    for (epoch, per_day), first_year in first_years:
        earliest, latest = (1970 + (value - epoch) / per_day / 365.25 for value in (minimum, maximum))
        if first_year <= earliest and latest <= last_year:
            return True
    return False


def _is_calendar_date(name: str, values: Floats, minimum: float, maximum: float) -> bool:
    """Return whether integers are dates like 2024, 202403 or 20240301. Valid digits in enough rows need no name."""
    if minimum >= 1800 and maximum <= 2200:
        return name in ("year", "jahr")
    if minimum >= 1900_01 and maximum <= 2100_01:
        months = values % 100
        days = np.ones(1)
    elif minimum >= 1900_01_01 and maximum <= 2100_01_01:
        months = values // 100 % 100
        days = values % 100
    else:
        return False
    is_valid = months.min() >= 1 and months.max() <= 12 and days.min() >= 1 and days.max() <= 31
    has_date_name = _DATE_NAME.search(name) or _EVENT_NAME.search(name)
    return bool(is_valid and (has_date_name or len(np.unique(values)) >= _MIN_PATTERN_ROWS))


def _is_named_identifier(name: str, values: Floats, maximum: float) -> bool:
    """Return whether `name` is that of a code, and the integer `values` could be such codes."""
    if _POSTAL_CODE_NAME.search(name):
        return maximum >= 100
    if _TELEPHONE_NAME.search(name):
        return bool(np.median(values) >= 100_000)
    return bool(_IDENTIFIER_NAME.search(name) or (_UNIQUE_IDENTIFIER_NAME.search(name) and _are_unique(values)))


def _normalize_name(name: str) -> str:
    """Convert CustomerID, customer_id and "Customer Id." alike to "customer id", and drop a qualifier.

    "number of visits" becomes "count", because "number" alone would name an identifier.
    """
    separated = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    words = " ".join(re.findall(r"[^\W_]+|#", separated.lower()))
    subject = _QUALIFIER.sub("", words)
    return "count" if subject != words and re.search(r"(\b(number|num|no|nr)|#)$", subject) else subject


def _count_name_stems(names: Collection[str]) -> Counter[str]:
    return Counter(re.sub(r"[\W_]*\d+", "", name.lower()) for name in names)


def _are_coordinate_names(names: Collection[str]) -> bool:
    """Return whether `names` are like x, y or x1, y1, x2, y2. The names x1, x2, x3, y are generic variables."""
    stem_counts = _count_name_stems(names)
    return len(stem_counts) > 1 and stem_counts.keys() <= _COORDINATE_NAMES and len(set(stem_counts.values())) == 1


def _are_unique(values: Floats) -> bool:
    return len(np.unique(values)) == len(values)


def _increases_in_small_steps(values: Floats) -> bool:
    """Distinguish row numbers with gaps from a measurement by which the rows are sorted."""
    return bool((values[1:] > values[:-1]).all() and np.median(np.diff(values)) <= 10)
