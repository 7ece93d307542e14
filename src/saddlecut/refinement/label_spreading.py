"""Spread known labels: by a random walk between groups of points, then by propagation between points."""

import numpy as np

from saddlecut.hierarchy.cluster_hierarchy import ClusterHierarchy, build_group_graph, get_tree_with_min_leaves
from saddlecut.preprocessing.known_labels import LabelConstraints
from saddlecut.refinement.propagation import Memberships, propagate_labels
from saddlecut.refinement.random_walk import add_reverse_edges, compute_absorption_probabilities
from saddlecut.utils.arrays import Ints
from saddlecut.utils.indexing import take_rows

# The groups are the clusters at a fine level of the tree.
_MIN_GROUPS = 300
_MAX_GROUPS = 2000
_GROUPS_PER_LABEL = 4
_PROPAGATION_ROUNDS = 8
# The factor on edges between different clusters of the tree, in the random walk.
_CROSS_CLUSTER_WEIGHT = 0.2
# A labeled point adds this weight spread over its whole cluster of the tree, whose far end a walk would rarely reach.
_CLUSTER_PRIOR_WEIGHT = 0.1


def spread_known_labels(
    hierarchy: ClusterHierarchy, constraints: LabelConstraints, unlabeled_clusters: Ints, n_clusters: int
) -> tuple[Ints, Memberships]:
    """Return initial labels in which no cluster is empty, and the propagated memberships.

    `unlabeled_clusters` holds each point's index among the clusters without a known label, or -1.
    """
    memberships = _spread_between_groups(hierarchy, constraints, unlabeled_clusters, n_clusters)
    initial_labels = np.where(unlabeled_clusters < 0, memberships.labels, constraints.n_labels + unlabeled_clusters)
    initial_labels[constraints.points] = constraints.labels
    memberships.set_rows(constraints.points, Memberships.from_labels(constraints.labels))
    indices, weights = add_reverse_edges(hierarchy.graph.indices, hierarchy.graph.weights)
    propagate_labels(indices, weights, memberships, _PROPAGATION_ROUNDS, fixed_points=constraints.points)
    return initial_labels.astype(np.int32), memberships


def _spread_between_groups(
    hierarchy: ClusterHierarchy, constraints: LabelConstraints, unlabeled_clusters: Ints, n_clusters: int
) -> Memberships:
    n_points = hierarchy.n_points
    n_groups = min(max(_MIN_GROUPS, min(_GROUPS_PER_LABEL * constraints.n_labels, _MAX_GROUPS)), n_points)
    tree, leaf_of_point = get_tree_with_min_leaves(hierarchy, n_groups)
    group_of_leaf = tree.cut_labels(n_groups)[: tree.n_leaves]
    group_of_point = take_rows(group_of_leaf, leaf_of_point)
    cluster_of_group = np.empty(n_groups, np.int32)
    cluster_of_group[group_of_leaf] = tree.cut_labels(min(n_clusters, n_groups))[: tree.n_leaves]
    same_cluster = cluster_of_group[:, None] == cluster_of_group
    adjacency = build_group_graph(hierarchy, group_of_point).toarray()
    adjacency *= np.where(same_cluster, 1, _CROSS_CLUSTER_WEIGHT)

    sizes = np.bincount(group_of_point, minlength=n_groups)
    label_counts = np.zeros((n_groups, n_clusters))
    np.add.at(label_counts, (group_of_point[constraints.points], constraints.labels), 1)
    label_counts += _CLUSTER_PRIOR_WEIGHT * (same_cluster * sizes[:, None] / (same_cluster @ sizes)) @ label_counts
    # An unlabeled cluster competes as if it had the same fraction of labeled points as the labeled clusters.
    points = np.flatnonzero(unlabeled_clusters >= 0)
    labeled_fraction = len(constraints.points) / (n_points - len(points))
    columns = constraints.n_labels + unlabeled_clusters[points]
    np.add.at(label_counts, (group_of_point[points], columns), labeled_fraction)

    clusters, probabilities = compute_absorption_probabilities(adjacency, sizes, label_counts)
    return Memberships(take_rows(clusters, group_of_point), take_rows(probabilities, group_of_point))
