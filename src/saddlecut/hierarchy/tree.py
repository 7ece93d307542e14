"""The record of which clusters merged, and in which order."""

from typing import NamedTuple

import numpy as np

from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.indexing import take_rows
from saddlecut.utils.jit import kernel


class MergeTree(NamedTuple):
    """Nodes 0..n_leaves-1 are the leaves, and merge i creates node n_leaves + i. A *level* is a number of clusters."""

    children: Ints  # (n_merges, 2)
    cut_weight: Floats  # (n_merges,): the weight between the two children
    linkage_score: Floats  # (n_merges,)
    size: Floats  # (n_nodes,): the number of points
    mass: Floats  # (n_nodes,): the summed sample weight if min_cluster_size is set, otherwise the number of points
    volume: Floats  # (n_nodes,): the summed degree of the points
    boundary_weight: Floats  # (n_nodes,): the weight between the node and all other points

    @property
    def n_leaves(self) -> int:
        return len(self.children) + 1

    def find_max_clusters(self, min_mass: float) -> int:
        """Return the highest level up to which no cluster has less than `min_mass`."""
        is_small = self.mass < min_mass
        splits = self.children[::-1]
        has_small_child = is_small[splits[:, 0]] | is_small[splits[:, 1]]
        return int(np.argmax(np.append(has_small_child, True))) + 1

    def find_level(self, n_large_clusters: int, min_mass: float, max_clusters: int) -> int | None:
        """Return the lowest level from 2 to `max_clusters` with `n_large_clusters` of at least `min_mass`, or None."""
        child_masses = self.mass[self.children[::-1][: max_clusters - 1]]
        gains = (child_masses >= min_mass).sum(axis=1) - (child_masses.sum(axis=1) >= min_mass)
        sufficient_splits = np.flatnonzero(1 + np.cumsum(gains) >= n_large_clusters)
        return int(sufficient_splits[0]) + 2 if len(sufficient_splits) else None

    def compute_cut_fractions(self, max_level: int) -> Floats:
        """Return the fraction of the edge weight that lies between clusters, at the levels 2 to `max_level`."""
        return 2 * np.cumsum(self.cut_weight[::-1][: max_level - 1]) / self.volume[-1]

    def cut_labels(self, n_clusters: int) -> Ints:
        """Undo the last `n_clusters - 1` merges and return the cluster of each remaining node, leaves first."""
        labels = np.zeros(len(self.size), np.int32)
        _label_nodes(self.children, n_clusters, labels)
        return labels

    def find_roots(self, n_clusters: int) -> Ints:
        """Return the root node of each cluster of `cut_labels(n_clusters)`."""
        n_remaining = len(self.size) - n_clusters + 1
        roots = np.zeros(n_clusters, np.int64)
        np.maximum.at(roots, self.cut_labels(n_clusters)[:n_remaining], np.arange(n_remaining))
        return roots


class PointTree(NamedTuple):
    """A merge tree whose leaves are groups of points."""

    tree: MergeTree
    leaf_of_point: Ints  # (n_points,)

    def label_points(self, n_clusters: int) -> Ints:
        """Return the cluster of each point at the level `n_clusters`."""
        return take_rows(self.tree.cut_labels(n_clusters), self.leaf_of_point)


@kernel
def _label_nodes(children: Ints, n_clusters: int, labels: Ints) -> None:
    for n_splits in range(1, len(children) + 1):
        parent_label = labels[-n_splits]
        labels[children[-n_splits, 0]] = parent_label
        labels[children[-n_splits, 1]] = n_splits if n_splits < n_clusters else parent_label
