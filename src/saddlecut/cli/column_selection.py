"""Decide which columns of a table are features, and record why each other column is left out."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from saddlecut.cli.methods import CLUSTER_NAME_COLUMN, LABEL_COLUMNS, PEAK_COLUMNS, SCORE_COLUMNS
from saddlecut.io.aggregate_rows import check_aggregate_rows
from saddlecut.io.table import Table
from saddlecut.io.typed_columns import TypedColumns, parse_columns, parse_strings
from saddlecut.preprocessing.column_roles import (
    EXCLUSION_REASONS,
    ColumnRole,
    infer_column_roles,
    is_numbered_series,
    is_zero_padded,
)
from saddlecut.preprocessing.mixed.schema import ColumnKind, TableSchema

BY_REQUEST = "by request"
# The values of `left_out` in the JSON summary.
_ROLE_REASONS = EXCLUSION_REASONS | {ColumnRole.BINARY: "yes or no", ColumnRole.CATEGORY: "text"}
# Beside free text and no measurement, fewer categories than this only annotate the text.
_MIN_CATEGORIES_BESIDE_TEXT = 3


class ColumnSelection(NamedTuple):
    """The feature columns of a table, and the reason why each other column is left out."""

    frame: pl.DataFrame  # float columns, and under metric="mixed" categories; null for a missing value
    left_out: dict[str, str]
    notes: list[str]
    free_text_names: Sequence[str] = ()


def select_named_columns(
    table: Table,
    names: Sequence[str],
    missing_markers: Sequence[str],
    *,
    allows_categories: bool = False,
    allows_infinity: bool = False,
) -> ColumnSelection:
    """Parse exactly the columns `names`: as numbers, or if `allows_categories` as numbers or categories."""
    force_numeric = not allows_categories or any(table.cells[name].dtype.is_nested() for name in names)
    typed = parse_columns(table, names, missing_markers, force_numeric=force_numeric, allows_categories=True)
    typed.check_numeric_cells(typed.frame.columns, allows_infinity=allows_infinity)
    left_out = {name: BY_REQUEST for name in table.cells.columns if name not in typed.frame}
    return _build_selection(typed, left_out)


def select_numeric_columns(
    table: Table, excluded: Mapping[str, str], missing_markers: Sequence[str], *, drop_constant: bool
) -> ColumnSelection:
    """Select the columns that hold measurements. `excluded` maps the columns to skip to the reason."""
    excluded = dict.fromkeys(table.category_columns, _ROLE_REASONS[ColumnRole.CLASS_LABEL]) | dict(excluded)
    typed = parse_columns(table, (name for name in table.cells.columns if name not in excluded), missing_markers)
    roles = _infer_roles(typed)
    left_out = dict(excluded)
    for column in typed.frame:
        if reason := _get_exclusion_reason(column, roles[column.name]):
            left_out[column.name] = reason
    names = [name for name in typed.frame.columns if name not in left_out]
    typed.check_numeric_cells(names)
    free_text_names = [name for name, role in roles.items() if role == ColumnRole.FREE_TEXT]

    is_series = len(names) > 1 and is_numbered_series(names)  # an image keeps all its pixels
    # Beside measurements, a binary column would split every cluster in two at a meaningless gap.
    binary_names = [name for name in names if roles[name] == ColumnRole.BINARY]
    if 2 * len(binary_names) <= len(names) + len(free_text_names) and not is_series:
        left_out |= dict.fromkeys(binary_names, _ROLE_REASONS[ColumnRole.BINARY])
        names = [name for name in names if name not in left_out]
    if drop_constant and not is_series:
        constant_names = [name for name in names if typed.frame[name].min() == typed.frame[name].max()]
        if len(constant_names) < len(names) or free_text_names:
            left_out |= dict.fromkeys(constant_names, "constant")
    return _build_selection(typed, left_out)._replace(free_text_names=free_text_names)


def select_mixed_columns(table: Table, excluded: Mapping[str, str], missing_markers: Sequence[str]) -> ColumnSelection:
    """Select the numbers, flags and categories. `excluded` maps the columns to skip to the reason."""
    candidates = (name for name in table.cells.columns if name not in excluded)
    typed = parse_columns(table, candidates, missing_markers, allows_categories=True)
    roles = _infer_roles(typed)
    left_out = {name: EXCLUSION_REASONS[role] for name, role in roles.items() if role in EXCLUSION_REASONS}
    names = [name for name in roles if name not in left_out]
    typed.check_numeric_cells(names)
    free_text_names = [name for name, role in roles.items() if role == ColumnRole.FREE_TEXT]
    varying_names = [name for name in names if typed.frame[name].n_unique() > 1] if free_text_names else names
    has_measurement = any(roles[name] == ColumnRole.MEASUREMENT for name in varying_names)
    if free_text_names and not has_measurement and len(varying_names) < _MIN_CATEGORIES_BESIDE_TEXT:
        left_out |= {name: _ROLE_REASONS.get(roles[name], "constant") for name in names}
    return _build_selection(typed, {**excluded, **left_out})._replace(free_text_names=free_text_names)


def select_schema_columns(table: Table, schema: TableSchema, missing_markers: Sequence[str]) -> ColumnSelection:
    """Parse each column of a fitted `schema` as it was typed in the fit, whatever this table's cells look like."""
    category_kinds = (ColumnKind.CATEGORY, ColumnKind.ORDERED)
    category_names = [column.name for column in schema.columns if column.kind in category_kinds]
    return select_typed_columns(table, schema.names, category_names, missing_markers)


def select_typed_columns(
    table: Table, names: Sequence[str], category_names: Sequence[str], missing_markers: Sequence[str]
) -> ColumnSelection:
    """Parse the columns `names`, in that order: those in `category_names` as categories, and the others as numbers."""
    file_names = dict(zip(names, resolve_model_columns(table, names), strict=True))
    numeric_names = [file_names[name] for name in names if name not in category_names]
    numbers = select_named_columns(table, numeric_names, missing_markers)
    columns = []
    for name in file_names.values():
        if name in numeric_names:
            columns.append(numbers.frame[name])
        elif table.cells[name].dtype == pl.Enum:  # keeps its order
            columns.append(table.cells[name])
        else:
            columns.append(parse_strings(table.cells[name], missing_markers))
    return ColumnSelection(pl.DataFrame(columns), {}, numbers.notes)


def resolve_model_columns(table: Table, names: Sequence[str]) -> list[str]:
    """Return the name in `table` of each of a model's columns `names`."""
    try:
        return list(map(table.resolve_column, names))
    except ValueError as error:
        raise ValueError(f"{error} The model needs {', '.join(names[:30])}.") from None


def find_result_columns(names: list[str]) -> list[str]:
    """Return the columns among `names` that an earlier run of the command added, with any prefix."""
    (label_column,) = LABEL_COLUMNS
    column_groups = [list(SCORE_COLUMNS), list(PEAK_COLUMNS), [label_column, CLUSTER_NAME_COLUMN]]
    result_names = []
    for name in names:
        if not name.endswith(label_column):
            continue
        prefix = name.removesuffix(label_column)
        if not prefix[-1:].isalnum():  # "old_cluster", but "subcluster" only beside its other result columns
            result_names.append(name)
        for group in column_groups:
            prefixed_names = [prefix + column for column in group]
            if set(prefixed_names) <= set(names):
                result_names += prefixed_names
    return result_names


def _infer_roles(typed: TypedColumns) -> dict[str, ColumnRole]:
    cells = typed.table.cells
    return infer_column_roles(typed.frame, cells.columns[0] if cells.width > 2 else None)


def _get_exclusion_reason(column: pl.Series, role: ColumnRole) -> str | None:
    if column.dtype.is_float() and role in (ColumnRole.MEASUREMENT, ColumnRole.BINARY):
        return "mostly empty" if 2 * column.null_count() > len(column) else None
    is_named_like_code = role in (ColumnRole.IDENTIFIER, ColumnRole.CLASS_LABEL)
    if column.dtype == pl.String and is_named_like_code and not is_zero_padded(column):
        return "text"
    return _ROLE_REASONS[role]


def _build_selection(typed: TypedColumns, left_out: Mapping[str, str]) -> ColumnSelection:
    table = typed.table
    left_out = {name: left_out[name] for name in table.cells.columns if name in left_out}
    frame = typed.frame[:, [name not in left_out for name in typed.frame.columns]]
    numbers = frame[:, [dtype.is_float() for dtype in frame.dtypes]]
    if numbers.width:
        check_aggregate_rows(table, numbers)
    return ColumnSelection(frame, left_out, [note for name, note in typed.notes.items() if name not in left_out])
