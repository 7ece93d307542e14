"""Cut weights of a partition of a graph."""

import numpy as np

from saddlecut.utils.arrays import Floats, Ints, SparseMatrix


def compute_cut_weights(graph: SparseMatrix, labels: Ints) -> Floats:
    """Return the total weight of the edges that leave each cluster of a CSR graph."""
    source_labels = np.repeat(labels, np.diff(graph.indptr))
    is_cut = source_labels != labels[graph.indices]
    return np.bincount(source_labels, graph.data * is_cut, labels.max() + 1)


def compute_normalized_cut(graph: SparseMatrix, labels: Ints) -> float:
    """Return the sum over the clusters of cut weight divided by volume."""
    volumes = np.bincount(labels, graph.sum(axis=1))
    has_edges = volumes > 0
    return float((compute_cut_weights(graph, labels)[has_edges] / volumes[has_edges]).sum())
