"""Draw a bounded sample, stratified by cluster, whose content does not depend on the row order."""

import numpy as np

from saddlecut.description.dataset import Dataset
from saddlecut.utils.arrays import Floats, Ints

MAX_SAMPLE_ROWS = 20_000
_MIN_SAMPLE_ROWS = 3000
_MAX_SAMPLE_VALUES = 8_000_000
_MIN_ROWS_PER_GROUP = 5


def draw_stratified_sample(dataset: Dataset, groups: list[Ints], weights: Floats) -> tuple[Ints, Floats, Floats]:
    """Sample the rows of positive weight in `groups`, which partition the rows.

    Half of the sample size is divided equally among the groups and half in proportion to their row counts.

    Returns
    -------
    rows : ndarray of shape (n_sampled_rows,)
    row_weights : ndarray of shape (n_sampled_rows,)
        The total weight that each sampled row represents.
    row_counts : ndarray of shape (n_sampled_rows,)
        The number of observations that each sampled row is, for significance tests.
    """
    sample_size = min(max(_MAX_SAMPLE_VALUES / max(dataset.values_per_row, 1), _MIN_SAMPLE_ROWS), MAX_SAMPLE_ROWS)
    n_rows = len(weights)
    if n_rows <= sample_size:
        rows = np.flatnonzero(weights)
        return rows, weights[rows], np.maximum(weights[rows], 1)
    hashes = dataset.hash_rows(n_rows)
    row_weights = np.zeros(n_rows)
    row_counts = np.zeros(n_rows)
    for members in groups:
        quota = max(int(sample_size / 2 * (1 / len(groups) + len(members) / n_rows)), _MIN_ROWS_PER_GROUP)
        if len(members) <= quota:
            row_weights[members] = weights[members]
            row_counts[members] = np.maximum(weights[members], 1)
            continue
        # Systematic sampling in hash order takes duplicate rows in proportion; a hash threshold would take all or none.
        members = members[np.argsort(hashes[members])]
        cumulative_weights = np.cumsum(weights[members])
        step = cumulative_weights[-1] / quota
        selected = members[np.searchsorted(cumulative_weights, (np.arange(quota) + 0.5) * step)]
        np.add.at(row_weights, selected, step)
        np.add.at(row_counts, selected, 1)
    rows = np.flatnonzero(row_weights)
    return rows, row_weights[rows], row_counts[rows]
