"""Move the boundaries of a labeling along the neighbor graph."""

import numpy as np

from saddlecut.graph.neighbor_graph import NeighborGraph
from saddlecut.refinement.propagation import Memberships, propagate_labels
from saddlecut.utils.arrays import Ints

_N_SMOOTHING_ROUNDS = 5
_N_REBALANCING_ROUNDS = 8
_MAX_REBALANCING_ITERATIONS = 3
# Iterations times points. A boundary in a large graph is already placed by many edges.
_MAX_REBALANCED_POINTS = 36_000
# Above one half, so that the label is the most probable cluster.
_PROMOTED_PROBABILITY = 0.501


def smooth_labels(graph: NeighborGraph, labels: Ints, n_rounds: int = _N_SMOOTHING_ROUNDS) -> Memberships:
    """Return the memberships after `n_rounds` of label propagation."""
    memberships = Memberships.from_labels(labels)
    propagate_labels(graph.indices, graph.weights, memberships, n_rounds)
    return memberships


def soften_labels(graph: NeighborGraph, labels: Ints) -> Memberships:
    """Return memberships that keep `labels`, with lower probabilities where the neighbors disagree."""
    return _promote_labels(smooth_labels(graph, labels), labels)


def rebalance_labels(graph: NeighborGraph, labels: Ints, balance_exponent: float) -> Memberships:
    """Alternate label propagation with a choice of cluster by probability / cluster size^`balance_exponent`.

    Propagation alone lets large clusters absorb the margins of small ones.
    """
    n_iterations = min(_MAX_REBALANCED_POINTS // len(labels), _MAX_REBALANCING_ITERATIONS)
    if not balance_exponent or not n_iterations:
        return smooth_labels(graph, labels)
    n_clusters = int(labels.max()) + 1
    for _ in range(n_iterations):
        memberships = smooth_labels(graph, labels, _N_REBALANCING_ROUNDS)
        slots = memberships.clusters + 1
        sizes = np.bincount(slots.ravel(), memberships.probabilities.ravel()) + 1e-9
        best_slots = np.argmax(memberships.probabilities * (sizes**-balance_exponent)[slots], axis=1)
        new_labels = memberships.clusters[np.arange(len(labels)), best_slots]
        if np.array_equal(new_labels, labels) or not np.bincount(new_labels, minlength=n_clusters).all():
            break
        labels = new_labels
    return _promote_labels(memberships, labels)


def _promote_labels(memberships: Memberships, labels: Ints) -> Memberships:
    """Where another cluster than `labels` is the most probable, divide the probability almost evenly between them."""
    rows = np.flatnonzero(memberships.labels != labels)
    promoted = Memberships.from_labels(labels[rows])
    promoted.clusters[:, 1] = memberships.labels[rows]
    promoted.probabilities[:, :2] = (_PROMOTED_PROBABILITY, 1 - _PROMOTED_PROBABILITY)
    memberships.set_rows(rows, promoted)
    return memberships
