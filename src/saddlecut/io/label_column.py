"""Read a column of class labels, some of which may be blank."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from saddlecut.io.number_parsing import find_missing_cells
from saddlecut.io.table import Table, has_text_form
from saddlecut.utils.arrays import Bools, Ints

UNLABELED = -1


class ClassLabels(NamedTuple):
    """The sorted class names, and per row an index into them or UNLABELED."""

    names: list[str]
    codes: Ints


def read_class_labels(table: Table, name: str, missing_markers: Sequence[str], row_mask: Bools) -> ClassLabels:
    """Encode the rows in `row_mask` of the column `name`. A missing value or -1 is UNLABELED."""
    column = table.cells[table.resolve_column(name)]
    if not has_text_form(column.dtype):
        raise ValueError(
            f"Column {column.name!r} of {table.display_name} has type {column.dtype}. "
            "Choose a column of names or numbers."
        )
    # pandas writes integers as 1.0 if the column has a blank.
    labels = column.cast(pl.String).str.strip_chars().str.replace(r"^(-?\d+)[.,]0$", "${1}")
    is_unlabeled = find_missing_cells(labels, [*missing_markers, str(UNLABELED)]) | pl.Series(~row_mask)
    labels = labels.set(is_unlabeled, None)
    class_names = labels.drop_nulls().unique().sort().to_list()
    if not class_names:
        raise ValueError(
            f"Column {column.name!r} of {table.display_name} has no label in any complete row. Fill in some labels."
        )
    _check_letter_case(table, labels, class_names)
    codes = labels.cast(pl.Enum(class_names)).to_physical().cast(pl.Int64).fill_null(UNLABELED)
    return ClassLabels(class_names, codes.to_numpy()[row_mask])


def get_cluster_names(classes: ClassLabels, cluster_labels: Ints) -> list[str | None]:
    """Return per cluster the class name of its labeled rows, or None if it has none."""
    is_labeled = (classes.codes != UNLABELED) & (cluster_labels >= 0)
    cluster_codes = np.full(cluster_labels.max() + 1, UNLABELED)
    cluster_codes[cluster_labels[is_labeled]] = classes.codes[is_labeled]
    return [None if code == UNLABELED else classes.names[code] for code in cluster_codes]


def _check_letter_case(table: Table, labels: pl.Series, class_names: list[str]) -> None:
    """Raise a ValueError if two names of over two characters differ only in case; "Aa" and "AA" may be distinct."""
    first_spellings: dict[str, str] = {}
    for class_name in class_names:
        first_spelling = first_spellings.setdefault(class_name.casefold(), class_name)
        if len(class_name) > 2 and first_spelling != class_name:
            location = table.format_location((labels == class_name).arg_true()[0], labels.name)
            raise ValueError(
                f"Found {class_name!r} at {location}, and {first_spelling!r} elsewhere. "
                "Use one spelling per group, and different names for different groups."
            )
