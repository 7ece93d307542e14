"""Select the rows that the page draws, and the clusters that it lists."""

import numpy as np

from saddlecut.report.levels import Level
from saddlecut.utils.arrays import Ints

MAX_DRAWN_ROWS = 15_000
MAX_LISTED_CLUSTERS = 500  # per level
_MIN_ROWS_PER_CLUSTER = 12


def select_drawn_rows(levels: list[Level], required_rows: Ints) -> Ints:
    """Return sorted row indices: a uniform sample, `required_rows`, and some rows of every listed cluster."""
    n_rows = len(levels[0].labels)
    if n_rows <= MAX_DRAWN_ROWS:
        return np.arange(n_rows)
    shuffled_rows = np.random.default_rng(0).permutation(n_rows)
    is_drawn = np.zeros(n_rows, bool)
    is_drawn[shuffled_rows[:MAX_DRAWN_ROWS]] = True
    is_drawn[required_rows] = True
    for level in levels:
        listed_clusters = select_listed_clusters(level)
        is_drawn[level.peak_rows[listed_clusters]] = True
        drawn_counts = np.bincount(level.labels[is_drawn] + 1, minlength=level.n_clusters + 1)[1:]
        is_undersampled = np.zeros(level.n_clusters + 1, bool)  # the last entry serves the label -1
        is_undersampled[listed_clusters] = drawn_counts[listed_clusters] < _MIN_ROWS_PER_CLUSTER
        if not is_undersampled.any():
            continue
        candidate_rows = shuffled_rows[is_undersampled[level.labels][shuffled_rows]]
        for members in group_indices_by_label(level.labels[candidate_rows], level.n_clusters):
            is_drawn[candidate_rows[members[:_MIN_ROWS_PER_CLUSTER]]] = True
    return np.flatnonzero(is_drawn)


def select_listed_clusters(level: Level) -> Ints:
    """Return the sorted labels of the largest non-empty clusters of `level`."""
    largest = np.argsort(-level.sizes, kind="stable")[:MAX_LISTED_CLUSTERS]
    return np.sort(largest[level.sizes[largest] > 0])


def group_indices_by_label(labels: Ints, n_clusters: int) -> list[Ints]:
    """Return the sorted indices of each label from 0 to `n_clusters` - 1."""
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(n_clusters))
    return np.split(order, starts)[1:]
