"""Selection under known labels.

Each label makes one cluster. The other, *unlabeled* clusters are clusters of the tree that contain no *seed*: a
labeled point that is not an outlier of its label.
"""

from bisect import bisect_left

import numpy as np

from saddlecut.hierarchy.cluster_hierarchy import ClusterHierarchy, get_tree_with_min_leaves
from saddlecut.hierarchy.tree import MergeTree, PointTree
from saddlecut.preprocessing.known_labels import LabelConstraints, match_labels_to_clusters
from saddlecut.selection.cluster_range import ClusterRange
from saddlecut.selection.tree_levels import LevelScores, find_best_level, get_tree_for_cut, list_candidate_levels
from saddlecut.utils.arrays import Bools, Ints
from saddlecut.utils.indexing import build_indicator_matrix, take_rows

# A label's points in a cluster are outliers if its rate there is below this fraction of its rate in its main cluster.
_MIN_RELATIVE_LABEL_RATE = 0.5
# If boundary_weight / volume is at most this, the cluster is isolated and all its labeled points are seeds.
_MAX_ISOLATED_CONDUCTANCE = 1e-5
# If the clusters with seeds hold less than this fraction of the points, or one label's clusters add up to
# this multiple of the largest, a label claims a second cluster only with a decisive number of points.
_MIN_LABELED_FRACTION = 0.85
_MAX_JOINED_SIZE = 1.25
_MIN_DECISIVE_COUNT = 8


def list_constrained_counts(
    hierarchy: ClusterHierarchy, scores: LevelScores, constraints: LabelConstraints
) -> list[int]:
    """Return the numbers of labeled plus unlabeled clusters at the candidate levels, best first."""
    if constraints.is_sparse:
        levels = np.clip(list_candidate_levels(hierarchy, scores), constraints.n_labels, constraints.max_clusters)
        return list(dict.fromkeys(levels.tolist()))
    seeds = _select_seeds_at_best_level(hierarchy, scores, constraints, constraints.n_labels)
    counts = []
    for level in list_candidate_levels(hierarchy, scores):
        n_unlabeled = int(_find_clusters_without_seeds(hierarchy.basin_tree, seeds, level).sum())
        counts.append(min(constraints.n_labels + n_unlabeled, constraints.max_clusters))
    return list(dict.fromkeys(counts))


def assign_unlabeled_clusters(
    hierarchy: ClusterHierarchy,
    scores: LevelScores,
    constraints: LabelConstraints,
    n_clusters: int,
    unconstrained_labels: Ints | None,
) -> Ints:
    """Return each point's unlabeled cluster, from 0 to n_clusters - n_labels - 1, or -1 if it is in none.

    These are the clusters of `unconstrained_labels` that no label claims, or else the tree's first ones without seeds.
    """
    n_unlabeled = n_clusters - constraints.n_labels

    def exclude_labeled_points(clusters: Ints) -> bool:
        """Set the labeled points to -1, and return whether no cluster became empty."""
        clusters[constraints.points] = -1
        return len(np.unique(clusters)) > n_unlabeled

    if unconstrained_labels is not None:
        tree = get_tree_for_cut(hierarchy, scores, n_clusters).tree
        seeds = _select_seed_points(constraints, tree, unconstrained_labels)
        is_unlabeled = np.bincount(unconstrained_labels[seeds], minlength=n_clusters) == 0
        if is_unlabeled.sum() != n_unlabeled:
            indicators = build_indicator_matrix(unconstrained_labels[constraints.points], n_clusters)
            is_matched = np.isin(np.arange(n_clusters), match_labels_to_clusters(constraints.labels, indicators))
            # An isolated cluster with seeds stays labeled, which takes another level of the tree.
            if not np.any(_is_isolated(tree, n_clusters) & ~is_unlabeled & ~is_matched):
                is_unlabeled = ~is_matched
        if is_unlabeled.sum() == n_unlabeled:
            clusters = take_rows(_enumerate_mask(is_unlabeled), unconstrained_labels)
            if exclude_labeled_points(clusters):
                return clusters
    seeds = _select_seeds_at_best_level(hierarchy, scores, constraints, n_clusters)
    clusters = _split_off_clusters(hierarchy.basin_tree, seeds, n_unlabeled)
    if exclude_labeled_points(clusters):
        return clusters
    return _split_off_clusters(get_tree_with_min_leaves(hierarchy, hierarchy.n_points), constraints.points, n_unlabeled)


def _select_seeds_at_best_level(
    hierarchy: ClusterHierarchy, scores: LevelScores, constraints: LabelConstraints, min_level: int
) -> Ints:
    best_level = find_best_level(hierarchy, scores, ClusterRange(1, hierarchy.max_clusters))
    level = min(max(best_level, min_level), hierarchy.tree.n_leaves)
    return _select_seed_points(constraints, hierarchy.tree, hierarchy.basin_tree.label_points(level))


def _select_seed_points(constraints: LabelConstraints, tree: MergeTree, cluster_of_point: Ints) -> Ints:
    """Return the labeled points that are not outliers of their label, given the clusters at a level of `tree`."""
    labels = constraints.labels
    cluster_sizes = np.bincount(cluster_of_point)
    clusters = cluster_of_point[constraints.points].astype(np.int64)
    _, pairs, pair_counts = np.unique(clusters * constraints.n_labels + labels, return_inverse=True, return_counts=True)
    # Per labeled point: the number and the rate of the points with its label in its cluster.
    counts = pair_counts[pairs]
    rates = counts / cluster_sizes[clusters]
    max_counts = np.zeros(constraints.n_labels)
    np.maximum.at(max_counts, labels, counts)
    in_main_cluster = counts == max_counts[labels]
    main_rates = np.zeros(constraints.n_labels)
    np.maximum.at(main_rates, labels, rates * in_main_cluster)
    is_outlier = ~in_main_cluster & (rates < _MIN_RELATIVE_LABEL_RATE * main_rates[labels])
    is_isolated = _is_isolated(tree, len(cluster_sizes))[clusters]
    is_seed = ~is_outlier | is_isolated
    claimed_fraction = cluster_sizes[np.unique(clusters[is_seed])].sum() / cluster_sizes.sum()
    claimed_sizes = np.bincount(labels, is_seed * cluster_sizes[clusters] / counts)
    # Where some classes have no label, a label's second cluster is more often one of those than its own.
    is_ambiguous = claimed_sizes[labels] > _MAX_JOINED_SIZE * cluster_sizes.max()
    is_ambiguous |= claimed_fraction < _MIN_LABELED_FRACTION
    main_clusters = np.zeros(constraints.n_labels, np.int64)
    np.maximum.at(main_clusters, labels, clusters * in_main_cluster)
    is_seed &= ~is_ambiguous | (clusters == main_clusters[labels]) | is_isolated | (counts >= _MIN_DECISIVE_COUNT)
    return constraints.points[is_seed]


def _is_isolated(tree: MergeTree, level: int) -> Bools:
    nodes = tree.find_roots(level)
    return tree.boundary_weight[nodes] <= _MAX_ISOLATED_CONDUCTANCE * tree.volume[nodes]


def _enumerate_mask(mask: Bools) -> Ints:
    """Return 0, 1, … at the true entries of `mask`, and -1 at the others."""
    return np.where(mask, np.cumsum(mask) - 1, -1)


def _find_clusters_without_seeds(point_tree: PointTree, seeds: Ints, level: int) -> Bools:
    seed_clusters = point_tree.tree.cut_labels(level)[point_tree.leaf_of_point[seeds]]
    return np.bincount(seed_clusters, minlength=level) == 0


def _split_off_clusters(point_tree: PointTree, seeds: Ints, n_clusters: int) -> Ints:
    """Find the lowest level with `n_clusters` clusters without `seeds`. Return each point's index among them, or -1."""

    def count_clusters(level: int) -> int:
        return int(_find_clusters_without_seeds(point_tree, seeds, level).sum())

    # Each split increases the count by 0 or 1.
    level = 1 + bisect_left(range(1, point_tree.tree.n_leaves), n_clusters, key=count_clusters)
    indices = _enumerate_mask(_find_clusters_without_seeds(point_tree, seeds, level))
    return take_rows(indices[point_tree.tree.cut_labels(level)], point_tree.leaf_of_point)
