from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from saddlecut.metrics import accuracy, edge_percentage, scores


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 4)), min_size=1, max_size=30))
def test_accuracy_matches_best_permutation(pairs):
    y, labels = np.array(pairs).T
    expected = max(((np.array(match)[labels] == y) & (labels >= 0)).mean() for match in permutations(range(5)))
    assert accuracy(y, labels) == pytest.approx(expected)


def test_accuracy_handles_many_labels_without_dense_table():
    assert accuracy(np.arange(50_000), np.arange(50_000)[::-1]) == 1


def test_accuracy_rejects_unequal_lengths():
    with pytest.raises(ValueError, match="arrays of equal length"):
        accuracy([0, 1], [0])


@pytest.mark.parametrize(
    "y_true",
    [[0, np.nan, 1], ["a", None, "b"], pd.Series(["a", np.nan, "b"]), pd.Series(["a", None, "b"], dtype="string")],
)
def test_accuracy_rejects_missing_class(y_true):
    with pytest.raises(ValueError, match="y_true has a missing value at row 1"):
        accuracy(y_true, [0, 1, 1])


def test_edge_percentage_ignores_self_loops_and_explicit_zeros():
    graph = sp.csr_array(([1, 1, 1, 1, 0], ([0, 0, 1, 2, 3], [0, 1, 0, 3, 4])), shape=(5, 5))
    assert edge_percentage(graph) == edge_percentage(graph.toarray()) == 20
    assert scores([0, 0, 1, 1, 1], [0, 0, 1, 1, 1], graph)["edge_percentage"] == 20
