"""Validate a precomputed affinity matrix and convert it to a graph."""

import numpy as np
import scipy.sparse as sp

from saddlecut.utils.arrays import Matrix, SparseMatrix

# Weights below this fraction of the largest are dropped, since the reciprocal of a degree could overflow.
_MIN_RELATIVE_WEIGHT = 1e-150


def check_affinities(affinities: Matrix, *, square: bool) -> None:
    """Raise a ValueError if `affinities` has a negative entry, or if `square` is set and it is not square."""
    if square and affinities.shape[0] != affinities.shape[1]:
        raise ValueError(
            f"With graph='precomputed', X must be square, but it has shape {affinities.shape}. "
            "Pass the affinities between all rows, or set another graph if X holds features."
        )
    if affinities.min() < 0:
        row, column = np.unravel_index(affinities.argmin(), affinities.shape)
        raise ValueError(
            f"Negative values in data: the affinity at row {row}, column {column} is {affinities.min():g}. "
            "Clip or shift the affinities so that 0 means no edge."
        )


def build_affinity_graph(affinities: Matrix) -> SparseMatrix:
    """Return the mean of `affinities` and its transpose as a new CSR array, with no self-loops and a maximum of 1."""
    check_affinities(affinities, square=True)
    forward = sp.triu(affinities.astype(np.float64), 1)
    backward = sp.triu(affinities.T.astype(np.float64), 1)
    upper = sp.csr_array(forward / 2 + backward / 2)
    upper.data /= upper.data.max(initial=np.finfo(float).tiny)
    upper.data[upper.data < _MIN_RELATIVE_WEIGHT] = 0
    graph = upper + upper.T
    graph.eliminate_zeros()
    return graph
