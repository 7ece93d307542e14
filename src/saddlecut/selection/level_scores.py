"""Score the levels of a merge tree by the conductance of their clusters."""

from typing import NamedTuple

import numpy as np

from saddlecut.hierarchy.cluster_hierarchy import ClusterHierarchy
from saddlecut.hierarchy.tree import MergeTree
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.threads import map_blocks

# This fraction of one point's edges is added to every cut.
_CUT_OFFSET = 0.0025
_CONDUCTANCE_EXPONENT = 0.3
_BOUNDARY_WEIGHT = 1.6
_DEFAULT_INNER_CONDUCTANCE = 0.2


class LevelScoreParams(NamedTuple):
    """The *scaled conductance* of a cut is (conductance · n_points^size_exponent)^_CONDUCTANCE_EXPONENT.

    Per point, a cluster scores the scaled conductance of its own split, minus _BOUNDARY_WEIGHT times that of its
    boundary. In units of n_points^(size_exponent · _CONDUCTANCE_EXPONENT), a cluster that is too small to split has
    _DEFAULT_INNER_CONDUCTANCE, and every cluster loses `size_penalty` times its fraction of all points, so that one
    wide gap does not hide the others.
    """

    size_exponent: float
    size_penalty: float


def compute_conductance_scores(hierarchy: ClusterHierarchy, params: LevelScoreParams) -> Floats:
    """Return the summed scores of the levels 2, 3, …, `max_clusters`, rescaled to the range from -1 to 0."""
    tree = hierarchy.tree
    min_points = hierarchy.params.min_points
    score_changes = np.empty(hierarchy.max_clusters - 1)

    def score_splits(start: int, stop: int) -> None:
        merges = tree.n_leaves - 2 - np.arange(start, stop)
        children = tree.children.take(merges, axis=0)
        left_scores = _score_nodes(tree, children[:, 0], min_points, params)
        right_scores = _score_nodes(tree, children[:, 1], min_points, params)
        parent_scores = _score_nodes(tree, merges + tree.n_leaves, min_points, params)
        has_boundary = merges < tree.n_leaves - 2  # false for the root
        score_changes[start:stop] = left_scores + right_scores - parent_scores * has_boundary

    map_blocks(score_splits, len(score_changes))
    scores = np.cumsum(score_changes)
    scores -= scores.max(initial=-np.inf)
    return scores / -scores.min(initial=-np.finfo(float).tiny)


def _score_nodes(tree: MergeTree, nodes: Ints, min_points: float, params: LevelScoreParams) -> Floats:
    sizes = tree.size[nodes]
    merges = np.maximum(nodes - tree.n_leaves, 0)
    left, right = tree.children.take(merges, axis=0).T
    cut_weights = tree.cut_weight[merges]

    def scale_conductance(conductance: Floats, n_points: Floats) -> Floats:
        return ((conductance + _CUT_OFFSET / sizes) * n_points**params.size_exponent) ** _CONDUCTANCE_EXPONENT

    unit = sizes ** (params.size_exponent * _CONDUCTANCE_EXPONENT)
    is_divisible = (nodes >= tree.n_leaves) & (np.minimum(tree.size[left], tree.size[right]) >= min_points)
    inner = scale_conductance(cut_weights / tree.volume[left] + cut_weights / tree.volume[right], sizes / 2)
    inner = np.where(is_divisible, inner, _DEFAULT_INNER_CONDUCTANCE * unit)
    outer = scale_conductance(2 * tree.boundary_weight[nodes] / tree.volume[nodes], sizes)
    return sizes * (inner - _BOUNDARY_WEIGHT * outer - params.size_penalty * unit * sizes / tree.size[-1])
