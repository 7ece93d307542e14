"""Satisfy a few known labels by moving only the labeled points.

One or two rows per label say less about a boundary than the graph does: any of them may be atypical.
"""

import numpy as np

from saddlecut.graph.neighbor_graph import NeighborGraph
from saddlecut.graph.subgraph import map_neighbor_lists
from saddlecut.preprocessing.known_labels import LabelConstraints, match_labels_to_clusters
from saddlecut.refinement.propagation import Memberships
from saddlecut.utils.arrays import Bools, Ints


def pin_labeled_points(memberships: Memberships, constraints: LabelConstraints, n_clusters: int) -> None:
    """Match each label to a cluster of its own, and move its points there in place."""
    points = constraints.points
    labeled = Memberships(memberships.clusters[points], memberships.probabilities[points])
    cluster_of_label = match_labels_to_clusters(constraints.labels, labeled.to_dense(n_clusters))
    memberships.set_rows(points, Memberships.from_labels(cluster_of_label[constraints.labels]))


def has_isolated_conflict(graph: NeighborGraph, labels: Ints, constraints: LabelConstraints) -> bool:
    """Return whether all labels that need another cluster lie in clusters of `labels` that no edge leaves.

    There no labeled point can belong to an adjacent cluster, so the labels must be meant to divide or join clusters.
    """
    is_open = np.bincount(labels, map_neighbor_lists(graph.indices, _has_other_neighbor, labels)) > 0
    pairs = np.unique(np.column_stack([labels[constraints.points], constraints.labels]), axis=0)
    is_conflict = (np.bincount(pairs[:, 0])[pairs[:, 0]] > 1) | (np.bincount(pairs[:, 1])[pairs[:, 1]] > 1)
    return bool(is_conflict.any() and not is_open[pairs[is_conflict, 0]].any())


def _has_other_neighbor(indices: Ints, labels: Ints) -> Bools:
    return np.any((labels[indices] != labels[: len(indices), None]) & (indices >= 0), axis=1)
