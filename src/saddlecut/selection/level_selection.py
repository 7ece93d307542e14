"""Select the number of clusters, with or without known labels."""

from typing import Any, NamedTuple

import numpy as np

from saddlecut.hierarchy.cluster_hierarchy import ClusterHierarchy, get_tree_with_min_leaves
from saddlecut.preprocessing.known_labels import LabelConstraints
from saddlecut.selection.cluster_range import ClusterRange
from saddlecut.selection.constrained import list_constrained_counts
from saddlecut.selection.tree_levels import LevelScores, find_best_level, list_candidate_levels


class LevelSelection(NamedTuple):
    """The selected number of clusters, the alternatives, and the scores that they are based on."""

    scores: LevelScores
    n_clusters: int
    candidate_counts: list[int]  # best first; independent of the allowed range

    def get_diagnostics(self) -> dict[str, Any]:
        """Return the entries of `diagnostics_` that describe the selection."""
        return {
            "weakest_saddle": self.scores.single_cluster.relative_cut,
            "featureless": self.scores.single_cluster.is_single_cluster,
        }


def select_level(
    hierarchy: ClusterHierarchy, scores: LevelScores, cluster_range: ClusterRange, constraints: LabelConstraints | None
) -> LevelSelection:
    """Select the best number of clusters in `cluster_range`."""
    if constraints is None:
        candidate_counts = list_candidate_levels(hierarchy, scores)
        n_clusters = find_best_level(hierarchy, scores, cluster_range)
    else:
        candidate_counts = list_constrained_counts(hierarchy, scores, constraints)
        n_clusters = _get_first_in_range(candidate_counts, cluster_range)
    _check_min_cluster_size(hierarchy, n_clusters)
    return LevelSelection(scores, n_clusters, candidate_counts)


def _get_first_in_range(counts: list[int], cluster_range: ClusterRange) -> int:
    """Return the first of `counts` in `cluster_range`, or else the first one clipped to it."""
    for count in counts:
        if cluster_range.minimum <= count <= cluster_range.maximum:
            return count
    return int(np.clip(counts[0], cluster_range.minimum, cluster_range.maximum))


def _check_min_cluster_size(hierarchy: ClusterHierarchy, n_clusters: int) -> None:
    if hierarchy.min_cluster_size is None or n_clusters <= hierarchy.max_clusters:
        return
    max_clusters = get_tree_with_min_leaves(hierarchy, n_clusters).tree.find_max_clusters(hierarchy.min_mass)
    if n_clusters > max_clusters:
        raise ValueError(
            f"The rows divide into at most {max_clusters} clusters of min_cluster_size={hierarchy.min_cluster_size}, "
            f"but {n_clusters} are required. Decrease n_clusters or min_cluster_size."
        )
