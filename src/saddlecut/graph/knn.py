"""The unweighted k-nearest-neighbor graph."""

import numpy as np
import scipy.sparse as sp

from saddlecut.utils.arrays import Ints, SparseMatrix


def build_knn_graph(indices: Ints) -> SparseMatrix:
    """Return the symmetric graph with weight 1 for mutual neighbors and 0.5 for the others; -1 in `indices` is none."""
    n_points = len(indices)
    indices = np.sort(indices, axis=1)
    is_valid = indices >= 0
    index_dtype = np.int32 if indices.size < 2**30 else np.int64
    indptr = np.r_[0, np.cumsum(is_valid.sum(axis=1))].astype(index_dtype)
    graph = sp.csr_array((np.full(indptr[-1], 0.5), indices[is_valid], indptr), shape=(n_points, n_points))
    return graph + graph.T
