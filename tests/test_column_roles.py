"""Column roles are inferred from values first, and from names only where the values agree."""

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from saddlecut.preprocessing.column_roles import ColumnRole, have_common_scale, infer_column_roles


def draw_integers(low, high):
    return np.random.default_rng(0).integers(low, high, 200)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("salary_at_start", draw_integers(38_000, 48_000), ColumnRole.MEASUREMENT),
        ("sales_to_date", draw_integers(20_000, 50_000), ColumnRole.MEASUREMENT),
        ("response_time", draw_integers(12_000, 50_000), ColumnRole.MEASUREMENT),
        ("response_time", draw_integers(191_000, 209_000), ColumnRole.MEASUREMENT),
        ("response_time", draw_integers(4e8, 9e8), ColumnRole.MEASUREMENT),
        ("minutes_on_phone", draw_integers(0, 900), ColumnRole.MEASUREMENT),
        ("phone", draw_integers(0, 900), ColumnRole.MEASUREMENT),
        ("number_of_employees", np.arange(200) ** 2, ColumnRole.MEASUREMENT),
        ("phone", draw_integers(2e6, 9e6), ColumnRole.IDENTIFIER),
        ("id_of_customer", draw_integers(0, 90), ColumnRole.IDENTIFIER),
        ("date_of_birth", draw_integers(20_000, 38_000), ColumnRole.DATE),
        ("created_at", draw_integers(44_000, 45_000), ColumnRole.DATE),
        ("day", 20240300 + draw_integers(1, 31), ColumnRole.DATE),
        ("seen", ["2024-03-01T10:00:00"] * 200, ColumnRole.DATE),
        ("member", [True, False] * 100, ColumnRole.BINARY),
        ("species", ["setosa", "virginica"] * 100, ColumnRole.CLASS_LABEL),
        ("payment", ["Bank transfer by standing order", "Paid by credit card"] * 100, ColumnRole.CATEGORY),
        ("reference", [f"{index}-VHVEG" for index in range(200)], ColumnRole.IDENTIFIER),
        ("owner", [f"Ada Lovelace{index}" for index in range(200)], ColumnRole.IDENTIFIER),
        ("note", [f"2024-03-01 the parcel {index} was late" for index in range(200)], ColumnRole.FREE_TEXT),
        ("note", [f"包裹{index}今天没有按时送到" for index in range(200)], ColumnRole.FREE_TEXT),
        ("weight", [float("nan")] * 200, ColumnRole.EMPTY),
    ],
)
def test_column_role(name, values, expected):
    assert infer_column_roles(pl.DataFrame({name: values})) == {name: expected}


def has_common_scale(X):
    return have_common_scale([f"feature{index}" for index in range(X.shape[1])], X.min(axis=0), X.max(axis=0))


def test_numbered_columns_share_a_scale_only_if_their_values_do(rng):
    pixels = load_digits().data
    assert has_common_scale(pixels)
    assert has_common_scale(PCA(50).fit_transform(pixels))
    assert has_common_scale(rng.normal([10, 50], [2, 3], (200, 2)))
    assert not has_common_scale(rng.normal([45, 1000], [15, 300], (200, 2)))
    assert not has_common_scale(rng.uniform(0, [30, 1000, 1000], (200, 3)))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["x", "y", "z"], True),
        (["x1", "y1", "x2", "y2"], True),
        (["X1", "X2", "X3"], False),
        (["X1", "X2", "X3", "Y"], False),
    ],
)
def test_only_complete_coordinates_keep_very_different_ranges(names, expected):
    maximums = 10.0 ** np.arange(len(names))
    assert have_common_scale(names, np.zeros(len(names)), maximums) is expected
