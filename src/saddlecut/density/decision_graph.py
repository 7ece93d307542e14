"""The decision graph of density peaks clustering (ρ against δ), and center selection by γ = ρ · δ."""

from typing import NamedTuple

import numpy as np

from saddlecut.neighbors import IVFIndex
from saddlecut.neighbors.ranked import find_nearest_of_lower_rank
from saddlecut.preprocessing.unprojected import UnprojectedPointSet
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.indexing import invert_permutation
from saddlecut.utils.jit import kernel

_MAX_AUTO_CLUSTERS = 100
# The densest point's δ is its largest distance, which inflates its γ by about this factor.
_TOP_GAMMA_INFLATION = 5.0
_N_PARENT_CANDIDATES = 24


class DecisionGraph(NamedTuple):
    """Each point's density and its nearest denser point. Every array has shape (n_points,)."""

    rho: Floats
    delta: Floats  # distance to the parent; for the densest point, its largest distance
    log_gamma: Floats
    parent: Ints  # the nearest denser point; -1 for the densest
    order: Ints  # the points by decreasing density

    def select_top_gamma(self, count: int) -> Ints:
        """Return the `count` points of largest γ in decreasing order, with ties going to the denser point."""
        log_gamma = self.log_gamma[self.order]
        candidates = np.flatnonzero(log_gamma >= np.partition(log_gamma, -count)[-count])
        by_gamma = np.argsort(-log_gamma[candidates], kind="stable")
        return self.order[candidates[by_gamma[:count]]]

    def count_above_largest_gap(self) -> int:
        """Return the number of points above the largest gap in the sorted values of log γ."""
        n_points = len(self.rho)
        max_clusters = min(int(2 * n_points**0.5), n_points // 3, _MAX_AUTO_CLUSTERS)
        top_log_gamma = self.log_gamma[self.select_top_gamma(max_clusters + 1)]
        gaps = -np.diff(top_log_gamma[np.isfinite(top_log_gamma)])
        if not len(gaps):
            return 1
        gaps[0] -= np.log(_TOP_GAMMA_INFLATION)
        return int(gaps.argmax()) + 1


def compute_decision_graph(point_set: UnprojectedPointSet, rho: Floats, log_rho: Floats | None = None) -> DecisionGraph:
    """Compute δ and γ from the densities `rho`. Density ties go to the point with the earlier row.

    If `log_rho` is given, it ranks the points instead of `rho`, which may have underflowed.
    """
    points = point_set.points
    sort_keys = rho if log_rho is None else log_rho
    by_row = np.argsort(point_set.row_of_point)
    order = by_row[np.argsort(-sort_keys[by_row], kind="stable")]
    # Neighbor lists replace the scan of all denser points only if the index is approximate anyway.
    candidates = (
        point_set.find_neighbor_indices(_N_PARENT_CANDIDATES) if isinstance(point_set.index, IVFIndex) else None
    )
    parent, delta = find_nearest_of_lower_rank(points, point_set.index, invert_permutation(order), np.inf, candidates)
    delta[order[0]] = np.linalg.norm(points - points[order[0]], axis=1).max()
    with np.errstate(divide="ignore"):
        log_gamma = (np.log(rho) if log_rho is None else log_rho) + np.log(delta)
    return DecisionGraph(rho, delta, log_gamma, parent, order)


def assign_parent_labels(graph: DecisionGraph, centers: Ints, root_label: int) -> Ints:
    """Give each point its parent's label. The densest point gets `root_label` unless it is one of `centers`."""
    labels = np.full(len(graph.order), -1, np.int32)
    labels[graph.order[0]] = root_label
    labels[centers] = np.arange(len(centers))
    _copy_parent_labels(graph.order, graph.parent, labels)
    return labels


@kernel
def _copy_parent_labels(order: Ints, parent: Ints, labels: Ints) -> None:
    for point in order:
        if labels[point] < 0:
            labels[point] = labels[parent[point]]
