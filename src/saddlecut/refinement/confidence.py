"""The confidence in each cluster as a whole: how likely a refit is to keep it, apart from its boundary."""

import numpy as np
import scipy.sparse as sp

from saddlecut.hierarchy.cluster_hierarchy import ClusterHierarchy
from saddlecut.neighbors.base import sample_per_group
from saddlecut.refinement.partition import Partition
from saddlecut.selection.cluster_range import ClusterRange
from saddlecut.selection.tree_levels import LevelScores, find_best_level
from saddlecut.utils.arrays import Floats, Ints

_SAMPLE_SIZE = 8192
# A refit selects a level with a probability proportional to exp(this · score).
_INVERSE_TEMPERATURE = 30
_MAX_LEVELS = 8
_MIN_LEVEL_WEIGHT = 0.02
# A cluster touches others fully if its points' mean probability of other clusters is at least this.
_FULL_OVERLAP = 0.002
# Fitted by benchmarks/calibration.py, one per column of `compute_risk_factors`.
RISK_WEIGHTS = (0.56, 0.16)


def add_confidence(
    partition: Partition, hierarchy: ClusterHierarchy, scores: LevelScores, cluster_range: ClusterRange
) -> Partition:
    """Return `partition` with the confidence of each cluster."""
    risks = compute_risk_factors(partition, hierarchy, scores, cluster_range) @ np.array(RISK_WEIGHTS)
    return partition._replace(confidence=np.clip(1 - risks, 0.05, 1))


def compute_risk_factors(
    partition: Partition, hierarchy: ClusterHierarchy, scores: LevelScores, cluster_range: ClusterRange
) -> Floats:
    """Return two numbers from 0 to 1 per cluster.

    The first is its mean Jaccard distance to its best match at the levels that score about as well. The second is
    high if it is only part of a cluster of the best level, and touches other clusters.
    """
    n_clusters = partition.n_clusters
    points = sample_per_group(partition.memberships.labels, _SAMPLE_SIZE)
    labels = partition.memberships.labels[points]
    other_probabilities = np.maximum(1 - partition.memberships.probabilities[points, 0], 0)
    overlaps = np.bincount(labels, other_probabilities) / np.bincount(labels)

    best_level = find_best_level(hierarchy, scores, ClusterRange(1, hierarchy.max_clusters))
    best_labels = hierarchy.tree.cut_labels(best_level)[hierarchy.basin_of_point[points]]
    containing_sizes = np.bincount(labels, np.bincount(best_labels)[best_labels]) / np.bincount(labels)
    fragmentation = np.maximum(1 - np.bincount(labels) / containing_sizes, 0)

    distances = np.zeros(n_clusters)
    levels = np.arange(max(cluster_range.minimum, 2), min(cluster_range.maximum, hierarchy.max_clusters) + 1)
    if n_clusters > 1 and len(levels) > 1:
        weights = np.exp(_INVERSE_TEMPERATURE * (scores.values[levels - 2] - scores.values[levels - 2].max()))
        likely = np.flatnonzero(weights >= _MIN_LEVEL_WEIGHT)
        likely = likely[np.argsort(-weights[likely], kind="stable")][:_MAX_LEVELS]
        for level, weight in zip(levels[likely], weights[likely] / weights[likely].sum(), strict=True):
            level_labels = hierarchy.tree.cut_labels(level)[hierarchy.basin_of_point[points]]
            distances += weight * (1 - compute_best_jaccard(labels, level_labels, np.ones(len(points)), n_clusters))
    return np.column_stack([distances, fragmentation * np.minimum(overlaps / _FULL_OVERLAP, 1)])


def compute_best_jaccard(labels: Ints, other_labels: Ints, weights: Floats, n_clusters: int) -> Floats:
    """Return, for each cluster of `labels`, its largest weighted Jaccard index with a cluster of `other_labels`."""
    intersections = sp.csr_array((weights, (labels, other_labels))).tocoo()
    sizes = np.bincount(labels, weights)[intersections.row]
    other_sizes = np.bincount(other_labels, weights)[intersections.col]
    best = np.zeros(n_clusters)
    np.maximum.at(best, intersections.row, intersections.data / (sizes + other_sizes - intersections.data))
    return best
