"""The weighted rows from which a table's encoder is fitted."""

from typing import NamedTuple

import numpy as np

from saddlecut.preprocessing.deduplication import UniqueRows
from saddlecut.utils.arrays import Floats, Ints

SAMPLE_SIZE = 4000
# In a table with no more values per column than this, equal rows are expected, and each is an observation.
_MAX_DISCRETE_VALUES = 12


class TableSample(NamedTuple):
    """Unique rows in an order that depends only on their values and weights. Any prefix is also a sample."""

    X: Floats  # (n_rows, n_columns); NaN for a missing value
    weights: Floats  # (n_rows,); the sum is the number of independent observations

    @classmethod
    def from_rows(cls, X: Floats, weights: Floats) -> "TableSample":
        """Rescale `weights`, so that repeating every row of a table with measurements adds no evidence."""
        is_discrete = all(len(np.unique(column)) <= _MAX_DISCRETE_VALUES for column in X.T)
        n_observations = np.clip(weights.sum(), len(X), SAMPLE_SIZE) if is_discrete else len(X)
        return cls(X, weights * (n_observations / weights.sum()))


def select_sample_rows(unique_rows: UniqueRows) -> tuple[Ints, Floats]:
    """Return up to SAMPLE_SIZE rows and their weights, by priority sampling: a heavy row is never missed."""
    # The low bits of a key are uniform, and independent of its rank.
    deviates = ((unique_rows.keys & np.uint64(0xFFFFFFFF)) + 1.0) / 2.0**32
    priorities = unique_rows.weights / deviates
    threshold = 0.0
    if len(priorities) > SAMPLE_SIZE:
        threshold = np.partition(priorities, -SAMPLE_SIZE - 1)[-SAMPLE_SIZE - 1]
    selected = np.flatnonzero(priorities > threshold)
    selected = selected[np.argsort(-priorities[selected], kind="stable")]
    return unique_rows.first_rows[selected], np.maximum(unique_rows.weights[selected], threshold)
