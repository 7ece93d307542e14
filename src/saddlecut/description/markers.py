"""Find the genes or terms that are high in a cluster. A low one is never reported."""

import numpy as np
import scipy.sparse as sp

from saddlecut.description.effect_sizes import Groups, ScoreMatrix, compute_overlap, select_top_columns
from saddlecut.description.features import Candidate, Feature
from saddlecut.preprocessing.text.stop_words import STOP_WORDS
from saddlecut.utils.arrays import Floats, Ints, Matrix, SparseMatrix
from saddlecut.utils.formatting import format_cell

_MAX_COLUMNS = 30_000
_MIN_EFFECT_SIZE = 0.05
_UBIQUITY_PENALTY = 0.7  # ranks a gene that few other cells express above a ribosomal gene of equal effect size


class MarkerFinder:
    """Ranks the columns of a wide matrix by Cliff's delta, discounted by how many other rows have a positive value.

    Parameters
    ----------
    matrix : ndarray or CSC array of shape (n_rows, n_columns)
    names : list of str
    has_names : bool
        False if `names` are generated, such as "column 3".
    weights : ndarray of shape (n_rows,)
        Sums to 1.
    """

    def __init__(self, matrix: Matrix, names: list[str], has_names: bool, weights: Floats) -> None:
        matrix = sp.csc_array(matrix, copy=True)
        matrix.data[~np.isfinite(matrix.data)] = 0
        matrix.eliminate_zeros()
        stored_counts = np.diff(matrix.indptr) * np.array([name not in STOP_WORDS for name in names])
        indices = np.argsort(-stored_counts, kind="stable")[:_MAX_COLUMNS]
        indices = np.sort(indices[stored_counts[indices] > 0])
        matrix = matrix[:, indices]
        self._names = [names[index] for index in indices]
        self._prefix = "" if has_names else "high "
        self._scores = ScoreMatrix(compute_sparse_rank_scores(matrix, weights).tocsr(), weights)
        self._is_positive = ScoreMatrix((matrix > 0).astype(np.float32).tocsr(), weights)

    def find_candidates(self, groups: Groups) -> list[list[Candidate]]:
        """Return the candidates of each group, best first."""
        inside, outside = self._scores.compute_group_means(groups)
        _, positive_outside = self._is_positive.compute_group_means(groups)
        deltas = np.minimum(inside - outside, 1)
        thresholds = np.maximum(self._scores.compute_chance_thresholds(groups), _MIN_EFFECT_SIZE)
        scores = np.where(deltas >= thresholds, deltas * (1 - _UBIQUITY_PENALTY * positive_outside), 0)

        def build_candidate(group: int, index: int) -> Candidate:
            name = self._names[index]
            delta = float(deltas[group, index])
            feature = Feature("marker", name, None, "high", delta, self._prefix + format_cell(name, 30), "mean")
            return Candidate(feature, float(scores[group, index]), compute_overlap(inside[:, index], group, delta))

        return [
            [build_candidate(group, index) for index in select_top_columns(group_scores)]
            for group, group_scores in enumerate(scores)
        ]


def compute_sparse_rank_scores(matrix: SparseMatrix, weights: Floats) -> SparseMatrix:
    """Return the rank scores of each column of a CSC `matrix` without stored zeros, shifted so that zeros score 0.

    Values are compared at float32 precision. `weights` has shape (n_rows,) and sums to 1.
    """
    if not matrix.nnz:
        return matrix
    n_columns = matrix.shape[1]
    column_of_entry = np.repeat(np.arange(n_columns), np.diff(matrix.indptr))
    entry_weights = weights[matrix.indices]
    keys = column_of_entry << 32 | _get_sort_keys(matrix.data)
    _, tie_group = np.unique(keys, return_inverse=True)
    tie_weights = np.bincount(tie_group, entry_weights)
    stored_weights = np.bincount(column_of_entry, entry_weights, n_columns)
    negative_weights = np.bincount(column_of_entry, entry_weights * (matrix.data < 0), n_columns)
    # The mid-rank of an entry among the stored entries, relative to where the zeros of its column begin.
    zero_starts = np.cumsum(stored_weights) - stored_weights + negative_weights
    mid_ranks = (np.cumsum(tie_weights) - tie_weights / 2)[tie_group] - zero_starts[column_of_entry]
    scores = 2 * mid_ranks + np.sign(matrix.data) * (1 - stored_weights)[column_of_entry]
    return sp.csc_array((scores.astype(np.float32), matrix.indices, matrix.indptr), shape=matrix.shape)


def _get_sort_keys(values: Floats) -> Ints:
    """Map floats to integers from 0 to 2³² - 1 in the same order."""
    with np.errstate(over="ignore"):
        magnitudes = np.abs(values).astype(np.float32).view(np.int32).astype(np.int64)
    return np.asarray(2**31 + np.where(values < 0, -magnitudes - 1, magnitudes))
