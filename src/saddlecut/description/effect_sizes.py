"""Weighted rank scores, and their comparison between a cluster and all other rows."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from saddlecut.utils.arrays import Floats, Ints, Matrix, SparseMatrix

MIN_EFFECT_SIZE = 0.15
MAX_THRESHOLD = 0.9  # a nearly complete separation counts even in a cluster too small for a significance test
_SIGNIFICANCE_LEVEL = 0.01  # per cluster, over all columns of one score matrix
_MAX_CANDIDATES = 24


class Groups(NamedTuple):
    """Disjoint, non-empty sets of sampled rows."""

    members: list[Ints]
    averaging_matrix: SparseMatrix  # shape (n_groups, n_rows); each row sums to 1
    fractions: Floats  # shape (n_groups, 1); of the total weight
    counts: Floats  # shape (n_groups, 1); observations in the group
    rest_counts: Floats  # shape (n_groups, 1); observations outside it

    @classmethod
    def from_members(cls, members: list[Ints], weights: Floats, counts: Floats) -> "Groups":
        """Build the groups from each one's row indices. `weights` sums to 1; `counts` gives observations per row."""
        indices = np.concatenate(members)
        sizes = [len(group) for group in members]
        pointers = np.r_[0, np.cumsum(sizes)]
        fractions = np.add.reduceat(weights[indices], pointers[:-1])
        group_counts = np.add.reduceat(counts[indices], pointers[:-1])[:, None]
        averaging_weights = weights[indices] / np.repeat(fractions, sizes)
        averaging_matrix = sp.csr_array((averaging_weights, indices, pointers), shape=(len(members), len(weights)))
        return cls(members, averaging_matrix, fractions[:, None], group_counts, counts.sum() - group_counts)


class ScoreMatrix:
    """Dense or sparse scores of shape (n_rows, n_columns), with their weighted means and variances."""

    def __init__(self, scores: Matrix, weights: Floats) -> None:
        self._scores = scores
        self.means = weights @ scores
        self._variances = np.maximum(weights @ (scores * scores) - self.means**2, 0)

    def compute_group_means(self, groups: Groups) -> tuple[Floats, Floats]:
        """Return the means inside and outside each group, both of shape (n_groups, n_columns)."""
        inside = groups.averaging_matrix @ self._scores
        if sp.issparse(inside):
            inside = sp.csr_array(inside).toarray()
        rest_fractions = 1 - groups.fractions
        has_rest = rest_fractions > 1e-12
        outside = (self.means - groups.fractions * inside) / np.where(has_rest, rest_fractions, 1)
        return inside, np.where(has_rest, outside, inside)

    def compute_chance_thresholds(self, groups: Groups) -> Floats:
        """Return the difference of means that neither chance nor a single row explains, per group and column."""
        n_columns = max(len(self.means), 1)
        standard_errors = np.sqrt(self._variances * (1 / groups.counts + 1 / np.maximum(groups.rest_counts, 1)))
        critical_value = np.sqrt(2 * np.log(n_columns / _SIGNIFICANCE_LEVEL))
        return np.asarray(np.maximum(critical_value * standard_errors, 1.5 / groups.counts))


def compute_rank_scores(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return each value's rank score and the fraction of the weight that is tied with it.

    The score is the fraction of the weight below the value minus the fraction above it. Its mean in a group minus its
    mean outside the group equals Cliff's delta. `values` has no NaN.
    """
    _, tie_group = np.unique(values, return_inverse=True)
    tie_fractions = np.bincount(tie_group, weights) / weights.sum()
    scores = 2 * np.cumsum(tie_fractions) - tie_fractions - 1
    return scores[tie_group], tie_fractions[tie_group]


def select_top_columns(scores: Floats) -> list[int]:
    """Return the indices of the largest positive `scores`, best first. Ties go to the lower index."""
    indices = np.flatnonzero(scores > 0)
    order = np.argsort(-scores[indices].round(6), kind="stable")  # rounding hides the order of summation
    return list(indices[order[:_MAX_CANDIDATES]].tolist())


def compute_overlap(means: Floats, group: int, effect_size: float) -> Floats:
    """Return how near each of `means` is to that of `group`: 1 if equal or more extreme, 0 if like the other rows."""
    return np.asarray(np.clip(1 - (means[group] - means) / effect_size, 0, 1))
