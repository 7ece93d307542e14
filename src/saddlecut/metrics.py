"""The evaluation metrics that the two papers report."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

__all__ = ["accuracy", "edge_percentage", "scores"]


def accuracy(y_true: Any, labels: Any) -> float:
    """Return the fraction of rows labeled correctly under the best one-to-one matching of clusters to classes.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true classes.
    labels : array-like of shape (n_samples,)
        The cluster labels. The label -1 is noise and matches no class.

    Returns
    -------
    accuracy : float
        A value from 0 to 1.

    Examples
    --------
    >>> accuracy(["a", "a", "b", "b"], [1, 1, 0, -1])
    0.75
    """
    y_true = np.asarray(y_true)
    labels = np.asarray(labels)
    if y_true.ndim != 1 or y_true.shape != labels.shape or not len(labels):
        raise ValueError(
            f"y_true has shape {y_true.shape} and labels has shape {labels.shape}. "
            "Pass two non-empty one-dimensional arrays of equal length."
        )
    for name, values in ("y_true", y_true), ("labels", labels):
        if (row := _find_missing_value(values)) is not None:
            raise ValueError(f"{name} has a missing value at row {row}. Remove such rows from both arrays.")
    is_clustered = labels != -1
    if not is_clustered.any():
        return 0.0
    counts = sp.csr_array(contingency_matrix(y_true[is_clustered], labels[is_clustered], sparse=True), dtype=np.float64)
    if counts.shape[0] > counts.shape[1]:
        counts = counts.T.tocsr()
    # The sparse solver must match every row, so each gets a dummy column. Weights are offset by 1, as 0 means no edge.
    counts.data += 1
    weights = sp.hstack([counts, sp.eye_array(counts.shape[0])], format="csr")
    matched_weights = weights[min_weight_full_bipartite_matching(weights, maximize=True)]
    return float((matched_weights - 1).sum() / len(labels))


def edge_percentage(graph: Any) -> float:
    """Return E%, the percentage of vertex pairs that have an edge in either direction.

    Parameters
    ----------
    graph : array-like or sparse matrix of shape (n_vertices, n_vertices)
        The edge weights. Zeros and self-loops are not counted.

    Returns
    -------
    percentage : float
        A value from 0 to 100.

    Examples
    --------
    >>> edge_percentage([[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0]])
    50.0
    """
    graph = graph if sp.issparse(graph) else np.asarray(graph)
    if graph.ndim != 2 or graph.shape[0] != graph.shape[1]:
        raise ValueError(f"graph must be a square matrix, but it has shape {graph.shape}.")
    adjacency = sp.csr_array(graph != 0)
    n_vertices = graph.shape[0]
    n_ordered_pairs = (adjacency + adjacency.T).nnz - int(adjacency.diagonal().sum())
    return 100 * n_ordered_pairs / max(n_vertices * (n_vertices - 1), 1)


def scores(y_true: Any, labels: Any, graph: Any = None) -> dict[str, float]:
    """Return accuracy, ARI and AMI, and E% if a graph is given.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true classes.
    labels : array-like of shape (n_samples,)
        The cluster labels.
    graph : array-like or sparse matrix of shape (n_vertices, n_vertices), or None, default=None
        The graph that was clustered.

    Returns
    -------
    scores : dict
        The keys are "accuracy", "ari", "ami" and, with `graph`, "edge_percentage". AMI is normalized by the larger
        entropy, as in the IDPCA paper; scikit-learn's default is the mean.

    Examples
    --------
    >>> scores([0, 0, 1, 1], [1, 1, 0, 0])
    {'accuracy': 1.0, 'ari': 1.0, 'ami': 1.0}
    """
    results = {
        "accuracy": accuracy(y_true, labels),
        "ari": float(adjusted_rand_score(y_true, labels)),
        "ami": float(adjusted_mutual_info_score(y_true, labels, average_method="max")),
    }
    if graph is not None:
        results["edge_percentage"] = edge_percentage(graph)
    return results


def _find_missing_value(values: np.ndarray) -> int | None:
    """Return the index of the first NaN, None or `pandas.NA`, or None if there is none."""
    if values.dtype == object:
        # A comparison with `pandas.NA` gives `pandas.NA`, which has no truth value.
        is_missing = [
            value is None or not isinstance(value == value, bool | np.bool_) or value != value for value in values
        ]
    else:
        is_missing = values != values
    return int(np.argmax(is_missing)) if np.any(is_missing) else None
