"""Format numbers, counts and table cells for display."""

import math
from typing import Any

import numpy as np

_MAX_CELL_LENGTH = 200


def format_number(value: float, digits: int = 3) -> str:
    """Format `value` with `digits` significant digits, or with its whole integer part if that is longer."""
    magnitude = abs(value)
    if not 10 ** (digits - 1) <= magnitude < 1e12:
        return f"{value + 0.0:.{digits}g}"  # adding 0.0 turns -0.0 into 0.0
    if magnitude < 10_000:
        return f"{value:.0f}"  # a year has no thousands separator
    return f"{value:,.0f}"


def format_number_pair(first: float, second: float) -> tuple[str, str]:
    """Format two numbers with enough significant digits, at least three, to show their difference."""
    half_difference = abs(first / 2 - second / 2)  # halving avoids overflow
    digits = 3
    if half_difference:
        magnitude = max(abs(first), abs(second))
        digits = max(int(math.log10(magnitude / half_difference)) + 2, digits)
    return format_number(first, digits), format_number(second, digits)


def format_count(count: float, noun: str) -> str:
    """Format `count` with a singular or plural `noun`, as in '1 row' or '1,200 rows'."""
    suffix = "" if count == 1 else "s"
    return f"{count:,.0f} {noun}{suffix}"


def format_cell(value: Any, max_length: int = _MAX_CELL_LENGTH) -> str:
    """Format a cell, truncated to `max_length` characters. None and NaN give the empty string."""
    if value is None:
        return ""
    if isinstance(value, float):
        return _format_float_cell(value)
    text = str(value)
    if len(text) <= max_length:
        return text
    return text[: max_length - 1] + "…"


def _format_float_cell(value: float) -> str:
    if math.isnan(value):
        return ""
    if 1e6 <= abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value:.7g}"


def format_percentage(fraction: float) -> str:
    """Format `fraction` as a whole percentage. Only exactly 0 and 1 give 0% and 100%."""
    if 0 < fraction < 0.005:
        return "<1%"
    if 0.995 <= fraction < 1 - 1e-9:
        return ">99%"
    return f"{fraction:.0%}"


def format_date(seconds: float) -> str:
    """Format `seconds` since 1970-01-01 as an ISO date."""
    return str(np.datetime64(round(seconds), "s").astype("datetime64[D]"))
