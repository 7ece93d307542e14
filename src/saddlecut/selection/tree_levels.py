"""The evidence about the levels of a hierarchy, independent of `n_clusters` and known labels."""

from typing import NamedTuple

import numpy as np

from saddlecut.hierarchy.cluster_hierarchy import ClusterHierarchy, get_tree_with_min_leaves, merge_groups
from saddlecut.hierarchy.tree import MergeTree, PointTree
from saddlecut.preprocessing import PointSet
from saddlecut.selection.candidates import rank_candidate_counts
from saddlecut.selection.cluster_range import ClusterRange
from saddlecut.selection.gaps import MAX_SMALL_INPUT_POINTS, count_evident_clusters
from saddlecut.selection.interlocking import has_interlocking_clusters
from saddlecut.selection.level_scores import LevelScoreParams, compute_conductance_scores
from saddlecut.selection.level_signals import SignalWeights, compute_level_signals, get_max_sampled_level
from saddlecut.selection.sample import SampleGraph, get_lattice_dequantizer
from saddlecut.selection.single_cluster import SingleClusterResult, compute_relative_cut, detect_single_cluster
from saddlecut.utils.arrays import Floats

# A cluster below this fraction of the mean cluster mass may be a group of outliers.
_MIN_RELATIVE_MASS = 0.06
# Between these relative cuts, the top clusters go from separate to touching.
_OVERLAP_RELATIVE_CUTS = (0.01, 0.2)
_MAX_OVERLAP_SHIFT = 0.5
# Above this relative cut, a level of over _MAX_COARSE_LEVEL clusters must cut at most _MAX_FINE_CUT of the edge weight.
_MIN_CLOUD_RELATIVE_CUT = 0.9
_MAX_COARSE_LEVEL = 8
_MAX_FINE_CUT = 0.03


class SelectionParams(NamedTuple):
    """The hyperparameters of the selection."""

    level_score: LevelScoreParams
    signal_weights: SignalWeights
    overlap_signal_weights: SignalWeights  # see `compute_overlap_shift`
    cloud_cut: float  # see `compute_relative_cut`


class LevelScores(NamedTuple):
    """The result of `score_levels`."""

    values: Floats  # (max_clusters - 1,): the scores of the levels 2, 3, …; higher is better
    single_cluster: SingleClusterResult

    def get_score(self, level: int) -> float:
        """Return the score of the level with `level` clusters, from 2."""
        return self.values[level - 2]


def score_levels(
    point_set: PointSet,
    hierarchy: ClusterHierarchy,
    sample_graph: SampleGraph,
    params: SelectionParams,
    *,
    allows_single_cluster: bool = True,
) -> LevelScores:
    """Score the levels of `hierarchy` and, if `allows_single_cluster`, test for a single cluster."""
    relative_cut = compute_relative_cut(hierarchy, params.cloud_cut)
    shift = compute_overlap_shift(point_set, sample_graph, relative_cut)
    weights = (1 - shift) * np.array(params.signal_weights) + shift * np.array(params.overlap_signal_weights)
    values, is_interlocking = _combine_signals(
        hierarchy, sample_graph, params.level_score, SignalWeights._make(weights)
    )
    if relative_cut > _MIN_CLOUD_RELATIVE_CUT:
        values = _penalize_fragments(values, hierarchy.tree)
    evident_count = _count_evident_clusters(point_set, sample_graph)
    if evident_count is not None and evident_count <= hierarchy.max_clusters:
        values[evident_count - 2] = values.max() + 1
        return LevelScores(values, SingleClusterResult(False, relative_cut))
    if not allows_single_cluster:
        return LevelScores(values, SingleClusterResult(False, relative_cut))
    is_single_cluster = detect_single_cluster(sample_graph.sample, hierarchy, relative_cut, is_interlocking)
    return LevelScores(values, SingleClusterResult(is_single_cluster, relative_cut))


def compute_overlap_shift(point_set: PointSet, sample_graph: SampleGraph, relative_cut: float) -> float:
    """Return the fraction by which the signal weights move toward those of many dimensions.

    If even the top clusters touch, their conductance is weak evidence. In the plane it stays the best evidence.
    """
    if point_set.max_dimension <= 2 or sample_graph.sample.is_embedding:
        return 0.0
    log_cut = np.log(max(relative_cut, _OVERLAP_RELATIVE_CUTS[0]))
    return float(np.interp(log_cut, np.log(_OVERLAP_RELATIVE_CUTS), (0, _MAX_OVERLAP_SHIFT)))


def _combine_signals(
    hierarchy: ClusterHierarchy, sample_graph: SampleGraph, params: LevelScoreParams, weights: SignalWeights
) -> tuple[Floats, bool]:
    """Return the scores of the levels, and whether interlocking clusters rule out the signals from coordinates."""
    scores = compute_conductance_scores(hierarchy, params)
    max_level = get_max_sampled_level(hierarchy, sample_graph.sample)
    # The sample cannot judge more clusters than `max_level`, so there the graph decides alone.
    if len(scores) < 2 or not weights.uses_coordinates or scores.argmax() + 2 > max_level:
        return scores, False
    if has_interlocking_clusters(sample_graph.sample, hierarchy, int(scores.argmax()) + 2):
        return scores, True
    combined = compute_level_signals(hierarchy, sample_graph, scores) @ np.array(weights)
    return np.append(combined, combined.min() - 1 + scores[max_level - 1 :]), False


def _penalize_fragments(values: Floats, tree: MergeTree) -> Floats:
    """Rank the fine levels with heavy cuts last: small fragments of any cloud are compact, and so score well."""
    cut_fractions = tree.compute_cut_fractions(len(values) + 1)
    is_fragmented = (np.arange(len(values)) + 2 > _MAX_COARSE_LEVEL) & (cut_fractions > _MAX_FINE_CUT)
    return values - is_fragmented * (1 + np.ptp(values)) if is_fragmented.any() else values


def _count_evident_clusters(point_set: PointSet, sample_graph: SampleGraph) -> int | None:
    if point_set.n_points > MAX_SMALL_INPUT_POINTS:
        return None
    if get_lattice_dequantizer(point_set) is not None:
        assert point_set.index.points is not None
        return count_evident_clusters(point_set.index.points, point_set.weights, is_lattice=True)
    sample = sample_graph.sample
    return count_evident_clusters(sample.coordinates, point_set.weights[sample.points], is_lattice=False)


def find_best_level(hierarchy: ClusterHierarchy, scores: LevelScores, cluster_range: ClusterRange) -> int:
    """Return the best level in `cluster_range`."""
    max_level = min(cluster_range.maximum, hierarchy.max_clusters)
    if max_level <= cluster_range.minimum or (cluster_range.minimum == 1 and scores.single_cluster.is_single_cluster):
        return cluster_range.minimum
    min_level = max(cluster_range.minimum, 2)
    return min_level + int(scores.values[min_level - 2 : max_level - 1].argmax())


def list_candidate_levels(hierarchy: ClusterHierarchy, scores: LevelScores) -> list[int]:
    """Return a few good numbers of clusters, best first."""
    best_level = find_best_level(hierarchy, scores, ClusterRange(1, hierarchy.max_clusters))
    max_count = hierarchy.n_points if hierarchy.min_cluster_size is None else hierarchy.max_clusters
    return rank_candidate_counts(hierarchy.tree, scores.values, best_level, max_count)


def get_tree_for_cut(hierarchy: ClusterHierarchy, scores: LevelScores, n_clusters: int) -> PointTree:
    """Return the tree to cut into `n_clusters`.

    A small, distant group of outliers merges last and would use up a cluster. If the level with `n_clusters` large
    clusters has a better score, its small clusters are merged into their neighbors instead.
    """
    if n_clusters > 1:
        min_mass = _MIN_RELATIVE_MASS * hierarchy.tree.mass[-1] / n_clusters
        level = hierarchy.tree.find_level(n_clusters, min_mass, hierarchy.max_clusters)
        if level is not None and scores.get_score(level) > scores.get_score(n_clusters):
            return merge_groups(hierarchy, hierarchy.basin_tree.label_points(level), min_mass)
    return get_tree_with_min_leaves(hierarchy, n_clusters)
