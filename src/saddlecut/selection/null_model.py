"""Compare the cuts of a sample with those of simulated data that has its marginals and correlations, but no groups."""

import numpy as np
from scipy.special import ndtri

from saddlecut.graph.neighbor_graph import build_graph_from_points
from saddlecut.hierarchy.cluster_hierarchy import ClusterHierarchy, build_hierarchy
from saddlecut.preprocessing.scaling import normalize_rows
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.threads import map_blocks

_SAMPLE_SIZE = 1000
_MAX_SIMULATED_POINTS = 2000
_MAX_SIMULATIONS = 4
_MAX_LEVEL = 12
# From this width only directions are compared, since heavy-tailed radii make light cuts that the copula lacks.
_MIN_NORMALIZED_FEATURES = 4
_CUT_OFFSET = 1e-3


def compute_null_cut_ratio(coordinates: Floats, hierarchy: ClusterHierarchy) -> float:
    """Return the geometric mean, over the top levels, of the cut of `coordinates` divided by the simulated cut."""
    observed = coordinates[:_SAMPLE_SIZE].astype(np.float64)
    scores = compute_normal_scores(observed)
    # A small sample has noisier cuts, and leaves time for more simulations.
    n_simulations = min(_MAX_SIMULATED_POINTS // len(observed), _MAX_SIMULATIONS)
    # The values keep the width of a gap, and their normal scores are less noisy under skew and heavy tails.
    observed_views = [observed, scores]
    sorted_views = [np.sort(view, axis=0) for view in observed_views]

    def compute_log_cuts(seed: int, _: int) -> Floats:
        views = observed_views
        if seed:
            order = _simulate_column_orders(scores, seed)
            views = [_reorder_columns(view, order) for view in sorted_views]
        return np.mean([np.log(_compute_level_cuts(view, hierarchy) + _CUT_OFFSET) for view in views], axis=0)

    log_cuts = map_blocks(compute_log_cuts, 1 + n_simulations, size=1)
    log_ratios = log_cuts[0] - np.mean(log_cuts[1:], axis=0)
    # Coarse levels count more: two groups differ from the null only there.
    return float(np.exp(np.average(log_ratios, weights=1 / np.arange(2, _MAX_LEVEL + 1))))


def compute_normal_scores(coordinates: Floats) -> Floats:
    """Replace each value by the standard normal quantile of its rank in its column. Ties share a score."""
    scores = np.empty(coordinates.shape)
    for column, values in enumerate(coordinates.T):
        _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
        scores[:, column] = ndtri((np.cumsum(counts) - counts / 2) / len(values))[inverse]
    return scores


def _simulate_column_orders(scores: Floats, seed: int) -> Ints:
    """Return the argsort of each column of a Gaussian sample that has the covariance of `scores`."""
    _, singular_values, axes = np.linalg.svd(scores - scores.mean(axis=0), full_matrices=False)
    rng = np.random.default_rng(seed)
    gaussian = rng.standard_normal((len(scores), len(axes))) @ (singular_values[:, None] * axes)
    return np.argsort(gaussian, axis=0)


def _reorder_columns(sorted_columns: Floats, order: Ints) -> Floats:
    """Permute each of `sorted_columns` so that `order` sorts it, which keeps its marginal distribution and its ties."""
    reordered = np.empty_like(sorted_columns)
    np.put_along_axis(reordered, order, sorted_columns, axis=0)
    return reordered


def _compute_level_cuts(points: Floats, template: ClusterHierarchy) -> Floats:
    """Return the cut weight of the levels 2 to _MAX_LEVEL, relative to that of random clusters of the same volumes."""
    if points.shape[1] >= _MIN_NORMALIZED_FEATURES:
        points = normalize_rows(points - np.median(points, axis=0))
    index, graph = build_graph_from_points(points, template.graph.params)
    hierarchy = build_hierarchy(index, np.ones(len(points)), graph, template.params)
    tree = hierarchy.tree
    cuts = np.ones(_MAX_LEVEL - 1)
    for level in range(2, min(hierarchy.max_clusters, _MAX_LEVEL) + 1):
        roots = tree.find_roots(level)
        fractions = tree.volume[roots] / tree.volume[-1]
        random_cut = max(1 - fractions @ fractions, 1e-12) * tree.volume[-1]
        cuts[level - 2 :] = tree.boundary_weight[roots].sum() / random_cut
    return cuts
