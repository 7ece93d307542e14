"""Test whether the data is a single cluster."""

from typing import NamedTuple

import numpy as np

from saddlecut.hierarchy.cluster_hierarchy import ClusterHierarchy
from saddlecut.preprocessing.dequantization import fit_dequantizer
from saddlecut.preprocessing.svd import compute_principal_components
from saddlecut.selection.gaps import MAX_SMALL_INPUT_POINTS
from saddlecut.selection.null_model import compute_normal_scores, compute_null_cut_ratio
from saddlecut.selection.sample import CoordinateSample
from saddlecut.selection.valley import has_valley
from saddlecut.utils.arrays import Floats, Ints

_N_TESTED_SPLITS = 2
# There are more ways to cut off a small subset than a half, so a small subset's cut is penalized by this power.
_IMBALANCE_EXPONENT = 0.3
# A cut this much lighter than in a round cloud is a gap. Up to the second limit, an elongated cloud can explain it.
_MAX_GAP_RELATIVE_CUT = 0.03
_MAX_SIMULATED_RELATIVE_CUT = 1.1
# The maximum ratio to the simulated cut, by intrinsic dimension: in many dimensions, hubs make light cuts by chance.
_NULL_DIMENSIONS = (8, 11, 24)
_MAX_NULL_CUT_RATIOS = (0.77, 0.52, 0.22)
_MAX_VALLEY_LEVEL = 4
_N_VALLEY_COMPONENTS = 16
_MIN_VALLEY_DRAWS = 12


class SingleClusterResult(NamedTuple):
    """The result of `detect_single_cluster`."""

    is_single_cluster: bool
    relative_cut: float  # the lightest scaled cut of the top splits, relative to that of a round cloud


def compute_relative_cut(hierarchy: ClusterHierarchy, cloud_cut: float) -> float:
    """Return the minimum normalized cut of the top splits over `cloud_cut`, scaled to be independent of the size.

    In d dimensions, the fraction of edges that leave a region of n uniform points decreases as n^(-1/d).
    """
    tree = hierarchy.tree
    top_merges = slice(tree.n_leaves - min(hierarchy.max_clusters, _N_TESTED_SPLITS + 1), None)
    children = tree.children[top_merges]
    normalized_cuts = (tree.cut_weight[top_merges, None] / tree.volume[children]).sum(axis=1)
    smaller_sizes = tree.size[children].min(axis=1, initial=np.inf)
    imbalance = (tree.size[-1] / (2 * smaller_sizes)) ** _IMBALANCE_EXPONENT
    scaled_cuts = normalized_cuts * smaller_sizes ** (1 / hierarchy.graph.params.dimension) * imbalance
    return float(scaled_cuts.min(initial=np.inf) / cloud_cut)


def detect_single_cluster(
    sample: CoordinateSample, hierarchy: ClusterHierarchy, relative_cut: float, is_interlocking: bool
) -> bool:
    """Return True unless the graph has a gap, the density a valley, or the tree lighter cuts than simulated data.

    A light cut between interlocking clusters is a gap: that of an elongated cloud is straight.
    """
    if hierarchy.max_clusters < 2:
        return True
    is_large = hierarchy.n_points > MAX_SMALL_INPUT_POINTS
    has_gap = is_large and (is_interlocking or relative_cut < _MAX_GAP_RELATIVE_CUT)
    if has_gap or _has_valley(sample, hierarchy):
        return False
    if not is_large or relative_cut > _MAX_SIMULATED_RELATIVE_CUT:
        return True
    max_ratio = np.interp(hierarchy.graph.params.dimension, _NULL_DIMENSIONS, _MAX_NULL_CUT_RATIOS)
    return bool(compute_null_cut_ratio(sample.coordinates, hierarchy) > max_ratio)


def _has_valley(sample: CoordinateSample, hierarchy: ClusterHierarchy) -> bool:
    coordinates = sample.coordinates.astype(np.float64)
    if len(coordinates) < _MIN_VALLEY_DRAWS or not np.ptp(coordinates, axis=0).any():
        return False
    # A direction can single out one column, so here even columns whose steps the graph does not see need offsets.
    if dequantizer := fit_dequantizer(coordinates, max_cells_per_row=np.inf):
        dequantizer.apply(coordinates, np.arange(len(coordinates), dtype=np.uint64))
    basins = hierarchy.basin_of_point[sample.points]
    levels = range(2, min(hierarchy.max_clusters, _MAX_VALLEY_LEVEL) + 1)
    tree_splits = np.column_stack([hierarchy.tree.cut_labels(level)[basins] == level - 1 for level in levels])

    def test_view(view: Floats) -> bool:
        components = compute_principal_components(view, _N_VALLEY_COMPONENTS)
        median_splits = components[:, :2] > np.median(components[:, :2], axis=0)
        return has_valley(components, np.hstack([median_splits, tree_splits]))

    # Skewed columns hide valleys that their normal scores show.
    return test_view(coordinates) or test_view(compute_normal_scores(_break_ties(coordinates)))


def _break_ties(coordinates: Floats) -> Ints:
    """Return each column's ranks, with ties in a random order. A frequent value, such as 0, would leave a valley."""
    tie_breakers = np.random.default_rng(0).random(coordinates.shape)
    return np.lexsort((tie_breakers, coordinates), axis=0).argsort(axis=0)
